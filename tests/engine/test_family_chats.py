"""Chats in the formats of Qwen3, Gemma 3 and Llama 3, each with a tokenizer of its kind."""

import json
from datetime import date

import pytest
import support
import tokenizers
import variations
from family_models import random_model
from tokenizers import AddedToken, processors

from gpt2_play.engine.compression.archive import tokens_of
from gpt2_play.engine.generation.prompts import encode_prompt
from gpt2_play.engine.protocol.prompts import Text, Tokens, Turn
from gpt2_play.engine.tokenizing import files

QWEN3 = (
    "{% for m in messages %}<|im_start|>{{ m.role }}\n"
    "{{ m.content.split('</think>')[-1].lstrip('\\n') if m.role == 'assistant' else m.content }}<|im_end|>\n"
    "{% endfor %}<|im_start|>assistant\n"
    "{% if enable_thinking is defined and not enable_thinking %}<think></think>{% endif %}"
)
GEMMA3 = (
    "{{ bos_token }}{% for m in messages %}"
    "{% if (m.role == 'user') != (loop.index is odd) %}{{ raise_exception('turns must alternate') }}{% endif %}"
    "<start_of_turn>{{ 'model' if m.role == 'assistant' else m.role }}\n{{ m.content | trim }}<end_of_turn>\n"
    "{% endfor %}<start_of_turn>model\n"
)
LLAMA3 = (
    "{% set today = strftime_now('%d %b %Y') if strftime_now is defined else 'unknown' %}"
    "{{ bos_token }}Today: {{ today }}{% for m in messages %}"
    "<|start_header_id|>{{ m.role }}<|end_header_id|>\n\n{{ m.content | trim }}<|eot_id|>{% endfor %}"
    "<|start_header_id|>assistant<|end_header_id|>\n\n"
)
# The class, the template, the start token, the end of a turn, and other special tokens.
FORMATS = {
    "qwen3": ("Qwen2Tokenizer", QWEN3, None, "<|im_end|>", ["<|im_start|>"]),
    "gemma3_text": ("GemmaTokenizer", GEMMA3, "<bos>", "<end_of_turn>", ["<start_of_turn>", "<eos>"]),
    "llama": (
        "PreTrainedTokenizerFast",
        LLAMA3,
        "<|begin|>",
        "<|eot_id|>",
        ["<|start_header_id|>", "<|end_header_id|>"],
    ),
}
REPLY = "<think>\nthe tide\n</think>\n\nThe  kettle."


def written(family, folder):
    kind, template, start, end, others = FORMATS[family]
    built = variations.sentence_piece("gemma") if family == "gemma3_text" else variations.byte_level()
    built.add_special_tokens([end, *others, *filter(None, [start])])
    ordinary = ["▁▁"] if family == "gemma3_text" else ["<think>", "</think>"]
    built.add_tokens([AddedToken(spelling, normalized=False) for spelling in ordinary])
    if start:
        frame = [(start, built.token_to_id(start))]
        built.post_processor = processors.TemplateProcessing(f"{start} $A", special_tokens=frame)
    model = random_model(family, vocab_size=512)
    model.generation_config.eos_token_id = [built.token_to_id(end)]  # which the tokenizer's own files do not name
    model.save_pretrained(folder)
    built.save(str(folder / "tokenizer.json"))
    config = {"tokenizer_class": kind, "chat_template": template, "bos_token": start}
    (folder / "tokenizer_config.json").write_text(json.dumps(config))
    return folder


def chat_ids(tokenizer, reply):
    spans = (Turn("user"), Text("the kettle "), Turn("assistant"), reply, Turn("user"), Text("12"), Turn("assistant"))
    return list(encode_prompt(tokenizer, spans, False).ids)


@pytest.mark.parametrize("family", FORMATS)
def test_a_chat_has_transformers_ids_and_stops_at_the_end_of_a_turn(family, tmp_path):
    from transformers import AutoTokenizer

    folder, end = written(family, tmp_path), FORMATS[family][3]
    ours, theirs = support.load(folder, support.TORCH).model.tokenizer, AutoTokenizer.from_pretrained(folder)
    turns = [("user", "the kettle "), ("assistant", REPLY), ("user", "12")]
    messages = [{"role": role, "content": text} for role, text in turns]
    expected = theirs.apply_chat_template(messages, add_generation_prompt=True)["input_ids"]
    assert ours.specials[end] in ours.stops
    assert chat_ids(ours, Text(REPLY)) == expected
    generated = Tokens((*ours.encode(REPLY), ours.specials[end]), REPLY, ours.fingerprint)
    assert chat_ids(ours, generated) == expected
    text = b"".join(ours.spell(expected)).decode()
    marks = {"qwen3": "assistant\nThe  kettle", "gemma3_text": "model\n<think>", "llama": f"{date.today():%d %b %Y}"}
    assert marks[family] in text


def test_gemmas_runs_of_spaces_are_spaces(tmp_path):
    folder, text = written("gemma3_text", tmp_path), "if a:\n    the  kettle"
    ours, library = files.read(folder), tokenizers.Tokenizer.from_file(str(folder / "tokenizer.json"))
    ids = ours.encode(text)
    assert library.token_to_id("▁▁") in ids
    assert b"".join(ours.spell(ids)).decode() == library.decode(ids) == text
    assert tokens_of(support.for_archives(folder).model.tokenizer, text.encode()) == ids
