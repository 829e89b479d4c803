"""Builds Lakelet's wheel, and installs it as a user would."""

import os
import subprocess
import sys
from pathlib import Path

from peers import installed


def debug_wheel(folder: Path) -> Path:
    """That of `LAKELET_WHEEL`, or else a new one from the debug build."""
    if given := os.environ.get("LAKELET_WHEEL"):
        return Path(given)
    # It is only for this machine, and compressing it would take minutes.
    flags = ["--profile=dev", "--auditwheel=skip", "--compression-method=stored"]
    command = [sys.executable, "-m", "maturin", "build", *flags, f"--out={folder}"]
    subprocess.run(command, cwd=installed.REPOSITORY, check=True)
    (wheel,) = folder.glob("*.whl")
    return wheel


def install(source: Path | str, environment: Path) -> Path:
    """Makes a virtual environment that has nothing else, and gives the folder of its packages."""
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", environment], check=True)
    pip = [sys.executable, "-m", "pip", f"--python={environment}", "--disable-pip-version-check"]
    subprocess.run([*pip, "install", "--quiet", str(source)], check=True)
    (packages,) = environment.glob("lib/*/site-packages")
    return packages
