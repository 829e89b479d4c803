"""Times DELETE and MERGE on TPC-H's line items, beside delta-rs and Sail on the same table."""

import os
import shutil
import sys
import tempfile
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from bench import arguments, measured, suites
from changes.modes import MODES, Mode
from peers.duckdb import connect_duckdb
from peers.lakelet import Lakelet
from peers.rows import assert_same_rows
from peers.sail import Sail

MERGES_ON_READ = ", ".join(f"'write.{it}.mode' = 'merge-on-read'" for it in ["delete", "merge"])
TABLES = {
    "Delta, rewrites": Mode("delta"),
    "Delta, vectors": MODES["delta_vectors"],
    "Iceberg, rewrites": MODES["iceberg_2_rewrites"],
    "Iceberg, vectors": Mode("iceberg", f"'format-version' = '3', {MERGES_ON_READ}"),
    "Paimon, rewrites": MODES["paimon_append"],
}
KEY = "t.l_orderkey = s.l_orderkey AND t.l_linenumber = s.l_linenumber"
TOTALS = "SELECT count(*), sum(l_quantity), sum(l_linenumber), sum(length(l_comment)) FROM {}"


@dataclass(frozen=True)
class Work:
    """It falls on rows all over each file. A MERGE has a `source`, a tenth of which is new."""

    condition: str
    source: Path | None
    totals: list[tuple[object, ...]]

    def sql(self) -> str:
        if self.source is None:
            return f"DELETE FROM t WHERE {self.condition}"
        clauses = "WHEN MATCHED THEN UPDATE SET * WHEN NOT MATCHED THEN INSERT *"
        return f"MERGE INTO t USING s ON {KEY} {clauses}"


@dataclass(frozen=True, order=True)
class Cost:
    seconds: float
    peak_bytes: int

    def __str__(self) -> str:
        return f"{self.seconds:.2f} s, {self.peak_bytes >> 20:,} MiB"


def main() -> None:
    parser = arguments.parser("changes", rounds=2)
    parser.add_argument("--memory-limit", help="Lakelet's limit, such as 2GiB")
    parser.add_argument("--alone", action="store_true", help="leave out the other engines")
    parser.add_argument("--tables", default="", help="only those whose name has this text")
    options = parser.parse_args()
    tables = suites.tables(options.cache, "tpch", options.scale)
    (lineitem,) = (it for it in tables if it.name == "lineitem")

    print(
        "| Table | Statement | Lakelet | delta-rs | Sail | ÷ fastest |\n|---|---|--:|--:|--:|--:|"
    )
    with tempfile.TemporaryDirectory(dir=options.cache) as scratch:
        works = {
            "DELETE 1%": prepare(lineitem, 1, None),
            "MERGE 1%": prepare(lineitem, 1, Path(scratch) / "few"),
            "MERGE 50%": prepare(lineitem, 50, Path(scratch) / "half"),
        }
        lakelet = Lakelet(options.binary, Path(scratch) / "home")
        if options.memory_limit:
            lakelet = lakelet.with_variables(LAKELET_ENGINE__MEMORY_LIMIT=options.memory_limit)
        for name, mode in TABLES.items():
            if options.tables not in name:
                continue
            table = Table(lakelet, mode, lineitem)
            for statement, work in works.items():
                ours = table.best(table.with_lakelet, work, options.rounds)
                theirs = [
                    table.best(peer, work, options.rounds) if peer and not options.alone else None
                    for peer in table.peers()
                ]
                fastest = min(filter(None, theirs), default=None)
                ratio = f"{ours.seconds / fastest.seconds:.2f}" if fastest else ""
                cells = [name, statement, ours, *(it or "" for it in theirs), ratio]
                print(f"| {' | '.join(map(str, cells))} |", flush=True)


def prepare(lineitem: Path, percent: int, source: Path | None) -> Work:
    condition = f"l_partkey % 100 < {percent}"
    with connect_duckdb() as duckdb:
        duckdb.read_parquet(f"{lineitem}/*.parquet").create_view("t")
        after = f"SELECT * FROM t WHERE NOT ({condition})"
        if source:
            source.mkdir()
            is_new = "l_orderkey % 10 = 0"
            duckdb.execute(
                f"""COPY (SELECT * REPLACE ((l_quantity + 1)::DECIMAL(15, 2) AS l_quantity,
                                            l_linenumber + 10 * ({is_new})::INT AS l_linenumber)
                          FROM t WHERE {condition}) TO '{source}/rows.parquet'"""
            )
            after += f" OR {is_new} UNION ALL SELECT * FROM '{source}/rows.parquet'"
        return Work(condition, source, duckdb.execute(TOTALS.format(f"({after})")).fetchall())


Engine = Callable[[Work], Cost]


class Table:
    """A table that Lakelet wrote, and that is put back before each change."""

    def __init__(self, lakelet: Lakelet, mode: Mode, lineitem: Path) -> None:
        self.lakelet, self.mode = lakelet, mode
        self.folder, self.untouched = lakelet.home / "t", lakelet.home.with_name("untouched")
        for folder in [lakelet.home, self.untouched]:
            shutil.rmtree(folder, ignore_errors=True)
        lakelet.query(
            declaration("lineitem", lineitem),
            f"CREATE TABLE t WITH ({mode.options}, location = '{self.folder}') AS FROM lineitem",
        )
        lakelet.home.rename(self.untouched)

    def peers(self) -> list[Engine | None]:
        """delta-rs and Sail, where they change a table in this way."""
        return [
            self.with_delta_rs if self.mode == Mode("delta") else None,
            self.with_sail if self.mode.format != "paimon" else None,
        ]

    def best(self, engine: Engine, work: Work, rounds: int) -> Cost:
        costs = []
        for _ in range(rounds):
            shutil.rmtree(self.lakelet.home, ignore_errors=True)
            shutil.copytree(self.untouched, self.lakelet.home, copy_function=link_or_copy)
            costs.append(engine(work))
        return min(costs)

    def with_lakelet(self, work: Work) -> Cost:
        """The time is the whole process's, while a peer's is only its statement's."""
        if work.source:
            self.lakelet.query(declaration("s", work.source))
        done = measured.run(self.lakelet.command(work.sql()), self.lakelet.environment())
        assert_same_rows(self.lakelet.query(TOTALS.format("t")), work.totals)
        return Cost(done.seconds, done.peak_bytes)

    def with_delta_rs(self, work: Work) -> Cost:
        change = f"delete({work.condition!r})"
        if work.source:
            rows = f"dataset('{work.source}').scanner().to_reader()"
            change = f"merge({rows}, {KEY!r}, 's', 't').when_matched_update_all()"
            change += ".when_not_matched_insert_all().execute()"
        script = [
            "import time; from deltalake import DeltaTable; from pyarrow.dataset import dataset",
            f"start = time.perf_counter(); DeltaTable('{self.folder}').{change}",
            "print(time.perf_counter() - start)",
        ]
        done = measured.run([sys.executable, "-c", "\n".join(script)], None)
        assert_same_rows(self.lakelet.query(TOTALS.format("t")), work.totals)
        return Cost(float(done.stdout), done.peak_bytes)

    def with_sail(self, work: Work) -> Cost:
        declare = f"CREATE TABLE t USING {self.mode.format} LOCATION '{self.folder.as_uri()}'"
        source = f"spark.read.parquet('{work.source}').createTempView('s')" if work.source else ""
        seconds, peak, totals = Sail().run(
            f"""
            import re, time
            spark.sql({declare!r}).collect()
            {source}
            start = time.perf_counter()
            spark.sql({work.sql()!r}).collect()
            seconds = time.perf_counter() - start
            peak = int(re.search(r"VmHWM:\\s*(\\d+)", open("/proc/self/status").read())[1]) * 1024
            result = seconds, peak, tuple(spark.sql({TOTALS.format("t")!r}).first())
            """
        )
        assert_same_rows([totals], work.totals)
        return Cost(seconds, peak)


def declaration(name: str, folder: Path) -> str:
    """For a folder of Parquet files."""
    with connect_duckdb() as duckdb:
        rows = duckdb.read_parquet(f"{folder}/*.parquet")
        columns = ", ".join(map("{} {}".format, rows.columns, rows.types))
    return f"CREATE EXTERNAL TABLE {name} ({columns}) STORED AS PARQUET LOCATION '{folder}'"


def link_or_copy(source: str, target: str) -> None:
    (os.link if source.endswith(".parquet") else shutil.copy)(source, target)


if __name__ == "__main__":
    main()
