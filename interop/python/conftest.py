"""The wheel, in a virtual environment of its own and in this process."""

import importlib
import os
import sys
from dataclasses import replace

import pytest

from peers import wheel


@pytest.fixture(scope="session")
def environment(tmp_path_factory):
    """It has the wheel and nothing else."""
    folder = tmp_path_factory.mktemp("environment")
    wheel.install(wheel.debug_wheel(tmp_path_factory.mktemp("wheel")), folder)
    return folder


@pytest.fixture
def installed(lakelet, environment):
    """The wheel's command, with no Rust on its path."""
    path = f"{environment}/bin:/usr/bin:/bin"
    return replace(lakelet, binary=environment / "bin/lakelet").with_variables(PATH=path)


@pytest.fixture
def api(environment, lakelet, monkeypatch):
    """The module `lakelet`, on the same embedded catalog as the binary."""
    for name in [name for name in os.environ if name.startswith("LAKELET_")]:
        monkeypatch.delenv(name)
    monkeypatch.setenv("LAKELET_HOME", str(lakelet.home))
    monkeypatch.setattr(
        sys, "path", [*map(str, environment.glob("lib/*/site-packages")), *sys.path]
    )
    return importlib.import_module("lakelet")


@pytest.fixture
def db(api):
    with api.connect() as connection:
        yield connection
