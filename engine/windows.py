"""What Python's own library does not offer on Windows. Import this only there."""

import sys

assert sys.platform == "win32"

import ctypes
import msvcrt
from collections.abc import Callable
from ctypes import wintypes
from pathlib import Path

FILE_BASIC_INFO, CHANGE_TIME = 0, 3  # the times of creation, access, writing and change, and then the attributes
CTRL_C_EVENT = 0
ENABLE_VIRTUAL_TERMINAL_PROCESSING = 4
Handler = ctypes.WINFUNCTYPE(wintypes.BOOL, wintypes.DWORD)

_kernel32 = ctypes.WinDLL("kernel32")
_handlers: list[object] = []  # Windows may call them until the process ends


def _handle(descriptor: int) -> wintypes.HANDLE:
    return wintypes.HANDLE(msvcrt.get_osfhandle(descriptor))


def change_time(path: Path) -> int | None:
    """What ctime is elsewhere; here `stat` gives the time of creation in its place. None if the file is locked."""
    info = (ctypes.c_int64 * 5)()
    try:
        with path.open("rb") as file:
            _kernel32.GetFileInformationByHandleEx(_handle(file.fileno()), FILE_BASIC_INFO, info, ctypes.sizeof(info))
    except OSError:
        return None
    return int(info[CHANGE_TIME])


def allow_escape_codes() -> None:
    """The console that came before Windows Terminal shows them as text, unless it is told otherwise."""
    for handle in (_handle(1), _handle(2)):
        mode = wintypes.DWORD()
        if _kernel32.GetConsoleMode(handle, ctypes.byref(mode)):
            _kernel32.SetConsoleMode(handle, mode.value | ENABLE_VIRTUAL_TERMINAL_PROCESSING)


def on_console_closing(react: Callable[[], None]) -> None:
    """Also at ctrl+break. `react` runs in a new thread, and Windows ends the process when it returns."""

    def handle(event: int) -> bool:
        if event != CTRL_C_EVENT:
            react()
        return False

    _handlers.append(handler := Handler(handle))
    _kernel32.SetConsoleCtrlHandler(handler, True)
