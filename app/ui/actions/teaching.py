"""The commands of lessons."""

from collections.abc import Callable
from functools import partial
from pathlib import Path

from textual.content import Content

from gpt2_play.app import display
from gpt2_play.app.state.lessons import handout, reading, saving
from gpt2_play.app.state.lessons.lesson import Lesson
from gpt2_play.app.state.live import errands
from gpt2_play.app.state.live.errands import Errand
from gpt2_play.app.ui.dialogs.dialog import Ask
from gpt2_play.app.ui.dialogs.lessons import StepDialog, Waiting
from gpt2_play.app.ui.dialogs.lists import Choose, entry
from gpt2_play.app.ui.host import Host
from gpt2_play.app.ui.widgets.sampling_panel import Slider
from gpt2_play.engine.errors import PlayError
from gpt2_play.engine.storage import typed_path, write_file

from .sharing import ask_for_file

FIRST_FILE = "lesson.yaml"
TITLE_WIDTH = 44
Choices = list[tuple[Content, Callable[[], object]]]


def _lesson(host: Host) -> Lesson:
    if host.walk.lesson is None:
        raise PlayError(f"No lesson is open; {host.keymap.label('palette')} and “Lessons” opens one")
    return host.walk.lesson


async def show_step(host: Host, lesson: Lesson, number: int) -> None:
    with host.acting():
        step = host.walk.go_to(lesson, number)
        await host.go_to("play" if step.tab == "inside" else step.tab)  # whose text Inside then shows
        await host.go_to(step.tab)
        host.view.enter()
        for slider in host.query(Slider):
            if slider.id == step.slider and slider.display:
                slider.focus()


def _later(host: Host, command: str) -> Callable[[], object]:
    return partial(host.call_later, host.run_action, f"command('{command}')")  # once the list has closed


def _remember(host: Host, path: Path) -> None:
    if path not in reading.shipped().values():
        host.playground.preferences.lesson = str(path)
        host.playground.preferences.save()


def lessons(host: Host) -> None:
    presets, own = host.playground.presets, host.playground.preferences.lesson

    def begin(path: Path) -> None:
        host.call_later(show_step, host, reading.read(path, presets), 0)
        _remember(host, path)

    def ask() -> None:
        host.open(Ask("Open a lesson", lambda typed: begin(reading.find(typed)), note="The path of its YAML file."))

    choices: Choices = []
    for path in reading.shipped().values():
        lesson = reading.read(path, presets)
        about = display.counted(len(lesson.steps), "step")
        choices.append((entry(lesson.title, about, TITLE_WIDTH), partial(begin, path)))
    if own:
        choices.append((entry(Path(own).name, "your latest", TITLE_WIDTH), partial(begin, Path(own))))
    choices.append((entry("A lesson in a file…", "", TITLE_WIDTH), partial(host.call_later, ask)))
    note = "Your own session waits, as it is, until you leave the lesson."
    host.open(Choose("Lessons", lambda: choices, lambda choice: choice(), note=note))


def steps(host: Host, is_over: bool = False) -> None:
    lesson = _lesson(host)
    choices: Choices = []
    for number, step in enumerate(lesson.steps):
        label = entry(f"{number + 1:>2}  {step.title}", step.tab.title(), TITLE_WIDTH)
        choices.append((label, partial(host.call_later, show_step, host, lesson, number)))
    choices.append((entry("    Export the hand-out", "a page of HTML", TITLE_WIDTH), _later(host, "handout")))
    choices.append((entry("    Leave the lesson", "for your own session", TITLE_WIDTH), _later(host, "leave_lesson")))
    _, current = choices[-1 if is_over else host.walk.number]
    note = "That was the last step." if is_over else "A step begins afresh whenever you go to it."
    host.open(Choose(lesson.title, lambda: choices, lambda choice: choice(), None, lambda each: each is current, note))


async def next_step(host: Host) -> None:
    lesson, number = _lesson(host), host.walk.number + 1
    if number < len(lesson.steps):
        await show_step(host, lesson, number)
    else:
        steps(host, is_over=True)


async def previous_step(host: Host) -> None:
    await show_step(host, _lesson(host), max(host.walk.number - 1, 0))


async def leave(host: Host) -> None:
    _lesson(host)
    await host.go_to("play")
    host.walk.leave()
    await host.go_to(host.walk.home.tab)
    host.view.enter()


def save_step(host: Host) -> None:
    playground, focused = host.playground, host.focused
    playground.stop()
    shown = saving.on_screen(playground, focused.id if isinstance(focused, Slider) else None)

    def accept(title: str, note: str, file: str) -> None:
        path = typed_path(file)
        lesson = saving.add_step(path, title, note, shown, playground.presets)
        _remember(host, path)
        host.walk.take_last_step_of(lesson)
        host.say(f"Saved as step {len(lesson.steps)} of {path}")

    if host.walk.lesson:
        _remember(host, host.walk.lesson.path)
    about = f"It shows {playground.tab.title()} with {display.examples([shown['prompt']])}"
    about += ", and generates again." if shown.get("generate") or "sweep" in shown else "."
    host.open(StepDialog(playground.preferences.lesson or FIRST_FILE, display.one_line(about), accept))


def export_handout(host: Host) -> None:
    lesson, playground = _lesson(host), host.playground

    def make(path: Path, waiting: Waiting) -> Errand[None]:
        try:
            page = yield from handout.make_page(lesson, playground.options, waiting.report)
            write_file(path, page.encode())
        except PlayError as error:
            waiting.tell(str(error), is_problem=True)
            return
        waiting.action_close()
        host.say(f"Exported to {path}")

    def begin(path: Path) -> None:
        waiting = Waiting("Making the hand-out", partial(playground.jobs.cancel, "hand-out"))
        host.open(waiting)
        with host.acting():
            errands.run(playground.jobs, "hand-out", make(path, waiting))

    note = "Every step is run as the file has it, and goes on one page."
    ask_for_file(host, "Export the hand-out", partial(host.call_later, begin), [".html"], note, lesson.title)
