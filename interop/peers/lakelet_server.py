"""`lakelet serve` and `lakelet worker`, and the ADBC driver as their client."""

import json
import re
import ssl
import subprocess
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass
from http.client import HTTPConnection, HTTPSConnection
from pathlib import Path
from typing import Any

from adbc_driver_flightsql import DatabaseOptions, dbapi

from peers import process
from peers.certificates import Certificates
from peers.lakelet import Lakelet
from peers.rows import Row


@dataclass(frozen=True)
class Server:
    """Or a worker."""

    port: int
    pid: int
    log_file: Path
    tls: Certificates | None

    @property
    def address(self) -> str:
        return f"127.0.0.1:{self.port}"

    def connect(self, **options: str) -> Any:
        if self.tls:
            options[DatabaseOptions.TLS_ROOT_CERTS.value] = self.tls.authority.read_text()
        scheme = "grpc+tls" if self.tls else "grpc"
        return dbapi.connect(f"{scheme}://{self.address}", db_kwargs=options, autocommit=True)

    def metric(self, name: str) -> int:
        connection = HTTPConnection(self.address)
        if self.tls:
            trust = ssl.create_default_context(cafile=self.tls.authority)
            connection = HTTPSConnection(self.address, context=trust)
        with closing(connection):
            connection.request("GET", "/metrics")
            page = connection.getresponse().read().decode()
        return int(re.findall(rf"^lakelet_{name} (\d+)$", page, flags=re.MULTILINE)[0])

    def resident_bytes(self, *, peak: bool = False) -> int:
        status = Path(f"/proc/{self.pid}/status").read_text()
        return int(re.findall(rf"{'VmHWM' if peak else 'VmRSS'}:\s+(\d+) kB", status)[0]) * 1024

    def log(self) -> list[dict[str, Any]]:
        return [json.loads(line) for line in self.log_file.read_text().splitlines()]


@contextmanager
def start_server(
    lakelet: Lakelet,
    folder: Path,
    settings: str = "",
    *,
    command: str = "serve",
    workers: Sequence[Server] = (),
    tls: Certificates | None = None,
) -> Iterator[Server]:
    """`settings` are the lines after `[server]`."""
    if tls:
        settings = f"tls_cert = '{tls.certificate}'\ntls_key = '{tls.key}'\n{settings}"
    folder.mkdir(parents=True)
    (folder / "lakelet.toml").write_text(f"[server]\n{settings}")
    port = process.free_port()
    words = [str(lakelet.binary), *lakelet.arguments, command, "--config", "lakelet.toml"]
    words += ["--listen", f"127.0.0.1:{port}"]
    if workers:
        words += ["--workers", ",".join(worker.address for worker in workers)]

    log = folder / "server.log"
    with process.serve(
        command, words, folder, lambda: '"listening"' in log.read_text(), lakelet.environment()
    ) as pid:
        yield Server(port, pid, log, tls)


def hash_password(lakelet: Lakelet, password: str) -> str:
    command = [str(lakelet.binary), "hash-password"]
    return subprocess.check_output(command, input=password, text=True).strip()


def query(connection: Any, sql: str, *parameters: object) -> list[Row]:
    with connection.cursor() as cursor:
        cursor.execute(sql, parameters or None)
        return list(cursor.fetchall())
