"""From a prompt's spans to the ids that a model sees."""

from typing import TYPE_CHECKING, NamedTuple

from gpt2_play.engine.errors import PlayError
from gpt2_play.engine.protocol.prompts import Prompt, Role, Span, Text, Tokens, messages, split_notes, thinks
from gpt2_play.engine.protocol.windows import PartKind
from gpt2_play.engine.tokenizing.base import Tokenizer

from .kv_cache import Ids
from .notes import NO_NOTE_IDS, NoteIds, encode_notes, latest_place, place_of_note

if TYPE_CHECKING:
    from .history import History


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


def _history(
    tokenizer: Tokenizer, turns: list[tuple[Role, list[Text | Tokens]]], may_think: bool
) -> tuple["History", tuple[str, ...]]:
    """With the stop strings of the chat's format."""
    # They bring the means to run a process, which nothing else needs.
    from .chat import TRANSCRIPT_STOPS
    from .history import History

    def body(spans: list[Text | Tokens]) -> str | list[int]:
        if not any(_has_own_ids(tokenizer, span) for span in spans):
            return "".join(span.text for span in spans)
        ids = [token for span in spans for token in _span_ids(tokenizer, span, False, False)]
        return ids[:-1] if ids and ids[-1] in tokenizer.stops else ids  # the template ends the turn

    history = History.of(tokenizer, [(role, body(spans)) for role, spans in turns], may_think)
    return history, () if tokenizer.chat_template else TRANSCRIPT_STOPS


def encode_prompt(tokenizer: Tokenizer, prompt: Prompt, bos: bool) -> Encoded:
    """A chat's last turn is the reply, which is left open."""
    rest: list[Span]
    notes, prompt = split_notes(prompt)
    if turns := messages(prompt):
        *earlier, (_, reply) = turns
        history, stops = _history(tokenizer, earlier, thinks(prompt))
        ids, rest, frame = list(history.opening), list(reply), NoteIds(history=history)
        last_span = len(ids)
    else:
        frame = encode_notes(tokenizer, notes)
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
    return Encoded(tuple(ids), continuation, last_span, stops, frame)


def dropped(length: int, context: int) -> int:
    """How many tokens of a text this long fall out of the window.

    It depends on the length alone, so a seed gives the same text however the run is split. It moves a quarter of the
    context at a time, because every move costs a new prefill.
    """
    quarter = max(context // 4, 1)
    return max(0, -((context - length) // quarter) * quarter)


class Cut(NamedTuple):
    """What a text loses to fit the window."""

    tokens: int  # in all
    turns: int = 0


def _fitted(length: int, context: int, history: "History") -> tuple["History", range]:
    """The turns that stay. Where the last exchange alone is too long, also those of their tokens that go."""
    kept = history.shorter_by(dropped(length, context))
    length -= len(history.opening) - len(kept.opening)
    if length <= context:
        return kept, range(0)
    if kept.head > context * 3 // 4:
        raise PlayError(
            f"This chat has outgrown the model's context of {context:,} tokens, "
            f"of which the system prompt takes {kept.head:,}; shorten it"
        )
    return kept, range(kept.head, kept.head + dropped(length - kept.head, context - kept.head))


def cut_of(length: int, context: int, notes: NoteIds) -> Cut:
    if notes.history is None:
        return Cut(dropped(length, notes.room(context)))
    kept, gap = _fitted(length, context, notes.history)
    return Cut(len(notes.history.opening) - len(kept.opening) + len(gap), kept.dropped_turns)


def framing(length: int, context: int, notes: NoteIds) -> tuple[Cut, int]:
    """While this stays the same as a text grows, its window only grows at the end."""
    return cut_of(length, context, notes), latest_place(length, notes.room(context)) if notes.author else 0


def _chat_window(ids: Ids, context: int, history: "History") -> Ids:
    if len(ids) <= context:
        return ids
    kept, gap = _fitted(len(ids), context, history)
    ids = kept.opening + ids[len(history.opening) :]
    return ids[: gap.start] + ids[gap.stop :]


def window_parts(ids: Ids, context: int, tokenizer: Tokenizer, notes: NoteIds) -> list[tuple[PartKind, Ids]]:
    if notes.history:
        ids = _chat_window(ids, context, notes.history)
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
