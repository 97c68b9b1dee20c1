"""Every model finds its own packing, and keeps inside the gate on texts that the probe never saw."""

import inspect
import json
import math
import shutil
import textwrap

import numpy as np
import pytest
import support
import torch
from hypothesis import given
from hypothesis import strategies as st

import gpt2_play
from gpt2_play.engine.backends.cpu import calibration, probing
from gpt2_play.engine.backends.fidelity import MOST_KL

FOREIGN = "今天天气很好，我们去公园散步。Der Zug fährt um acht Uhr ab. Вчера мы долго гуляли. 1024*768=786432 😀 " * 2


def test_a_model_with_a_changed_weight_is_as_narrow_as_the_stock_one(tmp_path, cli):
    from transformers import AutoModelForCausalLM

    stock, tokenizer = support.oracle("distilgpt2")
    changed = AutoModelForCausalLM.from_pretrained(stock.name_or_path)
    with torch.no_grad():
        changed.transformer.h[2].mlp.c_fc.weight[0, 0] += 0.5
    changed.save_pretrained(tmp_path / "changed")
    tokenizer.save_pretrained(tmp_path / "changed")
    ours, usual = (json.loads(cli("info", name, "--json").out) for name in (tmp_path / "changed", "distilgpt2"))
    assert ours["bits"] < 12 and ours["bits"] == pytest.approx(usual["bits"], rel=0.05)
    assert ours["head_bits"] == usual["head_bits"] == 8
    assert 1e-6 < ours["measured_kl"] <= MOST_KL
    with gpt2_play.load(tmp_path / "changed", device="cpu") as model:
        for text in (inspect.getsource(textwrap.TextWrapper._wrap_chunks), FOREIGN):
            ids = model.tokenize(text)[-400:]
            support.assert_faithful(support.oracle_logits(changed, ids), model.logprobs(ids, every=True))


def test_a_packing_that_fails_its_check_is_made_again(tiny, monkeypatch, empty_cache):
    checks = []

    def watched(backend, samples):
        found = probing.distance_on(backend, samples)
        if len(samples) > 1:
            checks.append(found.kl)
        return found

    monkeypatch.setattr(calibration, "SMALLEST", 0)
    monkeypatch.setattr(calibration, "LAYERS_SHARE", 50)
    monkeypatch.setattr(calibration, "distance_on", watched)
    loaded, ids = support.load(tiny), list(range(90))
    assert checks[0] > MOST_KL >= checks[-1] == loaded.model.predictor.backend.packing.kl
    support.assert_faithful(support.oracle_logits(support.random_gpt2(), ids), support.all_logits(loaded, ids))


def test_a_model_that_overflows_is_refused_and_not_packed_for_ever(tmp_path, monkeypatch, empty_cache):
    model = support.random_gpt2()
    with torch.no_grad():
        model.transformer.h[0].mlp.c_fc.bias.fill_(3e38)
    monkeypatch.setattr(calibration, "SMALLEST", 0)
    with pytest.raises(gpt2_play.PlayError, match="not a number"):
        support.load(support.save(model, tmp_path / "model"))


@given(st.lists(st.tuples(st.floats(1e-7, 1), st.integers(1, 9)), min_size=1, max_size=9), st.floats(1e-9, 1e-3))
def test_bits_go_where_they_are_worth_most(matrices, allowed):
    harms, sizes = ({str(name): each[part] for name, each in enumerate(matrices)} for part in (0, 1))
    bits = calibration.allot(harms, sizes, allowed)
    assert math.fsum(harms[name] * 4.0 ** (8 - bits[name]) for name in bits if bits[name] < 16) <= allowed
    for first in bits:
        for second in bits:
            if harms[first] / sizes[first] > 1.001 * harms[second] / sizes[second]:
                assert bits[first] >= bits[second]


@pytest.mark.parametrize("noise", [0.003, 0.1])
def test_the_probe_measures_what_float64_does(noise):
    chance = np.random.default_rng(0)
    reference = (4 * chance.standard_normal((20, 4096))).astype(np.float32)
    logits = (reference + 7 + noise * chance.standard_normal(reference.shape)).astype(np.float32)
    found = probing.distance(reference, logits)
    assert (found.kl, found.error) == pytest.approx(support.distance(reference, logits), rel=noise + 0.02)
    assert found.blur == pytest.approx(noise, rel=0.3)


def test_sweeps_use_16_bits_but_never_other_weights_than_were_loaded(tmp_path, monkeypatch, empty_cache):
    def sweep(model):
        return model.inspect("The kettle", target="a", against="b", ablate=True).ablate

    folder = support.save(support.random_gpt2(), tmp_path / "model")
    wide = sweep(support.load_model(folder))
    monkeypatch.setattr(calibration, "SMALLEST", 0)
    shutil.rmtree(empty_cache / "weights")
    first, second = support.load_model(folder), support.load_model(folder)
    assert sweep(first) == pytest.approx(wide, abs=2e-4)
    other = support.random_gpt2()
    with torch.no_grad():
        other.transformer.h[0].mlp.c_proj.weight *= -1
    other.save_pretrained(folder)
    assert sweep(second) == pytest.approx(wide, abs=0.05) != sweep(support.load_model(folder))
    assert sweep(second) != pytest.approx(wide, abs=2e-4)
