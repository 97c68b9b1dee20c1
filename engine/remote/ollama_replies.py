"""What a line from Ollama says: {"response": text, "logprobs": [{"token", "logprob", "top_logprobs"}], "done"}.

Its log-probabilities are the model's own, from before any sampler. A line has several tokens if they make up one
character, or might have begun a stop string.
"""

import re
from typing import Any

from gpt2_play.engine.protocol.tokens import Token

from . import replies
from .replies import Chunk


def _pattern(name: str) -> bytes:
    """The bytes that a name can stand for. Each byte of a part of a character is named U+FFFD, in `bytes` too."""
    return rb"[\x80-\xff]".join(re.escape(part.encode(errors="replace")) for part in name.split("\ufffd"))


def _pieces(names: list[str], text: bytes) -> list[bytes]:
    """The bytes of each token, as far as the text has the whole of them."""
    pieces = [name.encode(errors="replace") for name in names]
    if b"".join(pieces) == text:
        return pieces
    pieces, start = [], 0
    for name in names:
        if not (found := re.compile(_pattern(name)).match(text, start)):
            break
        pieces.append(found[0])
        start = found.end()
    return pieces


def _token(entry: dict[str, Any], piece: bytes) -> Token:
    def with_piece(each: dict[str, Any]) -> dict[str, Any]:
        is_own = (each["token"], each.get("logprob")) == (entry["token"], entry.get("logprob"))
        return each | {"bytes": list(piece)} if is_own else each

    return replies.ranked_token(with_piece(entry), list(map(with_piece, entry.get("top_logprobs") or [])))


def parse(line: dict[str, Any], earlier: int = 0) -> Chunk:
    """`earlier` is the number of tokens in the reply from before this request."""
    text = line["response"].encode(errors="replace")
    entries = line.get("logprobs") or []
    pieces = _pieces([entry["token"] for entry in entries], text)
    tokens = list(map(_token, entries, pieces))
    if rest := text.removeprefix(b"".join(pieces)):
        # Ollama cuts a token at a stop string, or before half a character. The odds were for the whole of it.
        cut = entries[len(pieces)] if len(pieces) < len(entries) else {}
        tokens.append(replies.ranked_token({"bytes": list(rest)}, cut.get("top_logprobs") or []))
    ending = (line.get("done_reason") or "abort") if line.get("done") else None
    # It counts the end-of-text token, which it does not send.
    counted = replies.count(line.get("eval_count")) if ending == "length" else None
    return Chunk(
        tokens,
        ending,
        has_token_bounds=not text or bool(entries),
        generated=None if counted is None else earlier + counted,
    )
