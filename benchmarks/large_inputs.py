"""Time and peak memory as prompts, presets, sessions and pastes grow. It needs GNU time."""

import argparse
import subprocess
import sys
import time

from contenders import MANUAL, own_home, since
from frames import BRANCH_LENGTH, large_session
from latency import COMMAND, terminal

from gpt2_play.app.state.files.session_store import SessionStore
from gpt2_play.engine.storage import config_folder

OPEN_SESSION = """
import gc, pathlib, sys
from gpt2_play.__main__ import COLLECT_EVERY
from gpt2_play.app.state.files.session_store import open_session
gc.set_threshold(COLLECT_EVERY)
open_session(pathlib.Path(sys.argv[1]))
"""


def report(name, command, text=""):
    timed = subprocess.run(["time", "-f", "%e %M", *command], input=text, capture_output=True, text=True, check=True)
    seconds, kibibytes = timed.stderr.split()[-2:]
    print(f"| {name} | {seconds} s | {int(kibibytes) * 1024 / 1e6:,.0f} MB |", flush=True)


def prompts():
    for size in (10_000, 100_000, 4_000_000):
        report(f"`generate`, a prompt of {size:,} characters", [*COMMAND, "generate", "-n", "1"], (MANUAL * 20)[:size])


def presets():
    for count in (20, 200, 12_000):
        path = config_folder() / "many.yaml"
        path.write_text("".join(f"p{n}:\n  description: One of many\n  temperature: 0.7\n" for n in range(count)))
        report(f"`presets`, {count:,} of them", [*COMMAND, "presets", "--presets", path])


def sessions():
    for tokens in (10_000, 100_000):
        store = SessionStore()
        store.save(large_session(tokens // BRANCH_LENGTH)).result()
        store.close()
        report(f"Opening a session of {tokens:,} tokens", [sys.executable, "-c", OPEN_SESSION, store.path])


def pastes():
    for size in (2_000, 20_000, 199_000):
        with terminal() as (send, wait_for):
            wait_for(b"kept")
            began = time.perf_counter()
            send(f"\x1b[200~{MANUAL[:size]} marzipan\x1b[201~".encode())
            wait_for(b"marzipan")
            print(f"| Showing a paste of {size:,} characters | {since(began) / 1000:.2f} s | |", flush=True)


if __name__ == "__main__":
    parts = {part.__name__: part for part in (prompts, presets, sessions, pastes)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", nargs="?", choices=parts, help="all of them, if none is named")
    chosen = parser.parse_args().part
    print("| Input | Time | Peak memory |\n|---|---|---|")
    with own_home():
        for name in [chosen] if chosen else parts:
            parts[name]()
