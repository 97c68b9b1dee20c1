"""A real llama-server, and stand-ins that answer as the source of vLLM and SGLang says they do."""

import json
import math
import re
import shutil
import threading
from contextlib import contextmanager

import numpy as np
import pytest
import support
from llama_server import llama_server
from stand_in import serving

KEY = "sk-very-secret"
PROMPT = "The lighthouse keeper opened the door and saw"


def set_key(monkeypatch):
    monkeypatch.setenv("GPT2_PLAY_API_KEY", KEY)


@contextmanager
def real(*flags):
    """Yields the URL of a llama-server that has GPT-2 and wants the key."""
    if not shutil.which("llama-server"):
        pytest.skip("llama-server is not on PATH")
    with llama_server("--api-key", KEY, "-c", "1024", "-t", "1", *flags) as url:
        yield url


def completion(text, tokens, finish=None, first_is_prompt=False):
    tops = [{token: -1.0, " best": -0.5} for token in tokens]
    logprobs = [-1.0] * len(tokens)
    if first_is_prompt:
        tops[0] = logprobs[0] = None
    listed = {"text_offset": [0] * len(tokens), "token_logprobs": logprobs, "tokens": tokens, "top_logprobs": tops}
    return {
        "choices": [{"index": 0, "text": text, "logprobs": listed, "finish_reason": finish, "stop_reason": None}],
        "usage": None,
    }


def chat_chunk(text, finish=None):
    entry = {"token": text, "logprob": -1.0, "bytes": list(text.encode())}
    return {
        "choices": [
            {
                "index": 0,
                "delta": {"content": text},
                "logprobs": {"content": [entry | {"top_logprobs": [entry]}]},
                "finish_reason": finish,
            }
        ]
    }


FIRST = completion(" one", [" one"])
USAGE = {"choices": [], "usage": {"prompt_tokens": 1, "completion_tokens": 5}}
WHOLE = [
    FIRST,
    completion(" two\u2028", [" two", "\u2028"]),
    completion("", [""]),
    completion("é", ["é"]),
    completion("", ["</s>"], "stop"),
    USAGE,
]


class Vllm:
    def __init__(self):
        self.bodies, self.script, self.status, self.hung_up = [], WHOLE, 200, threading.Event()
        self.delay = 0  # seconds before the headers of a reply

    def __call__(self, request):
        if request.path == "/v1/models":
            request.begin()
            request.wfile.write(
                json.dumps({"data": [{"id": "big", "owned_by": "vllm", "max_model_len": 4096}]}).encode()
            )
            return
        self.bodies.append(body := json.loads(request.rfile.read(int(request.headers["Content-Length"]))))
        threading.Event().wait(self.delay)
        request.begin(self.status)
        if self.status != 200:
            request.wfile.write(
                json.dumps({"error": {"message": f"{self.script} {request.headers['Authorization']}"}}).encode()
            )
            return
        script = [chat_chunk("Hi"), chat_chunk("!", "stop")] if "messages" in body else self.script
        if body.get("echo"):
            script = [completion(body["prompt"], list(body["prompt"]), "length", first_is_prompt=True)]
            if "?" in body["prompt"]:
                script[0]["choices"][0]["logprobs"]["token_logprobs"][-1] = -9999.0
        elif body["max_tokens"] == 1:
            script = [completion(" one", [" one"], "length")]
        try:
            for chunk in script:
                if isinstance(chunk, float):
                    threading.Event().wait(chunk)
                else:
                    request.wfile.write(f"data: {json.dumps(chunk, ensure_ascii=False)}\n\n".encode())
            request.wfile.write(b"data: [DONE]\n\n" * (USAGE in script))
        except ConnectionError:
            self.hung_up.set()


@contextmanager
def vllm():
    with serving(stand_in := Vllm()) as stand_in.url:
        yield stand_in


class Strict:
    """A server that checks and caps requests as `kind` does, with a model whose odds are the same everywhere.

    A prompt has a token for each character. Token n is " tn", and has rank n + 1.
    """

    CONTEXT, SPECIALS = 64, ("<|im_end|>", "<end_of_turn>", "[INST]", "<｜User｜>", "<extra_id_0>")
    LOGPROBS = tuple(math.log(0.1 * 0.9**place) for place in range(40))

    def __init__(self, kind):
        self.kind, self.bodies = kind, []
        self.draws = [0]  # over and over; None is end-of-text
        self.has_tokenizer = kind in ("vllm", "sglang")

    def __call__(self, request):
        if request.path == "/v1/models":
            limit = {"max_model_len": self.CONTEXT} if self.kind in ("vllm", "sglang") else {}
            return self.answer(request, {"data": [{"id": "big", "owned_by": self.kind} | limit]})
        if request.command == "GET":
            return self.answer(request, {"detail": "Not Found"}, 404)
        body = json.loads(request.rfile.read(int(request.headers["Content-Length"])))
        if request.path == "/tokenize":
            pieces = re.findall("|".join(map(re.escape, (*self.SPECIALS, "<think>", "<table>"))) + "|.", body["prompt"])
            return self.answer(request, {"tokens": list(map(hash, pieces))}, 200 if self.has_tokenizer else 404)
        self.bodies.append(body)
        taken = len(body.get("prompt") or "".join(message["content"] for message in body["messages"]))
        if problem := self.problem(body, taken):
            return self.answer(request, {"object": "error", "message": problem}, 400)
        request.begin()
        chunks = [{"choices": [choice]} for choice in self.choices(body)]
        for chunk in (*chunks, {"choices": [], "usage": {"prompt_tokens": taken}}):
            request.wfile.write(f"data: {json.dumps(chunk)}\n\n".encode())
        return request.wfile.write(b"data: [DONE]\n\n")

    def answer(self, request, content, status=200):
        request.begin(status)
        request.wfile.write(json.dumps(content).encode())

    def problem(self, body, taken):
        if self.kind == "sglang" and body["top_k"] == 0:
            return "top_k must be -1 (disable), or at least 1, got 0."
        if body.get("min_tokens", 0) > body["max_tokens"]:
            return "min_tokens must be less than or equal to max_tokens"
        if taken + body["max_tokens"] + (self.kind == "sglang") > self.CONTEXT:
            return f"This model's maximum context length is {self.CONTEXT} tokens."
        return None

    def choices(self, body):
        for step in range(body["max_tokens"]):
            drawn = self.draws[step % len(self.draws)]
            if drawn is None and step < body.get("min_tokens", 0):
                drawn = 0
            if drawn is None and not body.get("ignore_eos"):
                yield {"text": "", "finish_reason": "stop"}
                return
            ending = "length" if step + 1 == body["max_tokens"] else None
            yield ({"text": ""} if drawn is None else self.choice(body, drawn)) | {"finish_reason": ending}

    def choice(self, body, drawn):
        """vLLM keeps the drawn token first and the likeliest after it, and cuts that list."""
        is_chat = "messages" in body
        asked = body["top_logprobs"] if is_chat else body["logprobs"]
        listed = list(dict.fromkeys([drawn, *range(asked)] if self.kind == "vllm" else range(asked)))
        text, logprob = f" t{drawn}", self.LOGPROBS[drawn]
        if is_chat:
            top = [{"token": f" t{each}", "logprob": self.LOGPROBS[each]} for each in listed[:asked]]
            entry = {"token": text, "logprob": logprob, "top_logprobs": top}
            return {"delta": {"content": text}, "logprobs": {"content": [entry]}}
        top = {f" t{each}": self.LOGPROBS[each] for each in listed}
        return {"text": text, "logprobs": {"tokens": [text], "token_logprobs": [logprob], "top_logprobs": [top]}}


@contextmanager
def strict(kind):
    with serving(stand_in := Strict(kind)) as stand_in.url:
        yield stand_in


class Scoring(Strict):
    """vLLM with GPT-2 from transformers, which only echoes. It names a token by decoding it alone."""

    def __init__(self, adds_start):
        super().__init__("vllm")
        self.adds_start, self.turn = adds_start, threading.Lock()
        self.model, self.tokenizer = support.oracle("gpt2")

    def choices(self, body):
        with self.turn:
            start = [self.tokenizer.bos_token_id] if self.adds_start and body.get("add_special_tokens", True) else []
            ids = start + self.tokenizer.encode(body["prompt"])
            names = [self.tokenizer.decode([token]) for token in ids]
            rows = support.log_softmax(support.oracle_logits(self.model, ids))
        logprobs = [None, *map(float, rows[np.arange(len(ids) - 1), ids[1:]])]
        listed = {"tokens": names, "token_logprobs": logprobs}
        yield {"text": body["prompt"], "logprobs": listed, "finish_reason": "length"}


@contextmanager
def scoring(adds_start):
    with serving(stand_in := Scoring(adds_start)) as stand_in.url:
        yield stand_in
