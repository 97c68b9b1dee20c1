"""Models, oracles and helpers that several test files share."""

import copy
import functools
import hashlib
import io
import json
import subprocess
import sys
import time
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple
from unittest import mock

import numpy as np

import gpt2_play
from gpt2_play.engine.checkpoints import hub
from gpt2_play.engine.compression.arithmetic_1 import model as archive_model
from gpt2_play.engine.errors import quiet
from gpt2_play.engine.generation.predictor import Predictor
from gpt2_play.engine.protocol.events import Finished, Generated
from gpt2_play.engine.protocol.models import ModelRef, Options
from gpt2_play.engine.protocol.prompts import Text
from gpt2_play.engine.protocol.requests import Row
from gpt2_play.engine.protocol.settings import Settings
from gpt2_play.engine.protocol.steps import Controls
from gpt2_play.engine.worker.local import LocalRunner

ROOT = Path(__file__).parent.parent
PROSE = (Path(__file__).parent / "golden" / "prose.txt").read_text("utf-8")
ROWS_AT_ONCE = 8  # of logits, which are large in float64
CPU, TORCH = Options(device="cpu"), Options(device="cpu", backend="torch")
BACKENDS = {"cpu": CPU, "torch": TORCH}


def load_model(path, options=CPU, tokenizer=None):
    """As `gpt2_play.load`, but not through the pool, in whose place some tests put these very models."""
    return gpt2_play.Model(LocalRunner(ModelRef(str(path), tokenizer and str(tokenizer)), options, quiet), quiet=True)


@functools.lru_cache(maxsize=4)
def _kept(name, options):
    return load_model(name, options)


def model(name, options=CPU):
    """One that several tests share, and that none may close."""
    return _kept(str(name), options)


def engine(name, options=CPU):
    """The runner beneath a shared model, for the tests of what the API does not show: caches, events and kernels."""
    return model(name, options).runner


def load(path, options=CPU, tokenizer=None):
    return load_model(path, options, tokenizer).runner


def ids(result):
    return [token.id for token in result.samples[0].tokens]


def for_archives(name, threads=None):
    return archive_model.load(ModelRef(str(name)), threads, quiet)


@functools.lru_cache(maxsize=1)
def oracle(name):
    import torch
    from transformers import AutoModelForCausalLM, AutoTokenizer

    folder = hub.locate(name, quiet)
    return AutoModelForCausalLM.from_pretrained(folder, dtype=torch.float32).eval(), AutoTokenizer.from_pretrained(
        folder
    )


def oracle_logits(model, ids):
    import torch

    with torch.no_grad():
        return model(torch.tensor([list(ids)])).logits[0].numpy()


def all_logits(loaded, ids):
    """[len(ids), vocabulary]"""
    chunks = loaded.model.predictor.logits_over((*ids, 0), 1)
    return np.concatenate(list(chunks))[:, : len(loaded.model.tokenizer.pieces)]


def log_softmax(logits):
    shifted = logits.astype(np.float64) - logits.max(-1, keepdims=True)
    return shifted - np.log(np.exp(shifted).sum(-1, keepdims=True))


def distance(reference, logits):
    """The mean KL, and the largest error of a probability."""
    assert len(reference) == len(logits)
    kls, errors = [], []
    for at in range(0, len(logits), ROWS_AT_ONCE):
        rows = slice(at, at + ROWS_AT_ONCE)
        p, q = log_softmax(reference[rows, : logits.shape[1]]), log_softmax(logits[rows])
        kls += list((np.exp(p) * (p - q)).sum(-1))
        errors.append(np.abs(np.exp(p) - np.exp(q)).max())
    return np.mean(kls), np.max(errors)


def assert_faithful(reference, logits):
    kl, error = distance(reference, logits)
    assert kl <= 5e-5 and error <= 0.02, (kl, error)


def _randomised(model):
    """transformers starts biases at 0, gains at 1 and matrices so small that a wrong one would not show."""
    import torch

    with torch.no_grad():
        for name, weight in model.named_parameters():
            is_gain = weight.ndim == 1 and name.endswith("weight")
            weight.normal_(float(is_gain), 0.2 if weight.ndim == 1 else 1.5 / model.config.hidden_size**0.5)
    return model.eval()


def random_gpt2(**changes):
    import torch
    from transformers import GPT2Config, GPT2LMHeadModel

    torch.manual_seed(0)
    shape = {"vocab_size": 257, "n_positions": 96, "n_embd": 36, "n_layer": 2, "n_head": 3}
    return _randomised(GPT2LMHeadModel(GPT2Config(**shape | {"bos_token_id": 256, "eos_token_id": 256} | changes)))


def random_llama(family="Llama", **changes):
    import torch
    import transformers

    torch.manual_seed(0)
    shape = {"vocab_size": 257, "max_position_embeddings": 200, "hidden_size": 48, "intermediate_size": 100}
    shape |= {"num_hidden_layers": 2, "num_attention_heads": 4, "num_key_value_heads": 2, "rms_norm_eps": 1e-5}
    config = getattr(transformers, f"{family}Config")(**shape | {"bos_token_id": 256, "eos_token_id": 256} | changes)
    return _randomised(getattr(transformers, f"{family}ForCausalLM")(config))


def write_byte_tokenizer(folder):
    from tokenizers.pre_tokenizers import ByteLevel

    letters = [*sorted(ByteLevel.alphabet()), "<|endoftext|>"]
    (folder / "vocab.json").write_text(json.dumps({letter: token for token, letter in enumerate(letters)}))
    (folder / "merges.txt").write_text("#version: 0.2\n")


def save(model, folder, **options):
    model.save_pretrained(folder, **options)
    write_byte_tokenizer(folder)
    return folder


class Scripted:
    """A backend that is sure of the next token of its script, and then of the first again."""

    description, page_bytes, notes, config = "script", 1, (), None

    def __init__(self, script, after):
        self.script, self.after = script, after

    def begin(self, batch):
        ends = [start + batch.length for start in batch.starts]
        lengths = [length for end in ends for length in range(end - batch.wanted + 1, end + 1)]
        logits = np.zeros((len(lengths), 50304), np.float32)
        logits[:, 50257:] = -1e30
        for row, length in enumerate(lengths):
            logits[row, self.script[(length - self.after) % len(self.script)]] = 40
        return lambda: logits

    def copy_page(self, source, target):
        pass


def forcing(script, after=1):
    """GPT-2's tokenizer on a model that emits `script` after a prompt of `after` tokens."""
    forced = copy.copy(engine("gpt2"))
    forced.model = replace(forced.model, predictor=Predictor(Scripted(script, after)), drafter=None)
    forced._span_scorer = type(forced._span_scorer)(forced.model)
    return forced


class Made(NamedTuple):
    events: list
    finish: str

    @property
    def tokens(self):
        return [event.token for event in self.events]

    @property
    def ids(self):
        return [token.id for token in self.tokens]

    @property
    def text(self):
        return b"".join(token.piece for token in self.tokens if not token.ends).decode(errors="replace")


def generate_rows(loaded, *rows):
    """The loop's own events, for rows that each have spans and settings of their own, as the playground's do."""
    spans = [(Text(prompt),) if isinstance(prompt, str) else prompt for prompt, _ in rows]
    numbered = {
        row: Row(loaded.info.model, spans[row], Settings(**{"seed": 0} | rows[row][1])) for row in range(len(rows))
    }
    events = [event for step in loaded.generate(numbered, Controls(), time.perf_counter()) for event in step]
    reasons = {event.row: event.reason for event in events if isinstance(event, Finished)}
    return [Made([e for e in events if isinstance(e, Generated) and e.row == row], reasons[row]) for row in numbered]


def generate(loaded, prompt, **settings):
    return generate_rows(loaded, (prompt, settings))[0]


def answer(loaded, query):
    return [event for step in loaded.answer(query) for event in step][-1]


def piped(content):
    return io.TextIOWrapper(io.BytesIO(content))


class Result(NamedTuple):
    status: int
    out: bytes
    err: bytes

    @property
    def json(self):
        assert self.status == 0, self.err
        return json.loads(self.out)

    def assert_refused(self, *words):
        lines = self.err.decode().splitlines()
        assert self.status != 0 and self.out == b"" and len(lines) == 1, self
        assert all(word in lines[0] for word in words), lines[0]


def command(*arguments, **options):
    """Runs the command in a process of its own."""
    done = subprocess.run([sys.executable, "-m", "gpt2_play", *map(str, arguments)], capture_output=True, **options)
    return Result(done.returncode, done.stdout, done.stderr)


def until(condition, seconds=60):
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, "timed out"
        time.sleep(0.01)
    return result


def calibrated_digest(folder, threads):
    """Of all that calibration makes of a model, however small."""
    from gpt2_play.engine.backends.cpu import calibration
    from gpt2_play.engine.backends.cpu.team import team
    from gpt2_play.engine.checkpoints.formats import open_checkpoint

    with mock.patch.object(calibration, "SMALLEST", 0):
        arrays = calibration.calibrated(open_checkpoint(Path(folder)), 257, "faithful", team(threads), quiet)
    assert "kl" in arrays
    return hashlib.sha256(b"".join(array.tobytes() for array in arrays.values())).hexdigest()
