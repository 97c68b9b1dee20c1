"""Chat templates: what messages and replies keep, and what a template may do. `test_differential.py` has their ids."""

import json
import time

import pytest
import variations
from hypothesis import given
from hypothesis import strategies as st

from gpt2_play.engine.errors import PlayError
from gpt2_play.engine.generation import templates
from gpt2_play.engine.generation.chat import encode_chat
from gpt2_play.engine.tokenizing import files


def each_message(content):
    return "{% for m in messages %}" + content + "{% endfor %}<end>"


def reading(folder, built, **config):
    built.save(str(folder / "tokenizer.json"))
    (folder / "tokenizer_config.json").write_text(json.dumps(config))
    return files.read(folder)


@pytest.fixture(scope="module")
def tokenizer(tmp_path_factory):
    built = variations.byte_level()
    built.add_special_tokens(["<end>", "</think>"])
    return reading(tmp_path_factory.mktemp("chat"), built, eos_token="<end>")


def chat(tokenizer, template, *bodies):
    tokenizer.chat_template = template
    return encode_chat(tokenizer, [(("user", "assistant")[place % 2], body) for place, body in enumerate(bodies)])


def letter_by_letter(tokenizer, text):
    """Ids that encoding the text would not give."""
    return [token for letter in text for token in tokenizer.encode(letter)]


def holds(ids, part):
    return any(ids[place : place + len(part)] == part for place in range(len(ids)))


@pytest.mark.parametrize(
    "content",
    [
        "{{ m.content }}",
        "{{ m.content | trim | lower }}",
        "{{ m.content.replace('x', '') }}",
        "{{ m.content.split('</think>')[-1] }}",
        "{{ m.content.replace('</think>', '') }}",
        "{{ m.content[m.content.find('<end>'):] }}",
    ],
)
@given(
    st.lists(
        st.lists(st.sampled_from(["<end>", "<en", "d>", "<END>", "x", " ", "</think>", "\ufdd0"])).map("".join),
        min_size=1,
        max_size=3,
    )
)
def test_no_message_makes_a_special_token_however_it_is_cut_and_joined(tokenizer, content, messages):
    try:
        ids = chat(tokenizer, each_message(content), *messages)
    except PlayError as error:
        assert "<" in content and "special token" in str(error)
    else:
        assert [token for token in ids if token in tokenizer.special_ids] == [tokenizer.specials["<end>"]]


def test_thoughts_go_while_a_typed_special_token_stays_text(tokenizer):
    ids = chat(tokenizer, variations.THINKING, "a<end>", "hm</think>b<end>", "</think>")
    text = b"".join(tokenizer.spell(ids)).decode()
    assert text == "<|user|>\na<end><end>\n<|assistant|>\nb<end><end>\n<|user|>\n</think><end>\n<|assistant|>"
    assert [token for token in ids if token in tokenizer.special_ids] == [tokenizer.specials["<end>"]] * 3


def test_a_reply_keeps_its_ids_unless_the_template_rewrites_it(tokenizer):
    plain, broken = letter_by_letter(tokenizer, "the the"), letter_by_letter(tokenizer, "é")[:1]
    thought = [*letter_by_letter(tokenizer, "hm"), tokenizer.specials["</think>"], *letter_by_letter(tokenizer, "12")]
    bodies = ("the the", plain, "b", thought, "c", plain + broken, "d")
    ids = chat(tokenizer, variations.THINKING, *bodies)
    assert holds(ids, plain + broken) and holds(ids, [*plain, tokenizer.specials["<end>"]])
    assert holds(ids, tokenizer.encode("<|user|>\nthe the")) and holds(ids, tokenizer.encode("<|assistant|>\n12"))
    assert b"hm" not in b"".join(tokenizer.spell(ids))
    assert holds(chat(tokenizer, each_message("{{ m.content }}"), *bodies), thought)
    spaced = letter_by_letter(tokenizer, " the ")
    assert chat(tokenizer, each_message("{{ m.content | trim }}"), "", spaced)[:-1] == tokenizer.encode("the")


@pytest.mark.parametrize(("legacy", "expected"), [(True, b"<s> a</s> b"), (False, b"<s>a</s>b")])
def test_sentencepiece_around_special_tokens(tmp_path, legacy, expected):
    read = reading(tmp_path, variations.sentence_piece("normalizer"), tokenizer_class="LlamaTokenizer", legacy=legacy)
    template = "<s>{{ messages[0].content }}</s>{{ messages[1].content }}"
    assert b"".join(read.pieces[token] for token in chat(read, template, "a", "b")) == expected
    assert b"".join(read.pieces[token] for token in chat(read, template, "a", "b<s>")) == expected + b"<s>"


@pytest.mark.parametrize(
    ("template", "cause"),
    [
        ("{{ messages.__class__.__mro__[1] }}", "unsafe"),
        ("{{ messages.append(1) }}", "unsafe"),
        ("{{ dict.update(messages[0], content='x') }}", "update"),
        ("{{ namespace(__html__=lipsum) | e }}", "unsafe"),
        ("{% include 'other' %}", "failed"),
        ("{% if %}", "TemplateSyntaxError"),
        ("{{ raise_exception('roles must alternate') }}", "refuses the conversation: roles must alternate"),
        ("{% for a in range(99999) %}{% for b in range(99999) %}{% endfor %}{% endfor %}", "longer than the limit"),
        ("{{ 'a' * 2000000 }}", "more than the limit"),
    ],
)
def test_a_template_keeps_to_its_sandbox_and_limits(tokenizer, template, cause, monkeypatch):
    if "range" in template:
        monkeypatch.setattr(templates, "SECONDS_LIMIT", 0.3)
    began = time.monotonic()
    with pytest.raises(PlayError, match=cause):
        chat(tokenizer, template, "Hi")
    assert time.monotonic() - began < 4
    monkeypatch.undo()
    assert chat(tokenizer, "<end>", "Hi") == [tokenizer.specials["<end>"]]


def test_a_template_keeps_to_its_memory(tokenizer, monkeypatch):
    monkeypatch.setattr(templates, "MEMORY_LIMIT", 64 * 2**20)
    with pytest.raises(PlayError, match="more memory than the limit"):
        chat(tokenizer, "{{ ('a' * 300000000).upper() | length }}", "Hi")
