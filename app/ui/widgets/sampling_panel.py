"""The sliders, and the fields for the other settings."""

from rich.style import Style
from textual import events
from textual.app import ComposeResult
from textual.binding import Binding
from textual.containers import Horizontal, Vertical
from textual.strip import Strip
from textual.widget import Widget

from gpt2_play.app import display
from gpt2_play.app.state.document.branch import Setup
from gpt2_play.app.ui.messages import SettingChosen
from gpt2_play.app.ui.themes import inks_of
from gpt2_play.engine.protocol.edits import Edits
from gpt2_play.engine.protocol.settings import SPECS

from .lines import Chip, Parts, set_titles, strip_of

LABEL_WIDTH, VALUE_WIDTH = 12, 6
LONGEST_TYPED = 12


class Slider(Widget, can_focus=True):
    ALLOW_SELECT = False
    BINDINGS = [
        Binding("left", "nudge(-1)", "Adjust", key_display="←→"),
        Binding("right", "nudge(1)", show=False),
        Binding("shift+left,pagedown", "nudge(-5)", "By five", key_display="shift+←→"),
        Binding("shift+right,pageup", "nudge(5)", show=False),
        Binding("home", "slide(0)", show=False),
        Binding("end", "slide(1)", show=False),
        Binding("up", "app.focus_previous", "Setting", key_display="↑↓"),
        Binding("down", "app.focus_next", show=False),
    ]

    def __init__(self, setting: str) -> None:
        super().__init__(id=setting)
        self._setting = setting
        self._spec = SPECS[setting]
        assert self._spec.slider
        self._low, self._high, self._step = self._spec.slider
        self._value = self._low
        self._typed: str | None = None  # a value that is being typed
        self.tooltip = self._spec.help

    def show(self, setup: Setup) -> None:
        if (value := getattr(setup.settings, self._setting)) != self._value:
            self._value = value
            self.refresh()

    @property
    def _track(self) -> int:
        return max(self.size.width - LABEL_WIDTH - VALUE_WIDTH, 2)

    def _cell(self, value: float) -> int:
        share = (value - self._low) / (self._high - self._low)
        return round(min(max(share, 0), 1) * (self._track - 1))

    def _drawn_track(self, ink: Style, faint: Style) -> Parts:
        """It is filled from 0 to the knob, so from the middle if it goes both ways."""
        knob, zero = self._cell(self._value), self._cell(0)
        first, last = sorted((knob, zero))
        filled = "━" * (knob - first) + ("◆" if self.has_focus else "●") + "━" * (last - knob)
        return [("─" * first, faint), (filled, ink), ("─" * (self._track - last - 1), faint)]

    def render_line(self, y: int) -> Strip:
        inks = inks_of(self)
        is_off = self._value == self._spec.off
        ink = inks.muted if is_off else inks.primary
        if self.has_focus:
            ink = inks.accent
        parts = [
            (f"{self._spec.label:<{LABEL_WIDTH}}", inks.accent if self.has_focus else inks.text),
            *self._drawn_track(ink, inks.faint),
            (f"{self._spec.show(self._value):>{VALUE_WIDTH}}", inks.muted if is_off else inks.text),
        ]
        if self._typed is not None:
            parts[1:] = [(self._typed, inks.text), (" ", inks.cursor), ("  enter sets it", inks.muted)]
        return strip_of(parts, self.size.width, inks.text)

    def _set(self, value: float) -> None:
        on_grid = round(round(value / self._step) * self._step, 6)
        self.post_message(SettingChosen(self._setting, on_grid))

    def action_nudge(self, steps: int) -> None:
        """A typed value beyond the track can be walked back, and no further out."""
        lowest = min(self._low, self._value)
        highest = max(self._high, self._value)
        self._set(min(max(self._value + steps * self._step, lowest), highest))

    def action_slide(self, share: float) -> None:
        self._set(self._low + min(max(share, 0), 1) * (self._high - self._low))

    def _type(self, text: str | None) -> None:
        self._typed = text
        self.refresh()

    def on_key(self, event: events.Key) -> None:
        typed = self._typed
        if event.is_printable and (typed is not None or event.character in tuple("0123456789.-+")):
            self._type(f"{typed or ''}{event.character}"[:LONGEST_TYPED])
        elif event.key == "enter":
            self._type("" if typed is None else None)
            if typed:
                self.post_message(SettingChosen(self._setting, typed))
        elif typed is not None and event.key in ("backspace", "escape"):
            self._type(typed[:-1] if event.key == "backspace" else None)
        else:
            self._type(None)
            return
        event.stop()

    def on_blur(self) -> None:
        self._type(None)

    def on_mouse_down(self, event: events.MouseDown) -> None:
        if event.x > LABEL_WIDTH + self._track:
            self._type("")
        elif event.x >= LABEL_WIDTH:
            self.capture_mouse()
            self.action_slide((event.x - LABEL_WIDTH) / (self._track - 1))

    def on_mouse_move(self, event: events.MouseMove) -> None:
        if self.app.mouse_captured is self:
            self.action_slide((event.x - LABEL_WIDTH) / (self._track - 1))

    def on_mouse_up(self) -> None:
        self.release_mouse()


class SamplingPanel(Vertical):
    def __init__(self) -> None:
        super().__init__(classes="panel")
        self._sliders = [Slider(name) for name, spec in SPECS.items() if spec.slider]
        self._seed = Chip("seed")
        self._length = Chip("length")
        self._more = Chip("settings")

    def compose(self) -> ComposeResult:
        yield from self._sliders
        yield Horizontal(self._seed, self._length, self._more, classes="chips")

    def show(self, setup: Setup, title: str) -> None:
        settings = setup.settings
        for slider in self._sliders:
            slider.show(setup)
            slider.display = slider.id not in Edits._fields or settings.edits.has_examples
            if not slider.display and self.screen.focused is slider:  # or it would take keys until the next layout
                self.screen.set_focus(self._seed)
        in_sight = {"seed", "max_tokens", *Edits._fields, *(slider.id for slider in self._sliders)}
        hidden = [name for name in settings.differences() if name not in in_sight]
        self._seed.show(f"{'Seed' if settings.seed is None else 'Locked'} {setup.seed}")
        self._length.show(f"Length {settings.max_tokens}")
        self._more.show(f"More {len(hidden) or '▸'}")
        named = {name: SPECS[name].label.lower() for name in hidden}
        if settings.is_guided and settings.negative:
            named["negative"] = display.setting("negative", settings.negative)
        set_titles(self, title, ", ".join(named.values()))
