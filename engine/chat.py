"""From chat turns to token ids, through the model's own template."""

import functools
import json
import re
from collections.abc import Callable, Sequence
from datetime import datetime
from typing import Never

from jinja2 import Template
from jinja2.sandbox import ImmutableSandboxedEnvironment

from .errors import PlayError, describe
from .protocol import Role
from .tokenizing.base import Tokenizer

TRANSCRIPT = (
    "{% for message in messages %}"
    "{% if message.role == 'system' %}{{ message.content + '\n\n' }}"
    "{% elif message.role == 'user' %}{{ 'User: ' + message.content + '\n' }}"
    "{% else %}{{ 'Assistant:' + message.content + '\n' }}{% endif %}"
    "{% endfor %}Assistant:"
)
TRANSCRIPT_STOPS = ("\nUser:", "\n\nUser:", "\nAssistant:", "\n\nAssistant:")

# What a template must not touch or be fooled by passes through it as a number between two Unicode noncharacters.
STAND_IN = re.compile("\ufdd0([0-9]+)\ufdd1")

Message = tuple[Role, str | list[int]]  # a generated reply keeps its ids, so the KV cache still holds it


def _refuse(message: str) -> Never:
    raise PlayError(f"This model's chat template refuses the conversation: {message}")


@functools.cache
def _compiled(source: str) -> Template:
    sandbox = ImmutableSandboxedEnvironment(
        trim_blocks=True, lstrip_blocks=True, extensions=["jinja2.ext.loopcontrols"]
    )
    sandbox.filters["tojson"] = functools.partial(json.dumps, ensure_ascii=False)
    sandbox.globals |= {"raise_exception": _refuse, "strftime_now": lambda form: datetime.now().strftime(form)}
    return sandbox.from_string(source)


def _render(tokenizer: Tokenizer, messages: Sequence[Message], hide: Callable[[str | list[int]], str]) -> str:
    risky = re.compile(f"\ufdd0|{tokenizer.special_pattern.pattern}")
    listed = [
        {
            "role": role,
            "content": risky.sub(lambda found: hide(found[0]), body) if isinstance(body, str) else hide(body),
        }
        for role, body in messages
    ]
    try:
        template = _compiled(tokenizer.chat_template or TRANSCRIPT)
        return template.render(messages=listed, add_generation_prompt=True, **tokenizer.template_tokens)
    except PlayError:
        raise
    except Exception as error:  # a template is a program, and can fail like one
        raise PlayError(f"This model's chat template failed: {describe(error)}") from error


def encode_chat(tokenizer: Tokenizer, messages: Sequence[Message]) -> list[int]:
    """The ids up to where the next reply begins. Only the template can make a special token, never a message."""
    hidden: list[str | list[int]] = []

    def hide(content: str | list[int]) -> str:
        hidden.append(content)
        return f"\ufdd0{len(hidden) - 1}\ufdd1"

    parts: list[str | list[int]] = [""]
    for outer, between in enumerate(tokenizer.special_pattern.split(_render(tokenizer, messages, hide))):
        for inner, found in enumerate([between] if outer % 2 else STAND_IN.split(between)):
            part = [tokenizer.specials[found]] if outer % 2 else hidden[int(found)] if inner % 2 else found
            if isinstance(part, str) and isinstance(parts[-1], str):
                parts[-1] += part
            else:
                parts.append(part)
    ids: list[int] = []
    for part in parts:
        ids += tokenizer.encode(part, opening=ids in ([], [tokenizer.start])) if isinstance(part, str) else part
    return ids
