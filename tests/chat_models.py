"""Random models that chat in the formats of Qwen3, Gemma 3 and Llama 3, each with a tokenizer of its kind."""

import json

import variations
from family_models import random_model
from tokenizers import AddedToken, processors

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
