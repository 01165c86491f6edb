"""Listening on loopback, and the server's end of a connection."""

import contextlib
import socket
import ssl
import struct
import threading
from typing import Callable
from urllib.parse import urlsplit

from .messages import Request, read_body, read_fields, read_line


class Connection:
    def __init__(self, peer: socket.socket) -> None:
        self._socket = peer
        self.stream = peer.makefile("rb")

    def peek(self) -> bytes:
        return self._socket.recv(1, socket.MSG_PEEK)

    def send(self, data: bytes) -> None:
        self._socket.sendall(data)

    def start_tls(self, context: ssl.SSLContext) -> None:
        self.stream.close()
        self._socket = context.wrap_socket(self._socket, server_side=True)
        self.stream = self._socket.makefile("rb")

    def read_request(self) -> Request:
        method, target, _ = read_line(self.stream).split(" ")
        fields = read_fields(self.stream)
        if fields.get("expect", "").lower() == "100-continue":
            self.send(b"HTTP/1.1 100 Continue\r\n\r\n")
        scheme = "https" if isinstance(self._socket, ssl.SSLSocket) else "http"
        if method == "CONNECT":
            return Request(method, scheme, target.lower(), "", "", fields, b"")
        url = urlsplit(f"{scheme}://{fields['host']}{target}" if target[0] == "/" else target)
        authority = url.netloc.lower().removesuffix(":443" if scheme == "https" else ":80")
        body = read_body(self.stream, fields)
        return Request(method, scheme, authority, url.path, url.query, fields, body)

    def limit_receive_buffer(self, size: int) -> None:
        self._socket.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, size)

    def reset_on_close(self) -> None:
        self._socket.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))

    def say_goodbye(self) -> None:
        """Send close_notify, without waiting for the peer's."""
        if isinstance(self._socket, ssl.SSLSocket):
            self._socket.setblocking(False)
            with contextlib.suppress(OSError):
                self._socket.unwrap()

    def hang_up(self) -> None:
        """Also wakes a thread that is reading."""
        with contextlib.suppress(OSError):
            self._socket.shutdown(socket.SHUT_RDWR)

    def close(self) -> None:
        self.stream.close()
        self._socket.close()


class Listener:
    """Runs `converse` on a thread for each connection."""

    def __init__(self, converse: Callable[[Connection], None]) -> None:
        self._converse = converse
        self._socket = socket.create_server(("127.0.0.1", 0), backlog=256)
        self.port: int = self._socket.getsockname()[1]
        self._lock = threading.Lock()
        self._handles: set[socket.socket] = set()
        self._acceptor = threading.Thread(target=self._accept, daemon=True)
        self._acceptor.start()

    def close(self) -> None:
        with contextlib.suppress(OSError):
            self._socket.shutdown(socket.SHUT_RDWR)
        self._acceptor.join()
        self._socket.close()
        with self._lock:
            for handle in self._handles:
                with contextlib.suppress(OSError):
                    handle.shutdown(socket.SHUT_RDWR)

    def _accept(self) -> None:
        while True:
            try:
                peer, _ = self._socket.accept()
            except OSError:
                return
            peer.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            # Starting TLS detaches the socket object, so `close` needs a handle of its own.
            handle = peer.dup()
            with self._lock:
                self._handles.add(handle)
            threading.Thread(target=self._serve, args=(peer, handle), daemon=True).start()

    def _serve(self, peer: socket.socket, handle: socket.socket) -> None:
        connection = Connection(peer)
        try:
            with contextlib.suppress(OSError, EOFError):
                self._converse(connection)
        finally:
            connection.close()
            with self._lock:
                self._handles.remove(handle)
                handle.close()
