"""What Inside asks and shows, without a screen. The worker and the clock move only when a test moves them."""

from collections import deque

import pytest
import support

from gpt2_play.app.state.document.session import Session
from gpt2_play.app.state.files.presets import Presets
from gpt2_play.app.state.files.session_store import Opened, SessionStore
from gpt2_play.app.state.live import chatting, edits, writing
from gpt2_play.app.state.live.inside import PATIENCE, REST, Inside
from gpt2_play.app.state.live.inside_text import Swap, swappable_text, swapped
from gpt2_play.app.state.live.inspector import READING
from gpt2_play.app.state.live.playground import Playground
from gpt2_play.engine.errors import PlayError, quiet
from gpt2_play.engine.protocol.edits import Part
from gpt2_play.engine.protocol.events import Done, Failed
from gpt2_play.engine.protocol.insides import Ablate, LabelHeads, LookInside, Probe
from gpt2_play.engine.protocol.models import ModelRef
from gpt2_play.engine.protocol.prompts import Notes, Text, Tokens, Turn, with_notes
from gpt2_play.engine.protocol.settings import Settings
from gpt2_play.engine.worker.pool import ModelPool
from gpt2_play.engine.worker.thread import Job, Worker

PROMPT = "one two three"


class SteppedWorker(Worker):
    def __init__(self):
        super().__init__(ModelPool(support.CPU))
        self.asked, self._running, self._events = [], {}, deque()

    def submit(self, request, controls=None):
        job = Job(request, controls) if controls else Job(request)
        self.asked.append(request)
        self._running[job] = self._pool.perform(request, job.controls, quiet, job.asked_at)
        return job

    def step(self):
        for job, steps in list(self._running.items()):
            events = [] if job.is_cancelled else self._step(steps)
            self._events.extend((job, event) for event in events)
            if job.is_cancelled or any(isinstance(event, Done | Failed) for event in events):
                del self._running[job]


class Bench:
    def __init__(self, model):
        self.worker, self.now = SteppedWorker(), 0.0
        session = Session.new(PROMPT)
        session.setup.settings = Settings(max_tokens=5, seed=1, ignore_eos=True)
        session.chat.setup.settings = session.setup.settings
        self.playground = Playground(self.worker, Opened(session, SessionStore()), Presets(), support.CPU)
        self.inside = Inside(self.playground.jobs, self.playground.problems.append, lambda: self.now)
        self.playground.inside = self.inside
        self.playground.load(ModelRef(str(model)), session.setup)
        self.settle()

    def tick(self, seconds=0.0, steps=0):
        self.now += seconds
        self.playground.advance()
        for _ in range(steps):
            self.worker.step()
            self.playground.advance()

    def settle(self, seconds=0.0):
        self.tick(seconds)
        while not self.playground.jobs.is_idle:
            self.tick(steps=1)

    def enter(self, panel="layers"):
        self.playground.go_to("inside")
        self.inside.show(panel)
        self.settle()

    def walk(self, tokens):
        self.inside.walk(self.playground.active, tokens)
        self.tick()

    def asked(self, kind):
        return [request for request in self.worker.asked if isinstance(request, kind)]

    @property
    def found(self):
        return self.inside.scene.found

    @property
    def before_cursor(self):
        text = self.inside.text
        return b"".join(token.piece for token in text.tokens[: text.position]).decode(errors="replace")


@pytest.fixture
def bench(tiny):
    made = Bench(tiny)
    yield made
    made.playground.close()


def test_nothing_is_asked_until_the_tab_is_open_or_after_it_is_left(bench):
    writing.generate(bench.playground)
    bench.settle(1)
    assert not bench.asked(Probe)
    bench.enter("off")
    bench.tick(REST, steps=1)
    bench.playground.go_to("play")
    count = len(bench.asked(Probe))
    bench.settle(1)
    assert len(bench.asked(Probe)) == count == 2 and bench.found is None


def test_it_is_about_the_text_s_own_token_with_the_odds_that_play_shows(bench):
    bench.playground.change(Settings(bos=True, off=("0.1",)))
    bench.settle()
    bench.enter()
    bench.walk(-3)
    bench.settle()
    token = bench.playground.active.tokens[-3]
    assert bench.before_cursor == "<|endoftext|>one two th"
    assert bench.found.insides.target.id == token.id
    assert bench.found.insides.target.logprob == pytest.approx(token.logprob, abs=0.02)


def test_a_token_of_another_vocabulary_is_explained_as_this_model_splits_it(tiny):
    bench = Bench("gpt2")
    playground = bench.playground
    writing.generate(playground)
    bench.settle()
    bench.enter()
    bench.inside.choose(Part(1, 1))
    playground.load(ModelRef(str(tiny)), playground.session.setup)  # whose tokens are bytes
    bench.settle()
    assert bench.inside.layer is None  # the chosen head was the other model's
    for token in reversed(playground.active.tokens[-5:]):
        bench.walk(-1)
        bench.settle()
        assert bench.found.insides.target.piece == token.piece[:1]
        assert ("splits the text" in str(bench.inside.scene.remarks)) == (len(token.piece) > 1)
    playground.close()


def test_the_cursor_on_show_always_goes_with_the_numbers_on_show(bench):
    bench.enter()
    first = bench.found
    for _ in range(3):
        bench.walk(-1)
    assert bench.found is first and bench.before_cursor == PROMPT
    assert len(bench.asked(LookInside)) == 2  # one question is out at a time

    bench.tick(PATIENCE * 2)  # the model is slow: the newest question takes its place
    bench.tick(PATIENCE * 2)
    assert (bench.found, bench.inside.scene.note, bench.before_cursor) == (None, READING, "one two th")
    bench.settle()
    assert b"".join(bench.found.insides.pieces) == b"one two th" and len(bench.asked(LookInside)) == 3


def test_a_sweep_waits_for_the_cursor_to_rest_fills_in_stops_and_begins_again(bench):
    bench.enter("off")
    assert not bench.asked(LabelHeads) and not bench.playground.is_at_rest
    bench.tick(REST)
    while not bench.found.ablate:
        bench.tick(steps=1)
    bench.playground.stop_everything()
    bench.settle(1)
    assert 0 < len(bench.found.ablate) < 8 and bench.inside.scene.sweeps["ablate"].state == "stopped"
    bench.inside.show("off")
    bench.settle()
    assert len(bench.found.ablate) == 8

    bench.walk(-1)
    bench.settle()
    assert bench.found.ablate == {}
    bench.settle(REST)
    assert len(bench.asked(Ablate)) == 3 and len(bench.asked(LabelHeads)) == 1


def test_a_slow_answer_can_be_stopped(bench):
    bench.enter()
    bench.walk(-1)
    bench.tick(PATIENCE * 2)
    bench.playground.stop_everything()
    bench.settle(1)
    assert bench.inside.scene.note == "Stopped."
    bench.enter()
    assert bench.found


def test_switching_a_part_off_does_what_its_sweep_said(bench):
    bench.enter("off")
    bench.settle(REST)
    before = bench.found
    bench.inside.pick("target", before.insides.target.id)
    edits.toggle(bench.playground, Part(0, 2))
    bench.settle()
    assert abs(before.ablate["0.2"]) > 0.02
    assert bench.found.insides.measure == pytest.approx(before.insides.measure + before.ablate["0.2"], abs=0.005)
    unedited = {token.id: token.logprob for token in before.insides.odds}
    best = bench.found.insides.odds[0]
    assert best.logprob - best.edited == pytest.approx(unedited[best.id], abs=0.01)


def test_picks_hold_for_their_place_and_what_is_no_token_is_told(bench):
    bench.enter()
    bench.inside.pick("target", "q")
    bench.settle()
    bench.inside.pick("against", "zz")
    bench.settle()
    assert "must be one token" in bench.playground.problems.pop()
    assert (bench.found.insides.target.piece, bench.found.insides.against) == (b"q", None)
    for tokens, target in ((-1, b"e"), (1, b"q")):
        bench.walk(tokens)
        bench.settle()
        assert bench.found.insides.target.piece == target


def test_in_a_chat_the_cursor_goes_from_reply_to_reply(bench):
    playground, chat = bench.playground, bench.playground.session.chat
    playground.go_to("chat")
    for message in ("Hi", "Why?"):
        chatting.send(playground, message)
        bench.settle()
    bench.enter()
    assert bench.before_cursor.startswith("User: Hi\nAssistant:")
    visited = set()
    for _ in chat.tokens:
        bench.walk(-1)
        bench.settle()
        visited.add(chat.position)
        assert bench.found.insides.target.id == chat.tokens[chat.position].id
    assert len(visited) == 10 and bench.before_cursor == "User: Hi\nAssistant:"

    first, position = chat.position, bench.inside.text.position
    bench.inside.jump(chat, None)
    bench.settle()
    bench.inside.jump(chat, position + 2)  # as a click does, over the template's own tokens
    assert chat.position == first + 2


def test_a_stream_is_followed_and_no_sweep_takes_turns_with_it(bench):
    bench.enter("why")
    writing.generate(bench.playground)
    lengths = set()
    while bench.playground.is_running:
        bench.tick(0.3, steps=1)
        lengths.add(bench.found and bench.found.insides.length)
    assert len(lengths - {None}) > 2 and all(isinstance(each, LookInside) for each in bench.asked(Probe))


def test_a_trace_holds_as_the_cursor_moves(bench):
    bench.enter("trace")
    bench.inside.set_swap(Swap.between(PROMPT, "one twa three"))
    bench.walk(-2)
    bench.settle()
    bench.settle(REST)
    assert b"".join(bench.found.other.pieces) == b"one twa thr"
    assert bench.found.trace[0][6] == pytest.approx(bench.found.insides.measure, abs=0.005)
    bench.walk(-6)
    bench.settle()
    assert bench.inside.other_prompt is None
    with pytest.raises(PlayError, match="the same"):
        Swap.between("a", "a")


def test_notes_are_shown_where_the_model_reads_them(bench):
    bench.enter()
    bench.playground.session.set_notes(Notes("Pinned.", ""))
    bench.settle()
    assert bench.before_cursor.startswith("Pinned.") and bench.before_cursor.endswith(PROMPT)
    bench.inside.jump(bench.playground.active, bench.inside.text.position - 5)
    assert bench.playground.active.position == len(PROMPT) - 5


def test_the_other_prompt_keeps_notes_turns_and_later_ids():
    swap, written = Swap.between("a cat sat", "a dog sat"), Tokens((1, 2), " sat", "vocabulary")
    notes = Notes("Pinned.", "")
    assert swapped(with_notes((Text("a cat"), written), notes), swap) == with_notes((Text("a dog"), written), notes)
    chat = (Turn("user"), Text("Hi"), Turn("assistant"), written, Turn("user"), Text("a cat sat"), Turn("assistant"))
    assert swappable_text(chat) == "a cat sat"
    assert swapped(chat, swap) == (*chat[:5], Text("a dog sat"), chat[6])
