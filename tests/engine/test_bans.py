"""Banned phrases, on GPT-2 and on a toy model that is quick enough to draw from many times."""

import copy
import re
from collections import Counter
from dataclasses import replace

import numpy as np
import pytest
import support
from hypothesis import example, given, settings
from hypothesis import strategies as st
from support import answer, forcing, generate, generate_rows

from gpt2_play.engine.errors import PlayError
from gpt2_play.engine.generation.phrases import Phrases, Place
from gpt2_play.engine.generation.predictor import Predictor
from gpt2_play.engine.protocol.events import Generated
from gpt2_play.engine.protocol.models import ModelRef
from gpt2_play.engine.protocol.prompts import Text, Tokens
from gpt2_play.engine.protocol.requests import Inspect, Row
from gpt2_play.engine.protocol.settings import Settings
from gpt2_play.engine.protocol.steps import Controls
from gpt2_play.engine.tokenizing.base import Tokenizer

PROMPT = "She had lived all her life in the city of New"
TOY_PIECES = [b" a", b"a", b"A", b" b", b"b", b"ab", b" ab", b"B", b" ", b"\n", b".", b"\xc3", b"\xa9", b"\x89"]
PLAIN = {"temperature": 1, "top_k": 0, "top_p": 1}


class Toy(Tokenizer):
    def encode_plain(self, text, opening):
        """The longest piece first."""
        ids, rest = [], text.encode()
        while rest:
            ids.append(TOY_PIECES.index(max(filter(rest.startswith, TOY_PIECES), key=len)))
            rest = rest.removeprefix(TOY_PIECES[ids[-1]])
        return ids


class Chain:
    """A backend whose odds depend on the last token alone."""

    description, page_bytes, notes, config = "chain", 2**20, (), None

    def __init__(self, size):
        self.table = np.full((size, 64), -1e30, np.float32)
        self.table[:, :size] = np.random.default_rng(0).normal(0, 1.5, (size, size))
        self.table[:, size - 1] = -3  # end-of-text
        self.passes = 0

    def begin(self, batch):
        self.passes += 1
        logits = self.table[[token for row in batch.tokens for token in row[len(row) - batch.wanted :]]]
        return lambda: logits

    def copy_page(self, source, target):
        pass


@pytest.fixture(scope="module")
def toy():
    loaded = copy.copy(support.engine("gpt2"))
    end = len(TOY_PIECES)
    tokenizer = Toy(name="toy", pieces=[*TOY_PIECES, b"<|b a|>"], specials={}, start=end, stops=frozenset([end]))
    loaded.model = replace(loaded.model, tokenizer=tokenizer, predictor=Predictor(Chain(end + 1)), drafter=None)
    return loaded


START = (Tokens((len(TOY_PIECES),)),)
PHRASES = st.text("aAb .é\n", min_size=1, max_size=6).filter(lambda phrase: phrase.strip(" "))
BANS = st.lists(PHRASES, min_size=1, max_size=3).map(tuple)
SAMPLERS = st.sampled_from([PLAIN, {}, {"temperature": 0}, {"top_k": 2}, {"xtc": 0.5}, {"xtc": 1}, {"cfg": 1.5}])


def pattern(phrase):
    """What the manual says that a ban means."""
    words = r"\s+".join(re.escape(word) for word in phrase.split(" ") if word)
    return re.compile(r"(?<!\w)" * phrase.startswith(" ") + words + r"(?=\W)" * phrase.endswith(" "), re.IGNORECASE)


def whole(made):
    """With a mark for end-of-text, and without a last character that is not finished."""
    return made.text + "\0" if made.finish == "eos" else made.text.removesuffix("\ufffd")


def stepped(loaded, prompt, lengths, **chosen):
    tokens = []
    for length in lengths:
        made = generate(loaded, (*prompt, Tokens(tuple(token.id for token in tokens))), max_tokens=length, **chosen)
        tokens += made.tokens
        if made.finish != "length":
            break
    return tokens


@settings(max_examples=60)
@given(BANS, SAMPLERS, st.integers(0, 999), st.lists(st.integers(1, 6), min_size=8, max_size=8))
def test_no_phrase_appears_and_any_way_of_splitting_the_run_agrees(toy, bans, sampler, seed, lengths):
    chosen = sampler | {"ban": bans, "seed": seed}
    made = generate(toy, START, max_tokens=sum(lengths), **chosen)
    assert not any(pattern(phrase).search(whole(made)) for phrase in bans)
    assert stepped(toy, START, lengths, **chosen) == made.tokens
    rows = [(START, chosen | {"seed": seed + more, "max_tokens": sum(lengths)}) for more in (1, 0, 2)]
    assert generate_rows(toy, *rows, (START, {"max_tokens": 9}))[1].tokens == made.tokens


@settings(max_examples=150)
@given(PHRASES.filter(lambda phrase: "é" not in phrase), SAMPLERS, st.integers(0, 999))
def test_the_text_is_the_same_up_to_the_token_in_which_the_phrase_began(toy, phrase, sampler, seed):
    chosen = sampler | {"seed": seed, "ignore_eos": True}
    free = generate(toy, START, max_tokens=60, **chosen)
    banned = generate(toy, START, max_tokens=30, ban=(phrase,), **chosen)
    found = pattern(phrase).search(whole(free))
    texts = [b"".join(token.piece for token in free.tokens[:count]).decode(errors="replace") for count in range(1, 31)]
    before = sum(not found or len(text) <= found.start() for text in texts)
    assert banned.ids[:before] == free.ids[:before]
    assert before == 30 or banned.ids[before] != free.ids[before]


@settings(max_examples=150)
@given(BANS, st.lists(st.integers(0, 999), min_size=12, max_size=12))
def test_no_phrase_appears_across_runs_with_different_seeds(toy, bans, seeds):
    ids = []
    for seed in seeds:
        ids += generate(toy, (*START, Tokens(tuple(ids))), ban=bans, seed=seed, max_tokens=2, ignore_eos=True).ids
    text = b"".join(TOY_PIECES[token] for token in ids).decode(errors="replace").removesuffix("\ufffd")
    assert not any(pattern(phrase).search(text) for phrase in bans)


@pytest.mark.parametrize("sampler", [PLAIN, {"top_k": 4}, PLAIN | {"xtc": 0.5}], ids=str)
def test_the_sampled_odds_say_how_often_a_token_comes(toy, sampler):
    """They vary with the seed, whose later noise decides which tokens lead into a phrase."""
    prompt, draws = (Tokens((0,)),), 1500
    chosen = sampler | {"ban": (".", "b a", "aa"), "max_tokens": 1}
    expected, counts, varieties = Counter(), Counter(), set()
    for seed in range(draws):
        listed = answer(toy, Inspect(ModelRef(), prompt, Settings(seed=seed, **chosen))).alternatives
        odds = {each.id: each.sampled for each in listed}
        (token,) = generate(toy, prompt, seed=seed, **chosen).tokens
        assert sum(odds.values()) == pytest.approx(1, abs=1e-5) and token.sampled in (None, odds[token.id])
        expected.update(odds)
        counts[token.id] += 1
        varieties.add(tuple(odds.values()))
    assert len(varieties) > 1 and all(expected[token] for token in counts)
    assert sum((counts[token] - share) ** 2 / share for token, share in expected.items() if share > 5) < 36  # p < 0.001


@given(st.lists(st.sampled_from(["ß", "SS", "É", "é", "’", "'", "猫", "x", " "]), max_size=8).map("".join), st.data())
@example("Straße", None)
def test_case_and_apostrophes_are_folded_wherever_the_bytes_are_split(gpt2, text, data):
    tokenizer = gpt2.model.tokenizer
    phrase = data.draw(st.sampled_from(["ss", "É", "x'", "é’", "猫x"])) if data else "STRASSE"
    phrases, place = Phrases(tokenizer, (phrase,)), Place()
    for byte in text.encode():
        place = place and phrases.advance(place, tokenizer.pieces.index(bytes([byte])))
    assert (place is None) == (phrase.casefold().replace("’", "'") in text.casefold().replace("’", "'"))


def test_a_dead_end_ends_the_row_and_no_other(toy):
    everything = ("a", "b", ".", "\n", "é", "\ufffd")
    stuck = {"ban": everything, "bias": (" =ban",), "ignore_eos": True}
    only_biases = {"bias": tuple("".join(f"\\x{byte:02x}" for byte in piece) + "=ban" for piece in TOY_PIECES)}
    rows = [stuck, stuck | PLAIN, only_biases | PLAIN | {"ignore_eos": True}, {"ignore_eos": True}]
    made = generate_rows(toy, *((START, row | {"max_tokens": 9}) for row in rows))
    assert [(each.finish, len(each.ids)) for each in made] == [("ban", 0)] * 3 + [("length", 9)]
    assert generate(toy, START, **stuck | {"ignore_eos": False}).finish == "eos"
    inspected = answer(toy, Inspect(ModelRef(), START, Settings(seed=0, **stuck)))
    assert inspected.kept == 0 and {each.cut for each in inspected.alternatives} == {"ban", "ignore-eos"}


def test_looking_ahead_gives_up_on_endless_white_space_and_the_phrase_is_still_cut(gpt2):
    a, line, b = (gpt2.model.tokenizer.pieces.index(piece) for piece in (b"a", b"\n", b"b"))
    made = generate(forcing([a, *[line] * 40, b]), "x", ban=("a b",), max_tokens=42)
    assert made.ids[:9] == [a, *[line] * 8] and not pattern("a b").search(made.text)


def test_a_batch_looks_ahead_in_passes_that_it_shares(toy):
    backend = toy.model.predictor.backend
    toy.model.predictor.forget()
    before = backend.passes
    generate_rows(toy, *((START, {"seed": seed, "ban": ("b.",), "ignore_eos": True}) for seed in range(8)))
    assert backend.passes - before < 3 * 200  # each row alone takes more than 200


def test_a_ban_that_is_added_in_mid_stream_holds_from_the_next_token(toy):
    controls, free = Controls(), Settings(seed=3, max_tokens=80, ignore_eos=True)
    made = []
    for events in toy.generate({0: Row(ModelRef(), START, free)}, controls, 0.0):
        made += [event.token.piece for event in events if isinstance(event, Generated)]
        controls.settings = {0: replace(free, ban=("b",))} if len(made) >= 40 else {}
    assert b"b" in b"".join(made[:40]).lower() and b"b" not in b"".join(made[40:]).lower() and len(made) == 80


def test_a_ban_that_is_never_met_changes_no_token_or_number(gpt2):
    for sampler in ({}, PLAIN, {"temperature": 0}):
        chosen = sampler | {"seed": 2, "max_tokens": 20}
        banned = generate(gpt2, PROMPT, ban=("purple elephant", "shivers down her spine"), **chosen)
        assert banned.tokens == generate(gpt2, PROMPT, **chosen).tokens


@pytest.mark.parametrize("more", [{}, {"cfg": 1.5, "negative": "a cat"}, {"off": ("9.9",), "dry": 0.8}], ids=str)
def test_gpt2_goes_back_to_where_the_phrase_began_even_if_the_length_ends_inside_it(gpt2, more):
    prompt, chosen = "The Statue of Liberty stands in the harbor of", more | {"temperature": 0}
    assert generate(gpt2, prompt, max_tokens=2, **chosen).text == " New York"
    made = generate(gpt2, prompt, ban=("NEW york",), max_tokens=6, **chosen)
    assert made.tokens[0].piece != b" New" and made.tokens[0].sampled == 1
    gpt2.model.predictor.forget()
    assert stepped(gpt2, (Text(prompt),), [1] * 6, ban=("NEW york",), **chosen) == made.tokens


def test_a_phrase_that_the_prompt_began_is_not_finished_and_one_that_it_holds_is_let_be(gpt2):
    assert generate(gpt2, PROMPT, temperature=0, max_tokens=1).text == " York"
    assert generate(gpt2, PROMPT, temperature=0, max_tokens=1, ban=("new york",)).text == " Orleans"
    assert generate(gpt2, PROMPT, temperature=0, max_tokens=1, ban=(" new ", "city")).text == " York"


def test_stop_strings_and_end_of_text_are_left_alone(gpt2):
    stopped = generate(gpt2, PROMPT, temperature=0, ban=("york",), stop=("leans",))
    assert (stopped.text, stopped.finish) == (" Or", "stop")
    assert generate(forcing([64, 50256]), "x", ban=("end", "<")).finish == "eos"


def test_a_ban_on_every_letter_leaves_other_things_to_write(gpt2):
    made = generate(gpt2, PROMPT, ban=tuple("abcdefghijklmnopqrstuvwxyz"), max_tokens=12, temperature=0)
    assert made.finish == "length" and not re.search("[a-z]", made.text.lower())


def test_the_table_says_what_is_cut_and_has_no_sampled_odds_where_they_cannot_be_known(gpt2):
    def listed(**chosen):
        prompt = (Text("The Statue of Liberty stands in the harbor of"),)
        query = Inspect(ModelRef(), prompt, Settings(ban=("new york", "manhattan"), temperature=0.3, top_p=1, **chosen))
        return {each.piece: each for each in answer(gpt2, query).alternatives}

    seeded, unseeded = listed(seed=1), listed()
    assert (seeded[b" New"].cut, seeded[b" New"].sampled, seeded[b" Manhattan"].cut) == ("ban", 0, "ban")
    assert sum(each.sampled for each in seeded.values()) == pytest.approx(1, abs=1e-5)
    assert (unseeded[b" New"].cut, unseeded[b" New"].sampled, unseeded[b" Manhattan"].cut) == (None, None, "ban")


@pytest.mark.parametrize("bad", ["  ", "x" * 201, list(map(str, range(2001))), 5], ids=lambda bad: str(bad)[:5])
def test_bad_bans_are_refused_by_name(bad):
    with pytest.raises(PlayError, match=r"^ban "):
        Settings().changed({"ban": bad})
