"""A query as a tree of text, which renders in each dialect and knows what may be cut from it."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from enum import Enum, auto


class Dialect(Enum):
    LAKELET = auto()
    DUCKDB = auto()
    TRINO = auto()


class Type(Enum):
    """Types as the generator needs them: by what is safe to do with their values."""

    BOOL = auto()
    # Integers of any width, too small to overflow.
    INT = auto()
    DECIMAL = auto()
    # Floats and doubles with few binary digits, so that a sum is the same in any order.
    DOUBLE = auto()
    TEXT = auto()
    BINARY = auto()
    DATE = auto()
    TIMESTAMP = auto()
    INSTANT = auto()
    # The wide types reach the ends of their ranges, so they are compared and cast but not added.
    WIDE_INT = auto()
    WIDE_DOUBLE = auto()
    WIDE_DATE = auto()
    WIDE_TIMESTAMP = auto()
    WIDE_INSTANT = auto()
    ARRAY = auto()
    STRUCT = auto()
    MAP = auto()
    # Doubles whose last digits may differ between engines. They are only ever results.
    INEXACT = auto()


class Role(Enum):
    """What the shrinker may do with a node, and still have a query with one right answer."""

    # Nothing, though its children may change.
    SYNTAX = auto()
    # Leave it out.
    OPTIONAL = auto()
    # Leave out children, between which the text goes.
    LIST = auto()
    # The same, but only together with everything else that has the child's tag.
    TAGGED_LIST = auto()
    # Put another node of its role, from inside it, in its place.
    EXPRESSION = auto()
    RELATION = auto()
    QUERY = auto()


@dataclass(frozen=True)
class Node:
    """`text` is a format string over the children. Other dialects use it unless they have one."""

    text: str
    children: tuple["Node", ...] = ()
    role: Role = Role.SYNTAX
    type: Type | None = None
    duckdb: str | None = None
    trino: str | None = None
    tag: str | None = None

    def render(self, dialect: Dialect = Dialect.LAKELET) -> str:
        children = [child.render(dialect) for child in self.children]
        if self.role in (Role.LIST, Role.TAGGED_LIST):
            return self.text.join(children)
        if dialect is Dialect.DUCKDB and self.duckdb is not None:
            return self.duckdb.format(*children)
        if dialect is Dialect.TRINO and self.trino is not None:
            return self.trino.format(*children)
        return self.text.format(*children)

    def descendants(self) -> Iterator["Node"]:
        for child in self.children:
            yield child
            yield from child.descendants()


EMPTY = Node("")


def syntax(text: str, *children: Node, tag: str | None = None) -> Node:
    return Node(text, children, tag=tag)


def optional(text: str, *children: Node) -> Node:
    return Node(text, children, Role.OPTIONAL)


def typed(type_: Type, text: str, *children: Node, duckdb: str | None = None) -> Node:
    return Node(text, children, Role.EXPRESSION, type_, duckdb)


def listed(items: Iterable[Node], separator: str = ", ") -> Node:
    return Node(separator, tuple(items), Role.LIST)


def tagged_list(items: Iterable[Node]) -> Node:
    return Node(", ", tuple(items), Role.TAGGED_LIST)


def escape(text: str) -> str:
    return text.replace("{", "{{").replace("}", "}}")
