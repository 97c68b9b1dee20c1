"""Real weights, against transformers."""

import functools

import numpy as np
import pytest
import support
import torch
from support import BACKENDS, PROSE, assert_faithful, oracle, oracle_logits

import gpt2_play
from gpt2_play.engine.backends.recipes import FLOAT16
from gpt2_play.engine.backends.torch_backend import TorchBackend
from gpt2_play.engine.backends.torch_weights import load_weights
from gpt2_play.engine.checkpoints.formats import open_checkpoint
from gpt2_play.engine.checkpoints.hub import locate
from gpt2_play.engine.errors import quiet
from gpt2_play.engine.generation.predictor import Predictor
from gpt2_play.engine.protocol.prompts import Text
from gpt2_play.engine.protocol.requests import Inspect
from gpt2_play.engine.protocol.settings import Settings

AWKWARD = "It's 3.14159 , isn't  it?\t\tTabs\n\n\n  naïve café 你好 😀 <|endoftext|> I'LL   \n"


@functools.lru_cache(maxsize=1)
def reference(name):
    model, tokenizer = oracle(name)
    ids = tokenizer(PROSE).input_ids
    return ids, oracle_logits(model, ids)


@pytest.mark.parametrize("backend", BACKENDS)
@pytest.mark.parametrize("name", ["distilgpt2", "gpt2-medium", "smollm2", "smollm2-instruct", "gpt2"])
def test_ids_and_odds_match(name, backend):
    model, (ids, logits) = support.load_model(name, BACKENDS[backend]), reference(name)
    assert model.tokenize(PROSE) == ids
    assert model.generate(AWKWARD, max_tokens=1).prompt_ids == oracle(name)[1](AWKWARD).input_ids
    assert_faithful(logits, model.logprobs(PROSE, every=True))


@pytest.mark.parametrize("name", ["smollm2", "gpt2"])
def test_the_float16_recipe_of_the_gpu_passes_the_gate(name):
    ids, logits = reference(name)
    checkpoint = open_checkpoint(locate(name, quiet))
    backend = TorchBackend(load_weights(checkpoint, logits.shape[1], torch.device("cpu"), FLOAT16, quiet))
    assert_faithful(
        logits[:48], np.concatenate(list(Predictor(backend).logits_over(tuple(ids[:49]), 1)))[:, : logits.shape[1]]
    )


def test_fast_precision_has_under_a_tenth_of_the_error_of_llama_cpp_q8():
    ids, logits = reference("gpt2")
    model = gpt2_play.load("gpt2", precision="fast")
    assert 5e-5 < support.distance(logits, model.logprobs(ids, every=True))[0] < 5.7e-3


@pytest.mark.parametrize("backend", BACKENDS)
def test_greedy_text_is_the_same_up_to_near_ties(backend):
    model, tokenizer = oracle("gpt2")
    prompt = tokenizer("The tide tables say that").input_ids
    made = support.ids(support.model("gpt2", BACKENDS[backend]).generate(prompt, temperature=0, max_tokens=40))
    logits = oracle_logits(model, prompt + made[:-1])[len(prompt) - 1 :]
    assert len(made) == 40
    assert (logits.max(1) - logits[np.arange(40), made]).max() < 0.01


def test_cfg_equals_guidance_scale(gpt2):
    model, tokenizer = oracle("gpt2")
    prompt, negative = (tokenizer(text, return_tensors="pt").input_ids for text in ("The film was", "It was awful."))
    theirs = model.generate(
        prompt, guidance_scale=2.5, negative_prompt_ids=negative, max_new_tokens=12, do_sample=False,
        output_scores=True, return_dict_in_generate=True,
    )  # fmt: skip
    guided = {"cfg": 2.5, "negative": "It was awful."}
    ours = support.model("gpt2").generate("The film was", temperature=0, max_tokens=12, **guided)
    assert support.ids(ours) == theirs.sequences[0, 3:].tolist()
    unfiltered = Settings(temperature=1, top_k=0, top_p=1, **guided)
    listed = support.answer(gpt2, Inspect(gpt2.info.model, (Text("The film was"),), unfiltered)).alternatives
    odds = theirs.scores[0][0].softmax(-1)
    for each in listed:
        assert each.sampled == pytest.approx(odds[each.id].item(), rel=0.1)
        assert each.guidance == pytest.approx(np.log(each.sampled) - each.logprob, abs=1e-3)
