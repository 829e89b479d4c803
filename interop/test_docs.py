"""Runs the SQL examples of the README and the docs, on the services and tables that they name."""

import re
import shlex
import shutil
import subprocess
from pathlib import Path

import pytest

from peers.minio import KEY_ID, SECRET

ROOT = Path(__file__).parent.parent
ORDERS = """AS SELECT 'FR' AS country, 7 AS amount, '2026-01-01' AS dt, DATE '2026-01-01' AS day,
                      TIMESTAMP '2026-01-01 09:00:00' AS ordered_at"""


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", page.read_text(), flags=re.DOTALL)


def table_at(table_format, location):
    """Leaves only the files, in several versions."""
    return [
        f"CREATE TABLE made WITH (format = '{table_format}', location = '{location}') {ORDERS}",
        *["INSERT INTO made SELECT * FROM made"] * 3,
        "DROP TABLE made",
    ]


GLUE = "ATTACH '' AS aws (TYPE glue, REGION 'eu-west-1')"
BEFORE = {
    "catalogs.md": [
        GLUE,
        "CREATE SCHEMA aws.sales",
        f"CREATE TABLE aws.sales.orders WITH (location = '/data/orders') {ORDERS}",
    ],
    "delta.md": table_at("delta", "/data/orders"),
    "files.md": [
        *table_at("delta", "/data/a_delta_table"),
        f"COPY ({ORDERS.removeprefix('AS ')}) TO '/data/orders.csv'",
        "COPY (SELECT 1 AS n) TO 's3://lake/logs/day=2026-01-01/a.parquet'",
    ],
    "iceberg.md": table_at("iceberg", "/data/orders"),
    "paimon.md": table_at("paimon", "/data/sales.db/orders"),
    "sql.md": [
        "ATTACH 'thrift://localhost:9083' AS hms (TYPE hms)",
        "CREATE SCHEMA IF NOT EXISTS hms.sales",
        f"CREATE TABLE orders WITH (format = 'paimon') {ORDERS}",
        *table_at("text", "/data/logs"),
    ],
    "storage.md": table_at("delta", "s3://lake/events"),
}
PAGES = [page for page in sorted(ROOT.glob("docs/*.md")) if blocks(page, "sql")]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_the_sql_of_a_page(page, lakelet, metastore, minio, moto, tmp_path):
    def on_loopback(sql):
        sql = re.sub(r"thrift://[\w-]+(:9083)?", metastore.uri, sql)
        sql = sql.replace("TYPE glue", f"TYPE glue, ENDPOINT '{moto.endpoint}'")
        sql = sql.replace("'localhost:9000'", f"'{minio.endpoint}'")
        sql = sql.replace("'reader', SECRET '...'", f"'{KEY_ID}', SECRET '{SECRET}'")
        assert "ROLE_ARN" not in sql and not re.search(r"'(gs|abfss?|hdfs|https)://", sql)
        return (
            sql.replace("s3://lake/", "s3://lake/docs/")
            .replace("s3a://lake/", "s3a://lake/docs/")
            .replace("'/data/", f"'{tmp_path}/")
        )

    secret = minio.create_secret("of_the_test")
    lakelet.query(secret, *map(on_loopback, BEFORE.get(page.name, [])))
    for newest in sorted(tmp_path.glob("orders/metadata/*.metadata.json"))[-1:]:
        shutil.copy(newest, newest.with_name("v7.metadata.json"))
    lakelet.query(secret, *map(on_loopback, blocks(page, "sql")))


def test_the_example_in_the_readme(lakelet, tmp_path):
    (example,) = blocks(ROOT / "README.md", "console")
    shape = r'\$ cat (\S+)\n(.*)\$ lakelet (.*")\n(.*)'
    name, text, command, printed = re.fullmatch(shape, example, flags=re.DOTALL).groups()
    (tmp_path / name).write_text(text)

    def run(*arguments):
        words = [lakelet.binary, *arguments]
        return subprocess.check_output(words, env=lakelet.environment(), cwd=tmp_path, text=True)

    run("demo")
    assert run(*shlex.split(command)) == printed
