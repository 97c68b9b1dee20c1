"""What an export says of how its text was made: each run's model, settings and command."""

import html
from collections.abc import Sequence
from typing import Any, NamedTuple

from gpt2_play.app import display, edit_labels, records
from gpt2_play.engine.protocol.edits import NO_EDITS
from gpt2_play.engine.protocol.models import ModelRef
from gpt2_play.engine.protocol.settings import SPECS, Settings

HEADING = "Made with"
NUCLEUS = ("temperature", "top_k", "top_p")  # named even at their defaults, which a later release may change


class Recipe(NamedTuple):
    tokens: range  # in the branch
    model: ModelRef
    settings: Settings | None = None  # None: nothing was sampled
    command: str = ""
    remark: str = ""  # why there is no command, or what it needs

    @property
    def summary(self) -> str:
        facts = [self.model.name or self.model.label, *(settings_in_words(self.settings) if self.settings else ())]
        return display.one_line(" · ".join(facts))

    def to_dict(self) -> dict[str, Any]:
        return {
            "start": self.tokens.start,
            "end": self.tokens.stop,
            "model": self.model.name,
            "settings": self.settings and records.settings(self.settings),
            "command": self.command or None,
            "remark": self.remark or None,
        }


def settings_in_words(settings: Settings) -> list[str]:
    changed = settings.with_edits(NO_EDITS).differences()
    words = [_in_words(name, getattr(settings, name)) for name in SPECS if name in NUCLEUS or name in changed]
    return [*words, edit_labels.named(settings.edits)] if settings.edits else words


def _in_words(name: str, value: object) -> str:
    return SPECS[name].label.lower() if value is True else display.setting(name, value)


def place(tokens: range) -> str:
    first, last = tokens.start + 1, tokens.stop
    return f"Token {first}" if first == last else f"Tokens {first} to {last}"


def _title(recipe: Recipe) -> str:
    return f"{place(recipe.tokens)}: {recipe.summary}" if recipe.tokens else recipe.summary


def as_text(recipes: Sequence[Recipe]) -> str:
    return "\n\n".join("\n".join(filter(None, [_title(each), each.command, each.remark])) for each in recipes)


def as_html(recipes: Sequence[Recipe]) -> str:
    parts = []
    for each in recipes:
        lines = (("div", _title(each)), ("pre", each.command), ("div", each.remark))
        parts += [f"<{tag}>{html.escape(display.visible(text))}</{tag}>" for tag, text in lines if text]
    return f'<aside class="recipes">{"".join(parts)}</aside>' if parts else ""
