"""Which pictures make up the whole of an inspection, on the command line, in a notebook or on a page."""

from collections.abc import Iterator, Sequence

from gpt2_play.app import edit_labels
from gpt2_play.app.display import one_line
from gpt2_play.engine.errors import PlayError
from gpt2_play.engine.protocol.edits import MLP, Part

from . import head_pictures, layer_pictures, text_pictures
from .cells import Cell, Picture
from .findings import Findings

TELLING_HEADS = 2
LISTED_TOKENS, LISTED_WORDS = 5, 12


def head_named(found: Findings, name: str) -> Part:
    layers, heads = found.insides.layers, found.insides.heads
    if name not in found.insides.parts or not name[-1].isdigit():
        raise PlayError(f"There is no head {name!r}; this model's are 0.0 to {layers - 1}.{heads - 1}")
    return Part.named(name)


def _one_head(found: Findings, width: int, head: Part) -> Iterator[Picture]:
    yield head_pictures.one_part(found, width, head)
    if head.unit != MLP:
        tints = text_pictures.by_attention(found, head)
        yield text_pictures.text(
            found,
            f"Where head {head.name} looks",
            "The first token is dim, as a head with nothing to fetch looks there.",
            tints,
        )


def pictures(found: Findings, width: int, heads: Sequence[Part] = ()) -> Iterator[Picture]:
    """Those that were asked for. Attention is drawn for `heads`, or else for those that push the target most."""
    made_by = " · ".join(filter(None, [found.model, edit_labels.named(found.edits)]))
    opening = text_pictures.text(found, text_pictures.headline(found), made_by)
    yield opening._replace(notes=[text_pictures.in_short(found, width)])
    if examples := edit_labels.all_examples(found.edits):
        rows = [[Cell(one_line(example))] for example in examples]
        yield Picture("Steering", "The examples that give its direction.", rows, flows=True)
    yield text_pictures.next_tokens(found, width, LISTED_TOKENS)
    if "lens" in found.asked:
        yield layer_pictures.lens(found, width)
    if "grid" in found.asked:
        yield layer_pictures.grid(found, width)
    if "attention" in found.asked:
        yield head_pictures.gazes(found, width)
        for head in heads or head_pictures.telling_heads(found, TELLING_HEADS):
            yield from _one_head(found, width, head)
    if "parts" in found.asked:
        yield head_pictures.pushes(found, width)
    if "ablate" in found.asked:
        yield head_pictures.when_off(found, width)
    if "sources" in found.asked:
        yield text_pictures.needed_words(found, width, LISTED_WORDS)
        yield text_pictures.text(found, "The words that it needs", "", text_pictures.by_need(found))
    if "trace" in found.asked:
        yield from _whole_trace(found, width)


def _whole_trace(found: Findings, width: int) -> Iterator[Picture]:
    """In as many pictures as it takes to reach the last position."""
    remaining = len(found.insides.ids) - layer_pictures.trace_start(found)
    onward = 0
    while onward < remaining:
        drawn = layer_pictures.trace(found, width, onward=onward)
        yield drawn._replace(about="") if onward else drawn
        onward += max(len(drawn.header) - 1, 1)
