"""FROM clauses."""

from dataclasses import dataclass, replace

from random_queries import expressions, queries
from random_queries.nodes import Node, Role, Type, listed, syntax, typed
from random_queries.scope import Column, Output, Scope
from random_queries.tables import FIELDS

_JOINS = ["JOIN", "JOIN", "LEFT JOIN", "LEFT JOIN", "RIGHT JOIN", "FULL JOIN"]


@dataclass(frozen=True)
class Relation:
    node: Node
    columns: list[Column]
    row_key: list[Node] | None = None


def from_clause(scope: Scope, is_outermost: bool) -> Relation:
    draws = scope.draws
    count = draws.choices([1, 2, 3], [5, 4, 1.5] if is_outermost else [8, 2, 0.2])[0]
    if count == 1:
        relation = _single(scope)
        return _with_bare_names(relation) if draws.chance(0.2) else relation
    if draws.chance(0.12):
        return _using(scope, count)
    if draws.chance(0.05):
        return _natural(scope)

    relation = _single(scope)
    if count == 3 and draws.chance(0.2):
        pair = _join(scope, _single(scope), _single(scope))
        return _join(scope, relation, replace(pair, node=_node("({0})", pair.node)))
    for _ in range(count - 1):
        if draws.take_subquery(0.15):
            relation = _lateral(scope, relation)
        else:
            relation = _join(scope, relation, _single(scope))
    if count == 2 and draws.chance(0.08):
        return _combine("{0}, {1}", relation, _table(scope))
    return relation


def _single(scope: Scope) -> Relation:
    draws = scope.draws
    if scope.common_tables and draws.chance(0.6):
        name = draws.choice(list(scope.common_tables))
        alias = draws.name("r")
        return Relation(_node(f"{name} {alias}"), _columns(alias, scope.common_tables[name]))
    if draws.take_subquery(0.15):
        return _derived(scope, queries.random_outputs(draws))
    return _values(scope) if draws.chance(0.05) else _table(scope)


def _table(scope: Scope) -> Relation:
    draws = scope.draws
    table = draws.tables[-1] if draws.chance(0.04) else draws.choice(draws.tables[:-1])
    alias = draws.name("r")
    columns = _columns(alias, [Output(field.name, field.type) for field in FIELDS])
    return Relation(_node(f"{table.name} {alias}"), columns, [columns[0].node])


def _values(scope: Scope) -> Relation:
    draws = scope.draws
    alias = draws.name("r")
    outputs = [Output(draws.name("c"), type_) for type_ in (Type.INT, draws.ordered_type())]
    rows = [
        syntax("({0}, {1})", *(expressions.literal(draws, output.type) for output in outputs))
        for _ in range(draws.randint(1, 4))
    ]
    names = ", ".join(output.name for output in outputs)
    node = _node(f"(VALUES {{0}}) {alias}({names})", listed(rows))
    return Relation(node, _columns(alias, outputs))


def _derived(scope: Scope, outputs: list[Output], keyword: str = "") -> Relation:
    alias = scope.draws.name("r")
    node = _node(f"{keyword}({{0}}) {alias}", queries.query(scope, outputs))
    return Relation(node, _columns(alias, outputs))


def _join(scope: Scope, left: Relation, right: Relation) -> Relation:
    draws = scope.draws
    if draws.chance(0.08):
        return _combine("{0} CROSS JOIN {1}", left, right)
    kind = draws.choice(_JOINS)
    if kind == "FULL JOIN" and scope.outer and _has_subquery_or_condition(left, right):
        # DuckDB refuses a full join whose input refers to an outer query.
        kind = "RIGHT JOIN"
    both = replace(scope, columns=left.columns + right.columns)
    if kind != "JOIN":
        # DuckDB refuses subqueries and outer columns in the condition of an outer join.
        both = both.local().without_subqueries()
    if draws.chance(0.1):
        on = expressions.condition(both)
    else:
        on = expressions.linked_condition(both, left.columns, right.columns)
    return _combine(f"{{0}} {kind} {{1}} ON {{2}}", left, right, on)


def _has_subquery_or_condition(*sides: Relation) -> bool:
    return any(side.node.children for side in sides)


def _lateral(scope: Scope, left: Relation) -> Relation:
    draws = scope.draws
    inside = replace(scope, columns=left.columns).inside()
    right = _derived(inside, queries.random_outputs(draws), "LATERAL ")
    shape = draws.choice(["cross", "inner", "left"])
    if shape == "cross":
        return _combine("{0} CROSS JOIN {1}", left, right)
    if shape == "left":
        return _combine("{0} LEFT JOIN {1} ON true", left, right)
    on = expressions.link(draws, left.columns, right.columns)
    return _combine("{0} JOIN {1} ON {2}", left, right, on)


def _using(scope: Scope, count: int) -> Relation:
    draws = scope.draws
    names = draws.choice([["k"], ["k"], ["id"], ["s"], ["k", "s"], ["f64"], ["dt"], ["price"]])
    relation = _table(scope)
    for _ in range(count - 1):
        text = f"{{0}} {draws.choice(_JOINS)} {{1}} USING ({', '.join(names)})"
        relation = _combine(text, relation, _table(scope))
    keys = [Column(f.type, typed(f.type, f.name), None) for f in FIELDS if f.name in names]
    # The merged keys are what is special here, so they get more than their share of references.
    return replace(relation, columns=relation.columns + keys * 8)


def _natural(scope: Scope) -> Relation:
    draws = scope.draws
    key = Output(draws.name("c"), draws.ordered_type())
    left, right = (_derived(scope.local(), [key, *queries.random_outputs(draws)]) for _ in "lr")
    relation = _combine(f"{{0}} NATURAL {draws.choice(_JOINS)} {{1}}", left, right)
    merged = Column(key.type, typed(key.type, key.name), None)
    return replace(relation, columns=[*relation.columns, merged, merged])


def _combine(text: str, left: Relation, right: Relation, *more: Node) -> Relation:
    row_key = left.row_key + right.row_key if left.row_key and right.row_key else None
    node = _node(text, left.node, right.node, *more)
    return Relation(node, left.columns + right.columns, row_key)


def _with_bare_names(relation: Relation) -> Relation:
    columns = [
        replace(column, node=typed(column.type, column.node.text.partition(".")[2]))
        for column in relation.columns
    ]
    return replace(relation, columns=columns)


def _columns(alias: str, outputs: list[Output]) -> list[Column]:
    nodes = [typed(output.type, f"{alias}.{output.name}") for output in outputs]
    return [Column(output.type, node, node) for output, node in zip(outputs, nodes, strict=True)]


def _node(text: str, *children: Node) -> Node:
    return Node(text, children, Role.RELATION)
