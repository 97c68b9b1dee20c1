"""The bodies of requests to a server."""

from typing import Any

from gpt2_play.engine.errors import PlayError
from gpt2_play.engine.protocol.prompts import Prompt, Text, Tokens, Turn, messages
from gpt2_play.engine.protocol.settings import MAX_SEED, PENALTY_WINDOW, SPECS, Settings

from .replies import ASKED_ALTERNATIVES

# Kinds of server, as they name themselves in `owned_by`. Ollama puts a model's namespace there.
LLAMA_CPP, VLLM, SGLANG, OLLAMA = "llamacpp", "vllm", "sglang", "library"
PENALTIES = ("presence_penalty", "frequency_penalty")
SENT = ("temperature", "top_k", "top_p", "min_p", *PENALTIES, "seed", "max_tokens", "ignore_eos")
NOT_SENT = ("stop", "negative")  # stop strings are matched here, and a negative prompt does nothing without CFG
NOT_STANDARD = ("top_k", "min_p", "ignore_eos")  # OpenAI's API lacks these, and so does Ollama's copy of it
NOTES = {
    LLAMA_CPP: (),
    VLLM: (),
    SGLANG: ("SGLang follows a seed only if it was started with --enable-deterministic-inference",),
    OLLAMA: ("Ollama is not sent top-k or min-p, and uses the model's own",),
}
UNKNOWN_KIND_NOTES = ("This kind of server is not known here; it may ignore top-k, min-p and the ban on end-of-text",)


def plain_text(prompt: Prompt) -> str:
    return "".join(span.text for span in prompt if not isinstance(span, Turn))


def _refuse_what_is_lacking(kind: str, settings: Settings) -> None:
    if settings.cfg != 1:
        raise PlayError("CFG is unavailable on a server, which does not give the full odds of two prompts; set it to 1")
    for name in settings.differences():
        spec, default = SPECS[name], getattr(Settings(), name)
        if name not in (*SENT, *NOT_SENT):
            raise PlayError(f"{spec.label} is unavailable on a server; turn that setting off")
        if kind == OLLAMA and name in NOT_STANDARD:
            remedy = f"set it back to {default}" if default else "turn that setting off"
            raise PlayError(f"{spec.label} is unavailable on Ollama, which would ignore it; {remedy}")


def _sampling(kind: str, settings: Settings) -> dict[str, Any]:
    """Every setting that the server takes is sent, as it has defaults of its own."""
    _refuse_what_is_lacking(kind, settings)
    body = {name: getattr(settings, name) for name in SENT} | {"top_p": max(settings.top_p, 1e-9), "stop": []}
    if kind == OLLAMA:
        return {name: value for name, value in body.items() if name not in NOT_STANDARD}
    if kind in (VLLM, SGLANG):
        body["top_k"] = settings.top_k or -1  # their word for off
    if kind != LLAMA_CPP:
        if settings.ignore_eos:  # which there only goes on past end-of-text; a least length bans it
            body["min_tokens"] = settings.max_tokens
        return body | {"repetition_penalty": 1.0}
    if settings.seed == MAX_SEED:  # its word for a random one
        body["seed"] = MAX_SEED // 2
    return body | {
        "samplers": ["penalties", "temperature", "top_k", "top_p", "min_p"],  # or it applies temperature last
        "repeat_penalty": 1.0,
        "repeat_last_n": PENALTY_WINDOW,
        "dynatemp_range": 0,
        "mirostat": 0,
        "post_sampling_probs": False,
        "timings_per_token": True,  # tells when it has joined the tokens of one character
    }


def with_length(body: dict[str, Any], length: int) -> dict[str, Any]:
    """The same request for another number of tokens."""
    return body | {name: length for name in ("max_tokens", "min_tokens") if name in body}


def completion(kind: str, model: str, prompt: Prompt, settings: Settings) -> tuple[str, dict[str, Any]]:
    """The path and body that continue a prompt. Text is sent, as not every server tells the id of every token."""
    body = _sampling(kind, settings) | {"model": model, "stream": True, "stream_options": {"include_usage": True}}
    if turns := messages(prompt):
        listed = [{"role": role, "content": plain_text(tuple(spans))} for role, spans in turns]
        is_begun = bool(listed[-1]["content"])
        body |= {
            "messages": listed if is_begun else listed[:-1],
            "logprobs": True,
            "top_logprobs": ASKED_ALTERNATIVES,
        }
        if is_begun and kind not in (LLAMA_CPP, OLLAMA):  # which continue a last reply without being asked
            body |= {"continue_final_message": True, "add_generation_prompt": False}
        return "v1/chat/completions", body
    if kind == OLLAMA:
        raise PlayError("Only Chat works on Ollama, which puts any other prompt in its template and gives no odds")
    given = [span.ids for span in prompt if isinstance(span, Tokens) and span.vocabulary is None]
    if given and any(isinstance(span, Text) and span.text for span in prompt):
        raise PlayError("A server takes a prompt as text or as ids, not as both")
    sent = [token for ids in given for token in ids] or plain_text(prompt)
    if not sent:
        raise PlayError("A server cannot start from nothing; type a prompt")
    return "v1/completions", body | {"prompt": sent, "logprobs": ASKED_ALTERNATIVES}


def echo(kind: str, model: str, prompt: Prompt) -> tuple[str, dict[str, Any]]:
    """The path and body that score a prompt."""
    if kind in (LLAMA_CPP, OLLAMA) or messages(prompt):
        raise PlayError("The odds of typed text are unavailable: this server does not score prompts")
    path, body = completion(kind, model, prompt, Settings(seed=0))
    return path, body | {"echo": True, "max_tokens": 0}
