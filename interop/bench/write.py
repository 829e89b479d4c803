"""Times CREATE TABLE AS beside DuckDB's COPY, and writes many partitions in little memory."""

import tempfile
from pathlib import Path

from bench import arguments, engines, lakes, measured, suites
from peers.duckdb import connect_duckdb
from peers.lakelet import Lakelet
from peers.rows import assert_same_rows

SNAPPY, ZSTD = "COMPRESSION snappy", "COMPRESSION zstd, COMPRESSION_LEVEL 1"
CODECS = {"parquet": SNAPPY, "iceberg": ZSTD, "delta": SNAPPY, "paimon": ZSTD}
TOTALS = """SELECT count(*), sum(l_orderkey), sum(l_extendedprice), max(l_shipdate),
            sum(length(l_comment)) FROM {}"""
PARTITIONS, MEMORY_LIMIT, SCATTERED_BYTES = 1000, "2GiB", 10**10


def main() -> None:
    options = arguments.parser("write").parse_args()

    sources = suites.tables(options.cache, "tpch", options.scale)
    tables = [it for it in sources if it.name == "lineitem"]
    with tempfile.TemporaryDirectory(dir=options.cache) as scratch:
        print("| Format | Lakelet | DuckDB | ÷ DuckDB |\n|---|--:|--:|--:|")
        compare(options.binary, tables, Path(scratch), options.rounds)
        print("\n| Format | Time | Peak memory | Files | On disk |\n|---|--:|--:|--:|--:|")
        for table_format in CODECS:
            scatter(Lakelet(options.binary, Path(scratch) / "home"), table_format, tables[0])


def compare(binary: Path, tables: list[Path], scratch: Path, rounds: int) -> None:
    as_hive = lakes.in_format(tables, "hive")
    lakelet = engines.lakelet(Lakelet(binary, scratch / "home"), as_hive)
    duckdb = engines.duckdb(as_hive, scratch / "views.duckdb", version="1.5.5")
    (source,) = duckdb([TOTALS.format("lineitem")])
    for table_format, codec in CODECS.items():
        create = f"CREATE TABLE t WITH (format = '{table_format}') AS SELECT * FROM lineitem"
        copy = f"COPY lineitem TO '{scratch}/copy.parquet' (FORMAT parquet, {codec})"
        ours, theirs = [], []
        for _ in range(rounds):
            created, totals, _ = lakelet([create, TOTALS.format("t"), "DROP TABLE t"])
            assert_same_rows(totals.rows, source.rows)
            ours.append(created.seconds)
            theirs.append(duckdb([copy])[0].seconds)
            (scratch / "copy.parquet").unlink()
        ratio = min(ours) / min(theirs)
        print(f"| {table_format} | {min(ours):.2f} s | {min(theirs):.2f} s | {ratio:.2f} |")


def scatter(lakelet: Lakelet, table_format: str, lineitem: Path) -> None:
    """Every batch of rows has some for each partition, which is the worst order."""
    with connect_duckdb() as duckdb:
        source = duckdb.read_parquet(f"{lineitem}/*.parquet")
        # Four integers, four decimals, three dates, and five strings with their offsets.
        strings = " + ".join(
            f"length(l_{name}) + 4"
            for name in ["returnflag", "linestatus", "shipinstruct", "shipmode", "comment"]
        )
        ((rows, size),) = source.aggregate(f"count(*), sum(28 + 64 + 12 + {strings})").fetchall()
    copies = -(-SCATTERED_BYTES // size)
    select = f"SELECT *, l_partkey % {PARTITIONS} AS p FROM lineitem"
    create = f"""CREATE TABLE t PARTITIONED BY (p) WITH (format = '{table_format}')
                 AS {" UNION ALL ".join([select] * copies)}"""

    limited = lakelet.with_variables(LAKELET_ENGINE__MEMORY_LIMIT=MEMORY_LIMIT)
    done = measured.run(limited.command(create), limited.environment())

    counts = lakelet.query("SELECT count(l_comment || ''), count(DISTINCT p) FROM t")
    assert_same_rows(counts, [(rows * copies, PARTITIONS)])
    files = [file.stat().st_size for file in lakelet.home.rglob("*.parquet")]
    seconds, peak, written = done.seconds, done.peak_bytes / 2**30, sum(files) / 10**9
    print(
        f"| {table_format} | {seconds:.0f} s | {peak:.2f} GiB | {len(files)} | {written:.1f} GB |"
    )
    lakelet.query("DROP TABLE t")


if __name__ == "__main__":
    main()
