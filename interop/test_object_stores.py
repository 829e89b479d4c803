"""Tables that real writers put on MinIO are read through either metastore, and under any scheme."""

import pyarrow as pa
import pytest
from pyiceberg.catalog.glue import GlueCatalog
from pyiceberg.catalog.hive import HiveCatalog
from pypaimon import CatalogFactory, Schema

from bench import latency
from peers import azurite as azure
from peers.http_proxy import FAULTS, start_http_proxy
from peers.minio import KEY_ID, SECRET, start_minio
from peers.process import closed_port
from peers.rows import assert_same_rows

DATABASE = "on_minio"
# As partition values they end up in keys, which each writer escapes in its own way.
ODD = ["plain", "a b", "a+b", "100%", "a%20b", "x#y", "what?", "k=v"]
# Trino refuses letters outside ASCII in a Hive partition value, so the folder has them.
FOLDER = "entrepôt"
ROWS = [(number, f"v{number}", ODD[number % len(ODD)]) for number in range(16)]
DELETED = (99, "deleted", "x#y")
COLUMNS = pa.schema(
    [pa.field("id", pa.int32(), False), ("v", pa.string()), pa.field("p", pa.string(), False)]
)
FORMATS = {
    "trino_hive": "hive",
    "trino_iceberg": "iceberg",
    "trino_delta": "delta",
    "pyiceberg": "iceberg",
    "pypaimon": "paimon",
}


def as_arrow(rows):
    return pa.table(list(zip(*rows, strict=True)), schema=COLUMNS)


def as_select(rows):
    values = ", ".join(f"({n}, VARCHAR '{v}', VARCHAR '{p}')" for n, v, p in rows)
    return f"SELECT * FROM (VALUES {values}) AS t (id, v, p)"


def write_with_trino(trino, prefix, root):
    iceberg = f"{prefix}iceberg.{DATABASE}.trino_iceberg"
    trino.query(
        f"""CREATE TABLE {iceberg} WITH (location = '{root}/trino_iceberg',
            partitioning = ARRAY['p']) AS {as_select([*ROWS, DELETED])}""",
        f"DELETE FROM {iceberg} WHERE id = 99",
        f"""CREATE TABLE {prefix}delta.{DATABASE}.trino_delta WITH (location = '{root}/trino_delta',
            partitioned_by = ARRAY['p']) AS {as_select(ROWS)}""",
    )


def copy_to_glue(metastore, glue, name):
    """Copies the records of a Hive table, as a migration does."""

    def columns(fields):
        return [{"Name": field.name, "Type": field.type} for field in fields]

    def storage(sd):
        return {
            "Columns": columns(sd.cols),
            "Location": sd.location,
            "InputFormat": sd.inputFormat,
            "SerdeInfo": {"SerializationLibrary": sd.serdeInfo.serializationLib},
        }

    with metastore.client() as client:
        table = client.get_table(DATABASE, name)
        partitions = client.get_partitions(DATABASE, name, -1)
    record = {"StorageDescriptor": storage(table.sd), "PartitionKeys": columns(table.partitionKeys)}
    glue.create_table(DatabaseName=DATABASE, TableInput={"Name": name, **record})
    records = [{"Values": one.values, "StorageDescriptor": storage(one.sd)} for one in partitions]
    glue.batch_create_partition(DatabaseName=DATABASE, TableName=name, PartitionInputList=records)


def write_with_pyiceberg(catalog, root):
    table = catalog.create_table(f"{DATABASE}.pyiceberg", COLUMNS, location=f"{root}/pyiceberg")
    table.update_spec().add_identity("p").commit()
    table.append(as_arrow([*ROWS, DELETED]))
    table.delete("id = 99")


def write_with_pypaimon(minio):
    options = {
        "warehouse": f"s3://lake/{FOLDER}/paimon",
        "fs.s3.endpoint": minio.endpoint,
        "fs.s3.region": "us-east-1",
        "fs.s3.accessKeyId": KEY_ID,
        "fs.s3.accessKeySecret": SECRET,
        "s3.path-style-access": "true",
    }
    catalog = CatalogFactory.create(options)
    catalog.create_database("db", False)
    schema = Schema.from_pyarrow_schema(
        COLUMNS, partition_keys=["p"], primary_keys=["id", "p"], options={"bucket": "1"}
    )
    catalog.create_table("db.t", schema, False)
    for rows in [[(number, "replaced", p) for number, _, p in ROWS[:4]], ROWS]:
        builder = catalog.get_table("db.t").new_batch_write_builder()
        writer = builder.new_write()
        writer.write_arrow(as_arrow(rows))
        builder.new_commit().commit(writer.prepare_commit())
        writer.close()


@pytest.fixture(scope="module")
def written(minio, moto, metastore, trino):
    """Has the peers write and register their tables, once in each metastore."""
    s3 = minio.options("pyiceberg")
    hms = HiveCatalog("hms", uri=metastore.uri, **{"hive.hive2-compatible": "true"}, **s3)
    glue = GlueCatalog("glue", moto.client(), **s3)
    for catalog, prefix in [(hms, ""), (glue, "glue_")]:
        root = f"s3://lake/{FOLDER}/{catalog.name}"
        catalog.create_namespace(DATABASE, {"location": root})
        write_with_pyiceberg(catalog, root)
        write_with_trino(trino, prefix, root)
    # These steps would have Trino read back records from moto, which lack a field that it needs.
    trino.query(
        f"INSERT INTO delta.{DATABASE}.trino_delta {as_select([DELETED])}",
        f"DELETE FROM delta.{DATABASE}.trino_delta WHERE id = 99",
        f"""CREATE TABLE hive.{DATABASE}.trino_hive
            WITH (format = 'PARQUET', partitioned_by = ARRAY['p']) AS {as_select(ROWS)}""",
    )
    copy_to_glue(metastore, moto.client(), "trino_hive")
    write_with_pypaimon(minio)
    return hms.load_table(f"{DATABASE}.pyiceberg").metadata_location


@pytest.fixture
def lakelet(lakelet, minio, moto):
    """Whatever no secret covers goes to MinIO too, with keys that it refuses."""
    return lakelet.with_variables(
        AWS_ENDPOINT_URL=minio.endpoint, AWS_ENDPOINT_URL_GLUE=moto.endpoint
    )


def register_under(bucket, iceberg_metadata):
    """Statements that register a table of each format, as if `s3://lake` were this bucket."""
    root, metadata = f"{bucket}/{FOLDER}", iceberg_metadata.replace("s3://lake", bucket)
    return [
        f"""CREATE EXTERNAL TABLE hive (id INT, v STRING) PARTITIONED BY (p STRING)
            STORED AS PARQUET LOCATION '{root}/hms/trino_hive'""",
        "MSCK REPAIR TABLE hive",
        f"""CREATE EXTERNAL TABLE iceberg WITH (format = 'iceberg', allow_moved_paths = true,
            metadata_location = '{metadata}', location = '{root}/hms/pyiceberg')""",
        f"CREATE EXTERNAL TABLE delta WITH (format = 'delta', location = '{root}/hms/trino_delta')",
        f"""CREATE EXTERNAL TABLE paimon
            WITH (format = 'paimon', location = '{root}/paimon/db.db/t')""",
    ]


def assert_reads(lakelet, statements, tables=("hive", "iceberg", "delta", "paimon")):
    """Runs the statements, and then reads each table whole and by one partition."""
    queries, expected = [], []
    for table in tables:
        queries.append(f"SELECT '{table}', id, v, p FROM {table}")
        queries.append(f"SELECT '{table}', id, v, p FROM {table} WHERE p = 'a+b'")
        expected += [(table, *row) for row in ROWS + [row for row in ROWS if row[2] == "a+b"]]
    assert_same_rows(lakelet.query(*statements, *queries), expected)


@pytest.mark.parametrize("catalog", ["hms", "glue"])
def test_all_four_formats_with_one_secret(catalog, written, lakelet, minio, metastore):
    lakelet = lakelet.on(metastore.uri if catalog == "hms" else "glue://", DATABASE)
    # pypaimon has no catalog for either metastore.
    paimon = f"WITH (format = 'paimon', location = 's3a://lake/{FOLDER}/paimon/db.db/t')"
    secret = minio.create_secret()
    listed = lakelet.query(
        secret, f"CREATE EXTERNAL TABLE pypaimon {paimon}", "SHOW TABLES EXTENDED"
    )
    assert {row[0]: row[1] for row in listed} == FORMATS
    assert_reads(lakelet, [secret], FORMATS)


@pytest.mark.parametrize("scheme", ["s3n", "oss", "cos", "cosn"])
def test_an_s3_secret_serves_other_schemes(scheme, written, lakelet, minio):
    assert_reads(lakelet, [minio.create_secret(), *register_under(f"{scheme}://lake", written)])


def test_gcs_with_hmac_keys(written, lakelet, minio):
    assert_reads(lakelet, [minio.create_secret(type="gcs"), *register_under("gs://lake", written)])


def test_azure(written, lakelet, minio, azurite):
    s3 = minio.client()
    listed = s3.list_objects_v2(Bucket="lake", Prefix=FOLDER)["Contents"]
    keys = [file["Key"] for file in listed if file["Size"] and "/glue/" not in file["Key"]]
    azurite.put("lake", {key: s3.get_object(Bucket="lake", Key=key)["Body"].read() for key in keys})

    root = f"abfss://lake@{azure.ACCOUNT}.dfs.core.windows.net"
    short = f"""CREATE EXTERNAL TABLE az
                WITH (format = 'delta', location = 'az://lake/{FOLDER}/hms/trino_delta')"""
    statements = [azurite.create_secret(), *register_under(root, written), short]
    assert_reads(lakelet, statements, ["hive", "iceberg", "delta", "paimon", "az"])

    wrong_key = "d3Jvbmcga2V5"
    error = lakelet.error(azurite.create_secret(wrong_key), "SELECT * FROM hive")
    assert "secret `azurite`" in error and wrong_key not in error


def test_one_request_in_ten_fails(written, lakelet, minio, metastore):
    lakelet.query(minio.create_secret(), *register_under("s3://lake", written))
    with start_http_proxy(minio.port, fault_rate=0.1) as proxy:
        secret = minio.create_secret(endpoint=proxy.endpoint)
        for _ in range(2):
            assert_reads(lakelet, [secret])
        assert_reads(lakelet.on(metastore.uri, DATABASE), [secret], ["trino_iceberg"])
    assert set(proxy.faults) == set(FAULTS)


def text_table(name, location):
    return f"CREATE EXTERNAL TABLE {name} (line STRING) STORED AS TEXTFILE LOCATION '{location}'"


def test_odd_keys_are_read_exactly(lakelet, minio):
    folder = "odd/a b+c%20d#e?f ü"
    names = [*ODD, "ü北京"]
    files = {f"{folder}/{name}": name.encode() for name in names}
    # Where a reader would look that decoded the location, or cut it short.
    decoys = ["odd/a b+c d#e?f ü/x", "odd/a b c%20d#e?f ü/x", "odd/a b+c%20d/x", f"{folder}2/x"]
    minio.put("lake", files | dict.fromkeys(decoys, b"decoy"))

    setup = [minio.create_secret(), text_table("t", f"s3://lake/{folder}")]
    assert_same_rows(lakelet.query(*setup, "SELECT * FROM t"), [(name,) for name in names])
    paths = lakelet.query(setup[0], "SELECT file_path FROM `t$data_files`")
    assert_same_rows(paths, [(f"s3://lake/{key}",) for key in files])


def test_two_buckets_with_their_own_secrets_in_one_query(lakelet, minio):
    statements = []
    # One name starts with the other, and neither's keys can read both.
    for name, bucket in [("a", "team"), ("b", "team-two")]:
        minio.client().create_bucket(Bucket=bucket)
        minio.put(bucket, {"t/data": bucket.encode()})
        keys = minio.limited_keys(bucket, "s3:ListBucket", "s3:GetObject")
        statements.append(minio.create_secret(name, scope=f"s3://{bucket}", **keys))
        statements.append(text_table(name, f"s3://{bucket}/t"))
    query = "SELECT a.line AS one, b.line AS two FROM a, b"
    assert lakelet.query(*statements, query) == [("team", "team-two")]


def test_the_standard_chain_serves_where_no_secret_does(lakelet, minio):
    minio.put("lake", {"chain/data": b"found"})
    lakelet = lakelet.with_variables(AWS_ACCESS_KEY_ID=KEY_ID, AWS_SECRET_ACCESS_KEY=SECRET)
    assert lakelet.query(text_table("t", "s3://lake/chain"), "SELECT * FROM t") == [("found",)]


def test_each_refusal_names_its_cause_and_the_secret(lakelet, tmp_path):
    with start_minio(tmp_path / "minio", checks_region=True) as minio, closed_port() as closed:
        minio.put("lake", {"t/data": b"row"})
        create = text_table("t", "s3://lake/t")
        assert lakelet.query(minio.create_secret(), create, "SELECT * FROM t") == [("row",)]

        def assert_refused(cause, **options):
            error = lakelet.error(minio.create_secret("prod_keys", **options), "SELECT * FROM t")
            assert cause in error and "prod_keys" in error, error
            hidden = [options.get("secret", SECRET), options.get("session_token", SECRET)]
            assert not any(value in error for value in hidden), error

        assert_refused("keys are wrong", key_id="nobody")
        assert_refused("keys are wrong", secret="not-the-right-one")
        elsewhere = minio.create_secret(region="eu-west-1")
        assert lakelet.query(elsewhere, "SELECT * FROM t") == [("row",)]
        assert_refused("cannot reach", endpoint=f"127.0.0.1:{closed}")
        # The first may not list, which must not pass for an empty table.
        assert_refused("denied", **minio.limited_keys("lake", "s3:GetObject"))
        assert_refused("denied", **minio.limited_keys("lake", "s3:ListBucket"))
        minio.client().delete_object(Bucket="lake", Key="t/data")
        minio.client().delete_bucket(Bucket="lake")
        assert_refused("bucket does not exist")


def test_a_limit_opens_few_of_a_thousand_files(lakelet, minio):
    latency.create_table(lakelet, minio)
    with start_http_proxy(minio.port, delay_seconds=latency.DELAY_SECONDS) as proxy:
        secret = minio.create_secret(endpoint=proxy.endpoint)
        latency.check_answer(latency.LIMIT, lakelet.query(secret, latency.LIMIT))
        assert 1 <= latency.files_opened(proxy.take_requests()) <= 32

        latency.check_answer(latency.FULL_SCAN, lakelet.query(secret, latency.FULL_SCAN))
        requests = proxy.take_requests()
    assert latency.files_opened(requests) == latency.FILES
    # The listing gave their sizes.
    assert not [r for r in requests if r.method == "HEAD" and r.target.endswith(".parquet")]
