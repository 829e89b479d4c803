"""MinIO with copies of tables, behind a relay that delays each request."""

import fcntl
import os
import socket
import threading
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace
from pathlib import Path

from bench.lakes import Table
from peers.minio import start_minio

DELAY_SECONDS = 0.030
_PIPE_BYTES = 1 << 20


@contextmanager
def serve_copies(tables: Sequence[Table], folder: Path) -> Iterator[tuple[list[Table], int]]:
    """The tables as they are on S3, and the port to reach them at."""
    with start_minio(folder) as minio, socket.create_server(("127.0.0.1", 0), backlog=1024) as door:
        client = minio.client()
        for table in tables:
            for file in filter(Path.is_file, table.folder.rglob("*")):
                client.upload_file(str(file), "lake", str(file.relative_to(table.folder.parent)))
        uploaded = time.monotonic()
        threading.Thread(target=_accept, args=(door, minio.port), daemon=True).start()
        if tables[0].format == "hive":
            # Lakelet keeps no bytes of a Hive file that is under a minute old.
            time.sleep(max(0, uploaded + 61 - time.monotonic()))
        yield [replace(it, url=f"s3://lake/{it.name}") for it in tables], door.getsockname()[1]


# The tests' proxy parses and copies each reply, which would take a core from the engines.
def _accept(door: socket.socket, port: int) -> None:
    with suppress(OSError):
        while True:
            threading.Thread(target=_relay, args=(door.accept()[0], port), daemon=True).start()


def _relay(client: socket.socket, port: int) -> None:
    with client, socket.create_connection(("127.0.0.1", port)) as server:
        for end in (client, server):
            end.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        replies = threading.Thread(target=_splice, args=(server, client), daemon=True)
        replies.start()
        with suppress(OSError):
            # A request to read has no body, and comes in one piece.
            while request := client.recv(1 << 16):
                time.sleep(DELAY_SECONDS)
                server.sendall(request)
        with suppress(OSError):
            server.shutdown(socket.SHUT_RDWR)
        replies.join()


def _splice(source: socket.socket, target: socket.socket) -> None:
    out_of_pipe, into_pipe = os.pipe()
    with suppress(OSError):
        fcntl.fcntl(into_pipe, fcntl.F_SETPIPE_SZ, _PIPE_BYTES)
        while waiting := os.splice(source.fileno(), into_pipe, _PIPE_BYTES):
            while waiting:
                waiting -= os.splice(out_of_pipe, target.fileno(), waiting)
        target.shutdown(socket.SHUT_RDWR)
    os.close(out_of_pipe)
    os.close(into_pipe)
