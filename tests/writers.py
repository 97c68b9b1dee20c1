"""Write a transformers model in other projects' formats, following those projects and not our readers."""

import struct

import numpy as np
import torch

LAYER = ("ln_1", "attn.c_attn", "attn.c_proj", "ln_2", "mlp.c_fc", "mlp.c_proj")


def linear_state(model):
    """GPT-2's weights with matrices as [outputs, inputs]."""
    state = {name.removeprefix("transformer."): weight for name, weight in model.state_dict().items()}
    return {
        name: weight.T.contiguous() if ".c_" in name and weight.ndim == 2 else weight for name, weight in state.items()
    }


def raw(tensors, dtype=torch.float32):
    return b"".join(tensor.to(dtype).contiguous().view(torch.uint8).numpy().tobytes() for tensor in tensors)


def llmc(model, version=3, dtype=torch.float32):
    state, config = linear_state(model), model.config
    padded = -(-config.vocab_size // 128) * 128
    header = struct.pack(
        "<8i",
        20240326,
        version,
        config.n_positions,
        config.vocab_size,
        config.n_layer,
        config.n_head,
        config.n_embd,
        padded,
    )
    tensors = [torch.nn.functional.pad(state["wte.weight"], (0, 0, 0, padded - config.vocab_size)), state["wpe.weight"]]
    tensors += [
        state[f"h.{n}.{name}.{kind}"] for name in LAYER for kind in ("weight", "bias") for n in range(config.n_layer)
    ]
    return header.ljust(1024, b"\0") + raw([*tensors, state["ln_f.weight"], state["ln_f.bias"]], dtype)


def dump(model, writer):
    state, kinds = linear_state(model), ("bias", "weight") if writer == "a1gpt" else ("weight", "bias")
    layers = [f"h.{n}.{name}.{kind}" for n in range(12) for name in LAYER for kind in kinds]
    last = [f"ln_f.{kind}" for kind in kinds]
    rest = [*last, *layers] if writer == "a1gpt" else [*layers, *last, "wte.weight"]
    return raw(state[name] for name in ["wte.weight", "wpe.weight", *rest])


def nanogpt(model, path, prefix="", bias=True, dataset="letters"):
    config = model.config
    state = {
        ("" if name.startswith("lm_head") else "transformer.") + name: weight
        for name, weight in linear_state(model).items()
    }
    state = {prefix + name: weight for name, weight in state.items() if bias or not name.endswith(".bias")}
    state[f"{prefix}transformer.h.0.attn.bias"] = torch.ones(1, 1, 4, 4)
    shape = {
        "n_layer": config.n_layer,
        "n_head": config.n_head,
        "n_embd": config.n_embd,
        "block_size": config.n_positions,
    }
    arguments = shape | {"vocab_size": config.vocab_size, "bias": bias, "dropout": 0.0}
    path.parent.mkdir(parents=True, exist_ok=True)
    saved = {"model": state, "model_args": arguments, "iter_num": 1234, "best_val_loss": torch.tensor(1.5)}
    torch.save(saved | {"optimizer": {}, "config": {"dataset": dataset}}, path)


def _interleaved(weight, heads):
    return weight.view(heads, 2, -1, weight.shape[1]).transpose(1, 2).reshape(weight.shape)


def llama2c(model, version, group=4):
    """Version 2 also rounds the model's own weights, so that it stays the reference."""
    config, state = model.config, model.state_dict()

    def each(name, heads=None):
        weights = [state[f"model.layers.{n}.{name}.weight"] for n in range(config.num_hidden_layers)]
        return [_interleaved(weight, heads) for weight in weights] if heads else weights

    def quantised(weight):
        scales = weight.view(-1, group).abs().amax(1, keepdim=True) / 127
        return (weight.view(-1, group) / scales).round(), scales

    if version == 2:
        for weight in (weight for weight in state.values() if weight.ndim == 2):
            weight.copy_(torch.mul(*quantised(weight)).view_as(weight))
    heads, shared, is_tied = config.num_attention_heads, config.num_key_value_heads, config.tie_word_embeddings
    attention = (
        each("self_attn.q_proj", heads)
        + each("self_attn.k_proj", shared)
        + each("self_attn.v_proj")
        + each("self_attn.o_proj")
    )
    mlp = each("mlp.gate_proj") + each("mlp.down_proj") + each("mlp.up_proj")
    first, second, last = each("input_layernorm"), each("post_attention_layernorm"), [state["model.norm.weight"]]
    embedding, head = [state["model.embed_tokens.weight"]], [] if is_tied else [state["lm_head.weight"]]
    vocabulary, context = config.vocab_size * (1 if is_tied or version else -1), config.max_position_embeddings
    sizes = struct.pack(
        "<7i",
        config.hidden_size,
        config.intermediate_size,
        config.num_hidden_layers,
        heads,
        shared,
        vocabulary,
        context,
    )
    if version == 0:
        rope = [torch.full((context, config.head_dim), np.nan)]
        return sizes + raw(embedding + first + attention + second + mlp + last + rope + head)
    header = (
        struct.pack("<Ii", 0x616B3432, version) + sizes + struct.pack("<Bi", is_tied, group * (version == 2))
    ).ljust(256, b"\0")
    matrices = embedding + attention + mlp + head
    body = (
        raw(matrices)
        if version == 1
        else b"".join(raw([v], torch.int8) + raw([s]) for v, s in map(quantised, matrices))
    )
    return header + raw(first + second + last) + body
