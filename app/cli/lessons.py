"""`gpt2-play --lesson`."""

from pathlib import Path

import typer

from gpt2_play.app.insides import page
from gpt2_play.app.progress import ProgressLine
from gpt2_play.app.state.files.presets import Presets
from gpt2_play.app.state.lessons import reading, walk
from gpt2_play.app.state.lessons.handout import make_page
from gpt2_play.app.state.lessons.lesson import Lesson
from gpt2_play.app.state.live import errands
from gpt2_play.app.state.live.playground import Playground
from gpt2_play.engine.protocol.models import ModelRef, Options
from gpt2_play.engine.storage import write_file
from gpt2_play.engine.worker.pool import ModelPool
from gpt2_play.engine.worker.thread import Worker

from .terminal import require_screen


def _write_handout(lesson: Lesson, path: Path, options: Options) -> None:
    page.check_name(path)
    with ProgressLine() as report:
        written = errands.finish(ModelPool(options), make_page(lesson, options, report), report)
    write_file(path, written.encode())


def teach(name: str, handout: Path | None, presets: Presets, model: ModelRef | None, options: Options) -> None:
    lesson = reading.read(reading.find(name), presets, model)
    if handout:
        _write_handout(lesson, handout, options)
        return
    require_screen()
    playground = Playground(Worker(ModelPool(options)), walk.opened(lesson.steps[0]), presets, options)
    try:
        from gpt2_play.app.ui.application import PlaygroundApp

        app = PlaygroundApp(playground)
        app.walk.launch(lesson)
        app.run()
    finally:
        playground.close()
    raise typer.Exit(app.return_code or 0)
