"""From a prompt's spans to the ids that a model sees."""

from typing import NamedTuple

from gpt2_play.engine.errors import PlayError
from gpt2_play.engine.protocol.prompts import Prompt, Role, Span, Text, Tokens, messages, split_notes
from gpt2_play.engine.protocol.windows import PartKind
from gpt2_play.engine.tokenizing.base import Tokenizer

from .kv_cache import Ids
from .notes import NO_NOTE_IDS, NoteIds, encode_notes, latest_place, place_of_note


class Encoded(NamedTuple):
    ids: Ids
    continuation: int  # where the prompt proper ends; CFG's negative row also gets what follows
    last_span: int  # where that begins
    stops: tuple[str, ...] = ()  # of the chat format
    notes: NoteIds = NO_NOTE_IDS  # which are not among `ids`, and join them only in the window

    def followed_by(self, token: int) -> "Encoded":
        return self._replace(ids=(*self.ids, token))


def _has_own_ids(tokenizer: Tokenizer, span: Span) -> bool:
    return isinstance(span, Tokens) and span.vocabulary in (None, tokenizer.fingerprint)


def _span_ids(tokenizer: Tokenizer, span: Span, specials: bool, opening: bool) -> list[int]:
    assert isinstance(span, Text | Tokens)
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
    notes, prompt = split_notes(prompt)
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
    return Encoded(tuple(ids), continuation, last_span, stops, encode_notes(tokenizer, notes))


def dropped(length: int, context: int) -> int:
    """How many tokens of a text this long fall out of the window.

    It depends on the length alone, so a seed gives the same text however the run is split. It moves a quarter of the
    context at a time, because every move costs a new prefill.
    """
    quarter = max(context // 4, 1)
    return max(0, -((context - length) // quarter) * quarter)


def framing(length: int, context: int, notes: NoteIds) -> tuple[int, int]:
    """While this stays the same as a text grows, its window only grows at the end."""
    room = notes.room(context)
    return dropped(length, room), latest_place(length, room) if notes.author else 0


def window_parts(ids: Ids, context: int, tokenizer: Tokenizer, notes: NoteIds) -> list[tuple[PartKind, Ids]]:
    room = notes.room(context)
    cut = dropped(len(ids), room)
    has_start = ids[0] == tokenizer.start and (tokenizer.adds_start or ids[0] in tokenizer.special_ids)
    if cut:  # a model that adds a start token has never seen a text without it
        has_start = tokenizer.adds_start and context > 1
    first = place = cut + has_start
    author: Ids = ()
    if notes.author:
        place, begins_line = place_of_note(tokenizer.pieces, ids, first, room)
        author = notes.author_as_line(begins_line)
    parts: list[tuple[PartKind, Ids]] = [
        ("start", (tokenizer.start,) * has_start),
        ("pinned", notes.pinned),
        ("text", ids[first:place]),
        ("author", author),
        ("text", ids[place:]),
    ]
    return [(kind, part) for kind, part in parts if part]


def window(ids: Ids, context: int, tokenizer: Tokenizer, notes: NoteIds = NO_NOTE_IDS) -> Ids:
    return sum((part for _, part in window_parts(ids, context, tokenizer, notes)), ())
