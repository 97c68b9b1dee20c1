"""Where a person was when they left a session, so that the next sitting begins there."""

from gpt2_play.app.state.document.session import Place

from . import revising
from .inside import SWEEPS
from .playground import Playground


def note_place(playground: Playground) -> None:
    """Looking at a session that was never saved does not make a file of it."""
    branch, desk = playground.active, playground.desk
    byte = None
    if desk:
        byte = desk.manuscript.byte_of_caret
    elif branch.cursor is not None:
        byte = branch.byte_of(branch.cursor)
    focus = "page" if desk else "text" if playground.is_in_text else ""
    column = max(playground.chosen_column, 0)
    place = Place(playground.text_tab, playground.tab == "inside", column, playground.inside.panel, focus, byte)
    if playground.session.replies:  # whose columns are not saved
        place = Place("chat")
    if place != playground.session.place and playground.autosave.store.path.exists():
        playground.autosave.note_change()
    playground.session.place = place


def resume(playground: Playground) -> None:
    place = playground.session.place
    playground.go_to(place.tab)
    playground.is_in_text = place.focus == "text" and not place.is_inside
    playground.choose_column(max(place.column, 0))
    if place.byte is not None:
        playground.active.aim_cursor(place.byte)
    for panel in SWEEPS.keys() - {"trace"}:  # which needs a second prompt
        if panel == place.panel:
            playground.inside.show(panel)
    if place.is_inside:
        playground.go_to("inside")
    elif place.focus == "page" and place.tab == "play":
        desk = revising.begin(playground, None)
        desk.manuscript.select(desk.manuscript.offset_of_byte(place.byte or 0))
        desk.settle()
