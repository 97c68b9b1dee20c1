"""Commands that change the settings, the preset, the model and the look."""

from collections.abc import Callable
from functools import partial

from textual.content import Content

from gpt2_play.app import display, edit_labels
from gpt2_play.app.state.files.presets import Preset
from gpt2_play.app.state.live import tuning
from gpt2_play.app.ui.dialogs.dialog import Ask, Twice
from gpt2_play.app.ui.dialogs.help import Help
from gpt2_play.app.ui.dialogs.lists import Choose, Search, entry
from gpt2_play.app.ui.dialogs.settings import PresetDialog, SettingsDialog
from gpt2_play.app.ui.host import Host
from gpt2_play.app.ui.keys import COMMANDS
from gpt2_play.app.ui.widgets.sampling_panel import Slider
from gpt2_play.engine.errors import PlayError
from gpt2_play.engine.protocol.catalogue import CHAT_MODEL
from gpt2_play.engine.protocol.edits import Edits
from gpt2_play.engine.protocol.models import ModelRef
from gpt2_play.engine.protocol.settings import SPECS, Settings

PACES = {None: "as fast as it goes", 20: "brisk", 6: "reading speed", 2: "token by token"}


def _ask_for(host: Host, name: str, note: str = "") -> None:
    playground, spec = host.playground, SPECS[name]
    setup = playground.active.setup
    value = str(setup.seed if name == "seed" else getattr(setup.settings, name))

    def accept(text: str) -> None:
        setup.last_seed = setup.seed  # which a freed seed goes on showing
        playground.change(setup.settings.changed({name: text}))

    host.open(Ask(spec.label, accept, value, note or spec.help))


def seed(host: Host) -> None:
    _ask_for(host, "seed", note="A number locks the seed. Leave it empty to draw a new one for each run.")


def length(host: Host) -> None:
    _ask_for(host, "max_tokens")


def sliders(host: Host) -> None:
    if host.playground.tab != host.playground.text_tab:
        raise PlayError("The sliders are in Play, Compare and Chat")
    host.screen.query(Slider).first().focus()


def settings(host: Host) -> None:
    host.open(SettingsDialog(host.playground.active.setup.settings, host.playground.change))


def pace(host: Host) -> None:
    playground = host.playground
    rows = [(entry(about, f"{rate} tokens a second" if rate else "", 20), rate) for rate, about in PACES.items()]
    host.open(Choose("Pace", lambda: rows, playground.set_pace, current=lambda rate: rate == playground.pace))


def save_preset(host: Host) -> None:
    setup, store = host.playground.active.setup, host.playground.presets
    own = {key for key, preset in store.all().items() if preset.is_own}
    others = own - {(setup.preset or "").casefold()}
    twice = Twice()

    def accept(name: str, prompt: str | None) -> None:
        if (key := name.strip().casefold()) in others:
            twice.confirm(key, f"You already have a preset {name.strip()!r}; press enter again to replace it")
        setup.preset = store.save(name, setup.settings, prompt).name
        setup.is_edited = False
        host.playground.autosave.note_change()
        host.say(f"Saved the preset {setup.preset}{', with its prompt' if prompt else ''}")

    is_column = host.playground.text_tab == "compare"
    what = f"the settings of column {host.playground.chosen_column + 1}" if is_column else "the settings"
    note = f"It goes in {store.path}"
    if edits := edit_labels.brief(setup.settings.edits):
        note = f"It keeps the edits too: {edits}. {note}"
    prompt = "" if host.playground.active.tree.is_chat else host.playground.session.prompt
    host.open(PresetDialog(f"Save {what} as a preset", accept, setup.preset or "", note, prompt))


def _main_settings(preset: Preset) -> str:
    """Its edits, and what else differs from the defaults."""
    defaults = Settings()
    changed = [
        display.setting(name, value)
        for name, value in preset.values.items()
        if name not in Edits._fields and value != getattr(defaults, name)
    ]
    return ", ".join(filter(None, [edit_labels.brief(preset.over(defaults).edits), *changed])) or "the defaults"


def presets(host: Host) -> None:
    playground, store = host.playground, host.playground.presets

    def rows() -> list[tuple[Content, Preset]]:
        listed = sorted(store.all().values(), key=lambda preset: not preset.is_own)
        return [(entry(each.name, each.description or f"yours: {_main_settings(each)}", 12), each) for each in listed]

    def rename(preset: Preset) -> None:
        name = store.own(preset.name).name
        host.open(Ask(f"Rename {name}", lambda new_name: store.rename(name, new_name), name))

    def delete(preset: Preset) -> None:
        name = store.own(preset.name).name
        host.open(Ask(f"Delete {name}?", lambda _: store.delete(name), note="Enter deletes it for good."))

    rows()  # a broken file is told, and no empty list opens
    others = {"r": ("renames", rename), "x": ("deletes", delete)}
    current, apply = playground.active.setup.preset, partial(tuning.apply_preset, playground)
    host.open(Choose("Presets", rows, apply, others, lambda preset: preset.name == current))


def pick_model(host: Host, title: str, accept: Callable[[ModelRef], object]) -> None:
    # These import the checkpoint readers, which no other command needs.
    from gpt2_play.app.state.live.offers import Offers
    from gpt2_play.app.ui.dialogs.models import ModelPicker

    host.open(ModelPicker(title, Offers(host.playground), accept))


def model(host: Host) -> None:
    setup = host.playground.active.setup
    pick_model(host, "Open a model", lambda chosen: host.playground.load(chosen, setup))


def chat_model(host: Host) -> None:
    host.playground.load(ModelRef(CHAT_MODEL), host.playground.active.setup)


def theme(host: Host) -> None:
    def accept(name: str) -> None:
        host.theme = host.playground.preferences.theme = name
        host.playground.preferences.save()

    rows = [(entry(name, "dark" if each.dark else "light", 12), name) for name, each in host.available_themes.items()]
    host.open(Choose("Theme", lambda: rows, accept, current=lambda name: name == host.theme))


def help(host: Host) -> None:
    host.open(Help(host.keymap))


def palette(host: Host) -> None:
    def run(name: str) -> None:
        host.call_later(host.run_action, f"command('{name}')")  # once the palette has closed

    rows = [
        (entry(each.title, host.keymap.label(name), 58), name) for name, each in COMMANDS.items() if name != "palette"
    ]
    host.open(Search("Commands", rows, run, also_known_as=lambda name: name.replace("_", " ")))
