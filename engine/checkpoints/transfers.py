"""Fetching files from the hub, with one progress bar for a whole model and a way to stop."""

import threading
from collections.abc import Callable, Sequence
from concurrent.futures import Future, wait
from functools import partial
from pathlib import Path
from typing import Any

from huggingface_hub import hf_hub_download
from huggingface_hub.utils._xet import abort_xet_session  # what the hub does on ctrl+c; nothing public stops Xet
from tqdm import tqdm

from gpt2_play.engine.errors import Cancelled, Report
from gpt2_play.engine.protocol.catalogue import Source

THREAD_NAME = "download"
REPORT_EVERY = 0.1  # seconds
CLEAN_UP_SECONDS = 0.5  # for a stopped transfer to delete its partial file before the process may end


class _Transfer:
    """One file, fetched on a thread of its own, as neither Xet nor a silent connection can be interrupted."""

    def __init__(self, source: Source, file: str) -> None:
        self.received = 0  # bytes
        self.outcome: Future[Path] = Future()
        self._is_stopped = False
        threading.Thread(target=self._run, args=(source, file), name=THREAD_NAME, daemon=True).start()

    def stop(self) -> None:
        self._is_stopped = True
        abort_xet_session()  # type: ignore[no-untyped-call]
        wait([self.outcome], CLEAN_UP_SECONDS)

    def _run(self, source: Source, file: str) -> None:
        try:
            path = hf_hub_download(source.repository, file, revision=source.revision, tqdm_class=self._counter())
        except BaseException as error:  # an aborted Xet raises KeyboardInterrupt
            self.outcome.set_exception(error)
        else:
            self.outcome.set_result(Path(path))

    def _counter(self) -> Any:
        """The hub tells of progress only through a tqdm class. Xet makes two: bytes received, and bytes written."""
        transfer = self

        class Counter(tqdm):  # type: ignore[type-arg]
            monitor_interval = 0

            def __init__(self, *arguments: Any, **options: Any) -> None:
                options["disable"] = True
                super().__init__(*arguments, **options)
                if transfer._is_stopped:
                    raise Cancelled

            def update(self, n: float | None = 1) -> None:
                # Only plain HTTP calls this on the transfer's own thread. Xet would swallow the exception.
                if transfer._is_stopped and threading.current_thread() is own_thread:
                    raise Cancelled
                self.n += n or 0
                transfer.received = max(transfer.received, int(self.n))

        own_thread = threading.current_thread()
        # tqdm's own lock is one of multiprocessing, which may start a process, and cannot with Textual's stderr.
        Counter.set_lock(threading.RLock())
        return Counter


def _fetch(source: Source, file: str, tell: Callable[[int], None]) -> Path:
    """`tell` gets the bytes so far, on this thread and also while nothing arrives. It stops the transfer by raising."""
    tell(0)
    transfer = _Transfer(source, file)
    try:
        while wait([transfer.outcome], REPORT_EVERY).not_done:
            tell(transfer.received)
    except BaseException:
        transfer.stop()
        raise
    return transfer.outcome.result()


def fetch_small(name: str, source: Source, file: str, report: Report) -> Path:
    return _fetch(source, file, lambda _: report(f"Looking up {name}", None))


def missing_bytes(name: str, source: Source, files: Sequence[str], report: Report) -> dict[str, int]:
    """The size of each file, or 0 for one that is here."""
    sizes = {}
    for file in files:
        report(f"Looking up {name}", None)
        about = hf_hub_download(source.repository, file, revision=source.revision, dry_run=True)
        sizes[file] = (about.file_size or 0) if about.will_download else 0
    return sizes


def fetch_large(name: str, source: Source, files: Sequence[str], report: Report) -> None:
    sizes = missing_bytes(name, source, files, report)
    total, finished = max(sum(sizes.values()), 1), 0

    def tell(size: int, received: int) -> None:
        done = finished + min(received, size)  # Xet counts its own headers too
        report(f"Downloading {name} ({total / 1e6:,.0f} MB)", done / total)

    for file, size in sizes.items():
        _fetch(source, file, partial(tell, size))
        finished += size
