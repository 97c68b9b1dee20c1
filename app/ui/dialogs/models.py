"""The model picker. Nothing is downloaded until its size, and whether it fits, have been shown."""

import asyncio
import contextlib
from collections.abc import Callable
from concurrent.futures import Future
from itertools import groupby

from rich.cells import cell_len, set_cell_size
from textual.app import ComposeResult
from textual.content import Content
from textual.widgets import Static
from textual.widgets.option_list import Option

from gpt2_play.app import display
from gpt2_play.app.state.live.offers import Offer, Offers, full_name
from gpt2_play.app.ui import model_names
from gpt2_play.app.ui.widgets.choices import Choices
from gpt2_play.app.ui.widgets.editors import Field
from gpt2_play.engine.checkpoints.inventory import Cost
from gpt2_play.engine.errors import describe
from gpt2_play.engine.protocol.catalogue import SUGGESTIONS
from gpt2_play.engine.protocol.models import ModelRef

from .dialog import Dialog
from .lists import LIST_KEYS

NAME_WIDTH = 23
SIZE_WIDTH, STATE_WIDTH = 5, 10
FIRST_ROW = 1  # after its heading
AS_TYPED = "As typed"
GATED = "Gated: accept its licence on its page on the hub, and set HF_TOKEN."


def _is_a_name(typed: str) -> bool:
    """Whether it is surely a path or a hub id, and no word to search for."""
    return any(mark in typed for mark in "/\\@:") or model_names.is_path(ModelRef.named(typed))


def _matching(offers: Offers, typed: str) -> list[Offer]:
    listed = offers.listed()
    if not typed:
        return listed
    words = typed.casefold().split()

    def matches(offer: Offer) -> bool:
        text = f"{offer.model.name} {full_name(offer.model)} {offer.about} {offer.group}".casefold()
        return all(word in text for word in words)

    found = list(filter(matches, listed))
    model = ModelRef.named(typed)
    if any(offer.model == model for offer in found):
        return found
    as_typed = offers.with_cost(Offer(model, AS_TYPED))
    return [as_typed, *found] if _is_a_name(typed) else [*found, as_typed]


def _state(offers: Offers, offer: Offer) -> tuple[str, str]:
    """A word or two, and their style."""
    if offer.download == 0:
        return "on disk", "$accent"
    if offer.download is None:
        return "", ""
    return f"↓ {display.size(offer.download)}", "dim" if offers.fits(offer) else "$warning"


def _names(group: list[Offer], width: int) -> list[str]:
    names = [model_names.Name.of(offer.model) for offer in group]
    if group[0].group in SUGGESTIONS:  # whose owners are in the details
        return [name.stem for name in names]
    return model_names.fitted(names, width - 1)


def _label(offers: Offers, offer: Offer, name: str, width: int) -> Content:
    mark = "▸ " if offer.model == offers.current else "  "
    about = f"{offer.about} (gated)" if offer.is_gated else offer.about
    name = set_cell_size(name, max(NAME_WIDTH, cell_len(name) + 1))
    room = max(width - cell_len(name), 0)
    about = set_cell_size(model_names.without_end(display.one_line(about), room - 1), room)
    size = display.parameters(offer.parameters) if offer.parameters else ""
    state, style = _state(offers, offer)
    return Content.assemble(
        (mark, "$accent"), name, (f"{about}{size:>{SIZE_WIDTH}}", "dim"), (f"{state:>{STATE_WIDTH}}", style)
    )


def _cost(offers: Offers, offer: Offer) -> str:
    facts = []
    if offer.download is not None:
        facts.append(f"{display.size(offer.download)} to download" if offer.download else "On this disk")
    if offer.memory:
        needed, free = display.size(offer.memory), display.size(offers.free_memory)
        verdict = "fits" if offers.fits(offer) else "too large"
        facts.append(f"{verdict}: about {needed} of memory, {free} free")
    return " · ".join(facts)


def _advice(offers: Offers, offer: Offer) -> tuple[str, str]:
    """What to do next, and its style."""
    if offers.is_looking_up(offer):
        return "Asking the hub…", "dim"
    if not offers.fits(offer):
        smaller = offers.largest_that_fits(offer)
        instead = f"{model_names.Name.of(smaller.model).stem} would fit" if smaller else "--server would work"
        return f"{instead}; enter tries this one all the same.", "$warning"
    if offer.is_looked_up:
        return "Press enter again to download it.", "bold $accent"
    if offer.is_gated and offer.download != 0:
        return GATED, "$warning"
    if offer.is_from_hub and offer.download is None and offers.survey.done():
        return "enter asks the hub for its size, and downloads nothing yet.", "dim"
    return "", ""


class ModelPicker(Dialog):
    AUTO_FOCUS = "Field"
    BINDINGS = LIST_KEYS

    def __init__(self, title: str, offers: Offers, accept: Callable[[ModelRef], object]) -> None:
        super().__init__(title, "↑/↓ choose · enter opens")
        self._offers = offers
        self._accept = accept
        self._field = Field(placeholder="Search, or type a path or a hub id.")
        self._field.add_class("search")
        self._list = Choices()
        self._list.can_focus = False
        self._details = Static(classes="details")
        self._rows: list[Offer | None] = []  # None for a heading

    def body(self) -> ComposeResult:
        yield self._field
        yield self._list
        yield self._details

    def on_mount(self) -> None:
        self.keep_typing(self._field, place="model")
        self._refill()
        self.run_worker(self._await_survey())

    def on_resize(self) -> None:
        self.call_after_refresh(self._refill)

    async def _await_survey(self) -> None:
        with contextlib.suppress(Exception):  # then no model is marked as on the disk, and each still opens
            await asyncio.wrap_future(self._offers.survey)
        self._refill()

    @property
    def _chosen(self) -> Offer | None:
        row = self._list.highlighted
        return None if row is None else self._rows[row]

    def _fill(self, chosen: ModelRef | None = None) -> None:
        typed = self._field.text.strip()
        offers = _matching(self._offers, typed)
        width = self._list.scrollable_content_region.width - len("▸ ") - SIZE_WIDTH - STATE_WIDTH - 1
        self._rows = []
        options: list[Option] = []
        for heading, grouped in groupby(offers, lambda offer: offer.group):
            group = list(grouped)
            gap = "\n" if options else ""
            options.append(Option(Content.styled(gap + heading, "bold $primary"), disabled=True))
            for offer, name in zip(group, _names(group, width), strict=True):
                options.append(Option(_label(self._offers, offer, name, width)))
            self._rows += [None, *group]
        self._list.set_options(options)
        self._list.highlighted = self._row_of(chosen or self._likeliest(offers, typed))
        self._show_details()

    def _likeliest(self, offers: list[Offer], typed: str) -> ModelRef:
        """The model in use or, in a search, the one of exactly that name or else the first."""
        if not typed:
            return self._offers.current
        named = ModelRef.named(typed)
        is_listed = any(offer.model == named and offer.group != AS_TYPED for offer in offers)
        return named if is_listed else offers[0].model

    def _row_of(self, model: ModelRef) -> int:
        return next((row for row, offer in enumerate(self._rows) if offer and offer.model == model), FIRST_ROW)

    def _refill(self) -> None:
        chosen = self._chosen.model if self._chosen else None
        self.attempt(lambda: self._fill(chosen), closes=False)

    def _show_details(self) -> None:
        if (offer := self._chosen) is None:
            return
        name = model_names.without_start(display.one_line(full_name(offer.model)), self._details.size.width or 70)
        cost = (_cost(self._offers, offer), "dim")
        self._details.update(Content.assemble(name, "\n", cost, "\n", _advice(self._offers, offer)))

    def on_option_list_option_highlighted(self) -> None:
        if self._list.highlighted == FIRST_ROW:
            self._list.scroll_home(animate=False)  # to its heading
        self._show_details()

    def on_input_changed(self) -> None:
        if not _is_a_name(self._field.text.strip()):
            self.drafts.finish()  # a word of a search is not worth coming back to
        if not self.has_draft_back:
            self.tell("")
        self.attempt(self._fill, closes=False)

    async def action_move(self, action: str) -> None:
        await self._list.run_action(action)

    def on_input_submitted(self) -> None:
        if offer := self._chosen:
            self._open(offer)

    on_option_list_option_selected = on_input_submitted

    def _open(self, offer: Offer) -> None:
        if self._offers.needs_look_up(offer):
            self.tell("")
            self.run_worker(self._await_cost(self._offers.look_up(offer)))
            self._show_details()
        else:
            self.attempt(lambda: self._accept(offer.model))

    async def _await_cost(self, look_up: Future[Cost]) -> None:
        try:
            await asyncio.wrap_future(look_up)
        except Exception as error:
            self.tell(describe(error), is_problem=True)
        self._refill()
