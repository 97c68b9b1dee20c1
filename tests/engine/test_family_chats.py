"""Chats in the formats of Qwen3, Gemma 3 and Llama 3, each with a tokenizer of its kind."""

from datetime import date

import pytest
import support
import tokenizers
from chat_models import FORMATS, written

from gpt2_play.engine.compression.archive import tokens_of
from gpt2_play.engine.generation.prompts import encode_prompt
from gpt2_play.engine.protocol.prompts import Text, Tokens, Turn
from gpt2_play.engine.tokenizing import files

REPLY = "<think>\nthe tide\n</think>\n\nThe  kettle."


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
