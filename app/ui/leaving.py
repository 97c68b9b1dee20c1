"""Ending in good order, with the session saved, when the system or the terminal ends the playground."""

import asyncio
import contextlib
import os
import signal
import sys
import threading
import time
from collections.abc import Callable

WRITER = "textual-output"
GRACE = 5  # seconds that Windows gives a program whose console is closed


def call_when_told_to_leave(leave: Callable[[], object]) -> None:
    loop, usual = asyncio.get_running_loop(), threading.excepthook

    def outlive_the_terminal(fault: threading.ExceptHookArgs) -> None:
        """Textual's writer dies with the terminal, and the app would wait for ever to hand it more."""
        if fault.thread and fault.thread.name == WRITER and fault.exc_type is OSError:
            os.dup2(os.open(os.devnull, os.O_WRONLY), 2)
            loop.call_soon_threadsafe(leave)
            fault.thread.run()
        else:
            usual(fault)

    def leave_in_time() -> None:
        with contextlib.suppress(RuntimeError):  # the loop has ended, and the session is being saved
            loop.call_soon_threadsafe(leave)
        time.sleep(GRACE)

    threading.excepthook = outlive_the_terminal
    if sys.platform == "win32":
        from gpt2_play.engine.windows import on_console_closing

        on_console_closing(leave_in_time)
    else:
        for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
            loop.add_signal_handler(number, leave)
