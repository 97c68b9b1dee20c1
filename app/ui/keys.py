"""Every command, with its keys. The bindings, the palette, the help and `keys.yaml` all come from this table."""

from dataclasses import dataclass, field
from typing import Literal, NamedTuple

from textual.binding import Binding, BindingType
from textual.keys import KEY_ALIASES, Keys, format_key

from gpt2_play.app.state.files import yaml_files
from gpt2_play.engine.errors import PlayError
from gpt2_play.engine.protocol.settings import known_key
from gpt2_play.engine.storage import config_folder, read_text

Scope = Literal["anywhere", "text", "writing", "odds", "column", "score", "inside", "message", "chat", "lesson"]
SCOPE_TITLES: dict[Scope, str] = {
    "anywhere": "Keys",
    "text": "In the text",
    "writing": "While you write",
    "odds": "In the odds",
    "column": "In a column",
    "message": "In a chat's message box",
    "chat": "In a chat",
    "score": "In a scored file",
    "inside": "In Inside",
    "lesson": "In a lesson",
}


class Command(NamedTuple):
    keys: str
    title: str
    scope: Scope = "anywhere"
    footer: str = ""


COMMANDS = {
    "generate": Command("ctrl+g,ctrl+enter,ctrl+j", "Generate, or go on from the end", footer="Generate"),
    "another": Command("ctrl+r", "Another sample, from the cursor or of the last run", footer="Another"),
    "step": Command("ctrl+t", "Step one token", footer="Step"),
    "stop": Command("escape", "Stop generating or loading", footer="Stop"),
    "propose": Command("ctrl+n", "Propose four continuations"),
    "presets": Command("ctrl+l", "Pick, rename or delete a preset", footer="Presets"),
    "save_preset": Command("ctrl+s", "Save the settings as a preset"),
    "model": Command("ctrl+o", "Open a model", footer="Model"),
    "help": Command("f1", "Help", footer="Help"),
    "palette": Command("ctrl+p", "Find any command by name", footer="Palette"),
    "play": Command("f2", "Go to Play"),
    "compare": Command("f3", "Go to Compare"),
    "chat": Command("f4", "Go to Chat or, from there, list the conversations"),
    "score": Command("f5", "Go to Score"),
    "inside": Command("f6", "Go to Inside, for the token at the cursor"),
    "trim_prompt": Command("f8", "Remove the space at the end of the prompt"),
    "sweep": Command("f9", "Sweep a setting, seeds, presets or models across columns"),
    "edits": Command("ctrl+f", "Edit the model: steer it, or switch parts of it off"),
    "clear_edits": Command("f12", "Clear the model's edits, or bring them back"),
    "settings": Command("", "More settings: bans, DRY, XTC, penalties, stop strings"),
    "sliders": Command("", "Go to the sliders"),
    "seed": Command("", "Lock or free the seed"),
    "length": Command("", "Set the length"),
    "pace": Command("", "Change the pace of the stream"),
    "sessions": Command("", "Find, open or delete a session"),
    "name_session": Command("", "Name this session"),
    "new_session": Command("", "Start a new session"),
    "open_story": Command("", "Open a text file as a story"),
    "restore": Command("", "Restore deleted text"),
    "trash": Command("", "Restore a session from the trash"),
    "save_elsewhere": Command("", "Save this session elsewhere"),
    "export": Command("", "Export as HTML, Markdown, text or JSON"),
    "export_prose": Command("", "Write the prose alone to a text file"),
    "copy_code": Command("", "Copy the text as a compressed code"),
    "decode": Command("", "Decode a compressed code into a prompt"),
    "chat_tokens": Command("ctrl+d", "Show the chat as tokens with odds, or as Markdown"),
    "conversations": Command("", "Find, rename or delete a conversation"),
    "system_prompt": Command("", "Change this chat's system prompt"),
    "thinking": Command("", "Switch a reasoning model's thinking off, or on"),
    "chat_model": Command("", "Load a model that is tuned for chat"),
    "add_column": Command("", "Add a column to the comparison"),
    "score_file": Command("", "Open a file as a heat map"),
    "second_model": Command("", "Score the file under a second model"),
    "lessons": Command("", "Lessons: take the tour, or open your own"),
    "save_step": Command("", "Save as a step of a lesson"),
    "steps": Command("", "Go to a step of the lesson, or begin this one again"),
    "handout": Command("", "Make the lesson's hand-out, as a page of HTML"),
    "leave_lesson": Command("", "Leave the lesson"),
    "theme": Command("", "Choose a theme"),
    "quit": Command("ctrl+q", "Quit"),
    "alternatives": Command("enter", "Choose among the alternatives (or press 1 to 9)", "text"),
    "previous_sibling": Command("left_square_bracket", "Previous branch at the nearest fork", "text"),
    "next_sibling": Command("right_square_bracket", "Next branch at the nearest fork", "text"),
    "type_here": Command("i", "Type your own text at the cursor, and go on", "text"),
    "edit": Command("e", "Write in the text at the cursor, or edit the chat turn there", "text", "Edit"),
    "edit_outside": Command("E", "Edit the story in your own editor", "text"),
    "keep_story": Command("k", "Keep the story under the prompt that you changed", "text"),
    "tree": Command("t", "Show the whole tree", "text", "Tree"),
    "find": Command("slash", "Find words in the text and in every branch", "text", "Find"),
    "read": Command("r", "Read it as a page of prose", "text", "Read"),
    "notes": Command("n", "Write pinned notes and an author's note", "text", "Notes"),
    "window": Command("g", "Show exactly what the model is given", "text"),
    "bookmark": Command("b", "Bookmark the token at the cursor", "text"),
    "name_bookmark": Command("B", "Bookmark it with a name", "text"),
    "delete": Command("delete,x", "Delete from the cursor on, or from the last fork", "text"),
    "undo": Command("u,ctrl+z", "Undo", "text", "Undo"),
    "redo": Command("U,ctrl+y", "Redo", "text"),
    "surprise": Command("s", "Jump to the most surprising token, then the next", "text"),
    "tint": Command("v", "Tint by probability, rank or entropy", "text"),
    "show_tokens": Command("number_sign", "Show the tokens with their ids, or the text again", "text"),
    "look_up": Command("l", "Look up the odds of any continuation", "text"),
    "why": Command("w", "Why this word: tint the words that it needs", "text"),
    "copy": Command("c", "Copy the text", "text"),
    "copy_command": Command("C", "Copy the command that reproduces this run", "text"),
    "finish_writing": Command("escape,ctrl+s", "Stop the model or, if it is still, stop writing", "writing", "Done"),
    "ban_token": Command("x,delete", "Ban the token in this row of the odds, or allow it", "odds", "Ban"),
    "lower_token": Command("minus", "Lower the token in this row of the odds", "odds", "Lower"),
    "raise_token": Command("plus,equals_sign", "Raise the token in this row of the odds", "odds", "Raise"),
    "new_chat": Command("ctrl+n", "Start a new chat", "message", "New"),
    "copy_reply": Command("y", "Copy the chosen reply, or the last", "chat", "Copy"),
    "copy_block": Command("Y", "Copy a block of code from that reply", "chat", "Code"),
    "thoughts": Command("o", "Unfold a reasoning model's thoughts, or fold them", "chat"),
    "take_column": Command("p", "Take this column into Play, or back into its chat", "column", "Take"),
    "remove_column": Command("minus", "Remove this column", "column", "Remove"),
    "next_reading": Command("m", "Switch between the two models and their difference", "score", "Models"),
    "inside_layers": Command("1", "Layers: the model's guess after each", "inside"),
    "inside_attention": Command("2", "Attention: where each head looks", "inside"),
    "inside_parts": Command("3", "Heads and MLPs: how hard each pushes the target", "inside"),
    "inside_off": Command("4", "When off: what happens without each head or MLP", "inside"),
    "inside_why": Command("5", "Why this word: what happens without each word", "inside"),
    "inside_trace": Command("6", "Trace the difference from a second prompt", "inside"),
    "target": Command("enter", "Pick the token to explain", "inside", "Target"),
    "against": Command("a", "Pick a token to set the target against", "inside", "Against"),
    "switch_off": Command("space", "Switch the chosen head or MLP off, or on", "inside", "Off"),
    "switch_layer": Command("L", "Switch the chosen layer off, or on", "inside"),
    "next_step": Command("pagedown", "Next step of the lesson", "lesson"),
    "previous_step": Command("pageup", "Previous step of the lesson", "lesson"),
}
NEED_INSIDES = ("inside_trace", "target", "against", "switch_off", "switch_layer")  # their keys wait for the model
MODIFIERS = {"ctrl", "alt", "shift", "meta", "super"}
KEY_NAMES = (
    {key.value for key in Keys} | set(KEY_ALIASES) | {key for each in COMMANDS.values() for key in each.keys.split(",")}
)


def bindings(scope: Scope) -> list[BindingType]:
    """A command with no key gets a name that no key has, which `keys.yaml` can then replace."""
    action = "app.turn_page" if scope == "lesson" else "app.command"
    return [
        Binding(
            each.keys or f"no-key-{name}",
            f"{action}('{name}')",
            each.footer,
            show=bool(each.footer),
            # To work in a dialog too, and before an editor's own f6 and page keys.
            priority=name in ("quit", "inside") or scope == "lesson",
            id=name,
        )
        for name, each in COMMANDS.items()
        if each.scope == scope
    ]


def in_footer(command: str, label: str) -> Binding:
    """A command of anywhere, for a pane that lists it among its own keys."""
    return Binding(COMMANDS[command].keys, f"app.command('{command}')", label, id=command)


def _key(typed: str) -> str:
    if len(typed.strip()) == 1:
        return typed.strip()
    key = "".join(typed.lower().split())
    key = "escape" if key == "esc" else key
    *held, last = key.split("+")
    is_known = len(last) == 1 or (last != "" and last in KEY_NAMES)
    if not is_known or not set(held) <= MODIFIERS:
        raise PlayError(f"{typed!r} is not a key; write it like ctrl+b, f10 or x")
    return key


@dataclass(frozen=True)
class Keymap:
    own: dict[str, str] = field(default_factory=dict)  # from `keys.yaml`, by command and parted by commas

    @classmethod
    def load(cls) -> "Keymap":
        path = config_folder() / "keys.yaml"
        text = read_text(path, yaml_files.SIZE_LIMIT) if path.exists() else ""
        own = {}
        for command, node in yaml_files.compose(text, path).value:
            given = yaml_files.value(node, path)
            typed = given.split(",") if isinstance(given, str) else given
            try:
                own[known_key(command.value, COMMANDS)] = ",".join(map(_key, typed))
            except PlayError as error:
                raise yaml_files.located(path, command, error) from error
        return cls(own)

    def keys(self, command: str) -> list[str]:
        return self.own.get(command, COMMANDS[command].keys).split(",")

    def label(self, command: str) -> str:
        """Its first key, as people write it."""
        key = self.keys(command)[0]
        return key if "+" in key or key in ("enter", "") else format_key(key)
