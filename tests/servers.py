"""A real llama-server, and a stand-in that answers as vLLM's source says it does."""

import json
import shutil
import threading
from contextlib import contextmanager

import pytest
from llama_server import llama_server
from stand_in import serving

KEY = "sk-very-secret"
PROMPT = "The lighthouse keeper opened the door and saw"


def set_key(monkeypatch):
    monkeypatch.setenv("GPT2_PLAY_API_KEY", KEY)


@contextmanager
def real():
    """Yields the URL of a llama-server that has GPT-2 and wants the key."""
    if not shutil.which("llama-server"):
        pytest.skip("llama-server is not on PATH")
    with llama_server("--api-key", KEY, "-c", "1024", "-t", "1") as url:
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

    def __call__(self, request):
        if request.path == "/v1/models":
            request.begin()
            request.wfile.write(
                json.dumps({"data": [{"id": "big", "owned_by": "vllm", "max_model_len": 4096}]}).encode()
            )
            return
        self.bodies.append(body := json.loads(request.rfile.read(int(request.headers["Content-Length"]))))
        request.begin(self.status)
        if self.status != 200:
            request.wfile.write(
                json.dumps({"error": {"message": f"{self.script} {request.headers['Authorization']}"}}).encode()
            )
            return
        script = [chat_chunk("Hi"), chat_chunk("!", "stop")] if "messages" in body else self.script
        if body.get("echo"):
            script = [completion(body["prompt"], list(body["prompt"]), "length", first_is_prompt=True)]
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
