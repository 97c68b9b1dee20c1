"""Applying a preset, and the settings that the command line gives at launch."""

from collections.abc import Mapping
from dataclasses import replace

from gpt2_play.app.state.document import shelf
from gpt2_play.app.state.document.branch import Setup
from gpt2_play.app.state.document.conversation import CHAT_SETTINGS
from gpt2_play.app.state.document.session import checked_text
from gpt2_play.app.state.files.presets import Preset
from gpt2_play.engine.protocol.settings import Settings

from . import comparison
from .playground import Playground


def _plain(setup: Setup, is_chat: bool) -> Settings:
    """What a preset is laid over. A reply still runs to its end, unless the preset has a length."""
    plain = Settings(seed=setup.settings.seed)
    return replace(plain, max_tokens=CHAT_SETTINGS.max_tokens) if is_chat else plain


def _launch(playground: Playground, setup: Setup, preset: Preset | None, flags: Mapping[str, object]) -> None:
    before = setup.settings
    by_hand = playground.presets.made_by_hand(before.edits, setup.preset)
    setup.settings = (preset.over(before.with_edits(by_hand)) if preset else before).changed(flags)
    shelf.shelve(playground.session, by_hand, unless=setup.settings.edits)
    if preset:
        setup.preset = preset.name
        setup.is_edited = setup.settings != preset.over(_plain(setup, setup is not playground.session.setup))
    setup.is_edited |= bool(flags.keys() - {"seed"})


def change_at_launch(
    playground: Playground, preset: Preset | None, flags: Mapping[str, object], names_model: bool = False
) -> None:
    """Flags override the preset, which overrides the session. They reach a chat that is on show, or has not begun."""
    session = playground.session
    before = session.setup.settings
    _launch(playground, session.setup, preset, flags)
    comparison.follow_settings(session, before)
    if playground.text_tab == "chat" or not session.chat.nodes:
        _launch(playground, session.chat.setup, preset, flags)
        session.conversation.has_own_model &= not names_model  # so it gets Play's, once that loads


def apply_preset(playground: Playground, preset: Preset) -> None:
    """Edits that were made by hand stay, unless it has its own."""
    setup = playground.active.setup
    plain = _plain(setup, playground.active.tree.is_chat)
    by_hand = playground.presets.made_by_hand(setup.settings.edits, setup.preset)
    playground.change(preset.over(plain.with_edits(by_hand)))
    shelf.shelve(playground.session, by_hand, unless=setup.settings.edits)
    setup.preset = preset.name
    setup.is_edited = setup.settings != preset.over(plain)
    if preset.prompt is not None:
        playground.begin_prompt(checked_text(preset.prompt))
