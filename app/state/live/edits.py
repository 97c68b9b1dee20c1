"""Switching parts of the model off, and clearing edits. Like the sliders, these act on the active branch."""

from gpt2_play.app.state.document import shelf
from gpt2_play.engine.errors import PlayError
from gpt2_play.engine.protocol.edits import MLP, NO_EDITS, Edits, Part

from . import misfits
from .playground import Playground


def toggle(playground: Playground, part: Part) -> bool:
    """Switch a head, an MLP or a layer off, or on again. Returns whether it is now off."""
    settings, info = playground.active.setup.settings, playground.info
    if info is None:
        raise PlayError("Wait until the model has loaded")
    if info.layers is None or info.heads is None:
        raise PlayError(f"{misfits.ON_SERVER}; open a local one")
    layer = Part(part.layer)
    its_parts = {Part(part.layer, unit) for unit in (*range(info.heads), MLP)}
    off = set(map(Part.named, settings.off))
    was_off = settings.edits.has_off(part)
    if part == layer:
        off -= its_parts
    elif layer in off:  # the rest of the layer stays off
        off = (off - {layer}) | its_parts
    if was_off:
        off.remove(part)
    else:
        part.check(info.layers, info.heads)
        off.add(part)
    playground.change(settings.changed({"off": [each.name for each in off]}))
    return not was_off


def replace_all(playground: Playground, edits: Edits) -> None:
    """Edits that are half given, or that the model cannot take, are refused."""
    if edits.has_examples:
        edits.check_examples()
    misfits.check(edits._replace(strength=edits.strength or 1), playground.info)  # the slider can leave 0 at any time
    playground.change(playground.active.setup.settings.with_edits(edits))


def clear(playground: Playground) -> bool:
    """Returns whether there were any edits."""
    settings = playground.active.setup.settings
    if settings.edits == NO_EDITS:
        return False
    shelf.shelve(playground.session, settings.edits)
    playground.change(settings.with_edits(NO_EDITS))
    return True


def bring_back(playground: Playground, place: str | None = None) -> None:
    """Take edits from the shelf, the latest unless `place` says which. Those in force go there instead."""
    shelved = shelf.shelved(playground.session)
    if not shelved:
        raise PlayError("There are no edits to clear")
    place = place or next(iter(shelved))
    playground.keep_draft(place, "")
    clear(playground)
    playground.change(playground.active.setup.settings.with_edits(shelved[place]))
