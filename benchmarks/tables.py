"""Scoring short sentences beside transformers, or the memory of a long table."""

import argparse
import csv
import os
import random
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from contenders import MANUAL, Transformers, since

import gpt2_play

SENTENCES, TOKENS, BATCH, ROUNDS = 200, 12, 25, 5
TABLE_ROWS = (1_000, 10_000, 100_000)


def sentences(model, count, chance):
    """Runs of words from a manual, each of the same number of tokens, so that transformers needs no padding."""
    words, found = MANUAL.split(), []
    while len(found) < count:
        at = chance.randrange(len(words) - TOKENS)
        text = " ".join(words[at : at + chance.randint(4, TOKENS)])
        if len(model.tokenize(text)) == TOKENS:
            found.append(text)
    return found


def their_scores(theirs, start, texts_ids):
    torch, sums = theirs.torch, []
    for first in range(0, len(texts_ids), BATCH):
        ids = torch.tensor([[start, *each] for each in texts_ids[first : first + BATCH]])
        logits = theirs.model(ids[:, :-1], use_cache=False).logits
        losses = torch.nn.functional.cross_entropy(logits.flatten(0, 1), ids[:, 1:].flatten(), reduction="none")
        sums += (-losses.view(len(ids), -1).sum(1)).tolist()
    return sums


def beside_transformers(name):
    model, theirs, chance = gpt2_play.load(name, device="cpu", quiet=True), Transformers(name), random.Random()
    (start,) = model.generate("", max_tokens=1).prompt_ids
    times, worst = {"item": [], "word": [], "transformers": []}, 0.0
    for _ in range(ROUNDS):
        texts = sentences(model, SENTENCES, chance)
        for by in ("word", "item"):
            began = time.perf_counter()
            rows = model.score(texts, by=by)
            times[by].append(since(began))
        ids, began = [model.tokenize(text) for text in texts], time.perf_counter()
        reference = their_scores(theirs, start, ids)
        times["transformers"].append(since(began))
        worst = max(worst, *(abs(row["logprob"] - sum_) for row, sum_ in zip(rows, reference, strict=True)))
    item, word, other = map(statistics.median, times.values())
    print("| Model | By item, ms | By word, ms | transformers, ms | Ratio by item | Worst difference, nats |")
    print("|---" * 6 + "|")
    print(f"| {name} | {item:,.0f} | {word:,.0f} | {other:,.0f} | {other / item:.2f}x | {worst:.3f} |", flush=True)


def long_tables(name):
    """Items of two words, so that the longest table takes minutes and not an hour."""
    words, chance = [word for word in MANUAL.split() if word.isalpha()], random.Random(0)
    print("\n| Rows | Seconds | Peak memory, MB |\n|---|---|---|")
    for rows in TABLE_ROWS:
        with tempfile.TemporaryDirectory() as folder:
            table, out = Path(folder) / "in.csv", Path(folder) / "out.csv"
            with table.open("w", encoding="utf-8", newline="") as file:
                csv.writer(file).writerows([["sentence"], *([" ".join(chance.sample(words, 2))] for _ in range(rows))])
            flags = ["score", table, "-m", name, "--column", "sentence", "--by", "word", "-o", out, "-q"]
            began = time.perf_counter()
            process = subprocess.Popen([sys.executable, "-m", "gpt2_play", *flags])
            _, status, usage = os.wait4(process.pid, 0)
            assert status == 0
            print(f"| {rows:,} | {since(began) / 1e3:.1f} | {usage.ru_maxrss / 1024:.0f} |", flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", default="gpt2")
    parser.add_argument("--long", action="store_true", help="measure the memory of long tables instead")
    given = parser.parse_args()
    (long_tables if given.long else beside_transformers)(given.model)
