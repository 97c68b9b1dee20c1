"""Each family on both backends, against transformers."""

import numpy as np
import pytest
import support
from family_models import random_model
from support import BACKENDS, all_logits, assert_faithful, oracle_logits

IDS = np.random.default_rng(0).integers(0, 256, 300).tolist()  # several pages and windows, and two chunks of prefill
LLAMA3 = {"factor": 8.0, "low_freq_factor": 1.0, "high_freq_factor": 4.0, "original_max_position_embeddings": 100}
YARN = {"rope_type": "yarn", "factor": 4.0, "original_max_position_embeddings": 100}
MODELS = {
    "qwen3": ("qwen3", {}),
    "qwen3, windows and biases": (
        "qwen3",
        {"use_sliding_window": True, "sliding_window": 64, "max_window_layers": 1, "attention_bias": True},
    ),
    "llama 3": ("llama", {"head_dim": 64, "rope_scaling": {"rope_type": "llama3", **LLAMA3}}),
    "llama, linear": ("llama", {"rope_scaling": {"type": "linear", "factor": 3.0}, "hidden_act": "gelu"}),
    "qwen2, yarn": ("qwen2", {"rope_scaling": YARN}),
    "gemma 3": ("gemma3_text", {}),
    "gemma 3, one wide kv head": (
        "gemma3_text",
        {"head_dim": 256, "num_key_value_heads": 1, "query_pre_attn_scalar": 256, "sliding_window": 1},
    ),
    "gpt-neox": ("gpt_neox", {}),
    "gpt-neox, in sequence": ("gpt_neox", {"use_parallel_residual": False, "attention_bias": False, "rotary_pct": 1.0}),
    "gpt-neo": ("gpt_neo", {}),
}


def saved(name, folder):
    family, changes = MODELS[name]
    model = random_model(family, **changes)
    return model, support.save(model, folder)


def stepped(predictor):
    """The logits after IDS[:60] to IDS[:140], each computed beside a shorter text."""
    predictor.forget()
    steps = [predictor.logits([tuple(IDS[:length]), tuple(IDS[5 : length - 30])])[0] for length in range(60, 141)]
    return np.stack(steps)[:, :257]


@pytest.mark.usefixtures("empty_cache")
@pytest.mark.parametrize("name", MODELS)
def test_odds_match_transformers(name, tmp_path):
    model, folder = saved(name, tmp_path / "model")
    reference = oracle_logits(model, IDS)
    for backend, options in BACKENDS.items():
        loaded = support.load(folder, options)
        whole, steps = all_logits(loaded, IDS), stepped(loaded.model.predictor)
        assert_faithful(reference, whole)
        if backend == "cpu":
            assert np.array_equal(steps, whole[59:140])
        else:
            assert support.distance(reference, whole)[0] < 1e-9
            assert support.distance(reference[59:140], steps)[0] < 1e-9
