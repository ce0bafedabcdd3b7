"""One kept-alive HTTP connection on loopback.

It sends a request in one write and does little else, since it shares the cores with the server.
"""

import json
import socket
from typing import Any

import httptools

from adindex.stack.server import HOST

_PATIENCE_SECONDS = 900


class HttpError(Exception):
    pass


class Client:
    def __init__(self, port: int, token: str | None = None) -> None:
        self._socket = socket.create_connection((HOST, port), _PATIENCE_SECONDS)
        self._socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self._headers = f"host: {HOST}:{port}\r\ncontent-type: application/json\r\n"
        if token:
            self._headers += f"authorization: Bearer {token}\r\n"

    def __enter__(self) -> "Client":
        return self

    def __exit__(self, *error: object) -> None:
        self._socket.close()

    def ask(self, method: str, path: str, body: Any = None) -> Any:
        return json.loads(self.send(method, path, b"" if body is None else json.dumps(body).encode()))

    def send(self, method: str, path: str, body: bytes) -> bytes:
        head = f"{method} {path} HTTP/1.1\r\n{self._headers}content-length: {len(body)}\r\n\r\n"
        self._socket.sendall(head.encode() + body)
        response = _Response()
        parser = httptools.HttpResponseParser(response)
        while not response.complete:
            if not (received := self._socket.recv(65_536)):
                raise ConnectionError(f"The server hung up on {method} {path}.")
            parser.feed_data(received)
        if (status := parser.get_status_code()) != 200:
            raise HttpError(
                f"{method} {path} gave {status}: {response.body[:1_000].decode(errors='replace')}"
            )
        return bytes(response.body)


class _Response:
    def __init__(self) -> None:
        self.body = bytearray()
        self.complete = False

    def on_body(self, piece: bytes) -> None:
        self.body += piece

    def on_message_complete(self) -> None:
        self.complete = True
