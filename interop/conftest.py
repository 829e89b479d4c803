"""The fixtures. A service starts when the first test needs it, and stops when the run ends."""

import os
from pathlib import Path

import pytest
from hive_metastore.ttypes import Database

from peers import process
from peers.azurite import start_azurite
from peers.hdfs import start_hdfs
from peers.lakelet import Lakelet
from peers.metastore import start_metastore
from peers.minio import start_minio
from peers.moto import start_moto
from peers.paimon import JavaPaimon
from peers.rest_catalog import start_handlers, start_rest_catalog
from peers.sail import Sail
from peers.spark import start_spark
from peers.spark3 import start_spark3
from peers.trino import start_trino
from writes.peers import Peers


def pytest_configure():
    process.unwind_on_termination()


@pytest.fixture
def lakelet(tmp_path):
    """The binary, with an empty embedded catalog and none of the user's settings."""
    return Lakelet(Path(os.environ["LAKELET_BINARY"]), home=tmp_path / "lakelet-home")


@pytest.fixture
def lakelet_hms(lakelet, metastore, schema):
    """The binary, pointed at this module's schema in the real metastore."""
    warehouse = {"LAKELET_CATALOGS__HMS__WAREHOUSE_LOCATION": str(metastore.warehouse)}
    return lakelet.on(metastore.uri, schema).with_variables(**warehouse)


@pytest.fixture(scope="module")
def schema(request, metastore):
    """The name of a database in the metastore that is this test module's own."""
    name = request.module.__name__.replace(".", "_")
    with metastore.client() as client:
        client.create_database(Database(name=name, parameters={}))
    return name


@pytest.fixture(scope="module")
def peers(metastore, minio, trino, schema):
    return Peers(metastore, minio, trino, schema)


@pytest.fixture(scope="session")
def metastore(tmp_path_factory):
    with start_metastore(tmp_path_factory.mktemp("metastore")) as metastore:
        yield metastore


@pytest.fixture(scope="session")
def spark(tmp_path_factory, metastore):
    with start_spark(tmp_path_factory.mktemp("spark"), metastore) as spark:
        yield spark


@pytest.fixture(scope="module")
def spark3(tmp_path_factory, metastore):
    with start_spark3(tmp_path_factory.mktemp("spark3"), metastore) as spark3:
        yield spark3


@pytest.fixture(scope="session")
def trino(tmp_path_factory, metastore, minio, moto):
    with start_trino(tmp_path_factory.mktemp("trino"), metastore, (minio, moto)) as trino:
        yield trino


@pytest.fixture(scope="session")
def minio(tmp_path_factory):
    with start_minio(tmp_path_factory.mktemp("minio")) as minio:
        yield minio


@pytest.fixture(scope="session")
def moto(tmp_path_factory):
    with start_moto(tmp_path_factory.mktemp("moto")) as moto:
        yield moto


@pytest.fixture(scope="session")
def hdfs(tmp_path_factory):
    with start_hdfs(tmp_path_factory.mktemp("hdfs")) as hdfs:
        yield hdfs


@pytest.fixture(scope="session")
def azurite(tmp_path_factory):
    with start_azurite(tmp_path_factory.mktemp("azurite")) as azurite:
        yield azurite


@pytest.fixture(scope="session")
def sail():
    return Sail()


@pytest.fixture(scope="session")
def java_paimon():
    return JavaPaimon()


@pytest.fixture(scope="session")
def rest_handlers(tmp_path_factory):
    with start_handlers(tmp_path_factory.mktemp("rest")) as handlers:
        yield handlers


@pytest.fixture
def rest(rest_handlers):
    with start_rest_catalog(rest_handlers) as catalog:
        yield catalog


@pytest.fixture
def lakelet_rest(lakelet, rest, tmp_path):
    """The binary, pointed at a REST catalog that has only the schema `default`, on local disk."""
    attached = rest.attached(lakelet, tmp_path / "warehouse")
    attached.query("CREATE SCHEMA default")
    return attached
