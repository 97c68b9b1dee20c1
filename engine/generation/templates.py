"""Running a chat template within limits. It takes a process to stop `'a' * 10**12`, or a loop that never ends."""

import atexit
import contextlib
import json
import subprocess
import sys
import threading
import time
from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor, wait
from pathlib import Path

import psutil

from gpt2_play.engine.errors import PlayError
from gpt2_play.engine.storage import MEBIBYTE

SECONDS_LIMIT = 5  # for one conversation
MEMORY_LIMIT = 512 * MEBIBYTE
MOST_ADDED, MOST_GROWTH = 2**20, 8  # characters that a template may add, and times that it may repeat the messages
LOOK_EVERY = 0.01  # seconds
PROGRAM = Path(__file__).with_name("template_sandbox.py")


class _Sandbox:
    """One process for all models. It is started again after a template has overstepped."""

    def __init__(self) -> None:
        self._process: psutil.Popen | None = None
        self._lock = threading.RLock()
        self._courier = ThreadPoolExecutor(1)

    def start(self) -> psutil.Popen:
        with self._lock:
            if self._process is None or self._process.poll() is not None:
                self._process = psutil.Popen(
                    [sys.executable, "-P", str(PROGRAM)],
                    stdin=subprocess.PIPE,
                    stdout=subprocess.PIPE,
                    stderr=subprocess.DEVNULL,
                )
            return self._process

    def stop(self) -> None:
        if process := self._process:
            self._process = None
            with contextlib.suppress(psutil.NoSuchProcess, OSError), process:
                for each in _with_children(process):
                    each.kill()

    def ask(self, request: dict[str, object], deadline: float) -> dict[str, str]:
        with self._lock:
            process = self.start()
            reply = self._courier.submit(_exchange, process, json.dumps(request).encode())
            try:
                while wait([reply], LOOK_EVERY).not_done:
                    _check_limits(process, deadline)
                answer: dict[str, str] = json.loads(reply.result())
            except BaseException as error:
                self.stop()  # or its late answer would be taken for the next one
                if isinstance(error, psutil.Error | OSError | ValueError):
                    raise PlayError("This model's chat template failed: the process that ran it ended") from error
                raise
            return answer


def _with_children(process: psutil.Popen) -> list[psutil.Process]:
    """In a virtual environment on Windows, `python.exe` only launches the real one."""
    return [*process.children(), process]


def _exchange(process: psutil.Popen, request: bytes) -> bytes:
    assert process.stdin and process.stdout
    process.stdin.write(request + b"\n")
    process.stdin.flush()
    return bytes(process.stdout.readline())


def _check_limits(process: psutil.Popen, deadline: float) -> None:
    if time.monotonic() > deadline:
        raise PlayError(f"This model's chat template takes longer than the limit of {SECONDS_LIMIT:g} seconds")
    if sum(each.memory_info().rss for each in _with_children(process)) > MEMORY_LIMIT:
        raise PlayError(
            f"This model's chat template takes more memory than the limit of {MEMORY_LIMIT // MEBIBYTE} MiB"
        )


_sandbox = _Sandbox()
atexit.register(_sandbox.stop)


def warm_up() -> None:
    """Let the process start while other things load."""
    _sandbox.start()


class Renderer:
    """Renders variants of one conversation, all with the same date, and within one limit of time."""

    def __init__(self, source: str, tokens: Mapping[str, str], roles: Sequence[str], thinks: bool = True) -> None:
        if not thinks and "<think>" in source and "enable_thinking" not in source:
            raise PlayError("This model's chat template has no switch for thinking; turn off “No thinking”")
        self._switches = {} if thinks else {"enable_thinking": False}  # left out, the template's default holds
        self._source, self._tokens, self._roles = source, tokens, roles
        self._now, self._seconds_left = time.time(), float(SECONDS_LIMIT)

    def __call__(self, contents: Sequence[str]) -> str:
        messages = [{"role": role, "content": content} for role, content in zip(self._roles, contents, strict=True)]
        variables = {"messages": messages, "tools": None, "documents": None, "add_generation_prompt": True}
        request = {
            "source": self._source,
            "variables": {**self._tokens, **self._switches, **variables},
            "now": self._now,
            "seconds": SECONDS_LIMIT,
            "longest": MOST_ADDED + MOST_GROWTH * sum(map(len, contents)),
        }
        deadline = time.monotonic() + self._seconds_left
        answer = _sandbox.ask(request, deadline)
        self._seconds_left = deadline - time.monotonic()
        if "problem" in answer:
            first_line = answer["problem"].partition("\n")[0]
            raise PlayError(f"This model's chat template {first_line[:500]}")
        return answer["text"]
