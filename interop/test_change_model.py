"""Random histories of changes give what they give in DuckDB, and each version stays readable."""

import os
from collections import defaultdict

import pytest

from changes.history import History
from changes.modes import MODES
from peers.rows import assert_same_rows

STEPS = 40
SEEDS = range(int(os.environ.get("HISTORIES", "1")))
NEWEST_VERSION = {
    "iceberg": "SELECT version FROM `t$history` ORDER BY committed_at DESC LIMIT 1",
    "delta": "SELECT max(version) AS version FROM `t$history`",
    "paimon": "SELECT max(version) AS version FROM `t$history`",
}


def by_label(rows):
    labelled = defaultdict(list)
    for label, *row in rows:
        labelled[label].append(tuple(row))
    return labelled


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize("name", MODES)
def test_lakelet_agrees_with_the_model(name, seed, lakelet):
    mode = MODES[name]
    history = History("t", mode, seed * len(MODES) + list(MODES).index(name))
    script, changes, states = [history.create], [], []
    for step in range(STEPS):
        changes.append(history.step())
        states.append(history.rows())
        script += [
            changes[-1],
            f"SELECT 'rows {step}' AS label, * FROM t",
            f"SELECT 'version {step}' AS label, * FROM ({NEWEST_VERSION[mode.format]})",
        ]
    printed = by_label(lakelet.query(*script))

    # Not every statement makes a version, and a version has the columns that it was made with.
    versions = {}
    for step, state in enumerate(states):
        try:
            assert_same_rows(printed[f"rows {step}"], state)
        except AssertionError as difference:
            difference.add_note(";\n".join([history.create, *changes[: step + 1]]))
            raise
        versions.setdefault(printed[f"version {step}"][0][0], state)

    assert len(versions) > STEPS / 3
    reads = [f"SELECT {it} AS label, * FROM t FOR VERSION AS OF {it}" for it in versions]
    earlier = by_label(lakelet.query(*reads))
    for version, state in versions.items():
        assert_same_rows(earlier[version], state)
