"""Tokens from the two shapes in which servers report log-probabilities.

llama-server always, and vLLM in chats:  {"content": [{"token", "bytes", "logprob", "top_logprobs": [the same]}]}
vLLM's completions:                      {"tokens": [...], "token_logprobs": [...], "top_logprobs": [{token: logprob}]}
"""

from typing import Any

from ..protocol import Alternative, Token


def _alternative(entry: dict[str, Any]) -> Alternative:
    piece = bytes(entry["bytes"]) if entry.get("bytes") is not None else entry["token"].encode(errors="replace")
    return Alternative(entry.get("id"), piece, -9999.0 if entry["logprob"] is None else float(entry["logprob"]))


def _token(own: Alternative, others: list[Alternative], asked: int) -> Token:
    top = sorted(others, key=lambda each: -each.logprob)
    place = next((place for place, each in enumerate(top) if (each.id, each.logprob) == (own.id, own.logprob)), None)
    rank = place + 1 if place is not None and place < asked else None  # one past those asked for may lie anywhere
    return Token(own.id, own.piece, own.logprob, rank=rank, top=tuple(top if place is not None else [*top, own]))


def listed_tokens(logprobs: dict[str, Any], asked: int) -> list[Token]:
    if "tokens" not in logprobs:
        entries = logprobs.get("content") or []
        return [_token(_alternative(each), list(map(_alternative, each["top_logprobs"])), asked) for each in entries]
    tokens = []
    for text, logprob, top in zip(
        logprobs["tokens"], logprobs["token_logprobs"], logprobs["top_logprobs"], strict=True
    ):
        own = _alternative({"token": text, "logprob": logprob})
        others = [_alternative({"token": other, "logprob": odds}) for other, odds in (top or {}).items()]
        tokens.append(Token(None, own.piece) if logprob is None else _token(own, others, asked))
    return tokens


def spelling(tokens: list[Token], text: str) -> list[Token]:
    """The tokens with pieces that join to `text`, which is what counts.

    A server's name for a token can differ from its text: a part of a character has none, and nor has end-of-text.
    """
    rest, spelt = text.encode(errors="replace"), []
    for place, token in enumerate(tokens, 1):
        if place == len(tokens):
            piece = rest
        else:
            piece = next((each for each in (token.piece, b" " + token.piece) if rest.startswith(each)), b"")
        rest = rest[len(piece) :]
        spelt.append(token._replace(piece=piece))
    return spelt


def text_of(choice: dict[str, Any]) -> str:
    """A reasoning model's thoughts are tokens like any other."""
    delta = choice.get("delta") or {}
    return str(
        choice.get("text")
        or (delta.get("reasoning_content") or delta.get("reasoning") or "") + (delta.get("content") or "")
    )
