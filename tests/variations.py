"""Random but plausible variations of a Hugging Face folder's files, for comparison with transformers."""

import functools
import json

import family_models
import support
import tokenizers
from tokenizers import AddedToken, decoders, normalizers, pre_tokenizers, processors

THINKING = (
    "{% for m in messages %}<|{{ m.role }}|>\n"
    "{% if m.role == 'assistant' %}{{ m.content.split('</think>')[-1].lstrip() }}{% else %}{{ m.content }}{% endif %}"
    "{{ eos_token }}\n{% endfor %}<|assistant|>\n"
)
TEMPLATES = (
    THINKING,
    "{{ bos_token }}{% for m in messages %}{{ m.content }}{{ eos_token }}{% endfor %}",
    "{% for m in messages %}{{ '<|' + m['role'] + '|> ' + m['content'] | trim + ' <end>' }}\n{% endfor %}",
    "{% if tools is not none %}T{% endif %}{% if documents is not none %}D{% endif %}{{ messages[-1].content }}",
    "{% for m in messages %}\n  {% generation %}\n{{ m.content }}<end>{% endgeneration %}\n{% endfor %}{{ pad_token }}",
    "{{ messages | tojson }}{{ messages[0] | tojson(indent=1, sort_keys=true) }}{{ messages | tojson(true) }}",
    "{% set ns = namespace(n=0) %}{% for m in messages %}{% set ns.n = ns.n + m.content | length %}"
    "{% if loop.index > 2 %}{% break %}{% endif %}{{ m.content[:9] | upper }} {{ dict(n=ns.n) }}{% endfor %}",
    "{% for m in messages %}{% if '</think>' in m.content %}thought {% endif %}{{ m.content }}<end>{% endfor %}"
    "{% if add_generation_prompt %}{{ strftime_now('%Y') }}{% endif %}",
)
WORDS = (
    "the",
    " the",
    "The",
    " kettle",
    " ",
    "  ",
    "\n",
    "12",
    " 345",
    "cafe\u0301",
    "ﬁ",
    "'s",
    "'S",
    "<",
    "<new>",
    ".",
)
SPELLINGS = ("<s>", "</s>", "<|endoftext|>", "<end>", "<pad>", "<|user|>", "<END>")


def maybe(chance, share=0.3):
    return chance.random() < share


def some_text(chance, words=WORDS):
    return "".join(chance.choices(words, k=chance.randint(1, 8)))


def write_json(path, content):
    path.write_text(json.dumps(content))


@functools.cache
def _vocabulary(is_byte_level):
    """Some hundred merges that build the words of the prose, from their left."""
    if is_byte_level:
        pieces, space = sorted(pre_tokenizers.ByteLevel.alphabet()), "Ġ"
    else:
        pieces, space = ["<unk>", "<s>", "</s>", *(f"<0x{byte:02X}>" for byte in range(256))], "▁"
        pieces += [space, *map(chr, range(33, 127))]
    words = [space + word for word in support.PROSE.split()[:30] if word.isascii()]
    merges = []
    for word in (2 * space, "12", space + "345", "'s", "'S", "the", space + ".", space + "<", *words):
        for length in range(2, len(word) + 1):
            if word[:length] not in pieces:
                pieces.append(word[:length])
                merges.append((word[: length - 1], word[length - 1]))
    pieces += ["<|endoftext|>"] if is_byte_level else []
    return {piece: token for token, piece in enumerate(pieces)}, merges


def byte_level(add_prefix_space=False):
    built = tokenizers.Tokenizer(tokenizers.models.BPE(*_vocabulary(True)))
    built.pre_tokenizer, built.decoder = pre_tokenizers.ByteLevel(add_prefix_space), decoders.ByteLevel()
    built.add_special_tokens(["<|endoftext|>"])
    return built


def sentence_piece(scheme):
    built = tokenizers.Tokenizer(tokenizers.models.BPE(*_vocabulary(False), unk_token="<unk>", byte_fallback=True))
    if scheme == "normalizer":  # as Llama 2 was first saved
        built.normalizer = normalizers.Sequence([normalizers.Prepend("▁"), normalizers.Replace(" ", "▁")])
    elif scheme == "gemma":
        built.normalizer = normalizers.Replace(" ", "▁")
        built.pre_tokenizer = pre_tokenizers.Split(" ", "merged_with_previous")
    else:
        built.pre_tokenizer = pre_tokenizers.Metaspace(prepend_scheme=scheme, split=False)
    built.decoder = decoders.Sequence([decoders.Replace("▁", " "), decoders.ByteFallback(), decoders.Fuse()])
    built.add_special_tokens(["<unk>", "<s>", "</s>"])
    return built


def _flags(chance):
    return {flag: maybe(chance, 0.2) for flag in ("lstrip", "rstrip", "single_word", "normalized")}


def _add_own_step(chance, built):
    """A step that none of transformers' classes has."""
    if maybe(chance, 0.5):
        first = chance.choice([normalizers.NFKC(), normalizers.Lowercase()])
        built.normalizer = normalizers.Sequence([first, built.normalizer]) if built.normalizer else first
    else:
        digits = pre_tokenizers.Digits(individual_digits=True)
        built.pre_tokenizer = pre_tokenizers.Sequence([built.pre_tokenizer, digits]) if built.pre_tokenizer else digits


def _named_tokens(chance, start):
    named = {}
    for role, spellings in (("bos", [start, "<s>"]), ("eos", ["</s>", "<end>"]), ("pad", ["<pad>", None])):
        if maybe(chance, 0.4):
            spelling = chance.choice(spellings)
            named[f"{role}_token"] = {"content": spelling, **_flags(chance)} if spelling and maybe(chance) else spelling
    if maybe(chance):
        named[chance.choice(["additional_special_tokens", "extra_special_tokens"])] = ["<|user|>", "<end>"]
    return named


def write_tokenizer(chance, folder, model_type):
    """Returns whether `tokenizer.json` has a step of its own."""
    is_byte_level = model_type != "gemma3_text" and (model_type == "qwen2" or maybe(chance, 0.5))
    if is_byte_level:
        built, start = byte_level(maybe(chance, 0.2)), "<|endoftext|>"
        classes = ["GPT2Tokenizer", "Qwen2Tokenizer", "GPTNeoXTokenizer"]
    elif model_type == "gemma3_text":
        built, start, classes = sentence_piece("gemma"), "<s>", ["GemmaTokenizer", "GemmaTokenizerFast"]
    else:
        built = sentence_piece(chance.choice(["normalizer", "first", "always", "never"]))
        start, classes = "<s>", ["LlamaTokenizer", "LlamaTokenizerFast"]
    for spelling, special in (("<end>", True), ("<|user|>", True), ("<new>", False), ("</think>", maybe(chance))):
        if maybe(chance, 0.5):
            built.add_tokens([AddedToken(spelling, special=special, **_flags(chance))])
    added = built.get_added_tokens_decoder()

    config = {}
    is_whole = not is_byte_level or maybe(chance, 0.7)
    has_own_step = is_whole and maybe(chance, 0.2)
    if is_whole:
        classes += ["PreTrainedTokenizerFast", "TokenizersBackend"]
        if has_own_step:
            _add_own_step(chance, built)
        if maybe(chance, 0.4):
            frame = chance.choices([f"{start} $A", f"{start} $A {start}", f"{start} {start} $A"], [10, 1, 1])[0]
            built.post_processor = processors.TemplateProcessing(
                frame, special_tokens=[(start, built.token_to_id(start))]
            )
        if maybe(chance, 0.1):
            built.enable_truncation(3)
        built.save(str(folder / "tokenizer.json"))
    else:
        built.model.save(str(folder))
        write_json(folder / "added_tokens.json", {token.content: number for number, token in added.items()})
    has_usual_class = model_type == "gemma3_text" or (is_byte_level and (model_type != "llama" or is_whole))
    if not has_usual_class or maybe(chance, 0.7):
        config["tokenizer_class"] = chance.choice(classes)

    switches = {"add_bos_token": 0.3, "add_eos_token": 0.1, "add_prefix_space": 0.3, "legacy": 0.6}
    for key, share in (switches | {"split_special_tokens": 0.1}).items():
        if maybe(chance, share):
            config[key] = maybe(chance, 0.6)
    for key, value in _named_tokens(chance, start).items():
        config[key] = value | {"__type": "AddedToken"} if isinstance(value, dict) else value
    if maybe(chance):
        write_json(folder / "special_tokens_map.json", _named_tokens(chance, start))
    if maybe(chance, 0.4):
        config["added_tokens_decoder"] = {
            number: token.__getstate__() | (_flags(chance) if maybe(chance) else {}) for number, token in added.items()
        }
    template = chance.choice(TEMPLATES)
    if maybe(chance):
        (folder / "chat_template.jinja").write_text(template)
        template = "overruled"
    config["chat_template"] = [{"name": "default", "template": template}] if maybe(chance) else template
    write_json(folder / "tokenizer_config.json", config)
    return has_own_step


LLAMA3 = {"rope_type": "llama3", "factor": 8.0, "low_freq_factor": 1.0, "high_freq_factor": 4.0}
YARN = {"rope_type": "yarn", "factor": 4.0, "original_max_position_embeddings": 50}
SCALINGS = [
    {"type": "linear", "factor": 2.5},
    LLAMA3,
    LLAMA3 | {"original_max_position_embeddings": 40, "rope_theta": 300.0},
    YARN,
    YARN | {"factor": None, "beta_fast": 4, "beta_slow": 0.5},
    YARN | {"truncate": False, "attention_factor": 1.3},
    YARN | {"mscale": 2.0, "mscale_all_dim": 0.5},
    {"rope_type": "dynamic", "factor": 2.0},
]
SLIDING, FULL = "sliding_attention", "full_attention"
# Keys that are written into config.json by hand, after the model was saved.
EDITS = {
    "gpt2": {
        "activation_function": ["gelu", "relu", "gelu_fast", "gelu_python", "gelu_accurate", "silu"],
        "layer_norm_epsilon": [1e-2],
        "scale_attn_weights": [False],
        "scale_attn_by_inverse_layer_idx": [True],
        "reorder_and_upcast_attn": [True],
        "num_attention_heads": [3, 6],
        "n_head": [2, 6],
        "n_ctx": [8],
        "architectures": [["GPT2Model"], ["GPT2ForSequenceClassification"]],
    },
    "llama": {
        "rms_norm_eps": [1e-2],
        "rope_theta": [50.0],
        "rope_parameters": [None, {"rope_theta": 9.0}, {"type": "linear", "factor": 2.0}],
        "rope_scaling": [None, {"rope_type": "default"}, {"type": "default", "rope_theta": 7.0}, *SCALINGS],
        "original_max_position_embeddings": [30],
        "hidden_act": ["swish", "gelu"],
        "attention_bias": [True, False],
        "mlp_bias": [True, False],
        "pretraining_tp": [2],
        "sliding_window": [4096],
    },
    "qwen2": {
        "rope_parameters": [{"rope_type": "default", "rope_theta": 1e6}, {"rope_type": "linear", "factor": 2.0}],
        "sliding_window": [4],
        "use_sliding_window": [False, True],
        "max_window_layers": [0],
        "attention_bias": [False],
        "layer_types": [None, [SLIDING, FULL]],
    },
    "qwen3": {
        "rope_scaling": SCALINGS,
        "rope_parameters": SCALINGS,
        "partial_rotary_factor": [1.0, 0.5],
        "rms_norm_eps": [0.1],
        "sliding_window": [4, None],
        "use_sliding_window": [False],
        "layer_types": [None, [SLIDING, FULL, SLIDING], [FULL, FULL, "chunked_attention"]],
        "hidden_act": ["relu", "mish"],
    },
    "gemma3_text": {
        "rope_scaling": SCALINGS,
        "rope_parameters": [None, {SLIDING: {"rope_theta": 30.0}, FULL: LLAMA3}, {FULL: YARN}, {"rope_theta": 9.0}],
        "rope_theta": [50.0],
        "rope_local_base_freq": [20.0],
        "query_pre_attn_scalar": [7],
        "rms_norm_eps": [0.1],
        "sliding_window": [1, 5],
        "sliding_window_pattern": [3],
        "layer_types": [None, [FULL, SLIDING, SLIDING], [SLIDING] * 3],
        "hidden_activation": ["gelu", "silu"],
        "hidden_act": ["relu"],
        "final_logit_softcapping": [5.0],
        "attn_logit_softcapping": [5.0],
        "use_bidirectional_attention": [True],
    },
    "gpt_neox": {
        "rope_scaling": SCALINGS,
        "rope_parameters": [None, {"rope_theta": 9.0, "partial_rotary_factor": 1.0}],
        "rotary_pct": [0.5, 1.0],
        "rotary_emb_base": [50],
        "rope_theta": [10_000, 50],
        "use_parallel_residual": [False],
        "hidden_act": ["gelu_new", "relu"],
        "layer_norm_eps": [0.1],
    },
    "gpt_neo": {
        "window_size": [1, 5],
        "attention_layers": [["local"] * 4, ["global", "local", "local", "global"]],
        "attention_types": [[[["local"], 3], [["global"], 1]]],
        "activation_function": ["gelu", "relu"],
        "layer_norm_epsilon": [0.1],
        "num_heads": [2],
        "num_attention_heads": [2, 4],
        "sliding_window": [4],
    },
}
COMMON_EDITS = {
    "tie_word_embeddings": [True, False],
    "is_causal": [True, False],
    "torch_dtype": ["bfloat16"],
    "use_cache": [False],
    "auto_map": [{"AutoModelForCausalLM": "own.Model"}],
}


def _random_model(chance, family):
    shape = {"tie_word_embeddings": maybe(chance, 0.5)}
    if family == "gpt2":
        return support.random_gpt2(n_inner=chance.choice([None, 50]), **shape)
    if family == "llama":
        shape |= {"attention_bias": maybe(chance), "mlp_bias": maybe(chance), "head_dim": chance.choice([None, 8])}
        return support.random_llama(**shape)
    if family == "qwen2":
        return support.random_llama("Qwen2", **shape)
    if family == "qwen3":
        shape |= {"use_sliding_window": maybe(chance, 0.5), "sliding_window": 9, "max_window_layers": 2}
    if family == "gemma3_text":
        shape |= {"attention_bias": maybe(chance), "sliding_window": 9}
    if family == "gpt_neox":
        shape |= {"attention_bias": not maybe(chance)}
    return family_models.random_model(family, **shape)


def write_model(chance, folder, family):
    """Returns the keys that were changed by hand."""
    model = _random_model(chance, family)
    dtype = chance.choice(["float", "half", "bfloat16", "double"])
    support.save(getattr(model, dtype)(), folder, max_shard_size=chance.choice(["1GB", "40KB"]))
    saved = json.loads((folder / "config.json").read_text())
    if maybe(chance, 0.5):  # as transformers 4 wrote it
        saved = {key: saved[key] for key in saved if key not in ("rope_parameters", "layer_types", "attention_layers")}
    choices = EDITS[family] | COMMON_EDITS
    edits = {key: chance.choice(choices[key]) for key in chance.sample(sorted(choices), 2)}
    if "rope_scaling" in choices and maybe(chance):
        edits["rope_scaling"] = chance.choice(SCALINGS)
    write_json(folder / "config.json", saved | edits)
    return edits
