"""What an expression may refer to where it stands."""

from dataclasses import dataclass, field, replace
from random import Random

from random_queries.nodes import Node, Type
from random_queries.tables import Table

TYPE_WEIGHTS = {
    Type.INT: 24,
    Type.TEXT: 6,
    Type.BOOL: 3,
    Type.DECIMAL: 4,
    Type.DOUBLE: 4,
    Type.DATE: 2,
    Type.TIMESTAMP: 2,
    Type.INSTANT: 2,
    Type.BINARY: 0.7,
    Type.WIDE_INT: 1,
    Type.WIDE_DOUBLE: 0.7,
    Type.WIDE_DATE: 0.7,
    Type.WIDE_TIMESTAMP: 1,
    Type.WIDE_INSTANT: 0.4,
}

# Engines disagree on how the NULLs inside arrays and structs compare, so those are only grouped.
ORDERED_TYPES = list(TYPE_WEIGHTS)
NESTED_TYPES = [Type.ARRAY, Type.STRUCT, Type.MAP]


class Draws(Random):
    """The random choices of one query, and what it has used up."""

    def start(self, tables: list[Table]) -> None:
        self.tables = tables
        self.subqueries_left = self.choice([0, 1, 1, 2, 2, 3, 4])
        self.names_used = 0

    def chance(self, probability: float) -> bool:
        return self.random() < probability

    def name(self, prefix: str) -> str:
        self.names_used += 1
        return f"{prefix}{self.names_used}"

    def ordered_type(self) -> Type:
        return self.choices(ORDERED_TYPES, list(TYPE_WEIGHTS.values()))[0]

    def column_type(self) -> Type:
        return self.choice(NESTED_TYPES) if self.chance(0.05) else self.ordered_type()

    def take_subquery(self, probability: float) -> bool:
        if self.subqueries_left == 0 or not self.chance(probability):
            return False
        self.subqueries_left -= 1
        return True


@dataclass(frozen=True)
class Column:
    type: Type
    node: Node
    # How a subquery names it, if one can: a bare name might be taken for one of its own.
    qualified: Node | None


@dataclass(frozen=True)
class Output:
    """A column of a query."""

    name: str
    type: Type


@dataclass(frozen=True)
class Scope:
    draws: Draws
    columns: list[Column] = field(default_factory=list)
    outer: list[Column] = field(default_factory=list)
    common_tables: dict[str, list[Output]] = field(default_factory=dict)
    # Columns that together tell every row apart, if any are known to.
    row_key: list[Node] | None = None
    # After GROUP BY, the rows that aggregates see.
    ungrouped: "Scope | None" = None
    allows_subqueries: bool = True

    def inside(self) -> "Scope":
        """The scope in which a subquery starts."""
        visible = [Column(c.type, c.qualified, c.qualified) for c in self.columns if c.qualified]
        return Scope(self.draws, [], visible + self.outer, self.common_tables)

    def local(self) -> "Scope":
        """An aggregate of nothing but outer columns would belong to the outer query."""
        return replace(self, outer=[])

    def without_subqueries(self) -> "Scope":
        ungrouped = self.ungrouped and self.ungrouped.without_subqueries()
        return replace(self, ungrouped=ungrouped, allows_subqueries=False)
