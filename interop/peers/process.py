"""Runs programs and servers, and reports their own output when they fail."""

import signal
import socket
import subprocess
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path

Command = Sequence[str | Path]

# Only ends a hang: a JVM can take minutes to start on a busy machine.
TIMEOUT_SECONDS = 900

JVM_OPTIONS = [
    # These JVMs do not live long enough to repay the optimizing compiler.
    "-XX:TieredStopAtLevel=1",
    "-Djava.net.preferIPv4Stack=true",
    "-Duser.timezone=UTC",
    "--add-opens=java.base/java.net=ALL-UNNAMED",
    "--add-opens=java.base/java.nio=ALL-UNNAMED",
]


def run(command: Command, folder: Path, stdin: str = "") -> str:
    """Runs a program in `folder` to its end, and returns its standard output."""
    done = subprocess.run(
        command, cwd=folder, input=stdin, capture_output=True, text=True, timeout=TIMEOUT_SECONDS
    )
    if done.returncode != 0:
        output = _tail(done.stdout) + _tail(done.stderr)
        raise RuntimeError(f"{command[0]} exited with status {done.returncode}:\n{output}")
    return done.stdout


@contextmanager
def serve(
    name: str, command: Command, folder: Path, is_ready: Callable[[], bool]
) -> Iterator[None]:
    """Keeps a server running in `folder`. `is_ready` may raise OSError to say "not yet"."""
    log = folder / "server.log"
    with log.open("wb") as output:
        server = subprocess.Popen(
            command, cwd=folder, stdin=subprocess.DEVNULL, stdout=output, stderr=output
        )
    try:
        deadline = time.monotonic() + TIMEOUT_SECONDS
        while not _answers(is_ready):
            if server.poll() is not None or time.monotonic() > deadline:
                raise RuntimeError(f"{name} did not start:\n{_tail(log.read_text())}")
            time.sleep(0.5)
        yield
    finally:
        # Its data is scratch, so there is nothing to shut down gracefully for.
        server.kill()
        server.wait()


def free_port() -> int:
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return int(probe.getsockname()[1])


def unwind_on_termination() -> None:
    """Treats SIGTERM and SIGHUP like Ctrl-C, so that servers are stopped on the way out."""
    for number in (signal.SIGTERM, signal.SIGHUP):
        signal.signal(number, signal.default_int_handler)


def write_properties(path: Path, properties: Mapping[str, object]) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text("".join(f"{key}={value}\n" for key, value in properties.items()))


def _answers(is_ready: Callable[[], bool]) -> bool:
    try:
        return is_ready()
    except OSError:
        return False


def _tail(text: str) -> str:
    return "".join(text.splitlines(keepends=True)[-60:])
