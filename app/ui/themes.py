"""Themes from YAML, and the styles that the widgets draw with."""

import functools
from dataclasses import dataclass
from importlib import resources
from typing import Any

from rich.style import Style
from textual.color import Color, ColorParseError
from textual.dom import DOMNode
from textual.theme import Theme

from gpt2_play.app.state.files import yaml_files
from gpt2_play.app.tints import LEVELS
from gpt2_play.engine.errors import PlayError
from gpt2_play.engine.protocol.settings import Spec, known_key
from gpt2_play.engine.storage import config_folder, read_text

DEFAULT = "dusk"
COLOURS = ("background", "panel", "border", "foreground", "muted", "primary", "accent", "warning", "error")


def _colour(text: object) -> str:
    try:
        return Color.parse(str(text).strip().lower()).hex6
    except ColorParseError:
        raise PlayError(f'{text!r} is not a colour; write it in quotes, as in "#8fb0ff"') from None


def _value(name: str, given: str | list[str]) -> object:
    if name == "dark":
        return Spec("Dark", bool, "").parse(name, given)
    if name != "tints":
        return _colour(given)
    if not isinstance(given, list) or len(given) != LEVELS:
        raise PlayError(f"tints must be a list of {LEVELS} colours, from likely to surprising")
    return [_colour(each) for each in given]


def _values(text: str, file: object) -> dict[str, Any]:
    values: dict[str, Any] = {}
    for key, node in yaml_files.compose(text, file).value:
        given = yaml_files.value(node, file)
        try:
            name = known_key(key.value, ("dark", "tints", *COLOURS))
            values[name] = _value(name, given)
        except PlayError as error:
            raise yaml_files.located(file, key, error) from error
    return values


def _theme(name: str, values: dict[str, Any]) -> Theme:
    primary, background, panel = values["primary"], values["background"], values["panel"]
    variables = {f"tint-{level}": colour for level, colour in enumerate(values["tints"])}
    variables |= {"border": primary, "border-blurred": values["border"], "foreground-muted": values["muted"]}
    variables |= {"scrollbar": values["border"], "scrollbar-background": background, "footer-background": panel}
    variables |= {
        "block-cursor-foreground": background,
        "footer-key-foreground": primary,
        "text-muted": values["muted"],
    }
    named = {key: values[key] for key in ("foreground", "accent", "warning", "error", "dark")}
    return Theme(
        name, primary, primary, background=background, surface=panel, panel=panel, variables=variables, **named
    )


def load_themes() -> tuple[list[Theme], list[str]]:
    """Every theme that can be read, and what is wrong with the rest. A theme takes missing keys from a shipped one."""
    files = [file for file in resources.files("gpt2_play.themes").iterdir() if file.name.endswith(".yaml")]
    found = {file.name.removesuffix(".yaml"): _values(file.read_text("utf-8"), file.name) for file in files}
    bases = {True: found[DEFAULT], False: found["paper"]}  # by whether a theme is dark
    problems = []
    for path in sorted((config_folder() / "themes").glob("[!.]*")):
        if path.suffix.lower() in (".yaml", ".yml"):
            try:
                values = _values(read_text(path, yaml_files.SIZE_LIMIT), path)
                found[path.stem] = bases[values.get("dark", True)] | values
            except PlayError as error:
                problems.append(str(error))
    return [_theme(name, values) for name, values in sorted(found.items())], problems


@dataclass(frozen=True, eq=False)
class Inks:
    """A theme as the styles that widgets draw with."""

    text: Style
    muted: Style
    faint: Style
    primary: Style
    typed: Style
    edited: Style  # what an edited model wrote, and whatever names the edits
    accent: Style
    warning: Style
    selected: Style  # laid over another style
    cursor: Style
    tints: tuple[Style, ...]  # the same
    tint_colours: tuple[Style, ...]
    stripes: tuple[Style, ...]  # laid over tokens in turn, to tell them apart
    has_colour: bool


@functools.cache
def _inks(no_colour: bool, *colours: str) -> Inks:
    background, panel, border, foreground, muted, primary, accent, warning, *tints = colours
    ink = functools.partial(Style, bgcolor=background)
    marks = [Style(underline=level >= 3, bold=level >= 5) for level in range(LEVELS)]
    bright = (Color.parse(tint).blend(Color.parse(foreground), 0.22).hex6 for tint in tints)
    stripes = (Color.parse(background).blend(Color.parse(colour), 0.3).hex6 for colour in (primary, warning))
    return Inks(
        text=ink(color=foreground),
        muted=ink(color=muted),
        faint=ink(color=border),
        primary=ink(color=primary),
        typed=ink(
            color=Color.parse(primary).blend(Color.parse(foreground), 0.35).hex6, bold=True
        ),  # legible on any tint
        edited=ink(color=Color.parse(warning).blend(Color.parse(foreground), 0.3).hex6, italic=True),
        accent=ink(color=accent),
        warning=ink(color=warning),
        selected=Style(reverse=True) if no_colour else Style(bgcolor=panel, bold=True),
        cursor=ink(color=foreground, reverse=True, bold=True),
        tints=tuple(marks if no_colour else (Style(bgcolor=tint) for tint in tints)),
        tint_colours=tuple(ink(color=colour) for colour in bright),
        stripes=tuple(Style(bgcolor=colour) for colour in stripes),
        has_colour=not no_colour,
    )


def inks_of(node: DOMNode) -> Inks:
    """Those of the current theme, which Textual hands down as it does its own styles."""
    theme = node.app.current_theme
    named = theme.variables
    surfaces = (theme.background, theme.panel, named["border-blurred"])
    letters = (theme.foreground, named["foreground-muted"], theme.primary, theme.accent, theme.warning)
    tints = (named[f"tint-{level}"] for level in range(LEVELS))
    return _inks(node.app.no_color, *surfaces, *letters, *tints)
