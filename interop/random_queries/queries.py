"""Whole queries. Each has one right answer: a LIMIT follows an order over all of its columns."""

from dataclasses import dataclass, replace

from random_queries import expressions, relations, windows
from random_queries.nodes import (
    EMPTY,
    Node,
    Role,
    Type,
    listed,
    optional,
    syntax,
    tagged_list,
    typed,
)
from random_queries.rules import UNGUARDED
from random_queries.scope import ORDERED_TYPES, Column, Draws, Output, Scope
from random_queries.tables import FIELDS, Table

_SET_OPERATORS = ["UNION", "UNION ALL", "INTERSECT", "INTERSECT ALL", "EXCEPT", "EXCEPT ALL"]

# Marks the ORDER BY that decides the order of the result.
RESULT_ORDER = "result order"


@dataclass(frozen=True)
class Query:
    node: Node
    # Every row reaches an expression that can fail, so if DuckDB fails Lakelet must too.
    is_unguarded: bool = False

    @property
    def is_ordered(self) -> bool:
        return any(node.tag == RESULT_ORDER for node in self.node.descendants())


def random_query(seed: str, tables: list[Table]) -> Query:
    draws = Draws(seed)
    draws.start(tables)
    scope = Scope(draws)
    if draws.chance(0.02):
        return _unguarded(scope)
    outputs = [Output(draws.name("c"), draws.column_type()) for _ in range(draws.randint(1, 4))]
    if draws.chance(0.08):
        outputs.append(Output(draws.name("c"), Type.INEXACT))
    return Query(query(scope, outputs, is_outermost=True))


def random_outputs(draws: Draws) -> list[Output]:
    types = [Type.INT] + [draws.column_type() for _ in range(draws.randint(0, 2))]
    return [Output(draws.name("c"), type_) for type_ in types]


def query(scope: Scope, outputs: list[Output], is_outermost: bool = False) -> Node:
    draws = scope.draws
    common = EMPTY
    if draws.take_subquery(0.12 if is_outermost else 0.03):
        name, columns = draws.name("v"), random_outputs(draws)
        common = optional(f"WITH {name} AS ({{0}}) ", query(scope, columns))
        scope = replace(scope, common_tables=scope.common_tables | {name: columns})

    order_scope = None
    if _is_exact(outputs) and draws.chance(0.12):
        body = _set_operation(scope, outputs)
    else:
        body, order_scope = _select(scope, outputs, is_outermost)

    order = EMPTY
    is_sortable = all(output.type in ORDERED_TYPES for output in outputs)
    if is_sortable and draws.chance(0.3 if is_outermost else 0.15):
        limit = _limit(draws) if draws.chance(0.6 if is_outermost else 0.9) else EMPTY
        order = optional(" ORDER BY {0}{1}", _total_order(draws, outputs, order_scope), limit)
        order = replace(order, tag=RESULT_ORDER if is_outermost else None)
    return _query("{0}{1}{2}", common, body, order)


def single_row(scope: Scope, outputs: list[Output]) -> Node:
    """A query of at most one row."""
    draws = scope.draws
    if draws.chance(0.65):
        return _query("{0}", _select(scope, outputs, is_single_group=True)[0])
    body, order_scope = _select(scope, outputs)
    order = _total_order(draws, outputs, order_scope)
    offset = optional(" OFFSET 1") if draws.chance(0.3) else EMPTY
    node = _query("{0} ORDER BY {1} LIMIT 1{2}", body, order, offset)
    return replace(node, trino="{0} ORDER BY {1}{2} LIMIT 1")


def _unguarded(scope: Scope) -> Query:
    draws = scope.draws
    columns = [Column(field.type, typed(field.type, field.name), None) for field in FIELDS]
    scope = replace(scope, columns=columns, allows_subqueries=False)
    value = expressions.apply(scope, expressions.pick(draws, UNGUARDED), Type.WIDE_INT, 1)
    table = draws.choice(draws.tables[:-1])
    return Query(_query(f"SELECT {{0}} AS c1 FROM {table.name}", value), is_unguarded=True)


def _set_operation(scope: Scope, outputs: list[Output]) -> Node:
    draws = scope.draws
    node = _select(scope, outputs)[0]
    for _ in range(draws.choice([1, 1, 1, 2])):
        if draws.take_subquery(0.15):
            right = syntax("({0})", query(scope, outputs))
        else:
            right = _select(scope, outputs)[0]
        node = _query(f"{{0}} {draws.choice(_SET_OPERATORS)} {{1}}", node, right)
    return node


def _select(
    scope: Scope, outputs: list[Output], is_outermost: bool = False, is_single_group: bool = False
) -> tuple[Node, Scope | None]:
    """Also gives the scope of an ORDER BY, if that may have more than the outputs."""
    draws = scope.draws
    source = relations.from_clause(scope, is_outermost)
    scope = replace(scope, columns=source.columns, row_key=source.row_key)
    where = _where(scope)

    grouping = EMPTY
    if is_single_group or draws.chance(0.07):
        scope = replace(scope, columns=[], row_key=None, ungrouped=scope)
        is_single_group = True
    elif draws.chance(0.2):
        grouping, scope = _group_by(scope, outputs)
    having = EMPTY
    if scope.ungrouped and draws.chance(0.25):
        having = optional(" HAVING {0}", expressions.condition(scope))

    window_functions = windows.Windows(scope.local().without_subqueries())
    has_windows = not is_single_group and draws.chance(0.17)
    if has_windows:
        # The windows' orders are total only for as long as the rows are these groups.
        grouping = replace(grouping, role=Role.SYNTAX)
    items: list[Node] = []
    for output in outputs:
        if is_single_group and scope.ungrouped and output.type in ORDERED_TYPES and not items:
            items.append(_alias(_single_group_value(scope.ungrouped, output.type), output))
        elif has_windows and draws.chance(0.7):
            items.append(_alias(window_functions.function(output.type), output))
        else:
            depth = draws.choice([0, 1, 1, 2] if is_outermost else [0, 0, 0, 1, 2])
            items.append(_alias(expressions.expression(scope, output.type, depth), output))
    qualify = EMPTY
    if has_windows and draws.chance(0.25):
        test = "{0} " + draws.choice(["= 1", "<= 2", "> 1"])
        qualify = optional(" QUALIFY " + test, window_functions.function(Type.INT))

    is_distinct = _is_exact(outputs) and draws.chance(0.1)
    clauses = [
        optional("DISTINCT ") if is_distinct else EMPTY,
        tagged_list(items),
        source.node,
        where,
        grouping,
        having,
        window_functions.clause(),
        qualify,
    ]
    node = _query("SELECT {0}{1} FROM {2}{3}{4}{5}{6}{7}", *clauses)
    return node, None if is_distinct else scope


def _single_group_value(rows: Scope, type_: Type) -> Node:
    """Surely has an aggregate, which is what makes the query one group."""
    value = expressions.aggregate(rows, type_)
    if rows.draws.chance(0.15):
        return typed(type_, "coalesce({0}, {1})", value, expressions.literal(rows.draws, type_))
    return value


def _where(scope: Scope) -> Node:
    draws = scope.draws
    if scope.outer and draws.chance(0.75):
        test = expressions.linked_condition(scope, scope.columns, scope.outer)
        return optional(" WHERE {0}", test)
    return optional(" WHERE {0}", expressions.condition(scope)) if draws.chance(0.6) else EMPTY


def _group_by(rows: Scope, outputs: list[Output]) -> tuple[Node, Scope]:
    draws = rows.draws
    wanted = [output.type for output in outputs if draws.chance(0.5)]
    chosen = []
    for type_ in wanted[:3] or [draws.ordered_type()]:
        matching = [column for column in rows.columns if column.type is type_]
        chosen.append(draws.choice(matching or rows.columns))
    # DuckDB alone takes two spellings of a column for two keys.
    keys = list({(key.qualified or key.node).text: key for key in chosen}.values())

    shape = draws.choices(["plain", "expression", "ROLLUP", "CUBE", "sets"], [12, 2, 2, 1, 1])[0]
    if shape == "expression" and keys[0].type is Type.INT:
        keys[0] = Column(Type.INT, typed(Type.INT, f"abs({keys[0].node.text})"), None)
    nodes = [key.node for key in keys]
    # The keys are not expressions to the shrinker: a number in their place would be a position.
    names = listed(syntax(node.text) for node in nodes)
    if shape in ("plain", "expression"):
        groups = replace(rows, columns=keys, row_key=nodes, ungrouped=rows)
        return optional(" GROUP BY {0}", names), groups

    text = "GROUPING SETS (({0}), ({1}), ())" if shape == "sets" else shape + " ({0})"
    if rows.outer:
        # In a correlated subquery DuckDB loses the grand total of no rows, which it gives when
        # the outer values are written in.
        text = "GROUPING SETS (({0}), ({1}))"
    marker = Column(Type.INT, typed(Type.INT, f"CAST(grouping({nodes[0].text}) AS INT)"), None)
    groups = replace(rows, columns=[*keys, marker], row_key=None, ungrouped=rows)
    return optional(f" GROUP BY {text}", names, syntax(nodes[-1].text)), groups


def _total_order(draws: Draws, outputs: list[Output], scope: Scope | None) -> Node:
    shuffled = draws.sample(outputs, len(outputs))
    keys = tagged_list(syntax(it.name + windows.direction(draws), tag=it.name) for it in shuffled)
    if scope is None or not draws.chance(0.3):
        return keys
    first = expressions.expression(scope, draws.ordered_type(), draws.choice([0, 1]))
    # A constant would be taken for a position, so the key is not one, and does not shrink to one.
    is_column = any(first is column.node for column in scope.columns)
    if not is_column and (not first.children or first.text in ("{0}", "(-{0})")):
        return keys
    first = replace(first, role=Role.SYNTAX, type=None)
    return syntax("{0}{1}", optional(f"{{0}}{windows.direction(draws)}, ", first), keys)


def _limit(draws: Draws) -> Node:
    count = draws.choice([0, 1, 1, 2, 2, 3, 3, 5, 5, 20])
    offset = optional(f" OFFSET {draws.randint(1, 3)}") if draws.chance(0.35) else EMPTY
    return replace(optional(f" LIMIT {count}{{0}}", offset), trino=f"{{0}} LIMIT {count}")


def _is_exact(outputs: list[Output]) -> bool:
    return all(output.type is not Type.INEXACT for output in outputs)


def _alias(value: Node, output: Output) -> Node:
    return syntax(f"{{0}} AS {output.name}", value, tag=output.name)


def _query(text: str, *children: Node) -> Node:
    return Node(text, children, Role.QUERY)
