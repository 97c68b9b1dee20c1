"""The numbers and offsets of items that are scored each by itself."""

import math
import random

import numpy as np
import pytest
import support
import variations
from hypothesis import given, settings
from hypothesis import strategies as st
from support import PROSE

import gpt2_play
from gpt2_play.engine.analysis.offsets import Offsets

SENTENCES = ["The keys are here.", "Él está aquí,  ¿no?", "猫が好きです 👨‍👩‍👧 ok", "a", PROSE[:420].strip()]


@pytest.mark.parametrize("name", ["gpt2", "smollm2"])
@pytest.mark.parametrize("context", ["", "It was late."])
def test_scores_are_those_of_transformers(name, context):
    oracle, tokenizer = support.oracle(name)
    model = support.model(name)
    rows = {by: model.score(SENTENCES, by=by, context=context) for by in ("item", "word", "token")}
    before = [tokenizer.bos_token_id, *tokenizer(context).input_ids]
    for number, text in enumerate(SENTENCES):
        own = tokenizer(" " + text if context else text).input_ids
        logprobs = support.log_softmax(support.oracle_logits(oracle, before + own))[len(before) - 1 :]
        (item,), words, tokens = ([row for row in rows[by] if row["item"] == number] for by in rows)
        assert [row["token_id"] for row in tokens] == own
        errors = np.array([row["logprob"] for row in tokens]) - logprobs[range(len(own)), own]
        assert abs(errors).max() < 0.15 and abs(errors).mean() < 0.03
        assert [row["text"] for row in words] == text.split()
        for parts in (words, tokens):
            assert sum(row["logprob"] for row in parts) == pytest.approx(item["logprob"])
        assert item["bits"] == pytest.approx(-item["logprob"] / math.log(2))


def test_the_surprisals_that_minicons_publishes():
    first, *others = support.model("gpt2").score("The sketch of those trucks hasn't", by="word", bos=False)
    assert first["bits"] is None
    assert [row["bits"] for row in others] == pytest.approx([15.696, 3.622, 9.613, 12.930, 12.526], abs=0.03)


def test_the_end_of_a_word_is_charged_to_it():
    oracle, tokenizer = support.oracle("gpt2")
    ids = [50256, *tokenizer("The mat ron hasn't").input_ids]  # The, mat, r, on, hasn, 't
    probs = np.exp(support.log_softmax(support.oracle_logits(oracle, ids)))
    ends_a_word = [tokenizer.decode([token])[:1].isspace() or token == 50256 for token in range(50257)]
    ends, chosen = probs[:, ends_a_word].sum(1), probs[range(6), ids[1:]]
    expected = [
        chosen[0] * ends[1],
        chosen[1] * ends[2] / ends[1],
        chosen[2] * chosen[3] * ends[4] / ends[2],
        chosen[4] * chosen[5] * ends[6] / ends[4],
    ]
    rows = support.model("gpt2").score("The mat ron hasn't", by="word")
    assert [row["bits_word_end"] for row in rows] == pytest.approx(-np.log2(expected), abs=0.06)


def test_an_item_s_numbers_do_not_depend_on_its_neighbours(tiny):
    chance = random.Random(0)
    texts = [
        "x" + PROSE[(at := chance.randrange(900)) : at + chance.choice([1, 5, 62, 63, 64, 95, 250])] for _ in range(60)
    ]
    model = support.model(tiny)

    def scores(texts):
        rows = model.score(texts, by="word")
        return [[row | {"item": 0} for row in rows if row["item"] == number] for number in range(len(texts))]

    together = scores(texts)
    assert together == [scores([text])[0] for text in texts] == scores(texts[::-1])[::-1]
    on_torch = [row["logprob"] for row in support.model(tiny, support.TORCH).score(texts)]
    assert on_torch == pytest.approx([row["logprob"] for row in model.score(texts)], rel=1e-3)


def test_an_item_past_the_context_is_scored_as_a_file_is(tiny, tmp_path):
    (path := tmp_path / "text").write_text(text := PROSE[:400], "utf-8")
    model = support.model(tiny)
    of_file = [token.logprob for part in model.score_file(path, bos=True) for token in part.tokens]
    of_item = [row["logprob"] for row in model.score(text, by="token")]
    assert len(of_item) == len(of_file) > 3 * 96 and of_item == of_file


LETTERS = [
    "a",
    "the",
    " ",
    "  ",
    "\n",
    "\t",
    "é",
    "e\u0301",
    "猫",
    "👨‍👩‍👧",
    "\xa0",
    "\u3000",
    "שלום",
    "क्षि",
    "ﬁ",
    "İ",
    ".",
]
TEXTS = st.lists(st.sampled_from(LETTERS), min_size=1, max_size=12).map("".join).filter(str.strip)


def assert_placed(model, text, context):
    tokens, words = (model.score(text, by=by, context=context) for by in ("token", "word"))
    assert all(row["text"] == text[row["start"] : row["end"]] for row in tokens + words)
    assert "".join(row["text"] for row in tokens) == text
    assert [word for row in words for word in row["text"].split()] == text.split()
    assert sum(row["tokens"] for row in words) == len(tokens)
    return words


@settings(max_examples=60)
@given(TEXTS, st.sampled_from(["", "So", "So ", "猫"]))
def test_offsets_are_right_in_any_script(text, context):
    assert_placed(support.model("gpt2"), text, context)


def test_offsets_are_those_of_the_text_and_not_of_what_a_tokenizer_makes_of_it(tmp_path):
    from tokenizers import normalizers

    built = variations.byte_level(add_prefix_space=True)
    built.normalizer = normalizers.Sequence([normalizers.NFKC(), normalizers.Lowercase()])
    support.random_gpt2(vocab_size=built.get_vocab_size(), bos_token_id=0, eos_token_id=0).save_pretrained(tmp_path)
    built.save(str(tmp_path / "tokenizer.json"))
    (tmp_path / "tokenizer_config.json").write_text('{"tokenizer_class": "TokenizersBackend"}')
    model, chance = gpt2_play.load(tmp_path), random.Random(0)
    for _ in range(100):
        text = " ".join(chance.choices(["Cafe\u0301", "ﬁne", "İ", "½", "猫", "A"], k=5))
        assert len(assert_placed(model, text, chance.choice(["", "So"]))) == 5


def test_a_token_that_spans_a_space_joins_its_words():
    words = Offsets("in New York now ", [b"in", b" New York", b" now", b" "]).words()
    assert words == [(0, 2, range(1)), (3, 11, range(1, 2)), (12, 15, range(2, 4))]


def test_a_text_that_cannot_be_scored_costs_no_other(tiny, capsys):
    rows = support.model(tiny).score(["ab", "", float("nan"), "a\udcff", "cd"])
    assert (
        [row["logprob"] is None for row in rows] == ["error" in row for row in rows] == [False, True, True, True, False]
    )
    assert "Item 2 is not scored: it is float" in capsys.readouterr().err
