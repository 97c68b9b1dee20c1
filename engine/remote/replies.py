"""What a server's chunks say. Every number is checked here, and one that cannot be right becomes None.

In OpenAI's style, log-probabilities come in two shapes:
llama-server, and all chats:  {"content": [{"token", "bytes", "logprob", "top_logprobs": [the same]}]}
other completions:            {"tokens": [...], "token_logprobs": [...], "top_logprobs": [{token: logprob}]}
"""

import math
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

from gpt2_play.engine.protocol.tokens import RECORDED_ALTERNATIVES, Alternative, Token

ASKED_ALTERNATIVES = RECORDED_ALTERNATIVES + 1  # vLLM's chat gives one place to the sampled token, whatever its rank
PLACEHOLDER = -9999.0  # what vLLM and OpenAI write for minus infinity; llama-server writes -3.4e38 or null
ROUNDING = 1e-3  # a log-probability may be this far above 0; more means that it is something else, such as a logit
LONGEST_TOKEN = 64  # bytes that a token whose name is not its text may stand for
OPENING, CLOSING = "<think>\n", "</think>\n\n"  # of thoughts


class Chunk(NamedTuple):
    tokens: list[Token]
    ending: str | None  # why the reply ended, in the server's word
    has_token_bounds: bool  # text that came with no list of tokens is taken as one, and may be several
    # The server's running counts
    generated: int | None = None
    prefilled: int | None = None
    cached: int | None = None
    # Where a server sends them apart
    has_thoughts: bool = False
    has_answer: bool = False


def count(value: object, limit: int = 2**31) -> int | None:
    return value if type(value) is int and 0 <= value < limit else None


def _logprob(value: object) -> float | None:
    if isinstance(value, bool) or not isinstance(value, int | float):
        return None
    return min(float(value), 0.0) if PLACEHOLDER < value <= ROUNDING else None  # NaN fails the comparison too


def _bare(entry: dict[str, Any]) -> Token:
    given = entry.get("bytes")
    if isinstance(given, list) and all(count(byte, 256) is not None for byte in given):
        piece = bytes(given)
    else:
        piece = entry["token"].encode(errors="replace")
    return Token(count(entry.get("id")), piece, _logprob(entry.get("logprob")))


def _rank(own: Alternative, others: list[Alternative], has_gaps: bool) -> int | None:
    """Known only if no token that was left out of the list can be likelier than this one."""
    is_above_the_last = any(each.logprob <= own.logprob for each in others)
    unlisted_share = 1 - sum(math.exp(each.logprob) for each in (own, *others))
    if (is_above_the_last and not has_gaps) or unlisted_share <= math.exp(own.logprob):
        return 1 + sum(each.logprob > own.logprob for each in others)
    return None


def ranked_token(entry: dict[str, Any], listed: list[dict[str, Any]], may_have_gaps: bool = False) -> Token:
    token = _bare(entry)
    top = [Alternative(each.id, each.piece, each.logprob) for each in map(_bare, listed) if each.logprob is not None]
    top.sort(key=lambda each: -each.logprob)
    # Some builds of llama-server give a drafted token no alternatives, and a log-probability of 0 that means nothing.
    if token.logprob is None or (token.logprob == 0 and not listed):
        return Token(token.id, token.piece, top=tuple(top[:RECORDED_ALTERNATIVES]))
    twins = [each for each in top if (each.id, each.logprob) == (token.id, token.logprob)]
    own = min(twins, key=lambda each: each.piece != token.piece, default=Alternative(*token[:2], token.logprob))
    others = [each for each in top if each is not own]
    rank = _rank(own, others, has_gaps=may_have_gaps or len(top) < len(listed))
    best = sorted([own, *others], key=lambda each: -each.logprob)[:RECORDED_ALTERNATIVES]
    return token._replace(rank=rank, top=tuple(best if own in best else [*best, own]))


def _listed_tokens(logprobs: dict[str, Any]) -> list[Token]:
    if "tokens" not in logprobs:
        return [ranked_token(entry, entry.get("top_logprobs") or []) for entry in logprobs.get("content") or []]
    names, tokens = logprobs["tokens"], []
    tops = logprobs.get("top_logprobs") or [None] * len(names)
    for name, logprob, top in zip(names, logprobs["token_logprobs"], tops, strict=True):
        listed = [{"token": other, "logprob": value} for other, value in (top or {}).items()]
        # Tokens that have the same name share one key.
        tokens.append(ranked_token({"token": name, "logprob": logprob}, listed, len(listed) < ASKED_ALTERNATIVES))
    return tokens


def _place(name: bytes, text: bytes, start: int, slack: int) -> tuple[int, int] | None:
    """Where a token lies in the text: at `start`, or up to `slack` bytes on."""
    # SentencePiece's names may lack a token's leading space, or have one that the start of a text lacks.
    for piece in (name, b" " + name, name.removeprefix(b" ")):
        if name and (piece or start == 0) and text.startswith(piece, start):
            return start, start + len(piece)
    found = text.find(name, start, start + slack + len(name)) if name else -1
    return (found, found + len(name)) if found >= 0 else None


def _spelling(tokens: list[Token], text: bytes) -> list[Token]:
    """The tokens with pieces that join to `text`, which is what counts.

    A server's name for a token can differ from its text: a part of a character has none, and nor has end-of-text.
    What lies between two tokens that are found goes to the last of those between them.
    """
    starts, end, unplaced = [], 0, 0
    for token in tokens:
        if place := _place(token.piece, text, end, unplaced * LONGEST_TOKEN):
            (start, end), unplaced = place, 0
        else:
            start, unplaced = end, unplaced + 1
        starts.append(start)
    ends = [*starts[1:], len(text)]
    return [token._replace(piece=text[start:end]) for token, start, end in zip(tokens, starts, ends, strict=False)]


def parse(chunk: Any) -> Chunk:
    """Raises AttributeError, LookupError, TypeError or ValueError for a shape that is not known."""
    choice, timings = (chunk["choices"] or [{}])[0], chunk.get("timings") or {}
    delta = choice.get("delta") or {}
    thoughts = delta.get("reasoning_content") or delta.get("reasoning") or ""
    answer = choice.get("text") or delta.get("content") or ""
    text = CLOSING.join(filter(None, [thoughts, answer])).encode(errors="replace")
    listed = _listed_tokens(choice.get("logprobs") or {})
    is_bare = bool(text) and not listed
    return Chunk(
        tokens=[Token(None, text)] if is_bare else _spelling(listed, text),
        ending=choice.get("finish_reason"),
        has_token_bounds=not is_bare,
        generated=count(timings.get("predicted_n")),
        prefilled=count(timings.get("prompt_n")),
        cached=count(timings.get("cache_n")),
        has_thoughts=bool(thoughts),
        has_answer=bool(answer),
    )


def with_marked_thoughts(chunks: Iterable[Chunk], is_begun: bool) -> Iterator[Chunk]:
    """A server that sends thoughts apart leaves out the marks around them, so they would read as the answer.

    The marks are put back as tokens without odds. A reply that `is_begun` has its first already.
    """
    is_thinking = False
    for chunk in chunks:
        mark = ""
        if chunk.has_thoughts and not is_begun:
            mark = OPENING
        elif is_thinking and chunk.has_answer and not chunk.has_thoughts:
            mark = CLOSING
        is_begun |= chunk.has_thoughts or chunk.has_answer
        is_thinking = (is_thinking or chunk.has_thoughts) and not chunk.has_answer
        yield chunk._replace(tokens=[Token(None, mark.encode()), *chunk.tokens]) if mark else chunk
