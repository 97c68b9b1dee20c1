"""Scoring beside transformers, and compression beside xz: files.py FILE..."""

import lzma
import sys
import time
from pathlib import Path

import numpy as np
from contenders import Product, Transformers, since

from gpt2_play.engine.compression import archive
from gpt2_play.engine.compression.arithmetic_1.model import load
from gpt2_play.engine.errors import quiet
from gpt2_play.engine.protocol.models import ModelRef

WINDOWS = 8


def scoring(model, path):
    """The two take turns, a window each."""
    product, theirs = Product(model, device="cpu"), Transformers(model)
    ids, steps = (
        product.model.tokenize(path.read_text("utf-8-sig")),
        product.model.score_file(path),
    )
    window = min(product.model.info.context, 2048)
    our_ms, their_ms, losses, score = 0, 0, [], None
    for begin in range(0, min(len(ids) - window, WINDOWS * window // 2), window // 2):
        began, first = time.perf_counter(), window // 2 if begin else 1
        tokens = theirs.torch.tensor(ids[begin : begin + window])
        logits = theirs.model(tokens[None], logits_to_keep=window - first + 1).logits[0, :-1]
        losses += theirs.torch.nn.functional.cross_entropy(logits, tokens[first:], reduction="none").tolist()
        their_ms, began = their_ms + since(began), time.perf_counter()
        while score is None or score.scored_tokens < len(losses):
            score = next(steps).score
        our_ms += since(began)
    ours, reference = score.perplexity, np.exp(np.mean(losses))
    rates = f"{1e3 * len(losses) / our_ms:.0f} | {1e3 * len(losses) / their_ms:.0f} | {their_ms / our_ms:.2f}x"
    print(f"| {model} | {rates} | {ours:.4f} | {reference:.4f} |", flush=True)


def compression(path):
    product, engine = Product("gpt2", device="cpu"), load(ModelRef(), None, quiet)
    content, ids = path.read_bytes(), product.model.tokenize(path.read_text("utf-8-sig"))
    began = time.perf_counter()
    packed = archive.compress(engine, content, quiet)
    packing_ms, generating = since(began), 1e3 / product.run(ids[:64], 200)[1]
    engine.model.predictor.forget()
    began = time.perf_counter()
    assert archive.Archive.parse(packed).decompress(engine, quiet) == content
    sizes = f"{len(content):,} | {len(lzma.compress(content, preset=9 | lzma.PRESET_EXTREME)):,} | {len(packed):,}"
    rates = f"{1e3 * len(ids) / packing_ms:.0f} | {1e3 * len(ids) / since(began):.0f} | {generating:.0f}"
    print(f"| {path.name} | {sizes} | {rates} |", flush=True)


if __name__ == "__main__":
    paths = [Path(name) for name in sys.argv[1:]]
    print("| Model | Tokens/s | transformers | Ratio | Perplexity | transformers |\n|---|---|---|---|---|---|")
    for name in ("gpt2", "smollm2"):
        scoring(name, paths[0])
    print("\n| File | Bytes | xz -9e | gpt2-play | Compress, tokens/s | Decompress | `generate` |\n" + "|---" * 7 + "|")
    for each in paths:
        compression(each)
