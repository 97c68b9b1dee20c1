"""The entry point. It sets the process up before anything slow is imported."""

import gc
import os
import sys

INTERRUPTED = 130
COLLECT_EVERY = 50_000  # imports and tokens make many objects and few cycles, and a collection stops every thread
SWITCH_EVERY = 0.0003  # seconds that the worker may wait for the GIL while a frame is drawn; Python's own is 0.005


def _exit_if_interrupted(lost: "sys.UnraisableHookArgs") -> None:
    """A ctrl+c that lands in one of the compiler's callbacks would otherwise be dropped."""
    if lost.exc_type is KeyboardInterrupt:
        os._exit(INTERRUPTED)
    sys.__unraisablehook__(lost)


def main() -> None:
    gc.set_threshold(COLLECT_EVERY)
    sys.setswitchinterval(SWITCH_EVERY)
    sys.unraisablehook = _exit_if_interrupted
    sys.stderr.reconfigure(encoding="utf-8", errors="backslashreplace")  # type: ignore[union-attr]  # as stdout is
    if sys.platform == "win32":
        from gpt2_play.engine.windows import allow_escape_codes

        allow_escape_codes()
    try:
        from gpt2_play.app.cli.main import run

        sys.exit(run(sys.argv[1:]))
    except KeyboardInterrupt:
        sys.exit(INTERRUPTED)


if __name__ == "__main__":
    main()
