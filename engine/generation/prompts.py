"""From a prompt's spans to the ids that a model sees."""

from typing import NamedTuple

from gpt2_play.engine.errors import PlayError
from gpt2_play.engine.protocol.prompts import Prompt, Role, Span, Text, Tokens, Turn, messages
from gpt2_play.engine.tokenizing.base import Tokenizer

from .kv_cache import Ids


class Encoded(NamedTuple):
    ids: Ids
    continuation: int  # where the prompt proper ends; CFG's negative row also gets what follows
    last_span: int  # where that begins
    stops: tuple[str, ...] = ()  # of the chat format


def _has_own_ids(tokenizer: Tokenizer, span: Span) -> bool:
    return isinstance(span, Tokens) and span.vocabulary in (None, tokenizer.fingerprint)


def _span_ids(tokenizer: Tokenizer, span: Span, specials: bool, opening: bool) -> list[int]:
    assert not isinstance(span, Turn)
    if isinstance(span, Tokens) and _has_own_ids(tokenizer, span):
        tokenizer.check(span.ids)
        return list(span.ids)
    return tokenizer.encode(span.text, specials, opening)


def _chat_opening(
    tokenizer: Tokenizer, history: list[tuple[Role, list[Text | Tokens]]]
) -> tuple[list[int], tuple[str, ...]]:
    from . import chat  # it brings the means to run a process, which nothing else needs

    def body(spans: list[Text | Tokens]) -> str | list[int]:
        if not any(_has_own_ids(tokenizer, span) for span in spans):
            return "".join(span.text for span in spans)
        ids = [token for span in spans for token in _span_ids(tokenizer, span, False, False)]
        return ids[:-1] if ids and ids[-1] in tokenizer.stops else ids  # the template ends the turn

    ids = chat.encode_chat(tokenizer, [(role, body(spans)) for role, spans in history])
    if tokenizer.chat_template:
        return ids, ()
    return [tokenizer.start] * tokenizer.adds_start + ids, chat.TRANSCRIPT_STOPS


def encode_prompt(tokenizer: Tokenizer, prompt: Prompt, bos: bool) -> Encoded:
    """A chat's last turn is the reply, which is left open."""
    rest: list[Span]
    if turns := messages(prompt):
        *history, (_, reply) = turns
        (ids, stops), rest = _chat_opening(tokenizer, history), list(reply)
        last_span = len(ids)
    else:
        first, *rest = prompt
        ids, stops = _span_ids(tokenizer, first, True, True), ()
        is_exact = isinstance(first, Tokens) and first.vocabulary is None  # ids that the user gave
        if tokenizer.prompt_flaw and ids and not is_exact:
            raise PlayError(tokenizer.prompt_flaw)
        last_span = int(bos or not ids or (tokenizer.adds_start and not is_exact))
        ids = [tokenizer.start] * last_span + ids
    continuation = len(ids)
    for span in rest:
        last_span = len(ids)
        ids += _span_ids(tokenizer, span, not turns, ids == [tokenizer.start])
    return Encoded(tuple(ids), continuation, last_span, stops)


def dropped(length: int, context: int) -> int:
    """How many tokens of a text this long fall out of the window.

    It depends on the length alone, so a seed gives the same text however the run is split. It moves a quarter of the
    context at a time, because every move costs a new prefill.
    """
    quarter = max(context // 4, 1)
    return max(0, -((context - length) // quarter) * quarter)


def window(ids: Ids, context: int, tokenizer: Tokenizer) -> Ids:
    cut = dropped(len(ids), context)
    if cut and tokenizer.adds_start and context > 1:  # such a model has never seen a text without its start token
        return (tokenizer.start, *ids[cut + 1 :])
    return ids[cut:]
