"""Expressions of a given type."""

import re
from dataclasses import replace

from random_queries import subqueries
from random_queries.nodes import EMPTY, Node, Type, escape, optional, syntax, typed
from random_queries.rules import (
    AGGREGATES,
    CHOICES,
    ORDERED_AGGREGATES,
    ORDERED_CHOICES,
    RULES,
    WORDS,
    Rule,
)
from random_queries.scope import ORDERED_TYPES, Column, Draws, Scope
from random_queries.values import LITERALS, NULLS

_PLACEHOLDER = re.compile(r"\$([a-z_]+)\d?|@([a-z_]+)")


def expression(scope: Scope, type_: Type, depth: int) -> Node:
    draws = scope.draws
    if scope.allows_subqueries and depth > 0:
        if type_ is Type.BOOL and draws.take_subquery(0.35):
            return subqueries.predicate(scope)
        if type_ in ORDERED_TYPES and draws.take_subquery(0.12):
            return subqueries.scalar(scope, type_)
    if type_ is Type.INEXACT:
        if scope.ungrouped:
            return aggregate(scope.ungrouped, type_)
        return apply(scope, pick(draws, RULES[type_]), type_, 1)
    if depth <= 0 or (type_ is not Type.BOOL and draws.chance(0.3)):
        return leaf(scope, type_)
    if type_ in RULES and draws.chance(0.92 if type_ is Type.BOOL else 0.75):
        return apply(scope, pick(draws, RULES[type_]), type_, depth)
    choices = CHOICES + ORDERED_CHOICES if type_ in ORDERED_TYPES else CHOICES
    return apply(scope, pick(draws, choices), type_, depth, any_type=type_)


def condition(scope: Scope) -> Node:
    return expression(scope, Type.BOOL, scope.draws.choice([1, 1, 2, 2, 3]))


def leaf(scope: Scope, type_: Type) -> Node:
    draws = scope.draws
    if scope.ungrouped and type_ in ORDERED_TYPES and draws.chance(0.6):
        return aggregate(scope.ungrouped, type_)
    columns = scope.outer if scope.outer and draws.chance(0.2) else scope.columns
    if draws.chance(0.8):
        return column_or_literal(draws, columns, type_)
    return literal(draws, type_)


def column_or_literal(draws: Draws, columns: list[Column], type_: Type) -> Node:
    matching = [column.node for column in columns if column.type is type_]
    return draws.choice(matching) if matching else literal(draws, type_)


def literal(draws: Draws, type_: Type) -> Node:
    if type_ in NULLS and draws.chance(0.08):
        return NULLS[type_]
    return draws.choice(LITERALS[type_])


def link(draws: Draws, left: list[Column], right: list[Column]) -> Node:
    """A comparison of a column from each side, as joins and correlations have."""
    shared = {column.type for column in left} & {column.type for column in right}
    type_ = draws.ordered_type()
    if type_ not in shared:
        type_ = next((other for other in ORDERED_TYPES if other in shared), Type.INT)
    sides = [column_or_literal(draws, columns, type_) for columns in (left, right)]
    if type_ is Type.INT and draws.chance(0.15):
        sides[0] = typed(type_, "({0} + {1})", sides[0], literal(draws, type_))
    draws.shuffle(sides)
    operator = draws.choice(["="] * 8 + ["<", "<=", ">", ">=", "<>", "IS NOT DISTINCT FROM"])
    return typed(Type.BOOL, f"({{0}} {operator} {{1}})", *sides)


def linked_condition(scope: Scope, left: list[Column], right: list[Column]) -> Node:
    draws = scope.draws
    first = link(draws, left, right)
    if draws.chance(0.55):
        return first
    second = link(draws, left, right) if draws.chance(0.3) else condition(scope)
    return typed(Type.BOOL, f"({{0}} {draws.choice(['AND', 'AND', 'OR'])} {{1}})", first, second)


def aggregate(rows: Scope, type_: Type) -> Node:
    call = aggregate_call(rows, type_, EMPTY)
    if not rows.outer:
        return call
    # Unless it has a count, DuckDB can lose the one row that a correlated aggregate makes of none.
    # It gives that row when the outer values are written in.
    return replace(call, duckdb=f"if(count(*) < 0, NULL, {call.duckdb or call.text})")


def aggregate_call(rows: Scope, type_: Type, over: Node) -> Node:
    draws = rows.draws
    if type_ is Type.INT and over is EMPTY and rows.outer and draws.chance(0.08):
        own = [column.node for column in rows.columns if column.type is Type.INT]
        if own:
            outer = column_or_literal(draws, rows.outer, Type.INT)
            return typed(type_, "max({0} + {1})", syntax(draws.choice(own).text), outer)

    rows = rows.local()
    rules = AGGREGATES.get(type_, []) + (ORDERED_AGGREGATES if type_ in ORDERED_TYPES else [])
    rule = pick(draws, rules)
    any_type = type_ if rule in ORDERED_AGGREGATES else None
    if over is not EMPTY:
        # Trino and Spark have no DISTINCT in a window.
        duckdb = rule.duckdb and rule.duckdb.replace("@distinct ", "")
        rule = Rule(rule.text.replace("@distinct ", ""), duckdb)
    if draws.chance(0.12):
        kept = expression(rows.without_subqueries(), Type.BOOL, 1)
        over = syntax("{0}{1}", optional(" FILTER (WHERE {0})", kept), over)
    return apply(rows, rule, type_, draws.choice([1, 1, 2]), any_type, over)


def pick(draws: Draws, rules: list[Rule]) -> Rule:
    return draws.choices(rules, [rule.weight for rule in rules])[0]


def apply(
    scope: Scope,
    rule: Rule,
    type_: Type,
    depth: int,
    any_type: Type | None = None,
    over: Node = EMPTY,
) -> Node:
    """Fills in a rule."""
    any_type = any_type or _likely_type(scope)
    children: list[Node] = []
    filled: dict[str, str] = {}

    def fill(match: re.Match[str]) -> str:
        placeholder, operand, word = match.group(0, 1, 2)
        if placeholder in filled:
            return filled[placeholder]
        if word:
            filled[placeholder] = scope.draws.choice(WORDS[word])
            return filled[placeholder]
        if operand == "over":
            children.append(over)
        else:
            operand_type = any_type if operand == "any" else Type[operand.upper()]
            # A rule that repeats an operand would multiply its subqueries.
            is_repeated = len(re.findall(re.escape(placeholder) + r"\b", rule.text)) > 1
            operand_scope = scope.without_subqueries() if is_repeated else scope
            children.append(expression(operand_scope, operand_type, depth - 1))
        filled[placeholder] = f"{{{len(children) - 1}}}"
        return filled[placeholder]

    # A word that is empty leaves a space behind.
    text = _PLACEHOLDER.sub(fill, escape(rule.text)).replace("  ", " ").replace("( ", "(")
    duckdb = rule.duckdb and _PLACEHOLDER.sub(fill, escape(rule.duckdb))
    return replace(typed(type_, text, *children), duckdb=duckdb)


def _likely_type(scope: Scope) -> Type:
    """Prefers a type of which there is a column, since constants alone show little."""
    type_ = scope.draws.ordered_type()
    available = [column.type for column in scope.columns if column.type in ORDERED_TYPES]
    return type_ if type_ in available or not available else scope.draws.choice(available)
