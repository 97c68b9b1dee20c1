"""Varied configs, tokenizers and templates give what transformers gives, or are refused by name."""

import random
from collections import Counter

import numpy as np
import pytest
import support
import torch
import variations
from variations import SPELLINGS, WORDS, some_text

from gpt2_play.engine.errors import PlayError
from gpt2_play.engine.generation.prompts import encode_prompt
from gpt2_play.engine.protocol.prompts import Text, Turn
from gpt2_play.engine.tokenizing import files

TOKENIZERS, MODELS = 240, 12  # models of each family
IDS = np.random.default_rng(0).integers(0, 257, 24).tolist()


def their_tokenizer(folder, has_own_step):
    """AutoTokenizer would drop a step that its class lacks. The file as it is then stands in, with the same tokens."""
    from transformers import AutoTokenizer, TokenizersBackend

    theirs = AutoTokenizer.from_pretrained(folder)
    if not has_own_step:
        return theirs
    named = {role: token for role, token in theirs._special_tokens_map.items() if token}
    return TokenizersBackend.from_pretrained(folder, **named)


def compare_prompt(ours, theirs, text):
    try:
        ids = encode_prompt(ours, (Text(text),), False).ids
    except PlayError as error:
        assert "post_processor" in str(error)
        assert theirs(text).input_ids[-1] in theirs.all_special_ids or theirs.num_special_tokens_to_add() > 1
        return "refused"
    assert list(ids) == theirs(text).input_ids, text
    return "equal"


def compare_chat(ours, theirs, chance):
    reply = chance.choice(["", "<think>the</think>\n"]) + some_text(chance)
    turns = [("user", some_text(chance)), ("assistant", reply), ("user", some_text(chance))]
    spans = [span for role, text in turns for span in (Turn(role), Text(text))]
    messages = [{"role": role, "content": text} for role, text in turns]
    expected = theirs.apply_chat_template(messages, add_generation_prompt=True)["input_ids"]
    spelt = ours.specials.get("</think>")  # in transformers, a message can make a special token
    try:
        ids = list(encode_prompt(ours, (*spans, Turn("assistant")), False).ids)
    except PlayError as error:
        assert spelt in expected and "special token" in str(error) and "tojson(true)" in ours.chat_template
        return "refused"
    if spelt in expected:
        assert spelt not in ids
        return "kept as text"
    assert ids == expected, turns
    return "equal"


def test_ids(tmp_path):
    outcomes = Counter()
    for seed in range(TOKENIZERS):
        chance, folder = random.Random(seed), tmp_path / str(seed)
        folder.mkdir()
        model_type = chance.choice(["gpt2", "llama", "llama", "qwen2", "qwen3", "gpt_neo", "gpt_neox", "gemma3_text"])
        variations.write_json(folder / "config.json", {"model_type": model_type})
        has_own_step = variations.write_tokenizer(chance, folder, model_type)
        ours, theirs = files.read(folder), their_tokenizer(folder, has_own_step)
        try:
            assert len(ours.pieces) == len(theirs)
            outcomes.update(compare_prompt(ours, theirs, some_text(chance, WORDS + SPELLINGS)) for _ in range(6))
            outcomes.update(compare_chat(ours, theirs, chance) for _ in range(3))
        except AssertionError as error:
            error.add_note(f"in {folder}")
            raise
    assert outcomes["equal"] > 0.85 * outcomes.total(), outcomes


@pytest.mark.usefixtures("empty_cache")
@pytest.mark.parametrize("family", variations.EDITS)
def test_odds(family, tmp_path):
    from transformers import AutoModelForCausalLM

    equal = 0
    for seed in range(MODELS):
        edits = variations.write_model(random.Random(f"{family} {seed}"), folder := tmp_path / str(seed), family)
        try:
            ours = support.load(folder, support.TORCH)
        except PlayError as error:
            names = [*edits, ".bias", "lm_head.weight", "rope_type", "num_attention_heads", "layer_types", "truncate"]
            names += ["rope_theta"] if "rotary_emb_base" in edits else []
            assert any(name in str(error) for name in names), (seed, edits)
            continue
        theirs, report = AutoModelForCausalLM.from_pretrained(folder, dtype=torch.float32, output_loading_info=True)
        assert not report["missing_keys"], (seed, edits)
        kl, _ = support.distance(support.oracle_logits(theirs, IDS), support.all_logits(ours, IDS))
        assert kl < 1e-9, (seed, edits)
        equal += 1
    assert equal >= MODELS / 2
