"""The rule for a right answer."""

from collections.abc import Sequence
from decimal import Decimal
from typing import Any

from peers.rows import Row, assert_same_rows

# DuckDB averages and divides decimals as doubles, where Lakelet keeps four more places than the
# dividend has. TPC-DS goes on to multiply and sum such quotients.
PLACES = {"events": 6, "tpch": 6, "tpcds": 3}


def check(actual: Sequence[Row], duckdb: Sequence[Row], places: int) -> None:
    """Fails unless the rows are DuckDB's, in the same order, with its doubles to so many places."""

    def cell(ours: Any, theirs: Any) -> Any:
        if isinstance(ours, Decimal | float) and isinstance(theirs, float):
            return theirs if abs(float(ours) - theirs) < 10**-places else ours
        return ours

    if len(actual) == len(duckdb):
        actual = [
            tuple(cell(*cells) for cells in zip(*rows, strict=True))
            for rows in zip(actual, duckdb, strict=True)
        ]
    assert_same_rows(actual, duckdb, ordered=True)
