"""Runs a program, and measures its time and its peak of resident memory."""

import subprocess
import sys
from collections.abc import Mapping
from dataclasses import dataclass

from peers.process import Command

# A child's peak counts that of the process which started it, so a small one stands between.
_STARTER = """
import os, sys, time
start = time.perf_counter()
_, status, usage = os.wait4(os.posix_spawn(sys.argv[1], sys.argv[1:], os.environ), 0)
print(f"\\n{time.perf_counter() - start} {usage.ru_maxrss * 1024}", file=sys.stderr, end="")
sys.exit(status != 0)
"""


@dataclass(frozen=True)
class Measured:
    stdout: bytes
    stderr: str
    seconds: float
    peak_bytes: int


def run(command: Command, environment: Mapping[str, str] | None, stdin: str = "") -> Measured:
    done = subprocess.run(
        [sys.executable, "-S", "-c", _STARTER, *command],
        env=environment,
        input=stdin.encode(),
        capture_output=True,
    )
    stderr, _, figures = done.stderr.decode().rpartition("\n")
    if done.returncode != 0:
        raise RuntimeError(f"{command[0]} failed:\n{stderr}")
    seconds, peak = figures.split()
    return Measured(done.stdout, stderr, float(seconds), int(peak))
