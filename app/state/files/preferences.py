"""What is remembered between sessions: the theme, recent models, a lesson. Losing it loses nothing written."""

import contextlib
import json
from dataclasses import asdict, dataclass, field

from gpt2_play.engine.errors import PlayError
from gpt2_play.engine.protocol.models import ModelRef
from gpt2_play.engine.storage import config_folder, read_json, write_file

FILE = "preferences.json"
RECENT_KEPT = 8


@dataclass
class Preferences:
    theme: str = "dusk"
    recent: list[ModelRef] = field(default_factory=list)
    lesson: str = ""  # the file that was last opened or added to

    @classmethod
    def load(cls) -> "Preferences":
        with contextlib.suppress(PlayError, LookupError, TypeError):
            given = read_json(config_folder() / FILE)
            recent = [
                ModelRef(str(each["name"]), each["tokenizer"] and str(each["tokenizer"])) for each in given["recent"]
            ]
            return cls(str(given["theme"]), recent, str(given.get("lesson", "")))
        return cls()

    def remember(self, model: ModelRef) -> None:
        if not model.remote and self.recent[:1] != [model]:
            self.recent = [model, *(other for other in self.recent if other != model)][:RECENT_KEPT]
            self.save()

    def save(self) -> None:
        with contextlib.suppress(PlayError):
            write_file(config_folder() / FILE, json.dumps(asdict(self), indent=2).encode())


def is_first_launch() -> bool:
    return not (config_folder() / FILE).exists()
