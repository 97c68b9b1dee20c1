"""Time gpt2-play beside llama.cpp, transformers and OpenVINO on the CPU, and print a Markdown table.

The engines take turns within each round, on the same new prompts, so that a noisy machine slows all alike.
llama.cpp does not run GPT-Neo, and is left out there. OpenVINO is timed on prefill alone.
"""

import argparse
import math
import random
import statistics
import time
from collections import defaultdict
from pathlib import Path

from chart import GATE, draw
from contenders import LlamaCpp, OpenVino, Product, Transformers, distance, passage
from gguf_file import architecture_of
from random_models import SHAPES, resolved

from gpt2_play.engine.backends.machine import default_threads

STEPS = 48
# name: (prompt tokens, steps, sequences). The product does two sequences as CFG.
FIGURES = {
    "Token": (64, STEPS, 1),
    "Token at 900": (900 - STEPS // 2, STEPS, 1),
    "CFG step": (64, STEPS, 2),
    "Step of 4": (64, STEPS, 4),
    "TTFT 64": (64, 0, 1),
    "TTFT 512": (512, 0, 1),
}


# Each engine has variants, of which the fastest counts.
ENGINES = {
    "gpt2-play": lambda model, threads: [Product(model, device="cpu", threads=threads)],
    "gpt2-play, no drafting": lambda model, threads: [Product(model, device="cpu", threads=threads, draft="off")],
    "gpt2-play fast": lambda model, threads: [Product(model, device="cpu", threads=threads, precision="fast")],
    "llama.cpp F16": lambda model, threads: [LlamaCpp(model, threads, "F16", flash) for flash in (False, True)],
    "llama.cpp Q8_0": lambda model, threads: [LlamaCpp(model, threads, "Q8_0", flash) for flash in (False, True)],
    "transformers": lambda model, threads: [Transformers(model, threads)],
    "OpenVINO": lambda model, threads: [OpenVino(model, threads)],
}
FAITHFUL = ("llama.cpp F16", "transformers", "OpenVINO")
PEERS = {"gpt2-play": FAITHFUL, "gpt2-play, no drafting": FAITHFUL, "gpt2-play fast": ("llama.cpp Q8_0",)}
ROWS_AT_ONCE = 64  # of logits, which are large in float64


def contenders(model, threads, beside):
    names = [name for name in ENGINES if name == "gpt2-play" or name in beside]
    if not architecture_of(model):
        names = [name for name in names if not name.startswith("llama.cpp")]
    return {name: ENGINES[name](model, threads) for name in names}


def timed(engine, ids, steps, rows):
    time.sleep(0.05)  # until the last engine's threads have stopped spinning
    if isinstance(engine, OpenVino) and steps:
        return math.inf
    if isinstance(engine, Product) and rows == 2:
        return engine.run(ids, steps, cfg=1.5)[1]
    return engine.run(ids, min(steps, 8) if isinstance(engine, Transformers) else steps, rows)[bool(steps)]


def measure(engines, figures, rounds):
    model, chance, times = engines["gpt2-play"][0].model, random.Random(), defaultdict(list)
    order = [engine for variants in engines.values() for engine in variants]
    for _ in range(rounds):
        for figure in figures:
            length, steps, rows = FIGURES[figure]
            ids = passage(model, min(length, model.info.context - steps - 1), chance)
            chance.shuffle(order)  # whoever follows a heavy engine finds the machine cold
            for engine in order:
                times[engine, figure].append(timed(engine, ids, steps, rows))
    return {
        name: {figure: min(statistics.median(times[each, figure]) for each in variants) for figure in figures}
        for name, variants in engines.items()
    }


def fidelity(engines):
    """Each engine's mean KL from transformers, and its largest error of a probability."""
    model, chance, found = engines["gpt2-play"][0].model, random.Random(0), defaultdict(list)
    size = len(model.logprobs())  # a model can have more rows than there are tokens
    for _ in range(4):
        ids = passage(model, min(512, model.info.context), chance)
        reference = engines["transformers"][0].logits(ids)
        for name in engines.keys() - {"transformers"}:
            logits = engines[name][-1].logits(ids)
            for at in range(0, len(ids), ROWS_AT_ONCE):
                rows = slice(at, at + ROWS_AT_ONCE)
                found[name].append(distance(reference[rows, :size], logits[rows, :size]))
    return {
        name: (statistics.mean(kl for kl, _ in each), max(error for _, error in each)) for name, each in found.items()
    }


def shown(ms):
    if ms == math.inf:
        return ""
    return f"{ms:,.{2 if ms < 10 else 1 if ms < 100 else 0}f}"


def print_table(figures, times, errors):
    def row(*cells):
        print(f"| {' | '.join(cells)} |")

    row("ms", *figures, "Mean KL", "Worst error")
    print("|---" * (len(figures) + 3) + "|")
    for name, own in times.items():
        cells = list(map(shown, own.values()))
        if name in errors:
            row(name, *cells, f"{errors[name][0]:.1e}", f"{errors[name][1]:.3f}")
        else:
            row(name, *cells, "reference" if name == "transformers" else "", "")
    for ours, all_peers in PEERS.items():
        peers = [peer for peer in all_peers if peer in times]
        if all_peers is FAITHFUL:
            peers = [peer for peer in peers if errors.get(peer, (0, 0))[0] <= GATE]
        if ours in times and peers:
            ratios = [min(times[peer][figure] for peer in peers) / times[ours][figure] for figure in figures]
            row(
                f"**{ours}** against {peers[0] if len(peers) == 1 else 'the fastest peer'}",
                *(f"**{ratio:.2f}x**" for ratio in ratios),
                "",
                "",
            )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", default="gpt2", help=f"a Hugging Face model, or one of {', '.join(SHAPES)}")
    parser.add_argument("--threads", type=int, default=default_threads())
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--only", nargs="+", default=list(FIGURES), choices=FIGURES)
    parser.add_argument("--beside", nargs="+", default=list(ENGINES), choices=ENGINES, help="KL needs transformers")
    parser.add_argument("--chart", type=Path, help="write an SVG of the first figure")
    given = parser.parse_args()
    if given.chart and "transformers" not in given.beside:
        parser.error("a chart shows the KL, which needs transformers")
    engines = contenders(resolved(given.model), given.threads, given.beside)
    errors = fidelity(engines) if "transformers" in engines else {}
    times = measure(engines, given.only, given.rounds)
    print_table(given.only, times, errors)
    if given.chart:
        bars = {name: (1000 / own[given.only[0]], errors.get(name, (0, 0))[0]) for name, own in times.items()}
        bars = {name: bar for name, bar in bars.items() if bar[0] and "drafting" not in name}
        given.chart.write_text(draw(bars, f"{given.model}, one stream on {given.threads} CPU cores"), "utf-8")


if __name__ == "__main__":
    main()
