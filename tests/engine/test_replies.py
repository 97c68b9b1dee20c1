"""Reading a server's chunks: its numbers, its ranks, and its names for tokens."""

import itertools
import math
import re

import pytest
import tokenizers
from hypothesis import given
from hypothesis import strategies as st

from gpt2_play.engine.checkpoints import hub
from gpt2_play.engine.errors import quiet
from gpt2_play.engine.remote import ollama_replies
from gpt2_play.engine.remote.replies import ASKED_ALTERNATIVES, parse, with_marked_thoughts

JUNK = st.one_of(st.floats(), st.integers(), st.sampled_from([None, True, "1", [], {}, 10**400, -3.4e38, 2e-6]))
ENTRIES = st.fixed_dictionaries({"token": st.text(max_size=2), "id": JUNK, "logprob": JUNK, "bytes": JUNK})


def tokens_of(text, logprobs):
    return parse({"choices": [{"text": text, "logprobs": logprobs}]}).tokens


def echoed(text, names):
    return [token.piece for token in tokens_of(text, {"tokens": names, "token_logprobs": [-1] * len(names)})]


@given(ENTRIES, st.lists(ENTRIES, max_size=13))
def test_no_impossible_number_gets_through(own, top):
    by_name = {each["token"]: each["logprob"] for each in top}
    for logprobs in (
        {"content": [own | {"top_logprobs": top}]},
        {"tokens": [own["token"]], "token_logprobs": [own["logprob"]], "top_logprobs": [by_name]},
    ):
        (token,) = tokens_of("text", logprobs)
        assert token.piece == b"text" and (token.logprob is not None or token.rank is None)
        for each in (token, *token.top):
            assert each.id is None or (type(each.id) is int and 0 <= each.id < 2**31)
            assert (each is token and each.logprob is None) or -9999 < each.logprob <= 0


def test_the_zero_that_stands_for_no_odds_is_not_shown_as_certainty():
    (token,) = tokens_of("a", {"content": [{"token": "a", "logprob": 0.0, "top_logprobs": []}]})
    assert (token.logprob, token.rank) == (None, None)


@given(st.lists(st.tuples(st.text("abc", max_size=3), st.integers(1, 1000)), min_size=1, max_size=30), st.data())
def test_a_rank_is_true_even_where_tokens_share_a_name(vocabulary, data):
    total = sum(weight for _, weight in vocabulary)
    ranked = [(name, math.log(weight / total)) for name, weight in sorted(vocabulary, key=lambda each: -each[1])]
    drawn = data.draw(st.integers(0, len(ranked) - 1))
    name, logprob = ranked[drawn]
    top = dict(ranked[each] for each in dict.fromkeys([drawn, *range(min(ASKED_ALTERNATIVES, len(ranked)))]))
    (token,) = tokens_of(name, {"tokens": [name], "token_logprobs": [logprob], "top_logprobs": [top]})
    assert token.rank in (None, 1 + sum(other > logprob for _, other in ranked))


@pytest.mark.parametrize(
    ("text", "names", "pieces"),
    [
        ("Hello big world", ["<s>", " Hello", " big", " world"], ["", "Hello", " big", " world"]),
        ("Hello big world", ["<s>", "Hello", "big", "world"], ["", "Hello", " big", " world"]),
        ("12 a", ["<s>", " ", "1", "2", " a"], ["", "", "1", "2", " a"]),
        ("a 😀 b c", [" a", " ", "", "", "", "😀", " b", " c"], ["a", " ", "", "", "", "😀", " b", " c"]),
        ("a 😀 b c", ["a", " \ufffd", "\ufffd", " b", " c"], ["a", "", " 😀", " b", " c"]),
    ],
)
def test_an_echo_is_aligned(text, names, pieces):
    assert echoed(text, names) == [piece.encode() for piece in pieces]


@pytest.fixture(scope="module")
def tokenizer():
    return tokenizers.Tokenizer.from_file(str(hub.locate("gpt2", quiet) / "tokenizer.json"))


@given(st.lists(st.sampled_from(["the", " ", " cat", "é", "你好", "😀", "\n", "12", "."]), min_size=1, max_size=12))
def test_every_whole_token_of_a_real_tokenizer_gets_its_own_text(tokenizer, words):
    text = "".join(words)
    names = [tokenizer.decode([token]) for token in tokenizer.encode(text).ids]
    pieces = echoed(text, names)
    assert b"".join(pieces) == text.encode()
    assert all(piece == name.encode() for piece, name in zip(pieces, names, strict=True) if "\ufffd" not in name)


@given(st.text("a é你😀\ufffd.*", min_size=1, max_size=8), st.data())
def test_ollamas_tokens_get_their_own_bytes_however_a_text_is_cut(text, data):
    whole = text.encode()
    cuts = sorted({0, len(whole), *data.draw(st.lists(st.integers(0, len(whole))))})
    pieces = [whole[start:end] for start, end in itertools.pairwise(cuts)]
    # Go writes one U+FFFD for each byte that is not in a whole character.
    names = [re.sub("[\udc80-\udcff]", "\ufffd", piece.decode(errors="surrogateescape")) for piece in pieces]
    line = {"response": text, "logprobs": [{"token": name, "logprob": -1} for name in names]}
    tokens = ollama_replies.parse(line).tokens
    assert b"".join(token.piece for token in tokens) == whole
    if "\ufffd" not in text:
        assert [(token.piece, token.logprob) for token in tokens] == [(piece, -1) for piece in pieces]


def test_a_replacement_character_that_ollama_wrote_is_one_token():
    line = {"response": "\ufffd", "logprobs": [{"token": "\ufffd", "logprob": -1}]}
    assert [token[1:3] for token in ollama_replies.parse(line).tokens] == [("\ufffd".encode(), -1)]


@pytest.mark.parametrize(
    ("deltas", "is_begun", "text"),
    [
        ([{"reasoning": "a"}, {}, {"reasoning": "b"}, {"content": "c"}, {"content": "d"}], False, "(ab)cd"),
        ([{"reasoning_content": "a", "content": "b"}, {"content": "c"}], False, "(a)bc"),
        ([{"reasoning": "a"}, {"content": "b"}], True, "a)b"),
        ([{"content": "a"}, {"content": "b"}], False, "ab"),
    ],
)
def test_thoughts_that_come_apart_get_their_marks_back(deltas, is_begun, text):
    chunks = with_marked_thoughts((parse({"choices": [{"delta": each}]}) for each in deltas), is_begun)
    joined = b"".join(token.piece for chunk in chunks for token in chunk.tokens).decode()
    assert joined == text.replace("(", "<think>\n").replace(")", "</think>\n\n")
