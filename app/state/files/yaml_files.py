"""The YAML that people write by hand: presets, lessons, themes and keys."""

import codecs
from collections.abc import Callable
from pathlib import Path
from typing import Any

import yaml
from filelock import FileLock

from gpt2_play.engine.errors import PlayError
from gpt2_play.engine.storage import MEBIBYTE, config_folder, write_file

SIZE_LIMIT = MEBIBYTE
DEPTH_LIMIT = 8
ALIASED_LIMIT = 8 * SIZE_LIMIT  # characters that all aliases together may stand for
CURES = {"\t": "use spaces, not tabs", "\xa0": "use plain spaces, not no-break ones", "```": "remove the ``` lines"}
CURES_BY_PROBLEM = {
    "mapping values are not allowed": "if a text has a colon, put it in quotes",
    "expected '-' indicator": "indent the lines of a list's item alike",
    "expected key": "check its indentation, and put all of a text in quotes if it begins with one",
    "cannot start any token": "if a text begins with ` or @, put it in quotes",
}
NULLS = ("", "~", "null", "Null", "NULL")


def _check_limits(text: str, name: object) -> None:
    opened: list[tuple[str | None, int]] = []  # anchors, and where they begin once aliases are written out
    sizes: dict[str | None, int] = {}
    aliased = 0
    for event in yaml.parse(text, yaml.CBaseLoader):
        assert event.start_mark and event.end_mark
        if isinstance(event, yaml.AliasEvent):
            aliased += sizes.get(event.anchor, 0)
        elif isinstance(event, yaml.NodeEvent):
            opened.append((event.anchor, aliased + event.start_mark.index))
        if isinstance(event, yaml.ScalarEvent | yaml.CollectionEndEvent):
            anchor, start = opened.pop()
            sizes[anchor] = aliased + event.end_mark.index - start
        if len(opened) > DEPTH_LIMIT:
            raise PlayError(f"{name} is nested more than {DEPTH_LIMIT} deep")
        if aliased > ALIASED_LIMIT:
            raise PlayError(f"{name} has aliases (*name) that stand for over {ALIASED_LIMIT // MEBIBYTE} MiB of text")


def compose(text: str, name: object) -> yaml.MappingNode:
    """The top mapping as nodes, which know their lines. No value is given a type: `no` and `5e-2` stay as typed."""
    try:
        _check_limits(text, name)
        root = yaml.compose(text, yaml.CBaseLoader)
    except yaml.MarkedYAMLError as error:
        line = error.problem_mark.line if error.problem_mark else 0
        near = "\n".join(text.split("\n")[max(line - 1, 0) : line + 1])
        problem = str(error.problem)
        cures = [cure for mistake, cure in CURES.items() if mistake in near]
        cures += [cure for words, cure in CURES_BY_PROBLEM.items() if words in problem]
        raise PlayError(f"{name}, line {line + 1}: {'; '.join([problem, *cures[:1]])}") from error
    except yaml.YAMLError as error:
        raise PlayError(f"{name} is not valid YAML: {str(error).splitlines()[0]}") from error
    return mapping(root, name)


def is_null(node: yaml.Node | None) -> bool:
    return node is None or (isinstance(node, yaml.ScalarNode) and not node.style and node.value in NULLS)


def mapping(node: Any, name: object) -> yaml.MappingNode:
    if is_null(node):
        return yaml.MappingNode("map", [])
    if not isinstance(node, yaml.MappingNode):
        raise located(name, node, "expected lines of the form `key: value`")
    seen = set()
    for key, _ in node.value:
        if not isinstance(key, yaml.ScalarNode):
            raise located(name, key, "a key must be plain text")
        if (folded := key.value.strip().casefold().replace("-", "_")) in seen:
            raise located(name, key, f"{key.value!r} is there twice")
        seen.add(folded)
    return node


def value(node: yaml.Node, name: object) -> str | list[str]:
    if isinstance(node, yaml.ScalarNode):
        return "" if is_null(node) else str(node.value)
    if isinstance(node, yaml.SequenceNode) and all(isinstance(item, yaml.ScalarNode) for item in node.value):
        return [item.value for item in node.value]
    raise located(name, node, "expected a value or a list of values")


def located(name: object, node: Any, problem: object) -> PlayError:
    return PlayError(f"{name}, line {node.start_mark.line + 1}: {problem}")


def end_of(node: yaml.Node, text: str) -> int:
    """Where an entry's last line ends. A block's own end mark lies after the comments that follow it."""
    while isinstance(node, yaml.CollectionNode) and node.value and not node.flow_style:
        node = node.value[-1][1] if isinstance(node, yaml.MappingNode) else node.value[-1]
    last = len(text[: node.end_mark.index].rstrip()) - 1
    return text.index("\n", last) + 1


class _Quoting(yaml.SafeDumper):
    def represent_text(self, text: str) -> yaml.ScalarNode:
        return self.represent_scalar("tag:yaml.org,2002:str", text, style=None if text.isprintable() else '"')

    def ignore_aliases(self, data: object) -> bool:
        """An anchor's name may be in the file already."""
        return True


_Quoting.add_representer(str, _Quoting.represent_text)


def written(content: object) -> str:
    return yaml.dump(content, Dumper=_Quoting, sort_keys=False, allow_unicode=True, width=2**30)


def rewrite(path: Path, read: Callable[[], str], edit: Callable[[str], str]) -> None:
    """One window at a time. The file keeps its line endings and its byte order mark."""
    with FileLock(config_folder() / ".yaml.lock", timeout=5):  # not beside the file, whose folder may be handed on
        text = read()
        edited = edit(text if text.endswith("\n") or not text else f"{text}\n")
        before = path.read_bytes() if text else b""
        if b"\r\n" in before:
            edited = edited.replace("\n", "\r\n")
        content = edited.encode("utf-8-sig" if before.startswith(codecs.BOM_UTF8) else "utf-8")
        if len(content) > SIZE_LIMIT:
            raise PlayError(f"{path} would be larger than the limit of {SIZE_LIMIT // MEBIBYTE} MiB")
        write_file(path, content)
