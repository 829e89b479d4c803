"""Window functions. Those that count rows are drawn only where the order can be made total."""

from dataclasses import dataclass, field

from random_queries import expressions
from random_queries.nodes import EMPTY, Node, Type, listed, optional, syntax, typed
from random_queries.scope import ORDERED_TYPES, Draws, Scope

_STARTS = ["UNBOUNDED PRECEDING", "2 PRECEDING", "1 PRECEDING", "CURRENT ROW", "1 FOLLOWING"]
_ENDS = ["1 PRECEDING", "CURRENT ROW", "1 FOLLOWING", "2 FOLLOWING", "UNBOUNDED FOLLOWING"]
_PEER_FRAMES = [
    "",
    "",
    " RANGE BETWEEN CURRENT ROW AND UNBOUNDED FOLLOWING",
    " RANGE BETWEEN UNBOUNDED PRECEDING AND UNBOUNDED FOLLOWING",
    " RANGE CURRENT ROW",
]


def direction(draws: Draws) -> str:
    order = draws.choice(["", "", " ASC", " DESC", " DESC"])
    return order + draws.choice(["", "", "", " NULLS FIRST", " NULLS LAST"])


@dataclass
class Windows:
    """The window functions of one SELECT."""

    scope: Scope
    definitions: list[Node] = field(default_factory=list)

    def clause(self) -> Node:
        return optional(" WINDOW {0}", listed(self.definitions)) if self.definitions else EMPTY

    def function(self, type_: Type) -> Node:
        draws = self.scope.draws
        is_total = bool(self.scope.row_key) and draws.chance(0.6)
        if type_ is Type.INEXACT and draws.chance(0.5):
            return self._ranking(type_, ["percent_rank()", "cume_dist()"], is_total=False)
        if type_ is Type.INT and draws.chance(0.4):
            names = ["row_number()", "ntile(3)"] if is_total else ["rank()", "dense_rank()"]
            return self._ranking(type_, names, is_total)
        if type_ is not Type.INEXACT and is_total and draws.chance(0.5):
            return self._value_of_another_row(type_)
        if type_ not in ORDERED_TYPES and type_ is not Type.INEXACT:
            return expressions.leaf(self.scope, type_)
        return expressions.aggregate_call(self.scope, type_, self._framed(is_total))

    def _ranking(self, type_: Type, names: list[str], is_total: bool) -> Node:
        name = self.scope.draws.choice(names)
        return typed(type_, name + "{0}", self._over(self._order(is_total)))

    def _value_of_another_row(self, type_: Type) -> Node:
        draws = self.scope.draws
        value = expressions.leaf(self.scope, type_)
        if draws.chance(0.5):
            name = draws.choice(["lag", "lead"])
            call = name + draws.choice(["({0})", "({0}, 2)", "({0}, 0)", "({0}, 1, {0})"])
            return typed(type_, call + "{1}", value, self._over(self._order()))
        call = draws.choice(["first_value({0})", "last_value({0})", "nth_value({0}, 2)"])
        return typed(type_, call + "{1}", value, self._framed(is_total=True))

    def _framed(self, is_total: bool) -> Node:
        draws = self.scope.draws
        if is_total:
            return self._over(self._order(), self._frame("ROWS"))
        shape = draws.choice(["whole", "peers", "peers", "range", "groups"])
        if shape == "whole":
            return self._over(EMPTY)
        if shape == "range":
            key = syntax("{0}" + direction(draws), expressions.leaf(self.scope, Type.INT))
            return self._over(syntax(" ORDER BY {0}", key), self._frame("RANGE"))
        frame = self._frame("GROUPS") if shape == "groups" else draws.choice(_PEER_FRAMES)
        return self._over(self._order(is_total=False), frame)

    def _frame(self, unit: str) -> str:
        draws = self.scope.draws
        start = draws.randrange(len(_STARTS))
        end = draws.choice(_ENDS[max(0, start - 2) :])
        return f" {unit} BETWEEN {_STARTS[start]} AND {end}"

    def _order(self, is_total: bool = True) -> Node:
        draws = self.scope.draws
        keys = listed(syntax("{0}" + direction(draws), key) for key in self._keys())
        if not is_total:
            return syntax(" ORDER BY {0}", keys)
        tie_breakers = ", ".join(key.text + direction(draws) for key in self.scope.row_key or [])
        return syntax(" ORDER BY {0}" + tie_breakers, optional("{0}, ", keys))

    def _keys(self) -> list[Node]:
        draws = self.scope.draws
        count = draws.choice([1, 1, 2])
        return [expressions.leaf(self.scope, draws.ordered_type()) for _ in range(count)]

    def _over(self, order: Node, frame: str = "") -> Node:
        draws = self.scope.draws
        partition = EMPTY
        if draws.chance(0.6):
            partition = optional("PARTITION BY {0}", listed(self._keys()))
        if draws.chance(0.75):
            return syntax(f" OVER ({{0}}{{1}}{frame})", partition, order)
        name = draws.name("w")
        if draws.chance(0.5):
            self.definitions.append(syntax(f"{name} AS ({{0}}{{1}}{frame})", partition, order))
            return syntax(f" OVER {name}")
        self.definitions.append(syntax(f"{name} AS ({{0}})", partition))
        return syntax(f" OVER ({name}{{0}}{frame})", order)
