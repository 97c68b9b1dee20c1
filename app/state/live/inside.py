"""Keeps what the Inside tab shows in step with the token at the cursor."""

import time
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

from gpt2_play.app.insides import head_pictures
from gpt2_play.app.insides.findings import Finding, Findings
from gpt2_play.app.insides.probing import steps_for
from gpt2_play.app.state.document.branch import Branch
from gpt2_play.app.state.document.tree import Node
from gpt2_play.engine.protocol.edits import Edits, Part
from gpt2_play.engine.protocol.events import Done, Event, Failed, Progress
from gpt2_play.engine.protocol.insides import FirstTokenOf, HeadKind, HeadsLabelled, Insides, LookInside
from gpt2_play.engine.protocol.models import ModelInfo
from gpt2_play.engine.protocol.prompts import Notes, Prompt

from .inside_text import ModelText, Swap, nearest_place, swapped
from .inside_token import own_token, remarks
from .inspector import READING, WHILE_STREAMING, why_no_odds
from .jobs import Jobs

Panel = Literal["layers", "attention", "parts", "off", "why", "trace"]
SWEEPS: dict[Panel, tuple[str, ...]] = {
    "layers": ("grid",),
    "attention": ("head_kinds",),
    "parts": ("head_kinds",),
    "off": ("head_kinds", "ablate"),
    "why": ("sources",),
    "trace": ("trace",),
}
MAPS = ("attention", "parts", "off")  # the panels in which a part is chosen
LOOK, SWEEP = "look inside", "sweep inside"  # channels
PATIENCE = 0.12  # seconds that the last token stays on show, cursor and all, while the next one's answer is awaited
REST = 0.25  # seconds before a sweep begins, as a step of one would hold up the next cursor key


class Place(NamedTuple):
    """A token, and the model that is asked about it."""

    branch: Branch
    owner: Node  # of the token, or the head
    text: str | None  # the owner's, as a prompt changes in place
    position: int
    info: ModelInfo | None


class Picks(NamedTuple):
    """Ids or typed texts. With none, the target is the text's own token, or at its end the likeliest."""

    target: int | str | FirstTokenOf | None = None
    against: int | str | None = None


class Question(NamedTuple):
    place: Place
    bos: bool
    edits: Edits
    notes: Notes
    picks: Picks


@dataclass
class Sweep:
    done: float = 0.0
    state: Literal["running", "stopped", "finished"] = "running"
    problem: str = ""


@dataclass(eq=False)
class Scene:
    """All that is on show. It is replaced as a whole, so no number is ever seen beside another token."""

    question: Question | None = None
    look: LookInside | None = None
    found: Findings | None = None
    note: str = READING  # why nothing is found
    remarks: list[str] = field(default_factory=list)  # on how it differs from the token as it was written
    sweeps: dict[str, Sweep] = field(default_factory=dict)


class Inside:
    def __init__(self, jobs: Jobs, tell: Callable[[str], None], clock: Callable[[], float] = time.monotonic) -> None:
        self._jobs, self._tell, self._clock = jobs, tell, clock
        self.scene = Scene()
        self.text = ModelText()
        self.panel: Panel = "layers"
        self.swap: Swap | None = None
        self.offset = 0  # of a panel that has more than it can show
        self.version = 0  # it grows whenever the scene, or what is found in it, changes
        self.is_waiting = False  # for time to pass
        self._part: Part | None = None
        self._chosen_in: tuple[object, ...] = ()  # the text and the model that a chosen part holds for
        self._picks: dict[Place, Picks] = {}
        self._answered_picks: dict[Place, Picks] = {}
        self._opening: tuple[Branch, Picks, Part | None] | None = None
        self._asked: Question | None = None
        self._asked_at = self._rests_at = 0.0
        self._filled: tuple[object, ...] = ()
        self._kinds: dict[ModelInfo | None, dict[str, HeadKind]] = {}

    # What a person chooses

    def show(self, panel: Panel) -> None:
        """It also takes up again whatever was stopped."""
        if panel != self.panel:
            self._give_up_sweep()
            self.panel, self.offset = panel, 0
        self.scene.sweeps = {name: each for name, each in self.scene.sweeps.items() if each.state != "stopped"}
        if self.scene.found is None and not self._jobs.is_open(LOOK):
            self._asked = None
        self._rests_at = 0.0

    def open_at(self, branch: Branch, panel: Panel, picks: Picks, part: Part | None) -> None:
        """For a text that the model has not read yet. They are chosen once it has."""
        self.show(panel)
        self._opening = branch, picks, part

    def walk(self, branch: Branch, tokens: int) -> None:
        here = nearest_place(branch, branch.position)
        branch.move_cursor(nearest_place(branch, here + tokens, direction=tokens))

    def jump(self, branch: Branch, position: int | None) -> None:
        """To a position of `text`, or to the end."""
        if position is None:
            branch.move_cursor(None)
        else:
            index = self.text.index_in(branch, position) if position > 0 else 0
            branch.move_cursor(nearest_place(branch, index, direction=position - self.text.position))

    def pick(self, role: Literal["target", "against"], token: int | str | None) -> None:
        """It holds for this place in the text."""
        if question := self.scene.question:
            picks = self._picks.get(question.place, Picks())
            self._picks[question.place] = picks._replace(**{role: token})

    def set_swap(self, swap: Swap) -> None:
        self._give_up_sweep()
        self.swap, self.offset = swap, 0
        self.scene.sweeps.pop("trace", None)
        self.show("trace")

    @property
    def other_prompt(self) -> Prompt | None:
        return swapped(self.scene.look.prompt, self.swap) if self.swap and self.scene.look else None

    @property
    def part(self) -> Part | None:
        """The chosen head or MLP. Until one is chosen, it is the head that pushes the target most."""
        if (found := self.scene.found) is None:
            return None
        if self._part is None or self._part.name not in found.insides.parts:
            return head_pictures.telling_heads(found, 1)[0]
        if self.panel == "attention" and not isinstance(self._part.unit, int):
            return Part(self._part.layer, found.insides.heads - 1)
        return self._part

    @property
    def layer(self) -> int | None:
        """The one that is marked, and kept in sight. Only a map begins anywhere but at the last layer."""
        part = self.part
        return part.layer if part and (self.panel in MAPS or self._part) else None

    def choose(self, part: Part) -> None:
        self._part = part

    def point_at(self, thing: str | int) -> None:
        """A part's name, or a token's id."""
        if isinstance(thing, str):
            self.choose(Part.named(thing))
        else:
            self.pick("target", thing)

    def move(self, across: int, up: int) -> None:
        """The arrows in a panel: they choose a part in a map, and elsewhere move along what does not fit."""
        found, part = self.scene.found, self.part
        if found is None or part is None:
            return
        if self.panel == "why":
            self.offset = _within(self.offset - up, len(found.sources))
            return
        units = head_pictures.units(found)
        column = units.index(part.unit or 0)
        if self.panel == "layers":
            self.offset = _within(self.offset - across, len(found.grid))
        elif self.panel == "trace":
            self.offset = _within(self.offset + across, len(found.insides.ids))
        else:
            column = _within(column + across, len(units))
        layer = found.insides.layers if self.layer is None else self.layer
        if up or self.panel in MAPS:
            self._part = Part(_within(layer + up, found.insides.layers), units[column])

    # Following the cursor

    @property
    def is_behind(self) -> bool:
        """Whether what is on show is about to be replaced."""
        return self._jobs.is_open(LOOK)

    @property
    def is_lagging(self) -> bool:
        """Whether the cursor on show is still where it was."""
        return self.is_behind and self.scene.question != self._asked

    def leave(self) -> None:
        self._give_up_sweep()
        self._jobs.cancel(LOOK)
        self.scene, self._asked, self.is_waiting = Scene(), None, False

    def follow(self, branch: Branch, info: ModelInfo | None, is_running: bool, is_splitting: bool = False) -> bool:
        """Returns whether there is anything new to draw. Text that `is_splitting` is about to get its tokens."""
        before = self.version
        if (branch.tree, info) != self._chosen_in:
            self._chosen_in, self._part = (branch.tree, info), None
        if self._opening and self._opening[0] is branch and info and not is_splitting:
            _, picks, self._part = self._opening
            self._picks[self._question(branch, info, follows_stream=False).place] = picks
            self._opening = None
        follows_stream = is_running and branch.cursor is None
        question = self._question(branch, info, follows_stream)
        self._note_stops()
        is_early = self._is_too_soon(follows_stream) or (is_splitting and info is not None)
        if question != self._asked and not is_early:
            self._ask(question)
        is_late = self._clock() > self._asked_at + PATIENCE and not follows_stream
        if self.is_lagging and (is_late or self.scene.found is None):
            self._put_on_show(Scene(self._asked))
        self.is_waiting = question != self._asked
        if question == self.scene.question and not follows_stream:
            self._sweep()
        self._fill_text()
        return self.version != before

    def _question(self, branch: Branch, info: ModelInfo | None, follows_stream: bool) -> Question:
        index = nearest_place(branch, branch.position - follows_stream)  # of a stream, the newest token
        owner = branch.owners[index] if index < len(branch.tokens) else branch.head
        place, settings = Place(branch, owner, owner.text, index, info), branch.setup.settings
        picks = self._picks.get(place, Picks())
        if picks.target is None:
            picks = picks._replace(target=own_token(branch, index, info))
        return Question(place, settings.bos, settings.edits, branch.tree.notes, picks)

    def _is_too_soon(self, follows_stream: bool) -> bool:
        """An answer that is about to come is waited for, or a held key would never get one."""
        age = self._clock() - self._asked_at
        if follows_stream:
            return self.is_behind or age < WHILE_STREAMING
        return self.is_lagging and age <= PATIENCE

    def _put_on_show(self, scene: Scene) -> None:
        self.scene = scene
        self.version += 1

    def _fill_text(self) -> None:
        if self.scene.question is None:
            return
        place, found = self.scene.question.place, self.scene.found
        branch = place.branch
        if (state := (self.scene, branch.head, len(branch.tokens))) != self._filled:
            self._filled = state
            self.text.fill(branch, min(place.position, len(branch.tokens)), found.insides if found else None)

    def _ask(self, question: Question) -> None:
        self._give_up_sweep()
        self._jobs.cancel(LOOK)
        self._asked, self._asked_at = question, self._clock()
        self._rests_at = self._asked_at + REST
        branch, _, _, index, info = question.place
        if info is None:
            self._put_on_show(Scene(question, note="The model has not loaded yet."))
            return
        if not info.model.remote and (reason := why_no_odds(branch, index)):
            self._put_on_show(Scene(question, note=reason))
            return
        look = LookInside(branch.setup.model, branch.prompt(index), question.bos, question.edits, *question.picks)

        def handle(event: Event[Insides]) -> None:
            if isinstance(event, Insides):
                found = Findings(info.model.label, look.edits, event, head_kinds=self._kinds.get(info, {}))
                said = remarks(branch, index, found, look.target)
                self._put_on_show(Scene(question, look, found, remarks=said))
                self._answered_picks = {question.place: question.picks}
            elif isinstance(event, Failed) and not self._drop_typed_picks(question.place, event.message):
                self._put_on_show(Scene(question, note=event.message))

        self._jobs.submit(LOOK, look, handle)

    def _drop_typed_picks(self, place: Place, problem: str) -> bool:
        """What was typed may be no token. Then the picks before it hold again."""
        picks, before = self._picks.get(place, Picks()), self._answered_picks.get(place, Picks())
        if picks == before or not any(isinstance(token, str) for token in picks):
            return False
        self._picks[place] = before
        self._tell(problem)
        return True

    def _note_stops(self) -> None:
        """The stop key cancels every job, and tells nobody."""
        if not self.is_behind and self._asked != self.scene.question:
            self._asked = None
        elif not self.is_behind and self._asked and self.scene.found is None and self.scene.note == READING:
            self._put_on_show(Scene(self._asked, note="Stopped."))
        for sweep in self.scene.sweeps.values():
            if sweep.state == "running" and not self._jobs.is_open(SWEEP):
                sweep.state = "stopped"
                self.version += 1

    # Sweeps

    def _give_up_sweep(self) -> None:
        self._jobs.cancel(SWEEP)
        self.scene.sweeps = {name: each for name, each in self.scene.sweeps.items() if each.state != "running"}

    def _next_sweep(self, info: ModelInfo | None) -> str | None:
        for name in SWEEPS[self.panel]:
            if sweep := self.scene.sweeps.get(name):
                if sweep.state != "finished":
                    return None
            elif not (name == "head_kinds" and info in self._kinds) and (name != "trace" or self.other_prompt):
                return name
        return None

    def _sweep(self) -> None:
        question, look, found = self.scene.question, self.scene.look, self.scene.found
        if not (question and look and found) or not (name := self._next_sweep(question.place.info)):
            return
        if self._clock() < self._rests_at:
            self.is_waiting = True
            return
        found.forget(name)
        sweep = self.scene.sweeps[name] = Sweep()
        self.version += 1

        def handle(event: Event[Finding]) -> None:
            self.version += 1
            if isinstance(event, Done | Failed):
                sweep.state = "finished"
                sweep.problem = event.message if isinstance(event, Failed) else ""
            elif not isinstance(event, Progress):
                found.take(event)
                sweep.done = getattr(event, "done", sweep.done)
            if isinstance(event, HeadsLabelled):
                self._kinds[question.place.info] = event.kinds

        (step,) = steps_for([name], look, found.insides.target.id, self.other_prompt or ())
        self._jobs.submit(SWEEP, step.probe, handle)


def _within(place: int, count: int) -> int:
    return max(min(place, count - 1), 0)
