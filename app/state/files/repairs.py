"""What the readers of both formats share. Whatever is wrong with one value costs that value alone, and is told."""

from collections.abc import Callable
from typing import Any, NamedTuple, TypeVar

from gpt2_play.app.state.document.branch import Branch, Setup
from gpt2_play.app.state.document.session import Session
from gpt2_play.app.state.document.tree import Node, Origin, Tree
from gpt2_play.engine.errors import PlayError
from gpt2_play.engine.protocol.models import ModelRef
from gpt2_play.engine.protocol.prompts import Notes
from gpt2_play.engine.protocol.settings import SPECS, Settings
from gpt2_play.engine.protocol.tokens import Alternative, Token

from .journal import Journal
from .session_format import FLAGS, RANGES, VERSION, in_range

Part = TypeVar("Part")

DAMAGE = (AttributeError, LookupError, PlayError, RecursionError, TypeError, ValueError)
UNKNOWN_ORIGIN = Origin(ModelRef("an unknown model", may_download=False), vocabulary="")
NO_PARENT = "text whose beginning is missing was joined to what came before it"
NO_ORIGIN = "the settings of some tokens are unknown"
NO_COLUMNS = "the columns of Compare are lost, though their text is in the tree"


class NewerFormat(PlayError):
    """The file may be whole, so nothing may stand in for it."""

    def __init__(self, version: object) -> None:
        super().__init__(f"it is from a newer release (format {version}); upgrade gpt2-play")


class Decoded(NamedTuple):
    session: Session
    repairs: list[str]
    has_lost_text: bool
    journal: Journal | None = None  # that goes on from a whole file of format 2
    saves: int | None = None  # that the file holds, if nothing but its end is damaged
    version: int = VERSION


def of_kind(kind: Any, value: Any) -> Any:
    if not isinstance(value, kind):
        raise TypeError(f"{type(value).__name__} is the wrong kind")
    return value


def _token_id(value: Any) -> int | None:
    if value is None or type(value) is int:
        return value
    raise TypeError("an id is a whole number")


def piece_in(piece: Any) -> bytes:
    return piece.encode(errors="replace") if isinstance(piece, str) else bytes(of_kind(list, piece))


def _model(given: dict[str, Any]) -> ModelRef:
    name, tokenizer = of_kind(str, given["name"]), of_kind(str | None, given["tokenizer"])
    return ModelRef(name, tokenizer, of_kind(bool, given["remote"]), may_download=False)


def is_number(value: Any) -> bool:
    """Of a node."""
    return type(value) is int and 0 <= value < 2**53


def time_in(value: Any) -> int | None:
    return value if type(value) is int and 0 <= value < 2**35 else None


class Repairer:
    def __init__(self) -> None:
        self.repairs: dict[str, None] = {}
        self.has_lost_text = False

    def _or(self, otherwise: Part, repair: str, read: Callable[..., Part], *arguments: Any) -> Part:
        try:
            return read(*arguments)
        except DAMAGE:
            self.repairs[repair] = None
            return otherwise

    # Settings

    def _settings(self, given: dict[str, Any]) -> Settings:
        try:
            return Settings().changed(given)
        except PlayError:
            settings = Settings()
            for name, value in given.items():
                settings = self._or(settings, "a setting went back to its default", settings.changed, {name: value})
            return settings

    def _origin(self, given: dict[str, Any]) -> Origin:
        settings = self._settings(given["settings"]) if given["settings"] else None
        edits = (settings or self._settings(given.get("edits", {}))).edits
        notes = Notes(**given.get("notes", {}))
        return Origin(_model(given["model"]), of_kind(str, given["vocabulary"]), settings, edits, notes)

    def _setup(self, given: Any) -> Setup:
        setup = Setup(ModelRef(may_download=False))
        readers: dict[str, Callable[[Any], Any]] = {
            "model": _model,
            "settings": self._settings,
            "preset": lambda value: of_kind(str | None, value),
            "last_seed": lambda value: of_kind(int, SPECS["seed"].parse("seed", value)),
            "is_edited": bool,
        }
        for name, read in readers.items():
            try:
                setattr(setup, name, read(given[name]))
            except DAMAGE:
                self.repairs["a setting went back to its default"] = None
        return setup

    # Tokens

    def _number(self, name: str, value: Any) -> Any:
        number = in_range(name, value)
        if number is None or not number - 1e-3 <= value <= number + 1e-3:
            self.repairs["odds that were out of range were corrected or left out"] = None
        return number

    def _top(self, given: dict[str, Any]) -> tuple[Alternative, ...]:
        top = []
        for token, piece, logprob, *special in given["top"]:
            if type(logprob) is not float or not -1e38 <= logprob <= 0:  # checked here, as there are millions
                logprob = self._number("logprob", logprob)
            if logprob is not None:
                top.append(Alternative(_token_id(token), piece_in(piece), logprob, bool(special)))
        return tuple(top)

    def _token(self, given: dict[str, Any]) -> Token:
        piece = piece_in(given["piece"])
        token_id = self._or(None, "some tokens lost their ids", lambda: _token_id(given["id"]))
        top: tuple[Alternative, ...] = self._or((), "some tokens lost their alternatives", self._top, given)
        numbers = {name: self._number(name, given[name]) for name in RANGES if name in given}
        flags = {name: bool(given.get(name)) for name in FLAGS}
        return Token(token_id, piece, top=top, **numbers | flags)

    # Trees

    def _footing(self, tree: Tree, parent: Node, is_text: bool) -> Node:
        """What words can follow, as a story begins with a prompt and a chat with a turn."""
        if parent is not tree.root or (is_text and not tree.is_chat):
            return parent
        if tree.is_chat:
            self.repairs["text outside any turn of the chat became a message"] = None
            return tree.add_turn(parent, "user")
        self.repairs["tokens with no prompt were given an empty one"] = None
        return tree.add_text(parent, "")

    def _lose_text(self) -> None:
        self.has_lost_text = True
        self.repairs["some text could not be read"] = None

    def _branch(self, tree: Tree, find_head: Callable[[], Node], setup: Setup, hidden: int = 0) -> Branch:
        head = self._or(None, "a tab whose text was missing shows the latest that is there", find_head)
        return Branch(tree, head or tree.root.leaf(), setup, hidden)
