import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from transformers import MinPLogitsWarper, TemperatureLogitsWarper, TopKLogitsWarper, TopPLogitsWarper

from gpt2_play.engine.errors import PlayError
from gpt2_play.engine.generation.shifts import Breakers, dry_shift
from gpt2_play.engine.protocol.settings import Settings
from gpt2_play.engine.sampling.sampler import Distribution, Softmax, best_ids

OFF = {"temperature": 1, "top_k": 0, "top_p": 1}
HALVES = np.log([0.5, 0.25, 0.125, 0.125])


def padded(logits):
    return np.pad(np.float32(logits), (0, -len(logits) % 64), constant_values=-1e30)


def shaped(logits, text=(), stops=(), **settings):
    return Distribution(padded(logits), None, Settings().changed(OFF | settings), text, stops)


def odds(logits, **settings):
    return np.array(list(map(shaped(logits, **settings).prob, range(len(logits)))))


@pytest.mark.parametrize(("top_p", "kept"), [(0.5, 1), (0.6, 2), (0.75, 2), (0.76, 3), (0.875, 3), (0.9, 4)])
def test_top_p_keeps_the_fewest_that_reach_it(top_p, kept):
    assert list(odds(HALVES, top_p=top_p) > 0) == [True] * kept + [False] * (4 - kept)


EXTREMES = {
    "top_p": (0, 1e-9, 1),
    "min_p": (0, 1e-40, 1),
    "top_k": (0, 1, 999999),
    "temperature": (0, 1e-4, 1e-40, 100),
}


@pytest.mark.parametrize(("name", "value"), [(name, value) for name in EXTREMES for value in EXTREMES[name]])
def test_the_best_token_survives_any_extreme(name, value):
    logits = np.random.default_rng(0).normal(0, 5, 1000)
    shares = odds(logits, **{name: value})
    assert shares.argmax() == logits.argmax() and shares.sum() == pytest.approx(1, abs=1e-5)
    assert shares[shaped(logits, **{name: value}).draw(0, 0)] > 0


@pytest.mark.parametrize("value", [-1, "nan", "inf", "much", ""])
@pytest.mark.parametrize("name", ["temperature", "top_k", "top_p", "min_p", "cfg", "max_tokens"])
def test_bad_settings_are_refused_by_name(name, value):
    with pytest.raises(PlayError, match=f"^{name} must be"):
        Settings().changed({name: value})


@given(
    st.integers(0, 999),
    st.floats(0.2, 3),
    st.integers(1, 130) | st.integers(1, 3000),
    st.floats(0.05, 0.99),
    st.floats(0, 0.5),
)
def test_the_distribution_is_that_of_transformers(seed, temperature, top_k, top_p, min_p):
    logits = np.float32(np.random.default_rng(seed).normal(0, 2, 2500))
    scores = torch.tensor(logits[None]).double()
    for warper in (
        TemperatureLogitsWarper(temperature),
        TopKLogitsWarper(top_k),
        TopPLogitsWarper(top_p),
        MinPLogitsWarper(min_p),
    ):
        scores = warper(None, scores)
    ours = odds(logits, temperature=temperature, top_k=top_k, top_p=top_p, min_p=min_p)
    assert ours == pytest.approx(scores.softmax(-1)[0].numpy(), rel=1e-4, abs=1e-9)


@pytest.mark.parametrize("top_k", [4, 200])
def test_ties_go_to_the_lowest_id(top_k):
    assert list(odds(np.zeros(5000), top_k=top_k)[: top_k + 1]) == pytest.approx([1 / top_k] * top_k + [0])
    cuts = map(shaped(np.zeros(5000), top_k=top_k, top_p=0.5).cut, range(top_k + 1))
    assert list(cuts) == [None] * (top_k // 2) + ["top-p"] * (top_k // 2) + ["top-k"]
    assert best_ids(padded([1, 3, 3, 2]), 10) == [1, 2, 3, 0]


def test_each_cut_is_named():
    logits = np.log([0.4, 0.25, 0.15, 0.1, 0.05, 0.04, 0.01, 1e-40])
    cut = shaped(logits, stops=[6], ignore_eos=True, top_k=5, top_p=0.9, min_p=0.3).cut
    assert list(map(cut, range(7))) == [None, None, None, "min-p", "top-p", "top-k", "ignore-eos"]
    assert shaped(logits).cut(7) == shaped(logits, temperature=0).cut(1) == "temperature"


def test_penalties_count_the_last_256_tokens():
    shares = odds(np.zeros(4), text=[0, *[3] * 253, 1, 2, 2], presence_penalty=0.5, frequency_penalty=0.01)
    assert np.log(shares / shares[0]) == pytest.approx([0, -0.51, -0.52, -3.03], abs=1e-5)


@pytest.mark.parametrize("varied", ["seed", "position"])
def test_draws_follow_the_odds(varied):
    shares = np.array([0.5, 0.3, 0.1, 0.05, 0.03, 0.015, 0.005])
    distribution, draws = shaped(np.log(shares)), 20_000
    counts = np.bincount([distribution.draw(*((n, 7) if varied == "seed" else (7, n))) for n in range(draws)])
    assert ((counts - draws * shares) ** 2 / (draws * shares)).sum() < 22.5  # chi-squared with 6 degrees, p = 0.001


def test_a_filter_changes_a_draw_only_by_cutting_the_winner():
    logits = np.random.default_rng(0).normal(0, 2, 500)
    whole, cut, kept = shaped(logits), shaped(logits, top_k=30), odds(logits, top_k=30) > 0
    winners = [(whole.draw(seed, 3), cut.draw(seed, 3)) for seed in range(300)]
    assert all((first == second) == kept[first] for first, second in winners)


def test_odds_rank_and_entropy():
    model = Softmax(padded(HALVES + 7))
    assert [model.logprob(token) for token in range(4)] == pytest.approx(HALVES, abs=1e-6)
    assert [model.rank(token) for token in range(4)] == [1, 2, 3, 3]
    assert model.entropy / np.log(2) == pytest.approx(1.75)


@pytest.mark.parametrize("bad", [np.nan, np.inf])
def test_logits_that_are_not_numbers_are_an_error(bad):
    with pytest.raises(PlayError, match="not a number"):
        Softmax(padded([1, bad, 2]))
    for top_k in (0, 40):
        with pytest.raises(PlayError, match="not a number"):
            shaped([bad] * 64, top_k=top_k)


@pytest.mark.parametrize("bad", [np.nan, np.inf, -np.inf])
@pytest.mark.parametrize(
    "settings",
    [{}, {"top_k": 5}, {"top_k": 200}, {"top_p": 0.5}, {"min_p": 0.1}, {"temperature": 0}, {"presence_penalty": 1}],
    ids=str,
)
def test_one_bad_logit_stops_the_draw_under_any_filter_and_in_either_row_of_cfg(bad, settings):
    good = padded(np.random.default_rng(0).normal(0, 2, 500))
    spoilt = good.copy()
    spoilt[123] = bad
    for logits, negative, cfg in [(spoilt, None, 1), (spoilt, good, 0), (good, spoilt, 0.5), (good, spoilt, 2)]:
        with pytest.raises(PlayError, match="not a number"):
            Distribution(logits, negative, Settings().changed(OFF | settings | {"cfg": cfg}), [123], ())


def test_guidance_that_overflows_is_an_error():
    with pytest.raises(PlayError, match="not a number"):
        Distribution(padded([1, 2, 3]), padded([1, 2e38, 3]), Settings(cfg=3), [], ())


def dry_odds(size, text, breakers=(), **chosen):
    settings = Settings().changed(OFF | chosen)
    shift = dry_shift(tuple(text), settings, Breakers.of({token: {()} for token in breakers}, size))
    return list(map(Distribution(padded(np.zeros(size)), None, settings, text, (), [shift]).prob, range(size)))


@pytest.mark.parametrize(
    ("text", "multiplier", "allowed", "breakers", "expected"),
    [
        ([0, 1], 1, 2, [], [0.25] * 4),
        ([0, 1, 2, 0, 1], 1, 2, [], [0.296923, 0.296923, 0.109232, 0.296923]),
        ([0, 1, 3, 4, 0, 1], 1, 2, [3], [0.2] * 5),
        ([0, 1, 2, 0, 1], 2, 2, [], [0.241818, 0.241818, 0.032727, 0.241818, 0.241818]),
        ([0, 1, 2, 3, 4, 0, 1], 1, 4, [], [0.2] * 5),
    ],
)
def test_dry_gives_llama_cpps_figures(text, multiplier, allowed, breakers, expected):
    """From its tests/test-sampling.cpp, as are those of XTC."""
    ours = dry_odds(len(expected), text, breakers, dry=multiplier, dry_base=1.1, dry_allowed_length=allowed)
    assert ours == pytest.approx(expected, abs=1e-5)


@given(st.lists(st.sampled_from([0, 0, 0, 1, 1, 2, 3]), min_size=1, max_size=40), st.integers(1, 3))
def test_dry_takes_from_each_token_by_the_longest_repeat_that_it_would_extend(text, allowed):
    def repeat_before(place):
        lengths = range(1, place + 1)
        return max((n for n in lengths if text[place - n : place] == text[-n:] and 3 not in text[-n:]), default=0)

    shift = dry_shift(tuple(text), Settings(dry=0.8, dry_allowed_length=allowed), Breakers.of({3: {()}}, 4))
    for token in range(4):
        longest = max((repeat_before(place) for place in range(len(text)) if text[place] == token), default=0)
        taken = 0.8 * 1.75 ** (longest - allowed) if longest >= allowed and token != 3 else 0
        assert shift.amount(token) == pytest.approx(-taken, rel=1e-6)


def test_dry_stays_finite_and_linear_on_a_million_equal_tokens():
    """A search that is quadratic would not end."""
    assert dry_odds(3, [1] * 1_000_000, dry=100, dry_base=100, temperature=1e-5) == [0.5, 0, 0.5]


@pytest.mark.parametrize(("threshold", "kept"), [(0.09, 1), (0.19, 2), (0.29, 3), (0.39, 4), (0.6, 4), (0, 1)])
def test_xtc_keeps_the_tokens_that_llama_cpp_keeps(threshold, kept):
    shares = np.array([0.4, 0.3, 0.2, 0.1])
    left = np.where(np.arange(4) >= 4 - kept, shares, 0)
    assert odds(np.log(shares), xtc=1, xtc_threshold=threshold) == pytest.approx(left / left.sum(), abs=1e-6)
    cut = shaped(np.log(shares), xtc=1, xtc_threshold=threshold).cut
    assert list(map(cut, range(4))) == ["XTC"] * (4 - kept) + [None] * kept


@pytest.mark.parametrize("varied", ["seed", "position"])
def test_the_odds_under_xtc_are_those_of_its_draws(varied):
    shares, draws = np.array([0.5, 0.25, 0.15, 0.06, 0.04]), 20_000
    mixture = 0.7 * shares + 0.3 * np.array([0, 0, 0.6, 0.24, 0.16])
    assert odds(np.log(shares), xtc=0.3) == pytest.approx(mixture, abs=1e-6)
    distribution = shaped(np.log(shares), xtc=0.3)
    counts = np.bincount([distribution.draw(*((n, 7) if varied == "seed" else (7, n))) for n in range(draws)])
    assert ((counts - draws * mixture) ** 2 / (draws * mixture)).sum() < 18.5  # chi-squared with 4 degrees, p = 0.001
