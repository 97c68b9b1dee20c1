"""Talking to one server over HTTP. The API key lives here, and nothing that leaves this file holds it."""

import ipaddress
import json
import os
import re
import ssl
import threading
import weakref
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import httpx
import truststore

from gpt2_play.engine.errors import PlayError

from .streams import Arrival, Inbox, Stream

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


class Reported(PlayError):
    """The server began a reply, and then told of an error."""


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


def _note_socket(event: str, details: dict[str, Any]) -> None:
    """httpcore's `trace` hook, which is the one way to a socket that has had no reply yet."""
    is_opened = event in ("connection.connect_tcp.complete", "connection.start_tls.complete")
    if is_opened and isinstance(reader := threading.current_thread(), Stream):
        reader.adopt(details["return_value"].get_extra_info("socket"))


class Client:
    def __init__(self, url: str) -> None:
        self._key = os.environ.get(KEY_VARIABLE, "").strip()
        if not (self._key.isascii() and self._key.isprintable()):
            raise PlayError(f"{KEY_VARIABLE} holds a character that cannot be sent")
        root = address(url, bool(self._key))
        self.host = root.netloc.decode()
        self.stall_seconds = STALL_SECONDS
        self.if_too_long = "shorten the text"
        self._if_unreachable = "is it running?"
        if root.scheme == "https" and "://" not in url:
            self._if_unreachable = f"HTTPS was tried, to protect the key; to send it in clear, type http://{url}"
        # No proxy from the environment and no redirects, so the key and the text go to this server alone.
        self._http = httpx.Client(
            base_url=root,
            headers={"Authorization": f"Bearer {self._key}"} if self._key else {},
            # Each request has a connection to itself, so that its stream can hang up.
            limits=httpx.Limits(max_connections=None, max_keepalive_connections=0),
            verify=truststore.SSLContext(ssl.PROTOCOL_TLS_CLIENT),  # on macOS, Python's own may know no authority
            trust_env=False,
        )
        self._lock = threading.Lock()  # for the two below
        self._is_closed = False
        self._streams = weakref.WeakSet[Stream]()

    def close(self) -> None:
        """Hang up, and wait for the threads that were reading."""
        with self._lock:
            self._is_closed = True
            streams = list(self._streams)
        for stream in streams:
            stream.close()
        for stream in streams:
            if stream.is_alive():
                stream.join()
        self._http.close()

    def stream(self, parts: Iterator[Any], inbox: Inbox) -> Stream:
        """It is not started, so that no interruption can come between that and the promise to close it."""
        stream = Stream(parts, inbox)
        with self._lock:
            self._streams.add(stream)
        return stream

    def read(self, arrival: Arrival) -> Any:
        """The next part of a reply that has yet to say that it is whole."""
        if arrival.content is None:
            raise self.failure("ended its reply before it was whole")
        if isinstance(arrival.content, AttributeError | LookupError | TypeError | ValueError):
            raise self.failure("sent a reply in a shape that is not known here")
        if isinstance(arrival.content, Exception):
            raise arrival.content
        return arrival.content

    def failure(self, problem: str, body: Any = "", kind: type[PlayError] = PlayError) -> PlayError:
        said = _said(body).replace(self._key, "[key]") if self._key else _said(body)
        if TOO_LONG.search(said):
            problem, kind = f"finds the text too long for its context; {self.if_too_long}", TooLong
        return kind(f"The server {self.host} {problem}" + (f" ({said[:300]})" if said else ""))

    @contextmanager
    def _exchange(self, method: str, path: str, body: object = None) -> Iterator[httpx.Response]:
        if self._is_closed:
            raise self.failure("is no longer connected")
        timeout = httpx.Timeout(self.stall_seconds, connect=CONNECT_SECONDS)
        hooks = {"trace": _note_socket}
        try:
            with self._http.stream(method, path, json=body, timeout=timeout, extensions=hooks) as response:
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
            raise self.failure(f"has sent nothing for {self.stall_seconds:,} seconds") from None
        except httpx.HTTPError:
            raise self.failure("cut the connection before its reply was whole") from None
        except (ValueError, RecursionError):
            raise self.failure("sent something that is not the JSON of a model server") from None

    def text(self, path: str) -> str:
        """The start of a page."""
        with self._exchange("GET", path) as response:
            return next(response.iter_text(), "")

    def get(self, path: str) -> Any:
        with self._exchange("GET", path) as response:
            return json.loads(response.read())

    def post(self, path: str, body: object) -> Any:
        with self._exchange("POST", path, body) as response:
            return json.loads(response.read())

    def _split(self, response: httpx.Response) -> Iterator[bytes]:
        """Not `iter_lines`, which also breaks at U+2028 and U+0085, and a model can write those."""
        pending = b""
        for received in response.iter_bytes():
            *lines, pending = (pending + received).split(b"\n")
            if len(pending) > LONGEST_LINE:
                raise self.failure(f"sent a line of more than {LONGEST_LINE:,} bytes")
            yield from lines

    def _unless_error(self, part: Any) -> dict[str, Any]:
        if not isinstance(part, dict) or part.get("error") or part.get("object") == "error":
            raise self.failure("reported an error", part, Reported)
        return part

    def lines(self, path: str, body: object) -> Iterator[dict[str, Any]]:
        """A reply in JSON Lines."""
        with self._exchange("POST", path, body) as response:
            for line in self._split(response):
                if line.strip():
                    yield self._unless_error(json.loads(line))

    def events(self, path: str, body: object) -> Iterator[dict[str, Any]]:
        """A reply in server-sent events."""
        with self._exchange("POST", path, body) as response:
            for line in self._split(response):
                field, _, value = line.partition(b":")
                if value.strip() == b"[DONE]":
                    return
                if field == b"error":
                    raise self.failure("reported an error", json.loads(value), Reported)
                if field == b"data":
                    yield self._unless_error(json.loads(value))
