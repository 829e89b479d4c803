"""Every other test trusts the row comparison, so it must tell near misses apart."""

from datetime import UTC, date, datetime
from decimal import Decimal

import pytest

from peers.rows import assert_same_rows


@pytest.mark.parametrize(
    ("ours", "theirs"),
    [
        (Decimal("1.50"), Decimal("1.5")),
        (Decimal("0.1"), 0.10000000149011612),
        ("NaN", float("nan")),
        ("00ff", b"\x00\xff"),
        ("2024-02-29", date(2024, 2, 29)),
        ("2024-02-29T01:02:03.400Z", datetime(2024, 2, 29, 1, 2, 3, 400000, UTC)),
        ({"1": [None]}, {1: [None]}),
        ({"k": 1}, [("k", 1)]),
        ({"x": 1, "y": "a"}, (1, "a")),
    ],
)
def test_a_value_matches_its_json_form(ours, theirs):
    assert_same_rows([(ours,)], [(theirs,)])


@pytest.mark.parametrize("ordered", [False, True])
@pytest.mark.parametrize(
    ("ours", "theirs"),
    [
        ([(None,)], [("",)]),
        ([(None,)], [(float("nan"),)]),
        ([(1,)], [(True,)]),
        ([("1",)], [(1,)]),
        ([(2**53,)], [(2**53 + 1,)]),
        ([(Decimal("0.1"),)], [(0.1000001,)]),
        ([("2024-02-29T01:02:03",)], [(datetime(2024, 2, 29, 1, 2, 3, 1),)]),
        ([([1, 2],)], [([2, 1],)]),
        ([({"k": None},)], [({},)]),
        ([(1,)], [(1, None)]),
        ([(1,), (1,), (2,)], [(1,), (2,), (2,)]),
        ([], [(1,)]),
        ([(1,)], []),
    ],
)
def test_near_misses_differ(ours, theirs, ordered):
    with pytest.raises(AssertionError):
        assert_same_rows(ours, theirs, ordered=ordered)


def test_order_counts_only_when_asked():
    assert_same_rows([(1,), (2,)], [(2,), (1,)])
    with pytest.raises(AssertionError):
        assert_same_rows([(1,), (2,)], [(2,), (1,)], ordered=True)
