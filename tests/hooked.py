"""The definitions of `docs/inside.md`, carried out on a transformers model with hooks."""

from contextlib import ExitStack
from operator import attrgetter

import numpy as np
import support
import torch

# By model type: the blocks, the final norm, and within a block the attention's projection and the MLP's last module.
LLAMA = ("model.layers", "model.norm", "self_attn.o_proj", "mlp")
PLACES = {
    "gpt2": ("transformer.h", "transformer.ln_f", "attn.c_proj", "mlp"),
    "gpt_neo": ("transformer.h", "transformer.ln_f", "attn.attention.out_proj", "mlp"),
    "gpt_neox": ("gpt_neox.layers", "gpt_neox.final_layer_norm", "attention.dense", "mlp"),
    "gemma3_text": (*LLAMA[:3], "post_feedforward_layernorm"),
}


def hidden(output):
    return output[0] if isinstance(output, tuple) else output


class Hooked:
    def __init__(self, model):
        model.set_attn_implementation("eager")
        blocks, norm, projection, mlp = map(attrgetter, PLACES.get(model.config.model_type, LLAMA))
        self.model, self.blocks, self.norm = model, blocks(model), norm(model)
        self.projections, self.mlps = list(map(projection, self.blocks)), list(map(mlp, self.blocks))
        self.heads = model.config.num_attention_heads

    @torch.no_grad()
    def run(self, ids, off=(), steer=None, patch=None):
        """`steer` is (layer, vector), and `patch` is (layer, position, vector). Arrays are [layer, position, ...]."""
        kept = {"pre": [], "z": [], "mlp": [], "post": []}

        def before_block(layer, rows):
            if patch and patch[0] == layer:
                rows[0, patch[1]] = torch.tensor(patch[2])
            kept["pre"].append(rows[0].clone())

        def before_projection(layer, rows):
            for head in range(self.heads):
                if {f"{layer}.{head}", f"{layer}"} & set(off):
                    size = rows.shape[-1] // self.heads
                    rows[..., head * size : (head + 1) * size] = 0
            kept["z"].append(rows[0].clone())

        def after_mlp(layer, rows):
            if {f"{layer}.mlp", f"{layer}"} & set(off):
                rows.zero_()
            kept["mlp"].append(rows[0].clone())

        def after_block(layer, rows):
            if steer and steer[0] == layer:
                rows[0, 1:] += torch.tensor(steer[1])
            kept["post"].append(rows[0].clone())

        with ExitStack() as hooks:
            for at, (block, projection, mlp) in enumerate(zip(self.blocks, self.projections, self.mlps, strict=True)):
                for module, hook in ((block, before_block), (projection, before_projection)):
                    hooks.enter_context(module.register_forward_pre_hook(lambda _, x, at=at, f=hook: f(at, x[0])))
                for module, hook in ((mlp, after_mlp), (block, after_block)):
                    hooks.enter_context(module.register_forward_hook(lambda _, x, y, at=at, f=hook: f(at, hidden(y))))
            output = self.model(torch.tensor([list(ids)]), output_attentions=True, use_cache=False)
        kept["attention"] = [each[0] for each in output.attentions]
        return {name: torch.stack(rows).numpy() for name, rows in kept.items()} | {"logits": output.logits[0].numpy()}

    def measure(self, ids, target, against=None, **changes):
        logprobs = support.log_softmax(self.run(ids, **changes)["logits"][-1])
        return logprobs[target] - (0 if against is None else logprobs[against])

    @torch.no_grad()
    def lens(self, residuals):
        return support.log_softmax(self.model.get_output_embeddings()(self.norm(torch.tensor(residuals))).numpy())

    def direction(self, toward, away, layer):
        """Each example is ids that begin with the start token."""
        means = [np.mean([self.run(ids)["post"][layer, 1:].mean(0) for ids in side], 0) for side in (toward, away)]
        return means[0] - means[1]

    @staticmethod
    def _held(norm, whole):
        """A norm as the linear map that it is while its scale stays that of `whole`."""
        centres = isinstance(norm, torch.nn.LayerNorm)
        epsilon = getattr(norm, "eps", None) or norm.variance_epsilon
        gains = norm.weight + ("Gemma" in type(norm).__name__)
        scale = ((whole - whole.mean() * centres).square().mean() + epsilon).sqrt()
        return lambda rows: (rows - rows.mean() * centres) / scale * gains

    @torch.no_grad()
    def parts(self, run, target, against, vocabulary):
        """All but the biases."""
        last = {name: torch.tensor(run[name][:, -1]) for name in ("pre", "z", "mlp", "post")}
        head = self.model.get_output_embeddings().weight[:vocabulary]
        weights = head[target] - (head.mean(0) if against is None else head[against])
        outputs = {"embedding": last["pre"][0]}
        for layer, (projection, z) in enumerate(zip(self.projections, last["z"], strict=True)):
            after = lambda rows: rows  # noqa: E731
            if hasattr(self.blocks[layer], "post_feedforward_layernorm"):
                after = self._held(self.blocks[layer].post_attention_layernorm, projection(z))
            for number in range(self.heads):
                alone = z * (torch.arange(len(z)) // (len(z) // self.heads) == number)
                outputs[f"{layer}.{number}"] = after(projection(alone) - projection(0 * z))
            outputs[f"{layer}.mlp"] = last["mlp"][layer]
        final = self._held(self.norm, last["post"][-1])
        return {name: float(final(rows) @ weights) for name, rows in outputs.items()}
