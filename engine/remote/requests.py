"""The bodies of requests to a server."""

from typing import Any

from ..errors import PlayError
from ..protocol import RECORDED_ALTERNATIVES, Prompt, Text, Tokens, Turn, messages
from ..settings import PENALTY_WINDOW, SPECS, Settings

LLAMA_CPP = "llamacpp"  # as it names itself in `owned_by`; any other server is taken to be like vLLM
PENALTIES = ("presence_penalty", "frequency_penalty")
SENT = ("temperature", "top_k", "top_p", "min_p", *PENALTIES, "seed", "max_tokens", "ignore_eos")
NOT_SENT = ("stop", "negative")  # stop strings are matched here, and a negative prompt does nothing without CFG


def plain_text(prompt: Prompt) -> str:
    return "".join(span.text for span in prompt if not isinstance(span, Turn))


def _sampling(kind: str, settings: Settings) -> dict[str, Any]:
    """Every setting is sent, as servers have defaults of their own. One that they lack is refused."""
    if settings.cfg != 1:
        raise PlayError("CFG is unavailable on a server, which does not give the full odds of two prompts; set it to 1")
    if unknown := settings.differences().keys() - {*SENT, *NOT_SENT}:
        raise PlayError(f"{SPECS[unknown.pop()].label} is unavailable on a server; turn that setting off")
    body = {name: getattr(settings, name) for name in SENT} | {"top_p": max(settings.top_p, 1e-9), "stop": []}
    if kind != LLAMA_CPP:
        return body | {"repetition_penalty": 1.0}
    return body | {
        "samplers": ["penalties", "temperature", "top_k", "top_p", "min_p"],  # or it applies temperature last
        "repeat_penalty": 1.0,
        "repeat_last_n": PENALTY_WINDOW,
        "dynatemp_range": 0,
        "mirostat": 0,
        "post_sampling_probs": False,
        "timings_per_token": True,  # tells when it has joined the tokens of one character
    }


def completion(kind: str, model: str, prompt: Prompt, settings: Settings) -> tuple[str, dict[str, Any]]:
    """The path and body that continue a prompt. Text is sent, as not every server tells the id of every token."""
    body = _sampling(kind, settings) | {"model": model, "stream": True, "stream_options": {"include_usage": True}}
    if turns := messages(prompt):
        listed = [{"role": role, "content": plain_text(tuple(spans))} for role, spans in turns]
        is_begun = bool(listed[-1]["content"])
        body |= {
            "messages": listed if is_begun else listed[:-1],
            "logprobs": True,
            "top_logprobs": RECORDED_ALTERNATIVES,
        }
        if is_begun and kind != LLAMA_CPP:  # which continues a last reply without being asked
            body |= {"continue_final_message": True, "add_generation_prompt": False}
        return "chat/completions", body
    given = [span.ids for span in prompt if isinstance(span, Tokens) and span.vocabulary is None]
    if given and any(isinstance(span, Text) and span.text for span in prompt):
        raise PlayError("A server takes a prompt as text or as ids, not as both")
    sent = [token for ids in given for token in ids] or plain_text(prompt)
    if not sent:
        raise PlayError("A server cannot start from nothing; type a prompt")
    return "completions", body | {"prompt": sent, "logprobs": RECORDED_ALTERNATIVES}


def echo(kind: str, model: str, prompt: Prompt) -> tuple[str, dict[str, Any]]:
    """The path and body that score a prompt."""
    if kind == LLAMA_CPP or messages(prompt):
        raise PlayError("The odds of typed text are unavailable: this server does not score prompts")
    path, body = completion(kind, model, prompt, Settings(seed=0))
    return path, body | {"echo": True, "max_tokens": 0}
