"""Files whose types are not their table's, and the checksums of Parquet pages."""

import pyarrow as pa
import pyarrow.orc as orc
import pyarrow.parquet as pq
import pytest


def test_orc_text_is_read_as_the_table_declares(lakelet, tmp_path):
    folder = tmp_path / "t"
    folder.mkdir()
    latin1 = pa.array([b"tea", b"caf\xe9"]).view(pa.string())
    orc.write_table(
        pa.table({"n": ["12", "n/a"], "day": ["2026-01-31", ""], "s": latin1}), folder / "f"
    )
    rows = lakelet.query(
        f"CREATE EXTERNAL TABLE t (n BIGINT, day DATE, s STRING) STORED AS ORC LOCATION '{folder}'",
        "SELECT * FROM t",
    )
    assert rows == [(12, "2026-01-31", "tea"), (None, None, "caf\ufffd")]


def test_pyarrow_checks_our_checksums(lakelet, tmp_path):
    folder = tmp_path / "t"
    lakelet.query(
        f"CREATE TABLE t WITH (location = '{folder}') AS SELECT value AS n, [value] AS items,"
        " TIMESTAMP '2026-01-31 09:00:00' AS at FROM range(50000)"
    )
    (file,) = folder.glob("*.parquet")
    numbers = pq.read_table(file, page_checksum_verification=True)["n"].to_pylist()
    assert sorted(numbers) == list(range(50000))

    damaged = bytearray(file.read_bytes())
    damaged[100] ^= 1
    file.write_bytes(damaged)
    with pytest.raises(OSError, match="CRC checksum"):
        pq.read_table(file, page_checksum_verification=True)
