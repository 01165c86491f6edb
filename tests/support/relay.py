"""A TCP relay on loopback: the link between two of our own processes."""

import contextlib
import socket
import threading

from .connection import Connection, Listener


class Relay:
    """Each connection breaks, or with `hangs` falls silent, after `limit` bytes from the server."""

    def __init__(self, port: int, limit: int, hangs: bool = False) -> None:
        self.carried = 0
        self._port, self._limit, self._hangs = port, limit, hangs
        self._listener = Listener(self._converse)
        self.url = f"http://127.0.0.1:{self._listener.port}"

    def close(self) -> None:
        self._listener.close()

    def _converse(self, client: Connection) -> None:
        with socket.create_connection(("127.0.0.1", self._port)) as server:
            sender = threading.Thread(target=self._send_on, args=(client, server), daemon=True)
            sender.start()
            left = self._limit
            with contextlib.suppress(OSError):
                while left and (piece := server.recv(min(left, 65536))):
                    left -= len(piece)
                    self.carried += len(piece)
                    client.send(piece)
            if left or not self._hangs:
                client.hang_up()
            sender.join()

    def _send_on(self, client: Connection, server: socket.socket) -> None:
        with contextlib.suppress(OSError):
            while piece := client.stream.read1(65536):
                server.sendall(piece)
            server.shutdown(socket.SHUT_RDWR)
