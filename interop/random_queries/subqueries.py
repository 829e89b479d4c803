"""Subqueries inside expressions."""

from random_queries import expressions, queries
from random_queries.nodes import Node, Type, typed
from random_queries.rules import WORDS
from random_queries.scope import Output, Scope

# DuckDB compares rows as it does structs, in which NULL is a value like any other.
_ROW_IN_DUCKDB = (
    "CASE (SELECT max(CASE {0} = x AND {1} = y WHEN true THEN 2 WHEN false THEN 0 ELSE 1 END)"
    " FROM ({2}) pairs(x, y)) WHEN 2 THEN true WHEN 1 THEN NULL ELSE false END"
)


def scalar(scope: Scope, type_: Type) -> Node:
    return typed(type_, "({0})", queries.single_row(scope.inside(), _outputs(scope, type_)))


def predicate(scope: Scope) -> Node:
    draws = scope.draws
    negation = draws.choice(["", "NOT "])
    type_ = draws.ordered_type()
    shape = draws.choices(["exists", "in", "quantified", "scalar", "row"], [5, 5, 3, 3, 1])[0]
    if shape == "row":
        return _row_in(scope, negation)
    if shape == "exists":
        return typed(Type.BOOL, f"({negation}EXISTS ({{0}}))", _rows(scope, type_))

    value = expressions.expression(scope, type_, draws.choice([0, 0, 1]))
    if shape == "in":
        return typed(Type.BOOL, f"({{0}} {negation}IN ({{1}}))", value, _rows(scope, type_))
    operator = draws.choice(WORDS["compare"])
    if shape == "scalar":
        return typed(Type.BOOL, f"({{0}} {operator} {{1}})", value, scalar(scope, type_))
    quantifier = draws.choice(["ANY", "ALL", "ALL", "SOME"])
    return typed(Type.BOOL, f"({{0}} {operator} {quantifier} ({{1}}))", value, _rows(scope, type_))


def _row_in(scope: Scope, negation: str) -> Node:
    draws = scope.draws
    types = [draws.ordered_type(), draws.ordered_type()]
    values = [expressions.column_or_literal(draws, scope.inside().outer, it) for it in types]
    text = f"(({{0}}, {{1}}) {negation}IN ({{2}}))"
    duckdb = f"({negation}{_ROW_IN_DUCKDB})"
    return typed(Type.BOOL, text, *values, _rows(scope, *types), duckdb=duckdb)


def _rows(scope: Scope, *types: Type) -> Node:
    return queries.query(scope.inside(), _outputs(scope, *types))


def _outputs(scope: Scope, *types: Type) -> list[Output]:
    return [Output(scope.draws.name("c"), type_) for type_ in types]
