"""The files of `-o`, as other programs read them."""

from dataclasses import replace
from datetime import datetime

import openpyxl


def to(lakelet, path):
    return replace(lakelet, arguments=("-o", str(path)))


def test_a_workbook_keeps_text_as_text(lakelet, tmp_path):
    path = tmp_path / "result.xlsx"
    to(lakelet, path).query(
        """SELECT '=1+1' AS "=name", '007' AS zip, 1.50 AS price, 1234567890123456789 AS id,
                  true AS paid, DATE '2026-01-31' AS day, TIMESTAMP '2026-01-31 09:00:00' AS at,
                  NULL AS gap, [1] AS list"""
    )
    header, row = openpyxl.load_workbook(path).active.iter_rows()
    assert [cell.data_type for cell in (header[0], row[0])] == ["s", "s"]
    assert [cell.value for cell in row] == [
        *("=1+1", "007", 1.5, "1234567890123456789", True),
        *(datetime(2026, 1, 31), datetime(2026, 1, 31, 9), None, "[1]"),
    ]


def test_a_result_goes_to_a_store_whole_or_not_at_all(lakelet, minio):
    secret = minio.create_secret("of_the_test")
    writer = to(lakelet, "s3://lake/output/result.parquet")
    writer.query(secret, "SELECT 7 AS n")
    writer.error(secret, "SELECT 8 AS n", "DROP TABLE absent")
    assert lakelet.query(secret, "FROM 's3://lake/output'") == [(7,)]
