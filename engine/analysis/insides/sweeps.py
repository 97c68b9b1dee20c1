"""Sweeps that change one thing at a time and watch the measure: a part off, a word left out, a residual put in."""

from collections.abc import Callable

import numpy as np

from gpt2_play.engine.analysis.offsets import Offsets
from gpt2_play.engine.errors import PlayError
from gpt2_play.engine.generation.editing import with_off
from gpt2_play.engine.generation.kv_cache import Ids, Reading
from gpt2_play.engine.generation.language_model import LanguageModel
from gpt2_play.engine.generation.predictor import Predictor
from gpt2_play.engine.generation.prompts import encode_prompt
from gpt2_play.engine.prefixes import common_length
from gpt2_play.engine.protocol.edits import MLP, Part
from gpt2_play.engine.protocol.insides import Ablate, Ablated, FindSources, Source, Trace, TraceBegun, Traced
from gpt2_play.engine.protocol.prompts import Prompt, Text
from gpt2_play.engine.protocol.steps import Steps
from gpt2_play.engine.tokenizing.base import Tokenizer

from .readout import Subject, subject_of
from .reruns import rerunning

SHOWN_PIECES = 8
TRACED_ROWS = 112  # in a pass. With more, too many would lie before the position that their variant changes.


def _share_done(layer: float, layers: int) -> float:
    """A variant costs as many blocks as it has still to go through."""
    return 1 - (1 - layer / layers) ** 2


def ablate(model: LanguageModel, probe: Ablate, predictor: Callable[[], Predictor]) -> Steps[Ablated]:
    subject = yield from subject_of(model, probe)
    (ids, edit), config = subject.text, subject.config
    units: list[int | str] = [*range(config.heads), MLP]
    with rerunning(predictor(), subject.text) as reruns:
        (baseline,) = subject.measures((yield from reruns.read()))
        residual, at_once = None, reruns.at_once(0)
        for layer in range(config.layers):
            residual = yield from reruns.before(layer, residual)
            for first in range(0, len(units), at_once):
                parts = [Part(layer, unit) for unit in units[first : first + at_once]]
                edits = [with_off(edit, part, config) for part in parts]
                finals = yield from reruns.variants([ids] * len(parts), edits, 0, layer, residual.repeat(len(parts), 0))
                measures = zip(parts, subject.measures(finals), strict=True)
                done = _share_done(layer + (first + len(parts)) / len(units), config.layers)
                yield [Ablated({part.name: measure - baseline for part, measure in measures}, done)]


def _words(subject: Subject, prompt: Prompt) -> list[tuple[str, int, int, range]]:
    """Each word's text, its place in the prompt, and its positions. A start token is no word."""
    tokenizer, ids = subject.model.tokenizer, subject.text.ids
    first = int(ids[0] == tokenizer.start and (tokenizer.adds_start or ids[0] in tokenizer.special_ids))
    pieces = tokenizer.spell(ids)[first:]
    text, shift = b"".join(pieces).decode(errors="replace"), 0
    if len(prompt) == 1 and isinstance(prompt[0], Text):
        typed = prompt[0].text
        if typed.endswith(text) or len(ids) < subject.length:
            shift = max(len(typed) - len(text), 0)
        else:  # the tokenizer has tidied it
            text = typed
    words = Offsets(text, pieces).words() if text.strip() else []
    return [
        (text[start:end], shift + start, shift + end, range(first + tokens.start, first + tokens.stop))
        for start, end, tokens in words
    ]


def find_sources(model: LanguageModel, probe: FindSources, predictor: Callable[[], Predictor]) -> Steps[Source]:
    subject = yield from subject_of(model, probe)
    (ids, edit), words = subject.text, _words(subject, probe.prompt)
    with rerunning(predictor(), subject.text) as reruns:
        (baseline,) = subject.measures((yield from reruns.read()))
        for count, (text, start, end, positions) in enumerate(reversed(words), 1):
            without = ids[: positions.start] + ids[positions.stop :] or (model.tokenizer.start,)
            parting = min(positions.start, len(without) - 1)
            (measure,) = subject.measures((yield from reruns.variants([without[parting:]], [edit], parting, 0, None)))
            yield [Source(text, start, end, positions, measure - baseline, count / len(words))]


def _unequal(tokenizer: Tokenizer, own: Ids, other: Ids) -> str:
    """It shows how each prompt is split where the two differ, which is what one needs to mend it."""
    start = common_length(own, other)
    shared_end = common_length(own[start:][::-1], other[start:][::-1])

    def split(ids: Ids) -> str:
        pieces = tokenizer.spell(ids)[start : len(ids) - shared_end]
        listed = [repr(piece.decode(errors="replace")) for piece in pieces[:SHOWN_PIECES]]
        return " ".join([*listed, "…"] if len(pieces) > SHOWN_PIECES else listed) or "nothing"

    return (
        f"A trace needs two prompts of as many tokens; this one has {len(own):,} tokens and the other has "
        f"{len(other):,}. Where this one has {split(own)}, the other has {split(other)}"
    )


def trace(model: LanguageModel, probe: Trace, predictor: Callable[[], Predictor]) -> Steps[TraceBegun | Traced]:
    subject = yield from subject_of(model, probe)
    (ids, edit), layers = subject.text, subject.config.layers
    swapped = encode_prompt(model.tokenizer, probe.other, probe.bos)
    own = encode_prompt(model.tokenizer, probe.prompt, probe.bos)
    if len(swapped.ids) != len(own.ids):
        raise PlayError(_unequal(model.tokenizer, own.ids, swapped.ids))
    other = model.window(swapped.ids, swapped.notes if own.notes.history else own.notes)
    parting = common_length(ids, other)  # before it, the two have the same residuals
    with (
        rerunning(predictor(), subject.text, has_variants=False) as of_prompt,
        rerunning(predictor(), Reading(other, edit)) as of_other,
    ):
        (baseline,) = subject.measures((yield from of_other.read()))
        yield [TraceBegun(tuple(model.tokenizer.spell(other)), baseline)]
        put_in = residual = None
        for layer in range(layers):
            put_in = yield from of_prompt.before(layer, put_in)
            residual = yield from of_other.before(layer, residual)
            yield [Traced(layer, dict.fromkeys(range(parting), baseline), _share_done(layer, layers))]
            start = parting
            while start < len(ids):
                positions = range(start, min(start + of_other.at_once(start, TRACED_ROWS), len(ids)))
                count = len(positions)
                patched = residual[:, start:].repeat(count, 0)
                patched[np.arange(count), np.arange(count)] = put_in[0, start : positions.stop]
                finals = yield from of_other.variants([other[start:]] * count, [edit] * count, start, layer, patched)
                start = positions.stop
                done = _share_done(layer + (start - parting) / (len(ids) - parting), layers)
                yield [Traced(layer, dict(zip(positions, subject.measures(finals), strict=True)), done)]
