"""The program that renders chat templates as transformers does. `templates.py` runs it, and is its only caller.

It answers each line of JSON on stdin with one on stdout. It imports nothing of ours, so that it starts quickly.
"""

import faulthandler
import functools
import json
import sys
from datetime import datetime
from typing import Any, Never

from jinja2 import Template, nodes
from jinja2.exceptions import SecurityError
from jinja2.ext import Extension, loopcontrols
from jinja2.parser import Parser
from jinja2.sandbox import ImmutableSandboxedEnvironment
from jinja2.utils import Namespace


class Refusal(Exception):
    """The template's own objection to a conversation."""


class Generation(Extension):
    """`{% generation %}` marks the replies for training, and changes no text."""

    tags = {"generation"}  # noqa: RUF012  (as jinja2 declares it)

    def parse(self, parser: Parser) -> nodes.Node:
        line = next(parser.stream).lineno
        body = parser.parse_statements(("name:endgeneration",), drop_needle=True)
        return nodes.Scope(body, lineno=line)


class PublicNamespace(Namespace):
    """Names such as `__html__` are hooks that jinja2 would call without the sandbox's checks."""

    def __init__(self, /, *arguments: Any, **keywords: Any) -> None:
        super().__init__()
        for name, value in dict(*arguments, **keywords).items():
            self[name] = value

    def __setitem__(self, name: str, value: Any) -> None:
        if str(name).startswith("_"):
            raise SecurityError(f"the name {name!r} is unsafe in a namespace")
        super().__setitem__(name, value)


class DictMaker:
    """The class itself would offer `dict.update(message, ...)`, and so a way to change what is immutable."""

    fromkeys = staticmethod(dict.fromkeys)

    def __call__(self, /, *arguments: Any, **keywords: Any) -> dict[Any, Any]:
        return dict(*arguments, **keywords)


def refuse(message: str) -> Never:
    raise Refusal(message)


def to_json(
    value: Any, ensure_ascii: bool = False, indent: Any = None, separators: Any = None, sort_keys: bool = False
) -> str:
    return json.dumps(value, ensure_ascii=ensure_ascii, indent=indent, separators=separators, sort_keys=sort_keys)


@functools.lru_cache(maxsize=8)
def compiled(source: str) -> Template:
    sandbox = ImmutableSandboxedEnvironment(trim_blocks=True, lstrip_blocks=True, extensions=[Generation, loopcontrols])
    sandbox.filters["tojson"] = to_json
    sandbox.globals |= {"raise_exception": refuse, "dict": DictMaker(), "namespace": PublicNamespace}
    return sandbox.from_string(source)


def answer(request: dict[str, Any]) -> dict[str, str]:
    def strftime_now(format: str) -> str:
        return datetime.fromtimestamp(request["now"]).strftime(format)

    try:
        text = compiled(request["source"]).render(request["variables"], strftime_now=strftime_now)
    except Refusal as error:
        return {"problem": f"refuses the conversation: {error}"}
    except Exception as error:  # a template is a program, and can fail like one
        return {"problem": f"failed: {type(error).__name__}: {error}"}
    if len(text) > request["longest"]:
        return {"problem": f"makes more than the limit of {request['longest']:,} characters of this conversation"}
    return {"text": text}


def main() -> None:
    for line in sys.stdin:
        request = json.loads(line)
        # Should the caller be gone, this watchdog still ends the process, even in the middle of one long operation.
        faulthandler.dump_traceback_later(2 * request["seconds"], exit=True)
        print(json.dumps(answer(request)), flush=True)
        faulthandler.cancel_dump_traceback_later()


if __name__ == "__main__":
    main()
