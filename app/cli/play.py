"""`gpt2-play play`, which is also what no command means."""

from pathlib import Path
from typing import Annotated

import typer

from gpt2_play.app.progress import ProgressLine, note
from gpt2_play.app.state.files.presets import Presets
from gpt2_play.engine.errors import PlayError
from gpt2_play.engine.protocol.settings import flag

from .options import ModelArgument, ModelFlags, PresetName, PresetsFile, with_model_flags, with_settings
from .terminal import require_screen


@with_model_flags
@with_settings
def play(
    model_flags: ModelFlags,
    flags: dict[str, object],
    name: ModelArgument = None,
    prompt: Annotated[str | None, typer.Option("--prompt", "-p", help="Start with this prompt.")] = None,
    preset: PresetName = None,
    presets: PresetsFile = None,
    session: Annotated[Path | None, typer.Option(metavar="FILE", help="Open this session, or start one there.")] = None,
    new: Annotated[bool, typer.Option("--new", help="Start a new session, and do not reopen the last.")] = False,
    chat: Annotated[bool, typer.Option("--chat", help="Begin in Chat.")] = False,
    lesson: Annotated[
        str | None, typer.Option(metavar="FILE", help="Walk through a lesson; `tour` is one that comes with it.")
    ] = None,
    handout: Annotated[
        Path | None, typer.Option(metavar="FILE.html", help="Write the lesson's hand-out, and open nothing.")
    ] = None,
) -> None:
    """Open the playground."""
    if lesson is not None:
        others = {
            "--prompt": prompt,
            "--preset": preset,
            "--session": session,
            "--new": new or None,
            "--chat": chat or None,
        }
        given = [name for name, value in others.items() if value is not None] + list(map(flag, flags))
        if given:
            raise PlayError(f"A lesson has its own prompts and settings; leave out {', '.join(given)}")
        names_model = name or model_flags.model or model_flags.server or model_flags.tokenizer
        model = model_flags.chosen(name) if names_model else None
        from .lessons import teach  # which no other command need wait for

        teach(lesson, handout, Presets(presets), model, model_flags.options)
        return
    if handout:
        raise PlayError("--handout goes with --lesson")
    if new and session:
        raise PlayError("Give --new or --session, not both")
    require_screen()
    # Imported here, so that the other commands need not wait for them.
    from gpt2_play.app.state.document.session import EXAMPLE_PROMPT, Session, checked_text
    from gpt2_play.app.state.files.session_store import Opened, SessionStore, open_latest, open_session
    from gpt2_play.app.state.live import tuning
    from gpt2_play.app.state.live.playground import Playground
    from gpt2_play.app.state.live.resuming import note_place, resume
    from gpt2_play.engine.worker.pool import ModelPool
    from gpt2_play.engine.worker.thread import Worker

    store = Presets(presets)
    chosen = store.get(preset) if preset else None
    text = chosen.prompt if chosen and prompt is None else prompt
    opening = EXAMPLE_PROMPT if text is None else checked_text(text)
    with ProgressLine() as report:
        report("Opening the session", None)  # a large one takes seconds
        if new:
            opened = Opened(Session.new(opening), SessionStore())
        else:
            opened = open_session(session, opening) if session else open_latest(opening)
    playground = Playground(Worker(ModelPool(model_flags.options)), opened, store, model_flags.options)
    try:
        setup = opened.session.setup
        if text is not None:
            playground.begin_prompt(opening)
        else:
            resume(playground)
        if chat:
            playground.go_to("chat")
            playground.is_in_text = False
        tuning.change_at_launch(playground, chosen, flags, bool(name or model_flags.model or model_flags.server))
        from gpt2_play.app.ui.application import PlaygroundApp

        app = PlaygroundApp(playground, model_flags.chosen(name, setup.model))
        app.run()
        note_place(playground)
    finally:
        playground.close()
    if playground.was_saved_elsewhere:
        note(f"Open this session again with --session {playground.autosave.store.path}")
    raise typer.Exit(app.return_code or 0)
