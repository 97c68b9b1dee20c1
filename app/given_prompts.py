"""A prompt as a program gives it: text, token ids, or the messages of a chat."""

import math
import operator
from collections.abc import Iterable, Mapping
from typing import Any, cast, get_args

from gpt2_play.engine.errors import PlayError
from gpt2_play.engine.protocol.prompts import Notes, Prompt, Role, Span, Text, Tokens, Turn, with_notes

Message = Mapping[str, Any]  # {"role": "user", "content": "Hi"}
GivenPrompt = str | Iterable[int] | Iterable[Message]

ROLES = get_args(Role)


def token_ids(given: Iterable[Any]) -> Tokens:
    try:
        return Tokens(tuple(map(operator.index, given)))
    except TypeError:
        raise PlayError("A prompt is one text, a list of token ids, or a list of messages") from None


def one_token(given: Any) -> str | int | None:
    """A token's text or its id, which may be one of NumPy's integers."""
    if given is None or isinstance(given, str):
        return given
    try:
        return operator.index(given)
    except TypeError:
        raise PlayError(f"A token is given by its text or its id, not by {type(given).__name__}") from None


def _content(content: object, name: str) -> str:
    if isinstance(content, str):
        return content
    if isinstance(content, list):  # as OpenAI's API also takes it
        texts = [part.get("text") if isinstance(part, Mapping) else None for part in content]
        if all(isinstance(text, str) for text in texts):
            return "".join(map(str, texts))
    raise PlayError(f"{name} needs a content that is text")


def conversation(messages: Iterable[Message]) -> Prompt:
    """The model writes the next reply or, if the last message is its own, goes on with that one."""
    if isinstance(messages, str | Mapping) or not isinstance(messages, Iterable):
        raise PlayError('A chat is a list of messages, such as [{"role": "user", "content": "Hi"}]')
    spans: list[Span] = []
    role = None
    for number, message in enumerate(messages, 1):
        name = f"Message {number}"
        if not isinstance(message, Mapping):
            raise PlayError(f"{name} needs a role and a content")
        fields = {str(key).strip().lower(): value for key, value in message.items()}
        role = str(fields.get("role")).strip().lower()
        if role not in ROLES:
            raise PlayError(f"{name} has the role {fields.get('role')!r}; choose from {', '.join(ROLES)}")
        if fields.get("tool_calls"):
            raise PlayError(f"{name} has tool_calls, which are not supported")
        spans += [Turn(cast(Role, role)), Text(_content(fields.get("content"), name))]
    if role is None:
        raise PlayError("A chat needs at least one message")
    return tuple(spans) if role == "assistant" else (*spans, Turn("assistant"))


def prompt_of(given: GivenPrompt) -> Prompt:
    if isinstance(given, str):
        return (Text(given),)
    if isinstance(given, bytes | Mapping) or not isinstance(given, Iterable):
        raise PlayError(f"A prompt is one text, a list of token ids, or a list of messages, not {type(given).__name__}")
    listed: list[Any] = list(given)
    return conversation(listed) if listed and isinstance(listed[0], Mapping) else (token_ids(listed),)


def _texts(given: object, name: str) -> list[Any]:
    """Iterating a mapping or a data frame would give its keys, which would be scored without a word."""
    if isinstance(given, bytes | Mapping) or hasattr(given, "columns") or not isinstance(given, Iterable):
        raise PlayError(f"{name} must be a text, or a list or column of texts, not {type(given).__name__}")
    return list(given)


def with_contexts(texts: str | Iterable[str], context: str | Iterable[str] | None) -> list[tuple[str, str]]:
    listed = [texts] if isinstance(texts, str) else _texts(texts, "What is scored")
    if context is None or isinstance(context, str):
        return [(text, context or "") for text in listed]
    contexts = _texts(context, "The context")
    if len(contexts) != len(listed):
        raise PlayError(f"There are {len(listed):,} texts and {len(contexts):,} contexts")
    return [(text, "" if _is_missing(each) else each) for text, each in zip(listed, contexts, strict=True)]


def _is_missing(cell: object) -> bool:
    """pandas reads an empty cell as NaN."""
    return cell is None or (isinstance(cell, float) and math.isnan(cell))


def noted_prompt(given: GivenPrompt, notes: str, authors_note: str) -> Prompt:
    return with_notes(prompt_of(given), Notes(notes, authors_note))
