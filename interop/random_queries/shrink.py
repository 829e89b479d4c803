"""Cuts a failing query down, one small change at a time, for as long as it fails the same way.

A change may leave a name undefined. DuckDB then refuses the query, and the change is dropped.
"""

from collections.abc import Callable, Iterator
from dataclasses import replace

from random_queries.nodes import EMPTY, Node, Role
from random_queries.values import LITERALS, NULLS

MAX_ATTEMPTS = 1500


def shrink(node: Node, still_fails: Callable[[Node], bool]) -> Node:
    tried: set[str] = set()
    while True:
        size = _size(node)
        candidates = [(_size(candidate), candidate) for candidate in _candidates(node)]
        for candidate_size, candidate in sorted(candidates, key=lambda pair: pair[0]):
            if candidate_size >= size or len(tried) >= MAX_ATTEMPTS:
                return node
            text = candidate.render()
            if text not in tried:
                tried.add(text)
                if still_fails(candidate):
                    node = candidate
                    break
        else:
            return node


def _size(node: Node) -> tuple[int, int]:
    """Columns count most, since a table can go only once nothing refers to it."""
    text = node.render()
    columns = sum(_is_column(descendant) for descendant in node.descendants())
    return len(text) + 40 * columns, len(text)


def _is_column(node: Node) -> bool:
    return node.role is Role.EXPRESSION and not node.children and node.duckdb is None


def _candidates(root: Node) -> Iterator[Node]:
    yield from _variants(root)
    lists = (node for node in root.descendants() if node.role is Role.TAGGED_LIST)
    for tag in dict.fromkeys(item.tag for node in lists for item in node.children):
        yield _without_tag(root, tag)


def _variants(node: Node) -> Iterator[Node]:
    yield from _replacements(node)
    for index, child in enumerate(node.children):
        for variant in _variants(child):
            children = (*node.children[:index], variant, *node.children[index + 1 :])
            yield replace(node, children=children)


def _replacements(node: Node) -> Iterator[Node]:
    if node.role is Role.OPTIONAL:
        yield EMPTY
    elif node.role is Role.LIST and len(node.children) > 1:
        for index in range(len(node.children)):
            yield replace(node, children=node.children[:index] + node.children[index + 1 :])
    elif node.role in (Role.EXPRESSION, Role.RELATION, Role.QUERY):
        inside = node.descendants()
        yield from (it for it in inside if it.role is node.role and it.type is node.type)
    if node.type:
        yield from LITERALS[node.type][:2]
        if node.children and node.type in NULLS:
            yield NULLS[node.type]


def _without_tag(node: Node, tag: str | None) -> Node:
    """Drops a column from the select lists and the ORDER BY that have it."""
    children = node.children
    if node.role is Role.TAGGED_LIST:
        children = tuple(child for child in children if child.tag != tag)
    return replace(node, children=tuple(_without_tag(child, tag) for child in children))
