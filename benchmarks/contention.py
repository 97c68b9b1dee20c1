"""One stream with fewer threads, with Numba's `workqueue` layer, and beside a process that holds a core."""

import json
import os
import statistics
import subprocess
import sys

GENERATE = [
    sys.executable,
    "-m",
    "gpt2_play",
    "generate",
    "Once",
    "-n",
    "150",
    "--ignore-eos",
    "--json",
    "--device=cpu",
]


def ms_per_token(*flags, **environment):
    done = subprocess.run([*GENERATE, *flags], env=os.environ | environment, capture_output=True, check=True)
    return json.loads(done.stdout)["timing"]["ms_per_token"]


def beside_a_busy_process():
    with subprocess.Popen([sys.executable, "-c", "while True: pass"]) as busy:
        try:
            return ms_per_token()
        finally:
            busy.kill()


CASES = {
    "As it is": ms_per_token,
    "One thread": lambda: ms_per_token("--threads=1"),
    "`NUMBA_THREADING_LAYER=workqueue`": lambda: ms_per_token(NUMBA_THREADING_LAYER="workqueue"),
    "Another process holds a core": beside_a_busy_process,
    "Four times as many threads as cores": lambda: ms_per_token(f"--threads={4 * os.cpu_count()}"),
}

if __name__ == "__main__":
    rounds = [[measure() for measure in CASES.values()] for _ in range(3)]
    for name, times in zip(CASES, zip(*rounds, strict=True), strict=True):
        print(f"| {name} | {statistics.median(times):.1f} |")
