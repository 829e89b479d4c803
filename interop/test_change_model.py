"""Random histories of changes and upkeep give what they give in DuckDB, and each version, tag and
branch that is kept reads right, in Lakelet and in a peer."""

import os
from dataclasses import replace
from pathlib import Path

import pytest

from changes.history import History
from changes.modes import MODES
from changes.upkeep import KeptHistory
from fixtures.paimon_steps import Steps
from peers.rows import assert_same_rows

STEPS = 45
SEEDS = range(int(os.environ.get("HISTORIES", "1")))


def cases(table_format):
    names = [name for name, mode in MODES.items() if mode.format == table_format]
    return pytest.mark.parametrize(("name", "seed"), [(it, n) for it in names for n in SEEDS])


def run_history(name, seed, lakelet, **limits):
    own_seed = seed * len(MODES) + list(MODES).index(name)
    kept = KeptHistory(History(f"{name}_{seed}", replace(MODES[name], **limits), own_seed), lakelet)
    for _ in range(STEPS):
        kept.step()
    kept.check_kept_versions()
    return kept


@cases("iceberg")
def test_iceberg(name, seed, lakelet_hms, spark3, schema):
    kept = run_history(name, seed, lakelet_hms)
    named = {f"'{name}'": state for name, (_, state) in kept.references.items()}
    for version, state in (kept.versions | named).items():
        table = f"iceberg.{schema}.{kept.table} VERSION AS OF {version}"
        assert_same_rows(spark3.query(f"SELECT id, p FROM {table}"), state.keys)


@cases("delta")
def test_delta(name, seed, lakelet_hms, peers, sail):
    kept = run_history(name, seed, lakelet_hms)
    folder = Path(peers.location(kept.table).removeprefix("file:"))
    # Beside this hint, Sail reads no version before the checkpoint, of any writer's table.
    (folder / "_delta_log/_last_checkpoint").unlink()
    theirs = sail.run(
        f"""
        def read(version):
            reader = spark.read.format("delta").option("versionAsOf", version)
            return reader.load({str(folder)!r})
        frames = [read(it).select("id", "p") for it in {[*kept.versions]}]
        result = [list(map(tuple, it.collect())) for it in frames]
        """
    )
    for rows, state in zip(theirs, kept.versions.values(), strict=True):
        assert_same_rows(rows, state.keys)


@cases("paimon")
def test_paimon(name, seed, lakelet_hms, peers):
    # Java Paimon 0.9 knows no change inside a struct.
    kept = run_history(name, seed, lakelet_hms, adds_fields=False)
    steps, states = Steps(kept.table), [*kept.versions.values()]
    for version in kept.versions:
        steps.read({"scan.snapshot-id": str(version)})
    for name, (kind, state) in kept.references.items():
        steps.read({"scan.tag-name" if kind == "TAG" else "branch": name})
        states.append(state)
    for rows, state in zip(peers.java_paimon([steps]), states, strict=True):
        assert_same_rows([(row["id"], row["p"]) for row in rows], state.keys)
