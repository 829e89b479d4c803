"""A loopback HTTP proxy that records each request, and can delay it or make it fail."""

import asyncio
import random
import re
import socket
import struct
import threading
from asyncio import StreamReader, StreamWriter
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass, field

_RESET = "reset"
_EXPIRED = b"HTTP/1.1 400 Bad Request\r\nContent-Length: 25\r\n\r\n"
FAULTS = ["500 Internal Server Error", "503 Slow Down", "429 Too Many Requests", _RESET]


@dataclass(frozen=True)
class Request:
    method: str
    target: str
    session_token: str | None = field(default=None, repr=False, compare=False)

    @property
    def is_listing(self) -> bool:
        return "list-type=" in self.target


@dataclass
class HttpProxy:
    port: int
    server_port: int
    delay_seconds: float
    fault_rate: float
    requests: list[Request] = field(default_factory=list)
    faults: Counter[str] = field(default_factory=Counter)
    chance: random.Random = field(default_factory=lambda: random.Random(1))
    # Gets each request once the server has carried it out.
    loses_reply: Callable[[Request], bool] = lambda _: False
    # Says whether to refuse a request as S3 does one whose keys have expired.
    has_expired: Callable[[Request], bool] = lambda _: False

    @property
    def endpoint(self) -> str:
        return f"http://127.0.0.1:{self.port}"

    def take_requests(self) -> list[Request]:
        """The requests since this was last called."""
        taken, self.requests = self.requests, []
        return taken

    async def relay(self, from_client: StreamReader, to_client: StreamWriter) -> None:
        """Serves one connection, over one of its own to the server."""
        endings = (ConnectionError, asyncio.IncompleteReadError, asyncio.CancelledError)
        with closing(to_client), suppress(*endings):
            from_server, to_server = await asyncio.open_connection("127.0.0.1", self.server_port)
            with closing(to_server):
                while True:
                    head = await from_client.readuntil(b"\r\n\r\n")
                    message = head + await _read_body(head, from_client)
                    method, target, _ = head.decode().split(" ", 2)
                    token = re.search(r"(?i)\r\nx-amz-security-token: *(\S+)", head.decode())
                    request = Request(method, target, token[1] if token else None)
                    self.requests.append(request)
                    if self.has_expired(request):
                        to_client.write(
                            _EXPIRED + b"<Code>ExpiredToken</Code>" * (method != "HEAD")
                        )
                        continue
                    fault = self._draw_fault()
                    await asyncio.sleep(self.delay_seconds)
                    if fault and fault != _RESET:
                        to_client.write(f"HTTP/1.1 {fault}\r\nContent-Length: 0\r\n\r\n".encode())
                        continue

                    to_server.write(message)
                    head = await from_server.readuntil(b"\r\n\r\n")
                    body = b"" if request.method == "HEAD" else await _read_body(head, from_server)
                    if self.loses_reply(request):
                        return
                    if fault:
                        await _reset(to_client, head + body[: len(body) // 2] if body else b"")
                        return
                    to_client.write(head + body)

    def _draw_fault(self) -> str | None:
        if self.chance.random() >= self.fault_rate:
            return None
        fault = FAULTS[self.faults.total() % len(FAULTS)]
        self.faults[fault] += 1
        return fault


@contextmanager
def start_http_proxy(
    server_port: int, *, delay_seconds: float = 0, fault_rate: float = 0
) -> Iterator[HttpProxy]:
    """`fault_rate` is the share of requests that meet one of `FAULTS`, each in its turn."""
    listener = socket.create_server(("127.0.0.1", 0), backlog=1024)
    proxy = HttpProxy(listener.getsockname()[1], server_port, delay_seconds, fault_rate)
    stop = threading.Event()

    async def serve() -> None:
        async def accept(reader: StreamReader, writer: StreamWriter) -> None:
            writer.get_extra_info("socket").setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            await proxy.relay(reader, writer)

        with closing(await asyncio.start_server(accept, sock=listener, backlog=1024)):
            await asyncio.to_thread(stop.wait)

    thread = threading.Thread(target=lambda: asyncio.run(serve()))
    thread.start()
    try:
        yield proxy
    finally:
        stop.set()
        thread.join()


async def _read_body(head: bytes, reader: StreamReader) -> bytes:
    """The body as it is sent, with the framing of its chunks if it has them."""
    if length := re.search(rb"\r\ncontent-length: *(\d+)", head, re.IGNORECASE):
        return await reader.readexactly(int(length[1]))
    body = bytearray()
    has_more = b"\r\ntransfer-encoding: chunked" in head.lower()
    while has_more:
        line = await reader.readuntil(b"\r\n")
        size = int(line, 16)
        body += line + await reader.readexactly(size + 2)
        has_more = size > 0
    return bytes(body)


async def _reset(writer: StreamWriter, last_bytes: bytes) -> None:
    writer.write(last_bytes)
    # A reset that came with the bytes would have the client see none of them.
    await asyncio.sleep(0.05)
    at_once = struct.pack("ii", 1, 0)
    writer.get_extra_info("socket").setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, at_once)
    writer.transport.abort()
