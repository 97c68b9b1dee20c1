"""Replies that are read by threads of their own, so that the worker never waits on the network."""

import queue
import socket
import threading
import time
from collections.abc import Iterator
from contextlib import suppress
from typing import Any, NamedTuple

PATIENCE = 0.02  # seconds that one step waits for the network


class Arrival(NamedTuple):
    stream: "Stream"
    at: float
    content: Any  # a stream's last is None, or the exception that ended it


Inbox = queue.SimpleQueue[Arrival]


class Stream(threading.Thread):
    def __init__(self, parts: Iterator[Any], inbox: Inbox) -> None:
        super().__init__(name="stream", daemon=True)
        self._parts, self._inbox = parts, inbox
        self._is_closed = False
        self._socket: socket.socket | None = None

    def run(self) -> None:
        ending: Exception | None = None
        try:
            for part in self._parts:
                self._inbox.put(Arrival(self, time.perf_counter(), part))
        except Exception as error:
            ending = error
        self._inbox.put(Arrival(self, time.perf_counter(), ending))

    def adopt(self, opened: socket.socket) -> None:
        """This thread has made a new connection."""
        self._socket = opened
        if self._is_closed:
            self.close()

    def close(self) -> None:
        """Hang up, which is how a server is told to stop, or to drop a request that is waiting its turn."""
        self._is_closed = True
        if self._socket:
            with suppress(OSError):  # it has closed already
                self._socket.shutdown(socket.SHUT_RDWR)  # closing it would not wake the thread that is reading


def arrivals(inbox: Inbox) -> Iterator[Arrival | None]:
    """What streams send, and None whenever they are silent. It waits only while the worker has nothing else to do."""
    left_at = time.perf_counter()
    while True:
        try:
            arrival = inbox.get(block=time.perf_counter() - left_at < 0.001, timeout=PATIENCE)
        except queue.Empty:
            arrival = None
        left_at = time.perf_counter()
        yield arrival
