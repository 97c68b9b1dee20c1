"""The waits that a person notices: launch, an edit, the sampler, and the playground in a real terminal."""

import fcntl
import os
import pty
import random
import re
import statistics
import struct
import subprocess
import sys
import termios
import time
from contextlib import contextmanager
from functools import partial

from contenders import STORY, Product, own_home, passage, since

from gpt2_play.engine.generation.language_model import Prediction
from gpt2_play.engine.protocol.settings import Settings
from gpt2_play.engine.protocol.tokens import RECORDED_ALTERNATIVES

RUNS = 5
CTRL_G, F9 = b"\x07", b"\x1b[20~"
COMMAND = [sys.executable, "-m", "gpt2_play"]
TRANSFORMERS_SCRIPT = """
from transformers import AutoModelForCausalLM, AutoTokenizer
name = "openai-community/gpt2"
tokenizer, model = (kind.from_pretrained(name, local_files_only=True) for kind in (AutoTokenizer, AutoModelForCausalLM))
print(tokenizer.decode(model.generate(**tokenizer("Hello", return_tensors="pt"), max_new_tokens=1)[0]), flush=True)
"""
SAMPLERS = {
    "default": {},
    "top-k off, top-p 0.95": {"top_k": 0},
    "nothing cut": {"top_k": 0, "top_p": 1, "temperature": 1},
    "top-k 25000, top-p 0.999": {"top_k": 25000, "top_p": 0.999, "temperature": 1.5},
    "everything on": {"top_k": 5000, "min_p": 0.01, "presence_penalty": 0.5, "ignore_eos": True},
}


def report(name, what, measure):
    """`measure` gives our time and the other, which take turns."""
    ours, other = map(statistics.median, zip(*(measure() for _ in range(RUNS)), strict=True))
    print(
        f"| {name} | {ours:.4g} ms | {what}, {other:.4g} ms | {ours / other:.3f} of it, {other / ours:.2f}x |",
        flush=True,
    )


def first_output(command):
    began = time.perf_counter()
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL) as process:
        process.stdout.read(1)
        return since(began)


@contextmanager
def terminal(*arguments):
    """Yields functions that send keys and wait for a pattern."""
    ours, theirs = pty.openpty()
    fcntl.ioctl(theirs, termios.TIOCSWINSZ, struct.pack("4H", 40, 140, 0, 0))
    process = subprocess.Popen([*COMMAND, "--new", *arguments], stdin=theirs, stdout=theirs, stderr=theirs)

    def wait_for(pattern):
        seen = b""
        while not (found := re.search(pattern, seen)):
            seen = seen[-300:] + os.read(ours, 2**16)
        return found

    try:
        yield lambda keys: os.write(ours, keys), wait_for
    finally:
        process.kill(), process.wait(), os.close(ours), os.close(theirs)


def first_paint():
    began = time.perf_counter()
    subprocess.run([sys.executable, "-c", "import textual.app"], check=True)
    other, began = since(began), time.perf_counter()
    with terminal() as (_, wait_for):
        wait_for(b"lighthouse")
        return since(began), other


def streaming(rows):
    flags = ["-n", "400", "--ignore-eos", "-s", str(random.randrange(1000))]
    with terminal("-p", STORY[:98], *flags) as (send, wait_for):
        wait_for(b"kept")
        if rows > 1:
            send(F9)
            wait_for(b"From Play")
        send(b"seeds\r" if rows > 1 else CTRL_G)
        ours = float(wait_for(rb"([\d.]+) ms/token \S+ \d+ tokens/s \S+ 42\d/1024")[1])
    command = [*COMMAND, "generate", STORY[:98], "--samples", str(rows), *flags]
    return ours, float(re.search(rb"([\d.]+) ms/token", subprocess.run(command, capture_output=True).stderr)[1])


def in_process():
    product, chance = Product("gpt2", device="cpu"), random.Random()
    engine = product.model.runner.model  # the sampler is timed apart from the pass

    def edit():
        ids = passage(product.model, 900, chance)
        cold = product.run(ids, 0)[0]
        return product.run([*ids[:-1], chance.randrange(1000, 5000)], 0, is_cold=False)[0], cold

    def sampling(settings, is_described):
        ids, forward, sampled = tuple(passage(product.model, 64, chance)), [], []
        for step in range(41):
            began = time.perf_counter()
            (logits,) = engine.predictor.logits([ids])
            forward.append(since(began))
            began = time.perf_counter()
            prediction = Prediction(engine.tokenizer, ids, settings, logits, None)
            ids += (prediction.distribution.draw(0, step),)
            if is_described:
                prediction.token(ids[-1], RECORDED_ALTERNATIVES)
            sampled.append(since(began))
        return statistics.mean(sampled[1:]), statistics.mean(forward[1:])

    report("TTFT after changing the last word of 900 tokens", "cold", edit)
    for name, values in SAMPLERS.items():
        for label, is_described in (("Sampling", False), ("With the model's odds and alternatives", True)):
            report(f"{label}, {name}", "a forward step", partial(sampling, Settings(**values), is_described))


def main():
    print("| Wait | gpt2-play | Against | Ratio |\n|---|---|---|---|")
    in_process()
    with own_home():
        launches = [*COMMAND, "generate", "Hello", "-n", "1"], [sys.executable, "-c", TRANSFORMERS_SCRIPT]
        report("Launch to first token", "a transformers script", lambda: tuple(map(first_output, launches)))
        report("Launch to first paint", "`import textual.app`", first_paint)
        report("A token in the playground, 140×40", "`generate`", lambda: streaming(1))
        report("A step of four columns", "`generate --samples 4`", lambda: streaming(4))


if __name__ == "__main__":
    main()
