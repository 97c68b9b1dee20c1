"""Drafting changes nothing but the time, and is done only as far as it pays."""

import itertools
import random
from dataclasses import replace

import numpy as np
import pytest
import support
from hypothesis import given, settings
from hypothesis import strategies as st
from support import CPU, PROSE

import gpt2_play
from gpt2_play.engine.backends.base import Batch, RunnerUp
from gpt2_play.engine.backends.cpu.rough import RoughBackend
from gpt2_play.engine.generation import draft_ledger, drafters
from gpt2_play.engine.generation.draft_costs import Costs, Shape
from gpt2_play.engine.generation.draft_ledger import Ledger
from gpt2_play.engine.generation.kv_cache import KvCache, Reading
from gpt2_play.engine.loading import drafter as loading
from gpt2_play.engine.protocol.events import Finished, Generated, Held, Started
from gpt2_play.engine.protocol.prompts import Notes, Text, Tokens, with_notes
from gpt2_play.engine.protocol.requests import Row
from gpt2_play.engine.protocol.settings import Settings
from gpt2_play.engine.protocol.steps import Controls

OFF = replace(CPU, draft="off")
LONG = {"seed": 1, "max_tokens": 60, "ignore_eos": True}


class Eager(Ledger):
    """Its prices are low, and do not depend on the clock."""

    def prices(self):
        return Costs(step=0.2, row=0.02, tile=0.02)


@pytest.fixture(scope="module")
def folders(tmp_path_factory):
    """Two models, with contexts of 96 and 200. Their siblings have the same weights, and one has a shorter context."""
    models = {"gpt2": support.random_gpt2(), "llama": support.random_llama()}
    models |= {"small gpt2": models["gpt2"], "small llama": support.random_llama(max_position_embeddings=150)}
    return {name: support.save(model, tmp_path_factory.mktemp("model")) for name, model in models.items()}


@pytest.fixture(scope="module", params=itertools.product(["gpt2", "llama"], ["self", "sibling"]), ids="-".join)
def pair(request, folders):
    """A model without drafting, and with it."""
    family, kind = request.param
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(drafters, "Ledger", Eager)
        patch.setattr(loading, "_is_worth_a_copy", lambda _: True)
        draft = "auto" if kind == "self" else str(folders[f"small {family}"])
        return support.load(folders[family], OFF), support.load(folders[family], replace(CPU, draft=draft))


def counting_passes(runner, monkeypatch):
    backend, batches = runner.model.predictor.backend, []
    begin = backend.begin
    monkeypatch.setattr(backend, "begin", lambda batch: batches.append(batch) or begin(batch))
    return batches


def timeless(event):
    if isinstance(event, Held):
        return replace(event, tokens=tuple(map(timeless, event.tokens)))
    if isinstance(event, Started):
        return replace(event, info=None)
    return replace(event, timing=None) if isinstance(event, Generated | Finished) else event


CHANGES = st.fixed_dictionaries(
    {},
    optional={
        "temperature": st.sampled_from([0, 0.4, 1.5]),
        "top_k": st.sampled_from([0, 2, 200]),
        "cfg": st.just(1.5),
        "negative": st.sampled_from(["no", PROSE[:60]]),
        "presence_penalty": st.just(0.5),
        "ban": st.just(("ab", "e", "Z.")),
        "bias": st.just(("a=4", "b=4", "e=3", "x=ban")),
        "dry": st.just(0.8),
        "xtc": st.just(0.5),
        "stop": st.just(("abe", "bbb")),
        "ignore_eos": st.booleans(),
        "off": st.sampled_from([("1.0",), ("0.mlp",)]),
        "toward": st.just(("warm",)),
    },
).map(lambda changes: changes | {"away": ("cold",)} if "toward" in changes else changes)
JOBS = st.fixed_dictionaries(
    {
        "prompt": st.sampled_from([1, 2, 40, 62, 90, 190]).map(lambda length: PROSE[:length]),
        "notes": st.sampled_from([Notes("", ""), Notes("", ""), Notes("Pinned.", "Near the end.")]),
        "lengths": st.sampled_from([[70], [70], [9], [5, 40], [30, 30, 45]]),  # of its samples
        "seed": st.integers(0, 2),
        "changes": CHANGES,
        "sliders": st.dictionaries(st.integers(2, 40), CHANGES, max_size=2),  # by step
        "cancelled_at": st.none() | st.integers(3, 40),
        "turn": st.sampled_from([1, 3, 1000]),  # steps before the next job's turn
    }
)


def steps_of(runner, job):
    """The steps of a job, and then of one that goes on from its text, and so shows what the first left cached."""
    base = Settings(seed=job["seed"]).changed(job["changes"])
    prompt, controls, made = with_notes((Text(job["prompt"]),), job["notes"]), Controls(), []
    rows = {
        number: Row(runner.info.model, prompt, replace(base.seeded(number), max_tokens=length))
        for number, length in enumerate(job["lengths"])
    }
    for count, step in enumerate(itertools.islice(runner.generate(rows, controls, 0.0), job["cancelled_at"])):
        made += [event.token.id for event in step if isinstance(event, Generated) and event.row == 0]
        if count in job["sliders"]:
            controls.settings = {number: row.settings.changed(job["sliders"][count]) for number, row in rows.items()}
        yield step
    sequel = Row(runner.info.model, (*prompt, Tokens(tuple(made))), replace(base, max_tokens=6))
    yield from runner.generate({0: sequel}, Controls(), 0.0)


def in_turns(runner, jobs):
    runner.forget()
    running, seen = [(steps_of(runner, job), job["turn"]) for job in jobs], []
    while running:
        steps, turn = running.pop(0)
        if taken := [list(map(timeless, step)) for step in itertools.islice(steps, turn)]:
            running.append((steps, turn))
            seen += taken
    return seen


@settings(max_examples=25)
@given(st.lists(JOBS, min_size=1, max_size=3))
def test_every_step_has_the_events_that_it_has_without_drafting(pair, jobs):
    plain, drafting = pair
    assert in_turns(drafting, jobs) == in_turns(plain, jobs)


@pytest.mark.parametrize("changes", [{}, {"cfg": 1.5}, {"off": ("1.0",)}, {"dry": 0.8, "xtc": 0.5}, {"temperature": 0}])
def test_most_tokens_need_no_pass_of_their_own_and_no_page_is_copied(pair, changes, monkeypatch):
    _, drafting = pair
    drafting.forget()
    drafting.model.drafter.ledger = Eager()
    batches = counting_passes(drafting, monkeypatch)
    monkeypatch.setattr(drafting.model.predictor.backend, "copy_page", None)
    assert len(support.generate(drafting, "Once upon", **LONG | changes).ids) == 60
    assert len(batches) < 52
    assert len(batches[1].tokens[0]) == 1 or changes  # which begins before the first token is let out


def test_a_text_that_is_made_again_is_its_own_draft(pair, monkeypatch):
    _, drafting = pair
    first = support.generate(drafting, "Again", **LONG)
    support.generate(drafting, "Something else", **LONG)  # so that the first's logits are gone
    batches = counting_passes(drafting, monkeypatch)
    assert support.generate(drafting, "Again", **LONG).tokens == first.tokens
    assert len(batches) < 15


def test_guesses_are_not_held_and_last_only_until_their_slots_are_claimed_for_others():
    cache = KvCache(support.Scripted([], 0))
    cache.claim(Reading((1, 2)))
    cache.note_guesses(Reading((1, 2)), (3, 4, 5))
    assert (cache.held(Reading((1, 2, 3, 4, 9))), cache.written(Reading((1, 2, 3, 4, 9)))) == (2, 4)
    cache.claim(Reading((1, 2, 3)))
    assert [cache.written(Reading(ids)) for ids in ((1, 2, 3, 4, 5), (1, 2, 4))] == [5, 2]
    cache.claim(Reading((1, 2, 3, 9)))
    assert [cache.written(Reading(ids)) for ids in ((1, 2, 3, 4), (1, 2, 3, 9, 5))] == [3, 4]


def test_runners_up_have_the_bits_of_passes_of_their_own_and_leave_the_cache_alone(folders):
    backend = support.load(folders["llama"], OFF).model.predictor.backend
    texts, pages = [[5, 6, 7, 8, 9, 10], [1, 2, 3, 4, 9, 10]], [[0], [1]]

    def alone(ids):
        return backend.begin(Batch([ids], [0], [[2]], 1))()[0]

    backend.begin(Batch([text[:2] for text in texts], [0, 0], pages, 0))()
    runners_up = [RunnerUp(1, 20), RunnerUp(3, 30)]
    logits = backend.begin(Batch([text[2:] for text in texts], [2, 2], pages, 4, runners_up=runners_up))()
    expected = [alone(text[:end]) for text in texts for end in range(3, 7)]
    expected += [alone([*text[: 2 + offset], token]) for offset, token in runners_up for text in texts]
    assert np.array_equal(logits, expected)
    assert np.array_equal(backend.begin(Batch([[11]], [6], pages[:1], 1))()[0], alone([*texts[0], 11]))


def test_a_drafter_whose_logits_are_not_numbers_spoils_nothing(pair, monkeypatch):
    plain, drafting = pair
    broken = np.full(320, np.nan, np.float32)
    monkeypatch.setattr(drafters.Sketch, "logits_after", lambda *_: [broken])
    assert support.generate(drafting, "NaN", **LONG).tokens == support.generate(plain, "NaN", **LONG).tokens


def test_gpt2_drafts_for_itself_by_default_but_not_before_its_first_token(monkeypatch):
    monkeypatch.setattr(drafters, "Ledger", Eager)
    drafting, built = support.load("distilgpt2"), []
    build = drafting.model.drafter._build
    drafting.model.drafter._build = lambda: built.append(len(made)) or build()
    batches, made = counting_passes(drafting, monkeypatch), []
    made.extend(gpt2_play.Model(drafting).stream("The tide", **LONG))
    assert built == [1] and len(batches) < 30
    assert made == list(support.model("distilgpt2", OFF).stream("The tide", **LONG))


def shape_of(rows):
    return Shape(rows, rows // 4)


def simulated_gain(ledger, chance, costs, rounds, noise):
    """Tokens for the time of a plain pass, on a machine whose speed drifts and which sometimes stalls."""
    tokens = time = 0
    for number in range(rounds):
        prices, steps, right = ledger.prices(), 0, 0
        while prices and steps < 7:
            price = prices.of(shape_of(steps + 1), steps=1) - prices.of(shape_of(steps))
            if ledger.usual.winner**steps * ledger.hope <= price:
                break
            steps += 1
        while right < steps:
            ledger.note_guess(2.0, is_right := noise.random() < chance, False)
            if not is_right:
                break
            right += 1
        shape, plain = shape_of(steps), 1 + number // 50 % 2
        stall = 10 if noise.random() < 0.05 else noise.uniform(0.95, 1.05)
        ledger.meter.note(plain * costs.step if steps else None, shape, plain * (1 + costs.of(shape)) * stall)
        ledger.note_round(steps, shape, right + 1)
        tokens, time = tokens + right + 1, time + 1 + costs.of(shape, steps)
    return tokens / time


@pytest.mark.parametrize("chance", [0.0, 0.5, 0.7, 0.9])
@pytest.mark.parametrize("costs", [(0.1, 0.04, 0), (0.1, 0.04, 0.8), (0.4, 0.08, 0.2), (0.4, 0.7, 0), (1.0, 0.1, 0)])
def test_the_ledger_comes_within_a_tenth_of_the_best_depth_which_may_be_none(chance, costs):
    def gain(depth):
        return sum(chance**right for right in range(depth + 1)) / (1 + Costs(*costs).of(shape_of(depth), depth))

    assert simulated_gain(Ledger(), chance, Costs(*costs), 3000, random.Random(0)) > 0.9 * max(map(gain, range(8)))


def test_the_ledger_takes_up_drafting_again_when_it_comes_to_pay():
    ledger, noise, cheap = Ledger(), random.Random(0), Costs(0.2, 0.05, 0)
    simulated_gain(ledger, 0.1, Costs(0.9, 0.3, 0), 3000, noise)
    simulated_gain(ledger, 0.9, cheap, draft_ledger.LONGEST_REST, noise)
    assert simulated_gain(ledger, 0.9, cheap, 200, noise) > 1.8


def test_what_failed_under_some_settings_is_tried_at_once_under_others():
    ledger, noise = Ledger(), random.Random(0)
    simulated_gain(ledger, 0.1, Costs(0.9, 0.3, 0), 500, noise)
    ledger.expect("other settings")
    assert simulated_gain(ledger, 0.9, Costs(0.2, 0.05, 0), 30, noise) > 1.5


def test_the_rough_copy_is_as_near_as_4_bits_allow_and_its_head_takes_in_any_token():
    full = support.engine("distilgpt2").model.predictor.idle_backend()
    rough = RoughBackend(full, outlives_full=True)
    rows = np.random.default_rng(0).normal(size=(4, 768)).astype(np.float32)
    exact = full.product("3.up", rows, "norm")
    assert np.std(exact - rough.product("3.up", rows, "norm")) < 0.12 * np.std(exact)
    with support.engine("distilgpt2").model.predictor.cache.lending(1) as pages:
        batch = Batch([[464, 412, 733, 417]], [0], [pages], 1)  # The Eiffel
        rough.admit(range(20_000, 30_000))
        rough.admit([8765])
        (guessed,), (logits,) = rough.begin(batch)(), full.begin(batch)()
    in_head = np.flatnonzero(guessed > -1e29)
    assert len(in_head) == 10_240 and guessed.argmax() == logits.argmax() == 8765  # Tower
    assert np.corrcoef(guessed[in_head[-4000:]], logits[in_head[-4000:]])[0, 1] > 0.8


def test_what_cannot_draft_is_refused_by_name(cli, tiny, folders):
    sibling = folders["small gpt2"]
    assert cli("generate", "a", "-m", tiny, "-n", 9, "--draft", sibling).status == 0
    cli("generate", "a", "-m", "distilgpt2", "--draft", tiny).assert_refused(tiny.name, "distilgpt2", "vocabulary")
    cli("generate", "a", "-m", tiny, "--draft", sibling, "--backend", "torch").assert_refused("--draft", "CPU kernels")
    cli("generate", "a", "-m", tiny, "--draft", "server:x").assert_refused("--draft", "this machine")
    cli("generate", "a", "-m", tiny, "--draft", "./nowhere").assert_refused("--draft", "nowhere")
    with pytest.raises(gpt2_play.PlayError, match="not by bool"):
        gpt2_play.load(tiny, draft=False)


def test_torch_never_drafts_as_its_logits_depend_on_the_batch(tiny, monkeypatch):
    monkeypatch.setattr(loading, "_is_worth_a_copy", lambda _: True)
    assert support.load(tiny).model.drafter and not support.load(tiny, support.TORCH).model.drafter
