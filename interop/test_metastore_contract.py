"""Runs the Rust tests that need a Hive Metastore or moto, which `cargo test` alone ignores."""

import os
import re
import subprocess

from peers.installed import REPOSITORY
from peers.metastore import start_metastore


def test_real_hms(metastore):
    run_hms_tests(metastore, "buffered")


def test_real_hms_framed(tmp_path):
    with start_metastore(tmp_path, framed=True) as metastore:
        run_hms_tests(metastore, "framed")


def test_glue_on_moto(moto):
    run_rust_tests("glue::moto", LAKELET_TEST_GLUE_ENDPOINT=moto.endpoint)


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
