"""A loopback proxy that records which Thrift calls a client makes, and can lose a reply."""

import re
import select
import socket
import socketserver
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass

# In the binary protocol a call starts with the version, the type CALL and the length of its name.
_CALL = re.compile(rb"\x80\x01\x00\x01\x00\x00\x00.(\w+)", re.DOTALL)


@dataclass(frozen=True)
class Proxy:
    uri: str
    sent_by_connection: list[bytearray]

    def calls(self) -> list[str]:
        """The name of each method called so far."""
        return [name.decode() for sent in self.sent_by_connection for name in _CALL.findall(sent)]


@contextmanager
def start_proxy(
    server_port: int, loses_reply: Callable[[str], bool] = lambda _: False
) -> Iterator[Proxy]:
    """`loses_reply` gets the name of each method once the server has carried it out."""
    sent_by_connection: list[bytearray] = []

    class Relay(socketserver.BaseRequestHandler):
        def handle(self) -> None:
            sent = bytearray()
            sent_by_connection.append(sent)
            with socket.create_connection(("127.0.0.1", server_port)) as server:
                _relay(self.request, server, sent, loses_reply)

    with socketserver.ThreadingTCPServer(("127.0.0.1", 0), Relay) as listener:
        threading.Thread(target=listener.serve_forever).start()
        try:
            yield Proxy(f"thrift://127.0.0.1:{listener.server_address[1]}", sent_by_connection)
        finally:
            listener.shutdown()


def _relay(
    client: socket.socket,
    server: socket.socket,
    sent: bytearray,
    loses_reply: Callable[[str], bool],
) -> None:
    answered = 0
    with suppress(ConnectionError):
        while True:
            for source in select.select([client, server], [], [])[0]:
                data = source.recv(65536)
                if not data:
                    return
                if source is client:
                    sent.extend(data)
                elif call := _CALL.search(sent, answered):
                    answered = len(sent)
                    if loses_reply(call[1].decode()):
                        return
                (server if source is client else client).sendall(data)
