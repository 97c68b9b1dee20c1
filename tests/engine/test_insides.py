"""Looking inside a model and editing it, against transformers with hooks."""

import random

import numpy as np
import pytest
import support
from family_models import random_model
from hooked import Hooked
from support import BACKENDS, PROSE

import gpt2_play
from gpt2_play import PlayError
from gpt2_play.engine.protocol.insides import Ablate, Trace
from gpt2_play.engine.protocol.prompts import Text
from gpt2_play.engine.protocol.requests import Inspect, ScoreSpan
from gpt2_play.engine.protocol.settings import Settings

EIFFEL = "The Eiffel Tower is in the city of"
JOHN_GAVE = "After John and Mary went to the store, John gave a bottle of milk to"
MARY_GAVE = JOHN_GAVE.replace("John gave", "Mary gave")
STEERING = {"toward": ["I love it", "What a joy"], "away": ["I hate it"]}
EVERY_VIEW = dict.fromkeys(["lens", "attention", "parts", "ablate", "sources", "residuals"], True)


def assert_one_pass_agrees(found, hooked, vocabulary, **changes):
    target, against = found.target.id, found.against and found.against.id
    run = hooked.run(found.prompt_ids, **changes)
    lens = support.log_softmax(hooked.lens(run["post"][:, -1])[:, :vocabulary])
    for row, expected in zip(found.lens, lens, strict=True):
        listed = [(target, row.logprob), *((each.id, each.logprob) for each in row.top)]
        assert max(abs(np.exp(logprob) - np.exp(expected[token])) for token, logprob in listed) < 0.02
        assert (expected > expected[target] + 0.15).sum() < row.rank <= (expected > expected[target] - 0.15).sum()
    assert abs(found.attention - run["attention"][:, :, -1]).max() < 0.02
    parts = hooked.parts(run, target, against, vocabulary)
    assert {name: found.parts[name] for name in parts} == pytest.approx(parts, abs=0.03)
    logits = run["logits"][-1, :vocabulary].astype(np.float64)
    total = logits[target] - (logits.mean() if against is None else logits[against])
    assert sum(found.parts.values()) == pytest.approx(total, abs=0.03)
    if against is not None:
        assert sum(found.parts.values()) == pytest.approx(found.measure, abs=2e-3)
    assert found.measure == pytest.approx(hooked.measure(found.prompt_ids, target, against, **changes), abs=0.03)
    return run


def assert_sweeps_agree(found, hooked, other_ids, tries, off=(), steer=None):
    ids, chance = found.prompt_ids, random.Random(0)

    def measure(ids, off=off, **more):
        return hooked.measure(ids, found.target.id, found.against and found.against.id, off=off, steer=steer, **more)

    baseline, residuals = measure(ids), hooked.run(ids, off=off, steer=steer)["pre"]
    largest = sorted(found.ablate, key=lambda name: -abs(found.ablate[name]))[: tries // 2]
    for name in {*largest, *chance.sample(list(found.ablate), tries // 2)}:
        assert found.ablate[name] == pytest.approx(measure(ids, [*off, name]) - baseline, abs=0.03), name
    for word in [found.sources[0], found.sources[-1], *chance.sample(found.sources, tries // 2)]:
        without = [token for at, token in enumerate(ids) if at not in word.positions]
        assert word.change == pytest.approx(measure(without) - baseline, abs=0.03), word
    assert np.shape(found.trace) == (len(residuals), len(ids))
    for _ in range(tries):
        layer, position = chance.randrange(len(residuals)), chance.randrange(len(ids) // 2, len(ids))
        expected = measure(other_ids, patch=(layer, position, residuals[layer, position]))
        assert found.trace[layer][position] == pytest.approx(expected, abs=0.03), (layer, position)


@pytest.mark.parametrize("name", ["gpt2", "smollm2", "EleutherAI/pythia-160m"])
def test_real_models_agree_with_hooks(name):
    oracle, tokenizer = support.oracle.__wrapped__(name)
    model, hooked = support.model(name), Hooked(oracle)
    assert_one_pass_agrees(model.inspect(EIFFEL), hooked, len(tokenizer))
    found = model.inspect(JOHN_GAVE, bos=True, target=" Mary", against=" John", trace=MARY_GAVE, **EVERY_VIEW)
    assert found.prompt_ids == [tokenizer.bos_token_id, *tokenizer(JOHN_GAVE).input_ids]
    assert [JOHN_GAVE[word.start : word.end] for word in found.sources] == JOHN_GAVE.split()
    assert_one_pass_agrees(found, hooked, len(tokenizer))
    assert_sweeps_agree(found, hooked, [tokenizer.bos_token_id, *tokenizer(MARY_GAVE).input_ids], tries=8)


@pytest.mark.parametrize("backend", BACKENDS)
@pytest.mark.parametrize("family", ["gpt2", "llama", "qwen3", "gemma3_text", "gpt_neox", "gpt_neo"])
def test_every_family_agrees_with_hooks_while_it_is_edited(family, backend, tmp_path):
    oracle = support.random_gpt2(n_positions=300) if family == "gpt2" else random_model(family)
    model, hooked = support.load_model(support.save(oracle, tmp_path), BACKENDS[backend]), Hooked(oracle)
    length = 270 if family in ("gpt2", "gemma3_text") else 70  # past a page and a window, or past a chunk too
    text = PROSE[:length]
    other = text[: length - 9] + "#" + text[length - 8 :]
    examples = ([[256, *model.tokenize(each)] for each in STEERING[side]] for side in ("toward", "away"))
    changes = {"off": ["0.1", "1.mlp"], "steer": (0, -1.5 * hooked.direction(*examples, 0))}
    edits = STEERING | {"off": "1.MLP, 0.1", "steer_layer": 0, "strength": -1.5}
    found = model.inspect(text, target="e", trace=other, **EVERY_VIEW, **edits)
    run = assert_one_pass_agrees(found, hooked, 257, **changes)
    assert abs(found.residuals - np.concatenate([run["pre"][:1], run["post"]])).max() < 0.01 * abs(run["post"]).max()
    assert_sweeps_agree(found, hooked, model.tokenize(other), tries=8, **changes)
    support.assert_faithful(run["logits"], model.logprobs(text, every=True, **edits))
    (sample,) = model.generate(text[:60], seed=0, max_tokens=9, ignore_eos=True, **edits).samples
    ids = [*model.tokenize(text[:60]), *(token.id for token in sample.tokens)]
    expected = support.log_softmax(hooked.run(ids, **changes)["logits"])[range(59, 68), ids[60:]]
    assert [token.logprob for token in sample.tokens] == pytest.approx(expected, abs=0.02)


def test_what_is_known_of_gpt2(cli):
    eiffel = cli("inspect", EIFFEL, "--lens", "--grid", "--json").json
    best = [row["top"][0]["text"] for row in eiffel["lens"]]
    assert best == [" the"] * 6 + [" East", " Ing", " Rome", " London", " Paris", " Paris"]
    assert [np.exp(eiffel["lens"][layer]["logprob"]) for layer in (9, 11)] == pytest.approx([0.248, 0.070], abs=0.01)
    assert eiffel["grid"][-1]["lens"] == eiffel["lens"] and len(eiffel["grid"]) == len(eiffel["prompt_ids"])
    flags = ["--bos", "--against", " John", "--json"]
    names = cli("inspect", JOHN_GAVE, *flags, "--parts", "--ablate", "--attention").json
    assert (names["target"]["text"], names["measure"]) == (" Mary", pytest.approx(2.738, abs=0.03))
    assert np.exp(names["target"]["logprob"]) == pytest.approx(0.7007, abs=0.01)
    pushes = {"9.9": 2.07, "9.6": 1.68, "10.0": 0.73, "10.7": -1.66, "11.10": -1.12}
    assert {name: names["parts"][name] for name in pushes} == pytest.approx(pushes, abs=0.03)
    for name, measure in (("8.10", 1.11), ("10.7", 4.35)):
        assert names["measure"] + names["ablate"][name] == pytest.approx(measure, abs=0.03)
        assert cli("inspect", JOHN_GAVE, *flags, "--off", name).json["measure"] == pytest.approx(measure, abs=0.03)
    kinds = {name: kind["name"] for name, kind in names["head_kinds"].items()}
    assert {kinds[name] for name in ("5.1", "5.5", "6.9", "7.2", "7.10")} == {"induction"} and len(kinds) < 25
    assert kinds["4.11"] == "previous token"


EDITS = [{}, {"off": "0.1"}, {"off": "0.2"}, {"off": "1"}, STEERING, STEERING | {"strength": 2}]
EDITS += [STEERING | {"steer_layer": 0}, STEERING | {"away": ["No"]}, STEERING | {"off": "0.mlp"}]


def test_no_cache_mixes_edited_and_unedited_results(tiny, tmp_path):
    (path := tmp_path / "text").write_text(text := PROSE[:70])
    runner = support.load(tiny)
    model = gpt2_play.Model(runner)
    ways = [
        lambda edits: model.generate(text, seed=1, max_tokens=4, cfg=1.5, **edits).samples[0].tokens,
        lambda edits: model.logprobs(text, **edits).tolist(),
        lambda edits: model.score([text[:9], text], **edits),
        lambda edits: [part.tokens for part in model.score_file(path, **edits)],
        lambda edits: model.inspect(text, **edits).to_dict()["parts"],
        lambda edits: (
            support.answer(
                runner, ScoreSpan(runner.info.model, (Text(text),), False, Settings().changed(edits).edits)
            ).tokens
        ),
    ]
    cold = {}
    for way, ask in enumerate(ways):
        for number, edits in enumerate(EDITS):
            model.clear_cache()
            cold[way, number] = ask(edits)
        assert len({repr(cold[way, number]) for number in range(len(EDITS))}) == len(EDITS)
    for way, number in random.Random(0).choices(list(cold), k=300):
        assert ways[way](EDITS[number]) == cold[way, number]
    assert ways[0](STEERING | {"strength": 0}) == cold[0, 0]


@pytest.mark.parametrize("backend", BACKENDS)
def test_rows_with_different_edits_share_a_pass_and_keep_their_own_tokens(tiny, backend):
    runner = support.engine(tiny, BACKENDS[backend])
    rows = [("Once", vars(Settings().changed(edits | {"seed": 3, "max_tokens": 20}))) for edits in EDITS]
    together = support.generate_rows(runner, *rows)
    runner.forget()
    alone = [support.generate_rows(runner, row)[0] for row in rows]
    assert [each.ids for each in together] == [each.ids for each in alone]
    assert backend == "torch" or [each.tokens for each in together] == [each.tokens for each in alone]


def test_the_odds_say_how_far_edits_moved_each_token(tiny):
    runner, model = support.engine(tiny), support.model(tiny)
    moved = model.logprobs("Once", off="1.0") - model.logprobs("Once")
    listed = support.answer(runner, Inspect(runner.info.model, (Text("Once"),), Settings(off=("1.0",)))).alternatives
    assert [each.edited for each in listed] == pytest.approx([moved[each.id] for each in listed], abs=1e-5)


def test_a_sweep_is_not_disturbed_by_other_work_or_by_a_cleared_cache(tiny):
    runner, model = support.engine(tiny), support.model(tiny)
    prompt, other = (Text(PROSE[:80]),), (Text(PROSE[:66] + PROSE[100:114]),)
    for probe in (Ablate(runner.info.model, prompt), Trace(runner.info.model, prompt, other=other)):
        alone, in_turns = list(runner.answer(probe)), []
        for turn, step in enumerate(runner.answer(probe)):
            in_turns.append(step)
            if turn % 2:
                model.clear_cache()
            next(model.stream(PROSE[turn:90], samples=3))  # which leaves a pass running
        assert in_turns == alone and len(alone) > 3
    assert not runner.model.predictor.cache._lent


def test_a_text_past_the_context_or_of_one_token(tiny):
    model = support.model(tiny)
    long = model.inspect(PROSE[:200], sources=True, grid=True, attention=True)
    assert long.dropped_tokens + len(long.prompt_ids) == 200 and long.attention.shape[-1] == len(long.prompt_ids) <= 96
    assert all(PROSE[word.start : word.end] == word.text for word in long.sources)
    assert long.measure == pytest.approx(model.logprobs(PROSE[:200]).max(), abs=1e-3)
    for text in ("", "a", " "):
        found = model.inspect(text, against="z", trace="b", **EVERY_VIEW, **STEERING)
        assert len(found.sources) == len(text.split()) and sum(found.parts.values()) == pytest.approx(
            found.measure, abs=2e-3
        )


@pytest.mark.parametrize(
    ("keywords", "words"),
    [
        ({"target": "ab"}, "one token, and 'ab' is 2: 'a', 'b'"),
        ({"against": 300}, "not a token id"),
        ({"off": "2.0"}, "layers are 0 to 1"),
        ({"off": "1.3"}, "heads are 0 to 2"),
        ({"off": "L1H2"}, "as 9.9"),
        ({"off": 1.10}, "must be text"),
        ({"toward": "a"}, "give one for away"),
        (STEERING | {"steer_layer": 2}, "layers are 0 to 1"),
        ({"toward": "a" * 96, "away": "b"}, "1 to 95 tokens"),
        ({"trace": "abcd"}, "3 tokens and the other has 4"),
        ({"temperature": 0}, "unknown key"),
    ],
)
def test_what_is_refused(tiny, keywords, words):
    with pytest.raises(PlayError, match=words):
        support.model(tiny).inspect("abc", **keywords)
