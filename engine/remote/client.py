"""Talking to one server over HTTP. The API key lives here, and nothing that leaves this file holds it."""

import ipaddress
import json
import os
import queue
import re
import socket
import ssl
import threading
import time
import weakref
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any

import httpx

from gpt2_play.engine.errors import PlayError

KEY_VARIABLE = "GPT2_PLAY_API_KEY"
CONNECT_SECONDS = 10
STALL_SECONDS = 60
LONGEST_LINE = 2**25
HINTS = {
    401: f"it wants an API key, or another one; set {KEY_VARIABLE}",
    403: f"it does not accept this API key; check {KEY_VARIABLE}",
    404: "it has no such model or path; check --server and --model",
    429: "it is busy or a rate limit is reached; try again soon",
}
TOO_LONG = re.compile(r"context (length|size)|max_model_len|maximum model length", re.IGNORECASE)


class Refusal(PlayError):
    """The server answered, and said no."""


class TooLong(Refusal):
    """The text, or the text and the length that was asked for, do not fit the server's context."""


def _is_loopback(host: str) -> bool:
    try:
        address = ipaddress.ip_address(host)
    except ValueError:
        return host == "localhost"
    return address.is_loopback or address.is_unspecified  # servers print 0.0.0.0 as their address


def address(typed: str, has_key: bool) -> httpx.URL:
    """The server's root. With no scheme typed, a key that leaves this machine goes over HTTPS."""
    has_scheme = "://" in typed
    try:
        url = httpx.URL(typed if has_scheme else f"http://{typed}")
        if not has_scheme and has_key and not _is_loopback(url.host):
            url = httpx.URL(f"https://{typed}")
    except httpx.InvalidURL as error:
        raise PlayError("--server needs a URL such as http://localhost:8000") from error
    if url.scheme not in ("http", "https") or not url.host or url.userinfo or url.query:
        raise PlayError(f"--server needs a plain URL such as http://localhost:8000; a key goes in {KEY_VARIABLE}")
    return url.copy_with(path=url.path.rstrip("/").removesuffix("/v1") + "/")


def _said(body: Any) -> str:
    """The message of an error, which servers nest in several ways."""
    if isinstance(body, dict):
        return _said(body.get("error") or body.get("message") or body.get("detail") or "")
    return " ".join(str(body).split())


def _hang_up(connection: socket.socket) -> None:
    """Closing a socket would not wake a thread that is reading it."""
    with suppress(OSError):  # it has closed already
        connection.shutdown(socket.SHUT_RDWR)


class Client:
    def __init__(self, url: str) -> None:
        self._key = os.environ.get(KEY_VARIABLE, "").strip()
        if not (self._key.isascii() and self._key.isprintable()):
            raise PlayError(f"{KEY_VARIABLE} holds a character that cannot be sent")
        root = address(url, bool(self._key))
        self.host = root.netloc.decode()
        self._if_unreachable = "is it running?"
        if root.scheme == "https" and "://" not in url:
            self._if_unreachable = f"HTTPS was tried, to protect the key; to send it in clear, type http://{url}"
        # No proxy from the environment and no redirects, so the key and the text go to this server alone.
        self._http = httpx.Client(
            base_url=root,
            headers={"Authorization": f"Bearer {self._key}"} if self._key else {},
            timeout=httpx.Timeout(STALL_SECONDS, connect=CONNECT_SECONDS),
            verify=ssl.create_default_context(),
            trust_env=False,
        )
        self._lock = threading.Lock()  # for the three below
        self._is_closed = False
        self._sockets = weakref.WeakSet[socket.socket]()
        self._readers = weakref.WeakSet[threading.Thread]()

    def close(self) -> None:
        """Hang up, and wait for the threads that were reading."""
        with self._lock:
            self._is_closed = True
            sockets, readers = list(self._sockets), list(self._readers)
        for each in sockets:
            _hang_up(each)
        for reader in readers:
            reader.join()
        self._http.close()

    def _note_socket(self, event: str, details: dict[str, Any]) -> None:
        """httpcore's `trace` hook, which is the one way to a socket that has had no reply yet."""
        if event in ("connection.connect_tcp.complete", "connection.start_tls.complete"):
            opened = details["return_value"].get_extra_info("socket")
            with self._lock:
                self._sockets.add(opened)
                if self._is_closed:
                    _hang_up(opened)

    def stream(self, chunks: Iterator[Any], inbox: "Inbox") -> "Stream":
        stream = Stream(chunks, inbox)
        with self._lock:
            self._readers.add(stream.reader)
            stream.reader.start()
        return stream

    def failure(self, problem: str, body: Any = "", kind: type[PlayError] = PlayError) -> PlayError:
        said = _said(body).replace(self._key, "[key]") if self._key else _said(body)
        if TOO_LONG.search(said):
            problem, kind = "finds the text too long for its context; shorten the text", TooLong
        return kind(f"The server {self.host} {problem}" + (f" ({said[:300]})" if said else ""))

    @contextmanager
    def _exchange(self, method: str, path: str, body: object = None) -> Iterator[httpx.Response]:
        if self._is_closed:
            raise self.failure("is no longer connected")
        try:
            with self._http.stream(method, path, json=body, extensions={"trace": self._note_socket}) as response:
                if response.status_code != 200:
                    said = next(response.iter_text(), "")
                    hint = f": {HINTS[response.status_code]}" if response.status_code in HINTS else ""
                    is_json = said.startswith("{") and said.rstrip().endswith("}")
                    problem = f"answered {response.status_code}{hint}"
                    raise self.failure(problem, json.loads(said) if is_json else said, Refusal)
                yield response
        except (httpx.ConnectError, httpx.ConnectTimeout) as error:
            raise self.failure(f"cannot be reached; {self._if_unreachable}", error) from None
        except httpx.TimeoutException:
            raise self.failure(f"has sent nothing for {STALL_SECONDS} seconds") from None
        except httpx.HTTPError:
            raise self.failure("cut the connection before its reply was whole") from None
        except (ValueError, RecursionError):
            raise self.failure("sent something that is not the JSON of an OpenAI-compatible API") from None

    def get(self, path: str) -> Any:
        with self._exchange("GET", path) as response:
            return json.loads(response.read())

    def post(self, path: str, body: object) -> Any:
        with self._exchange("POST", path, body) as response:
            return json.loads(response.read())

    def chunks(self, path: str, body: object) -> Iterator[Any]:
        with self._exchange("POST", path, body) as response:
            pending = b""
            for received in response.iter_bytes():
                # Not `iter_lines`, which also breaks at U+2028 and U+0085, and a model can write those.
                *lines, pending = (pending + received).split(b"\n")
                if len(pending) > LONGEST_LINE:
                    raise self.failure(f"sent a line of more than {LONGEST_LINE:,} bytes")
                for field, _, value in (line.partition(b":") for line in lines):
                    if value.strip() == b"[DONE]":
                        return
                    if field in (b"data", b"error"):
                        chunk = json.loads(value)
                        if (
                            field == b"error"
                            or not isinstance(chunk, dict)
                            or chunk.get("error")
                            or chunk.get("object") == "error"
                        ):
                            raise self.failure("reported an error", chunk)
                        yield chunk


class Stream:
    """A reply, read by a thread of its own so that the worker never waits on the network."""

    def __init__(self, chunks: Iterator[Any], inbox: "Inbox") -> None:
        self.is_closed = False
        self.reader = threading.Thread(target=self._read, args=(chunks, inbox), name="stream", daemon=True)

    def close(self) -> None:
        self.is_closed = True

    def _read(self, chunks: Iterator[Any], inbox: "Inbox") -> None:
        ending: Exception | None = None
        try:
            for chunk in chunks:
                if self.is_closed:
                    return  # which hangs up, and that is how a server is told to stop
                inbox.put((self, time.perf_counter(), chunk))
        except Exception as error:
            ending = error
        inbox.put((self, time.perf_counter(), ending))


Inbox = queue.SimpleQueue[tuple[Stream, float, Any]]
"""Chunks with the time they came. A stream's last is None, or the exception that ended it."""
