"""Small random models of each family, as transformers writes them."""

import torch
import transformers

SHAPE = {"vocab_size": 257, "max_position_embeddings": 400, "hidden_size": 48, "bos_token_id": 256, "eos_token_id": 256}
LAYERS = {"intermediate_size": 100, "num_hidden_layers": 3, "num_attention_heads": 4}
GROUPED = LAYERS | {"num_key_value_heads": 2}
SHAPES = {
    "llama": GROUPED,
    "qwen2": GROUPED,
    "qwen3": GROUPED | {"head_dim": 40},
    "gemma3_text": GROUPED
    | {"head_dim": 32, "query_pre_attn_scalar": 20, "sliding_window": 70, "sliding_window_pattern": 2},
    "gpt_neox": LAYERS | {"rotary_pct": 0.5},
    "gpt_neo": {"num_layers": 4, "num_heads": 4, "attention_types": [[["global", "local"], 2]], "window_size": 21},
}


def random_model(family, **changes):
    """Its norms, biases and matrices are all far from where transformers starts them, so that a wrong one shows."""
    torch.manual_seed(0)
    config = transformers.AutoConfig.for_model(family, **SHAPE | SHAPES[family] | changes)
    model = transformers.AutoModelForCausalLM.from_config(config)
    usual_gain = 0.0 if family == "gemma3_text" else 1.0  # Gemma adds the 1 itself
    with torch.no_grad():
        for name, weight in model.named_parameters():
            if weight.ndim == 1:
                weight.normal_(usual_gain if name.endswith("weight") else 0.0, 0.2)
            else:
                weight.normal_(0.0, 1.5 / config.hidden_size**0.5)
            if family == "gpt_neo" and "q_proj" in name:  # it does not scale its scores
                weight /= (config.hidden_size / config.num_heads) ** 0.5
    return model.eval()
