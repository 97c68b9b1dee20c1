"""What each command of `keys.py` does."""

from collections.abc import Awaitable, Callable
from functools import partial

from gpt2_play.app.ui.host import Host

from . import (
    chatting,
    choosing,
    comparing,
    edits,
    finding,
    keeping,
    looking,
    reading,
    revising,
    scoring,
    sharing,
    teaching,
    text,
    words,
)

Action = Callable[[Host], Awaitable[None] | None]


def _go_to(tab: str) -> Action:
    return lambda host: host.go_to(tab)


ACTIONS: dict[str, Action] = {
    "play": _go_to("play"),
    "compare": _go_to("compare"),
    "chat": chatting.go_to_chat,
    "score": _go_to("score"),
    "inside": _go_to("inside"),
    "generate": text.generate,
    "another": text.another,
    "step": text.step,
    "stop": text.stop,
    "propose": text.propose,
    "trim_prompt": text.trim_prompt,
    "alternatives": text.alternatives,
    "previous_sibling": text.previous_sibling,
    "next_sibling": text.next_sibling,
    "type_here": text.type_here,
    "edit": text.edit,
    "edit_outside": revising.edit_outside,
    "keep_story": revising.keep_story,
    "open_story": revising.open_story,
    "finish_writing": revising.finish_writing,
    "tree": finding.tree,
    "find": finding.find,
    "bookmark": finding.bookmark,
    "name_bookmark": finding.name_bookmark,
    "read": reading.read,
    "notes": reading.notes,
    "window": reading.window,
    "delete": text.delete,
    "undo": text.undo,
    "redo": text.redo,
    "surprise": text.surprise,
    "tint": text.tint,
    "show_tokens": text.show_tokens,
    "look_up": text.look_up,
    "ban_token": words.ban_token,
    "lower_token": words.lower_token,
    "raise_token": words.raise_token,
    "presets": choosing.presets,
    "save_preset": choosing.save_preset,
    "model": choosing.model,
    "help": choosing.help,
    "palette": choosing.palette,
    "settings": choosing.settings,
    "edits": edits.change,
    "clear_edits": edits.clear,
    "sliders": choosing.sliders,
    "seed": choosing.seed,
    "length": choosing.length,
    "pace": choosing.pace,
    "chat_model": choosing.chat_model,
    "theme": choosing.theme,
    "sessions": finding.sessions,
    "name_session": finding.name_session,
    "trash": finding.trash,
    "new_session": keeping.new_session,
    "restore": keeping.restore,
    "save_elsewhere": keeping.save_elsewhere,
    "quit": keeping.quit,
    "export": sharing.export,
    "export_prose": sharing.export_prose,
    "copy_code": sharing.copy_code,
    "decode": sharing.decode,
    "copy": sharing.copy,
    "copy_command": sharing.copy_command,
    "sweep": comparing.sweep,
    "add_column": comparing.add_column,
    "take_column": comparing.take_column,
    "remove_column": comparing.remove_column,
    "chat_tokens": chatting.tokens,
    "conversations": chatting.conversations,
    "new_chat": chatting.new_chat,
    "system_prompt": chatting.system_prompt,
    "thinking": chatting.thinking,
    "thoughts": chatting.thoughts,
    "copy_reply": chatting.copy_reply,
    "copy_block": chatting.copy_block,
    "score_file": scoring.score_file,
    "second_model": scoring.second_model,
    "next_reading": scoring.next_reading,
    "lessons": teaching.lessons,
    "save_step": teaching.save_step,
    "steps": teaching.steps,
    "handout": teaching.export_handout,
    "leave_lesson": teaching.leave,
    "next_step": teaching.next_step,
    "previous_step": teaching.previous_step,
    "why": looking.why,
    "inside_layers": partial(looking.show, "layers"),
    "inside_attention": partial(looking.show, "attention"),
    "inside_parts": partial(looking.show, "parts"),
    "inside_off": partial(looking.show, "off"),
    "inside_why": partial(looking.show, "why"),
    "inside_trace": looking.trace,
    "target": looking.target,
    "against": looking.against,
    "switch_off": looking.switch_off,
    "switch_layer": looking.switch_layer,
}

# Commands to which a tab gives a meaning of its own.
IN_TAB: dict[str, dict[str, Action]] = {
    "play": {"edit": revising.write},
    "compare": {
        "generate": comparing.generate,
        "another": comparing.another,
        "step": comparing.step,
        "export": comparing.export,
    },
    "chat": {
        "generate": chatting.send,
        "alternatives": chatting.alternatives,
        "surprise": chatting.surprise,
        "delete": chatting.delete,
        "copy": chatting.copy,
        "export": chatting.export,
    },
    "score": {
        "generate": scoring.score_file,
        "another": scoring.score_file,
        "step": scoring.score_file,
        "export": scoring.export,
    },
    "inside": {"alternatives": looking.target, "surprise": looking.surprise, "export": looking.export},
}


def action_for(command: str, tab: str, text_tab: str) -> Action:
    """In Inside, the model goes on writing as it would in the tab that the text is from."""
    own = IN_TAB.get(text_tab, {}) | IN_TAB.get(tab, {})
    return own.get(command, ACTIONS[command])
