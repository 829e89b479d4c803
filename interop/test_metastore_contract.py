"""Runs the Rust tests that need a real Hive Metastore, which `cargo test` alone ignores."""

import os
import re
import subprocess

from peers.installed import REPOSITORY


def test_real_hms(metastore):
    done = subprocess.run(
        ["cargo", "test", "-p", "lakelet", "--test", "it", "--", "--ignored", "real_hms"],
        cwd=REPOSITORY,
        env=os.environ
        | {
            "LAKELET_TEST_HMS_URI": metastore.uri,
            "LAKELET_TEST_WAREHOUSE": str(metastore.warehouse),
        },
        stdout=subprocess.PIPE,
        text=True,
    )
    print(done.stdout)
    assert done.returncode == 0
    assert re.search(r"test result: ok\. [1-9]\d* passed", done.stdout), "no `real_hms` test ran"
