"""Time gpt2-play beside llama.cpp and transformers on the CPU, and print a Markdown table.

The engines take turns within each round, on the same new prompts, so that a noisy machine slows all alike.
"""

import argparse
import random
import statistics
import time
from collections import defaultdict
from pathlib import Path

from chart import draw
from contenders import LlamaCpp, Product, Transformers, distance, passage

from gpt2_play.engine.backends.machine import default_threads
from gpt2_play.engine.protocol.models import Options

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


def contenders(model, threads):
    """Each has variants, of which the fastest counts."""
    return {
        "gpt2-play": [Product(model, Options(device="cpu", threads=threads))],
        "gpt2-play fast": [Product(model, Options(device="cpu", threads=threads, precision="fast"))],
        "llama.cpp F16": [LlamaCpp(model, threads, "F16", flash) for flash in (False, True)],
        "llama.cpp Q8_0": [LlamaCpp(model, threads, "Q8_0", flash) for flash in (False, True)],
        "transformers": [Transformers(model, threads)],
    }


def timed(engine, ids, steps, rows):
    time.sleep(0.05)  # until the last engine's threads have stopped spinning
    if isinstance(engine, Product) and rows == 2:
        return engine.run(ids, steps, cfg=1.5)[1]
    return engine.run(ids, min(steps, 8) if isinstance(engine, Transformers) else steps, rows)[bool(steps)]


def measure(engines, figures, rounds):
    tokenizer, chance, times = engines["gpt2-play"][0].tokenizer, random.Random(), defaultdict(list)
    order = [engine for variants in engines.values() for engine in variants]
    for _ in range(rounds):
        for figure in figures:
            length, steps, rows = FIGURES[figure]
            ids = passage(tokenizer, length, chance)
            chance.shuffle(order)  # whoever follows a heavy engine finds the machine cold
            for engine in order:
                times[engine, figure].append(timed(engine, ids, steps, rows))
    return {
        name: {figure: min(statistics.median(times[each, figure]) for each in variants) for figure in figures}
        for name, variants in engines.items()
    }


def fidelity(engines):
    tokenizer, chance, found = engines["gpt2-play"][0].tokenizer, random.Random(0), defaultdict(list)
    for _ in range(4):
        reference = engines["transformers"][0].logits(ids := passage(tokenizer, 512, chance))
        for name, variants in engines.items():
            found[name].append(distance(reference, variants[-1].logits(ids)) if name != "transformers" else (0, 0))
    return {
        name: (statistics.mean(kl for kl, _ in each), max(error for _, error in each)) for name, each in found.items()
    }


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", default="gpt2", choices=["gpt2", "gpt2-medium", "smollm2"])
    parser.add_argument("--threads", type=int, default=default_threads())
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--only", nargs="+", default=list(FIGURES), choices=FIGURES)
    parser.add_argument("--chart", type=Path, help="write an SVG of the first figure")
    given = parser.parse_args()
    engines = contenders(given.model, given.threads)
    errors, times = fidelity(engines), measure(engines, given.only, given.rounds)
    print(f"| ms | {' | '.join(given.only)} | Mean KL | Worst error |\n{'|---' * (len(given.only) + 3)}|")
    for name, figures in times.items():
        kl, error = errors[name]
        cells = [f"{ms:.{1 + (ms < 10)}f}" if ms < 100 else f"{ms:,.0f}" for ms in figures.values()]
        print(f"| {name} | {' | '.join(cells)} | {f'{kl:.1e} | {error:.3f}' if kl else 'reference | '} |")
    for ours, peers in (("gpt2-play", ("llama.cpp F16", "transformers")), ("gpt2-play fast", ("llama.cpp Q8_0",))):
        ratios = [min(times[peer][figure] for peer in peers) / times[ours][figure] for figure in given.only]
        print(f"| **{ours}** against {' or '.join(peers)} | {' | '.join(f'**{each:.2f}x**' for each in ratios)} | | |")
    if given.chart:
        bars = {name: (1000 / figures[given.only[0]], errors[name][0]) for name, figures in times.items()}
        given.chart.write_text(draw(bars, f"{given.model}, one stream on {given.threads} CPU cores"), "utf-8")


if __name__ == "__main__":
    main()
