"""Runs the Rust tests that need a real Hive Metastore, which `cargo test` alone ignores."""

import os
import re
import subprocess

from peers.installed import REPOSITORY
from peers.metastore import start_metastore


def test_real_hms(metastore):
    run_rust_tests(metastore, "buffered")


def test_real_hms_framed(tmp_path):
    with start_metastore(tmp_path, framed=True) as metastore:
        run_rust_tests(metastore, "framed")


def run_rust_tests(metastore, transport):
    done = subprocess.run(
        ["cargo", "test", "-p", "lakelet", "--test", "it", "--", "--ignored", "real_hms"],
        cwd=REPOSITORY,
        env=os.environ
        | {
            "LAKELET_TEST_HMS_URI": metastore.uri,
            "LAKELET_TEST_HMS_TRANSPORT": transport,
            "LAKELET_TEST_WAREHOUSE": str(metastore.warehouse),
        },
        stdout=subprocess.PIPE,
        text=True,
    )
    print(done.stdout)
    assert done.returncode == 0
    assert re.search(r"test result: ok\. [1-9]\d* passed", done.stdout), "no `real_hms` test ran"
