import pytest
from hypothesis import given
from hypothesis import strategies as st

from gpt2_play.app.state.files.presets import Presets
from gpt2_play.app.ui import keys, themes
from gpt2_play.engine.errors import PlayError
from gpt2_play.engine.protocol.settings import Settings

HAND_EDITED = """\
# My presets – ünïcode 😀

first:   # the one I like
  Top-K: 40
  min_p: 5e-2
  stop: no

# about the second
second:
  description: Keep me
  prompt: |
    Two
    lines
  stop: [a, "\\n"]

# about the third
third: {temperature: 0.1}  # inline
"""


@pytest.fixture
def store(home):
    (home / "presets.yaml").write_text(HAND_EDITED, "utf-8")
    return Presets()


@pytest.mark.parametrize("saved", [str.encode, lambda text: text.replace("\n", "\r\n").encode("utf-8-sig")])
def test_values_mean_what_they_say_and_an_edit_touches_one_entry(store, saved):
    store.path.write_bytes(saved(HAND_EDITED))
    assert store.get("FIRST").values == {"top_k": 40, "min_p": 0.05, "stop": ("no",)}
    store.save("second", Settings(temperature=1.25))
    before, after = saved(HAND_EDITED).split(b"second:")[0], saved(HAND_EDITED).split(b'"\\n"]')[1]
    assert store.path.read_bytes().startswith(before) and store.path.read_bytes().endswith(after)
    second = store.get("second")
    assert (second.description, second.prompt, second.over(Settings())) == (
        "Keep me",
        "Two\nlines\n",
        Settings(temperature=1.25),
    )


def test_rename_and_delete(store):
    store.rename("first", "one: [/x]")
    assert store.path.read_text("utf-8") == HAND_EDITED.replace("first:", '"one: [/x]":')
    store.delete("third")
    assert store.path.read_text("utf-8").endswith('"\\n"]\n\n# about the third\n')
    with pytest.raises(PlayError, match="already have"):
        store.rename("second", "ONE: [/x]")
    with pytest.raises(PlayError, match="only your own"):
        store.delete("greedy")


names = st.text(st.characters(categories=["L", "N", "P", "S"]), min_size=1, max_size=20) | st.sampled_from(
    ["no", "1", "null", "a b"]
)


@given(names, st.text(), st.lists(st.text(min_size=1), max_size=3), st.floats(0, 100))
def test_any_settings_come_back(store, name, negative, stop, temperature):
    store.path.write_text(HAND_EDITED, "utf-8")
    settings = Settings(temperature=temperature, negative=negative, stop=tuple(stop), ignore_eos=True)
    store.save(name, settings)
    assert store.get(name).over(Settings()) == settings
    assert store.path.read_text("utf-8").startswith(HAND_EDITED)


def test_many_presets_may_share_a_value_through_aliases(store):
    store.path.write_text("a: {stop: &ends [x, y]}\n" + "".join(f"p{n}: {{stop: *ends}}\n" for n in range(2000)))
    assert store.get("p1999").values == store.get("a").values == {"stop": ("x", "y")}


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"a:\n  temprature: 1\n", "line 2: in 'a', unknown key 'temprature'; did you mean temperature"),
        (b"a:\n  top_p: 0,9\n", "line 2.*top_p must be a number"),
        (b"a:\n\ttop_p: 1\n", "line 2.*tabs"),
        (b"a: {}\nA: {}\n", "twice"),
        (b"- a\n", "key: value"),
        (b"a: [" * 100_000, "nested"),
        (b"a: &a {stop: [%s]}\n" % (b"x," * 10**5) + b"".join(b"p%d: *a\n" % n for n in range(10**4)), "aliases"),
        (b"#" * (2**20 + 1), "limit"),
        ("a: {}".encode("utf-16"), "UTF-8"),
    ],
    ids=range(9),
)
def test_a_broken_file_is_named_and_left_alone(store, content, cause):
    store.path.write_bytes(content)
    with pytest.raises(PlayError, match=f"presets.yaml.*{cause}"):
        store.save("new", Settings())
    assert store.path.read_bytes() == content


def test_an_edit_that_would_change_another_entry_is_refused(store):
    store.path.write_text(content := "a: &shared\n  top_k: 3\nb: *shared\n")
    with pytest.raises(PlayError, match="by hand"):
        store.save("a", Settings())
    assert store.path.read_text() == content


def test_one_bad_theme_does_not_stop_the_others(home):
    (home / "themes").mkdir()
    (home / "themes" / "mine.YML").write_bytes(b'\xef\xbb\xbfDark: No\r\nPrimary: "#FF0000"\r\n')
    (home / "themes" / "bad.yaml").write_text("primary: #ff0000\n")
    found, (problem,) = themes.load_themes()
    assert [theme.name for theme in found] == ["dusk", "harbour", "mine", "paper", "phosphor"]
    assert (found[2].dark, found[2].primary, found[2].background) == (False, "#FF0000", found[3].background)
    assert "bad.yaml, line 1" in problem and "quotes" in problem


def test_keys_as_people_write_them(home):
    (home / "keys.yaml").write_text("Generate: Ctrl + B, F10\nsave-preset: [S, esc]\n")
    assert keys.Keymap.load().own == {"generate": "ctrl+b,f10", "save_preset": "S,escape"}
    (home / "keys.yaml").write_text("generate: control-b\n")
    with pytest.raises(PlayError, match="line 1.*not a key"):
        keys.Keymap.load()
