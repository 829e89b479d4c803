"""Runs the Rust tests that need a real catalog, which `cargo test` alone ignores."""

import os
import re
import subprocess

from peers.installed import REPOSITORY
from peers.metastore import start_metastore
from peers.rest_catalog import CLIENT_ID, CLIENT_SECRET
from peers.seaweed import start_seaweed


def test_real_hms(metastore):
    run_hms_tests(metastore, "buffered")


def test_real_hms_framed(tmp_path):
    with start_metastore(tmp_path, framed=True) as metastore:
        run_hms_tests(metastore, "framed")


def test_glue_on_moto(moto):
    run_rust_tests("glue::moto", LAKELET_TEST_GLUE_ENDPOINT=moto.endpoint)


def test_rest_on_java_iceberg(rest):
    options = f"uri = '{rest.uri}'\nclient_id = '{CLIENT_ID}'\nclient_secret = '{CLIENT_SECRET}'"
    run_rust_tests("real_rest::on_java", LAKELET_TEST_REST=options)


def test_rest_on_seaweed(tmp_path):
    with start_seaweed(tmp_path) as seaweed:
        options = f"uri = '{seaweed.uri}'\nsigning_name = 's3'\nregion = 'us-east-1'"
        run_rust_tests(
            "real_rest::on_seaweed", LAKELET_TEST_REST=options, AWS_ENDPOINT_URL=seaweed.endpoint
        )


def run_hms_tests(metastore, transport):
    run_rust_tests(
        "real_hms",
        LAKELET_TEST_HMS_URI=metastore.uri,
        LAKELET_TEST_HMS_TRANSPORT=transport,
        LAKELET_TEST_WAREHOUSE=str(metastore.warehouse),
    )


def run_rust_tests(name, **variables):
    done = subprocess.run(
        ["cargo", "test", "-p", "lakelet", "--test", "it", "--", "--ignored", name],
        cwd=REPOSITORY,
        env=os.environ | variables,
        stdout=subprocess.PIPE,
        text=True,
    )
    print(done.stdout)
    assert done.returncode == 0
    assert re.search(r"test result: ok\. [1-9]\d* passed", done.stdout), f"no `{name}` test ran"
