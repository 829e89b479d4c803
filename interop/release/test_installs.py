"""Lakelet as users get it, outside the checkout. Run `cargo xtask dist` first."""

import os
import shutil
import subprocess
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

import pytest

from peers import wheel

ROOT = Path(__file__).parents[2]


def run(*command, folder):
    done = subprocess.run(command, cwd=folder, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr[-3000:]
    return done.stdout


def from_archive(folder):
    (archive,) = ROOT.glob("target/dist/*.tar.gz")
    run("tar", "-xzf", archive, "--strip-components=1", folder=folder)
    return folder / "lakelet"


@contextmanager
def only_dependencies_shared():
    """In one target folder, Cargo mistakes a commit's crates for the working tree's."""
    clean = ["cargo", "clean", "--release", "--workspace"]
    run(*clean, folder=ROOT)
    try:
        yield
    finally:
        run(*clean, folder=ROOT)


def from_git(folder):
    source = ["--git", ROOT.resolve().as_uri(), "lakelet"]
    with only_dependencies_shared():
        run("cargo", "install", "--locked", "--root", folder, *source, folder=folder)
    return folder / "bin/lakelet"


def from_wheel(folder):
    (built,) = ROOT.glob("target/dist/*.whl")
    wheel.install(built, folder)
    return folder / "bin/lakelet"


def by_pip_from_git(folder):
    with only_dependencies_shared():
        wheel.install(f"git+{ROOT.resolve().as_uri()}", folder)
    return folder / "bin/lakelet"


@pytest.mark.parametrize("install", [from_archive, from_wheel, from_git, by_pip_from_git])
def test_the_demo_and_a_metastore(install, lakelet, lakelet_hms, spark, schema, tmp_path):
    binary = install(tmp_path)
    demo = subprocess.check_output([binary, "demo"], env=lakelet.environment(), cwd="/")
    assert b"Norway" in demo
    table = f"{schema}.{install.__name__}"
    spark.query(f"CREATE TABLE {table} STORED AS PARQUET AS SELECT 7 AS id")
    assert replace(lakelet_hms, binary=binary).query(f"SELECT * FROM {table}") == [(7,)]


def test_a_new_crate_with_two_features(lakelet_hms, metastore, schema, tmp_path):
    for name in ["iceberg", "delta"]:
        lakelet_hms.query(f"CREATE TABLE {name} WITH (format = '{name}') AS SELECT 4217 AS id")
    run("cargo", "new", "program", folder=tmp_path)
    crate = tmp_path / "program"
    features = ["--no-default-features", "--features=hms,iceberg"]
    run("cargo", "add", "--path", ROOT / "lakelet-bin", *features, folder=crate)
    run("cargo", "add", "futures", "tokio", "--features=tokio/full", folder=crate)
    shutil.copy(ROOT / "lakelet-bin/examples/query.rs", crate / "src/main.rs")

    def query(table):
        variables = {
            "CARGO_PROFILE_DEV_DEBUG": "false",
            "LAKELET_CATALOGS__PROD__TYPE": "hms",
            "LAKELET_CATALOGS__PROD__URI": metastore.uri,
            "LAKELET_HOME": str(tmp_path / "home"),
        }
        command = ["cargo", "run", "--quiet", "--", f"SELECT * FROM prod.{schema}.{table}"]
        return subprocess.run(
            command, cwd=crate, env=os.environ | variables, capture_output=True, text=True
        )

    iceberg = query("iceberg")
    assert "4217" in iceberg.stdout, iceberg.stderr[-3000:]
    assert "this build has no `delta` feature" in query("delta").stderr


def test_the_example_and_a_new_format(lakelet, tmp_path, monkeypatch):
    monkeypatch.setenv("LAKELET_HOME", str(lakelet.home))
    run("git", "clone", ROOT, "clone", folder=tmp_path)
    clone = tmp_path / "clone"
    example = clone / "examples/arrow-format"
    shutil.copy(clone / "Cargo.lock", example)
    run("cargo", "xtask", "new-format", "ledger", folder=clone)
    tested = run(
        "cargo", "test", "-p", "lakelet", "-p", "lakelet-format-ledger", "--lib", folder=clone
    )
    assert "it_keeps_the_contract ... ok" in tested

    for name, folder in [("ledger", clone), ("arrow", example)]:
        sql = f"CREATE TABLE {name} WITH (format = '{name}') AS SELECT 4217 AS id"
        assert "4217" in run(
            "cargo", "run", "--", "-c", f"{sql}; SELECT * FROM {name}", folder=folder
        )
