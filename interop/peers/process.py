"""Runs programs and servers, and reports their own output when they fail."""

import os
import signal
import socket
import subprocess
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import closing, contextmanager
from http.client import HTTPConnection
from pathlib import Path
from xml.sax.saxutils import escape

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
    name: str,
    command: Command,
    folder: Path,
    is_ready: Callable[[], bool],
    variables: Mapping[str, str] | None = None,
) -> Iterator[int]:
    """Keeps a server running in `folder`, and gives its process id.

    `is_ready` may raise OSError to say "not yet".
    """
    folder.mkdir(parents=True, exist_ok=True)
    log, environment = folder / "server.log", {**os.environ, **(variables or {})}
    with log.open("wb") as output:
        server = subprocess.Popen(
            command,
            cwd=folder,
            env=environment,
            stdin=subprocess.DEVNULL,
            stdout=output,
            stderr=output,
        )
    try:
        deadline = time.monotonic() + TIMEOUT_SECONDS
        while not _answers(is_ready):
            if server.poll() is not None or time.monotonic() > deadline:
                raise RuntimeError(f"{name} did not start:\n{_tail(log.read_text())}")
            time.sleep(0.5)
        yield server.pid
    finally:
        # Its data is scratch, so there is nothing to shut down gracefully for.
        server.kill()
        server.wait()


def free_port() -> int:
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return int(probe.getsockname()[1])


@contextmanager
def closed_port() -> Iterator[int]:
    """A port that refuses connections, and that nothing else can take meanwhile."""
    with socket.socket() as holder:
        holder.bind(("127.0.0.1", 0))
        yield holder.getsockname()[1]


def is_listening(port: int) -> bool:
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


def http_status(port: int, path: str) -> int:
    with closing(HTTPConnection("127.0.0.1", port, timeout=10)) as connection:
        connection.request("GET", path)
        return connection.getresponse().status


def unwind_on_termination() -> None:
    """Treats SIGTERM and SIGHUP like Ctrl-C, so that servers are stopped on the way out."""
    for number in (signal.SIGTERM, signal.SIGHUP):
        signal.signal(number, signal.default_int_handler)


def write_properties(path: Path, properties: Mapping[str, object]) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text("".join(f"{key}={value}\n" for key, value in properties.items()))


def write_hadoop_settings(path: Path, settings: Mapping[str, str]) -> None:
    properties = "".join(
        f"<property><name>{name}</name><value>{escape(value)}</value></property>\n"
        for name, value in settings.items()
    )
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(f"<configuration>\n{properties}</configuration>\n")


def _answers(is_ready: Callable[[], bool]) -> bool:
    try:
        return is_ready()
    except OSError:
        return False


def _tail(text: str) -> str:
    return "".join(text.splitlines(keepends=True)[-60:])
