"""The product and its peers behind one small interface. Times are in milliseconds."""

import ctypes
import os
import random
import sys
import tempfile
import time
from contextlib import contextmanager
from pathlib import Path
from pydoc_data.topics import topics

import numpy as np
from gguf_file import gguf_file

import gpt2_play
from gpt2_play.engine.checkpoints import hub
from gpt2_play.engine.errors import quiet
from gpt2_play.engine.storage import cache_folder

STORY = (Path(__file__).parent.parent / "tests" / "golden" / "prose.txt").read_text("utf-8")
MANUAL = " ".join(" ".join(topics.values()).split())  # Python's language reference


def passage(model, length: int, chance: random.Random) -> list[int]:
    """A manual from a random place, ending in a story half of the time."""
    at, story = chance.randrange(len(MANUAL) - 12 * length), STORY[: chance.randrange(len(STORY))]
    return model.tokenize(MANUAL[at : at + 12 * length] + "\n\n" + story * chance.randrange(2))[-length:]


def since(began: float) -> float:
    return 1e3 * (time.perf_counter() - began)


@contextmanager
def own_home():
    """So that a benchmark's sessions do not join the user's."""
    with tempfile.TemporaryDirectory() as home:
        cache_folder().mkdir(parents=True, exist_ok=True)
        (Path(home) / "cache").symlink_to(cache_folder())
        os.environ["GPT2_PLAY_HOME"] = home
        yield


class Product:
    """End to end: tokenizing, sampling at the default settings, and ten alternatives for each token."""

    def __init__(self, name: str, **flags):
        self.model = gpt2_play.load(name, quiet=True, **flags)

    def run(self, ids, steps, rows=1, is_cold=True, **settings):
        """The time to the first token, and of each step after it."""
        prompt = self.model.detokenize(ids)
        while True:  # until no row ends early, which would make the later steps cheaper
            if is_cold:
                self.model.clear_cache()
            result = self.model.generate(prompt, samples=rows, max_tokens=steps + 1, **settings)
            if not steps or all(sample.finish == "length" for sample in result.samples):
                return result.timing.ttft_ms, result.timing.ms_per_token

    def logits(self, ids):
        return self.model.logprobs(ids, every=True)


class Clock:
    """A streamer for transformers, which is handed the prompt and then each step's tokens."""

    def __init__(self):
        self.times = []

    def put(self, tokens):
        self.times.append(time.perf_counter())

    def end(self):
        pass


class Transformers:
    def __init__(self, model: str, threads: int | None = None, device="cpu", is_compiled=False):
        import torch
        from transformers import AutoModelForCausalLM

        torch.set_num_threads(threads or torch.get_num_threads())
        torch.set_grad_enabled(False)
        dtype = torch.float32 if device == "cpu" else torch.float16
        self.torch = torch
        self.model = AutoModelForCausalLM.from_pretrained(hub.locate(model, quiet), dtype=dtype).to(device).eval()
        # With a static cache on a GPU, `generate` compiles its decode step by itself.
        self.options = {"cache_implementation": "static"} if is_compiled else {}

    def run(self, ids, steps, rows=1):
        prompt, clock, began = self.torch.tensor([ids], device=self.model.device), Clock(), time.perf_counter()
        self.model.generate(
            prompt, attention_mask=self.torch.ones_like(prompt), do_sample=True, temperature=0.9, top_k=40, top_p=0.95,
            min_new_tokens=steps + 1, max_new_tokens=steps + 1, num_return_sequences=rows, pad_token_id=0,
            streamer=clock, **self.options,
        )  # fmt: skip
        first, last = clock.times[1], clock.times[-1]
        return 1e3 * (first - began), 1e3 * (last - first) / steps if steps else None

    def logits(self, ids):
        return self.model(self.torch.tensor([ids], device=self.model.device)).logits[0].float().cpu().numpy()


class LlamaCpp:
    """Without tokenizing or sampling, which favours it."""

    def __init__(self, model: str, threads: int, kind: str, flash_attention: bool):
        import llama_cpp as lib

        self.lib, LlamaCpp.quiet = lib, getattr(LlamaCpp, "quiet", None) or lib.llama_log_callback(lambda *_: None)
        lib.llama_log_set(self.quiet, ctypes.c_void_p())
        lib.llama_backend_init()
        loaded = lib.llama_model_load_from_file(bytes(gguf_file(model, kind)), lib.llama_model_default_params())
        self.size = lib.llama_vocab_n_tokens(lib.llama_model_get_vocab(loaded))
        params = lib.llama_context_default_params()
        params.n_ctx, params.n_batch, params.n_seq_max, params.kv_unified = 1024, 1024, 4, True
        params.n_threads = params.n_threads_batch = threads
        params.flash_attn_type = int(flash_attention)
        self.context, self.batch = lib.llama_init_from_model(loaded, params), lib.llama_batch_init(1024, 0, 1)

    def _feed(self, rows):
        batch = self.batch
        batch.n_tokens = len(rows)
        for place, (token, position, sequence, is_wanted) in enumerate(rows):
            batch.token[place], batch.pos[place], batch.logits[place] = token, position, is_wanted
            batch.n_seq_id[place], batch.seq_id[place][0] = 1, sequence
        if self.lib.llama_decode(self.context, batch):
            raise RuntimeError("llama_decode failed")

    def _prefill(self, ids, wants_all=False):
        self.lib.llama_memory_clear(self.lib.llama_get_memory(self.context), False)
        self._feed([(token, at, 0, wants_all or at == len(ids) - 1) for at, token in enumerate(ids)])

    def run(self, ids, steps, rows=1):
        began = time.perf_counter()
        self._prefill(ids)
        first = since(began)
        for sequence in range(1, rows):
            self.lib.llama_memory_seq_cp(self.lib.llama_get_memory(self.context), 0, sequence, -1, -1)
        began = time.perf_counter()
        for step in range(steps):
            self._feed([(ids[step], len(ids) + step, sequence, True) for sequence in range(rows)])
        return first, since(began) / steps if steps else None

    def logits(self, ids):
        self._prefill(ids, wants_all=True)
        return np.ctypeslib.as_array(self.lib.llama_get_logits(self.context), (len(ids), self.size))


class OpenVino:
    """For prefill only. It is compiled for each length and stores no keys or values, which favours it.

    It computes in float32: where it can, it would choose bfloat16, which is far outside the fidelity gate.
    """

    def __init__(self, model: str, threads: int):
        sys.modules["openvino_telemetry"] = None  # or importing it reports to Intel
        self.source = Transformers(model, threads)
        self.options = {
            "INFERENCE_NUM_THREADS": threads,
            "INFERENCE_PRECISION_HINT": "f32",
            "ENABLE_CPU_PINNING": False,
        }
        self.compiled = {}

    def _compile(self, length, wanted):
        import openvino

        torch, model = self.source.torch, self.source.model

        class Prefill(torch.nn.Module):
            def __init__(self):
                super().__init__()
                self.model = model

            def forward(self, ids):
                return self.model(ids, use_cache=False, logits_to_keep=wanted).logits[0]

        if (length, wanted) not in self.compiled:
            example = torch.zeros((1, length), dtype=torch.long)
            graph = openvino.convert_model(Prefill().eval(), example_input=example, input=[1, length])
            self.compiled[length, wanted] = openvino.compile_model(graph, "CPU", self.options)
            self.compiled[length, wanted](example.numpy())
        return self.compiled[length, wanted]

    def run(self, ids, steps, rows=1):
        prefill, began = self._compile(len(ids), wanted=1), time.perf_counter()
        prefill(np.array([ids]))
        return since(began), None

    def logits(self, ids):
        return self._compile(len(ids), wanted=len(ids))(np.array([ids]))[0]


def distance(reference, logits):
    """The mean KL from the reference, and the largest error of a probability."""
    p, q = (each.astype(np.float64) - each.max(1, keepdims=True) for each in (reference, logits))
    p, q = (each - np.log(np.exp(each).sum(1, keepdims=True)) for each in (p, q))
    return float((np.exp(p) * (p - q)).sum(1).mean()), float(np.abs(np.exp(p) - np.exp(q)).max())
