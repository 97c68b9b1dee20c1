"""Each head's and MLP's share of the target's logit, with the scale of every norm held as it was."""

from collections.abc import Mapping

import numpy as np

from gpt2_play.engine.arrays import Floats
from gpt2_play.engine.protocol.edits import MLP, Part
from gpt2_play.engine.transformer.taps import Site

from .readout import Subject, centred, norm_scale


def _direction(subject: Subject, final: Floats) -> tuple[Floats, float]:
    """The weights [width] that turn any part of the final residual into its share; and the share of the head's bias."""
    backend, config = subject.backend, subject.config
    weights, biases = backend.head_row(subject.target), backend.head_bias()
    if subject.against is None:  # the head is stored centred, so the weights of the mean logit are zero
        other_bias = biases[: len(subject.model.tokenizer.pieces)].mean()
    else:
        weights, other_bias = weights - backend.head_row(subject.against), biases[subject.against]
    return centred(config, weights) / norm_scale(config, centred(config, final)), float(
        biases[subject.target] - other_bias
    )


def _head_outputs(subject: Subject, layer: int, z: Floats) -> tuple[Floats, Floats]:
    """What each head adds to the residual [heads, width], and what the projection's bias does [width]."""
    backend, config = subject.backend, subject.config
    owners = np.arange(len(z)) // config.head_size
    alone = np.where(owners == np.arange(config.heads + 1)[:, None], z, np.float32(0))  # the last row has no head
    outputs = np.stack(subject.product(f"{layer}.attn_out", alone))[:, : config.width]
    heads, bias = outputs[:-1] - outputs[-1], outputs[-1]
    if not config.layer(layer).post_norm:
        return heads, bias
    factors = backend.gains(f"{layer}.attn_out_norm") / norm_scale(config, heads.sum(0) + bias)
    return heads * factors, bias * factors


def shares(subject: Subject, last: Mapping[Site, Floats]) -> dict[str, float]:
    """From what was captured at the last token."""
    config, steering = subject.config, subject.text.edit.steering
    direction, biases = _direction(subject, last[Site(config.layers - 1, "resid_post")])
    if len(subject.text.ids) == 1:  # position 0 is never steered
        steering = None

    def share(rows: Floats) -> Floats:
        summed: Floats = (rows * direction).sum(-1)
        return summed

    found = {"embedding": float(share(last[Site(0, "resid_pre")]))}
    for layer in range(config.layers):
        heads, bias = _head_outputs(subject, layer, last[Site(layer, "z")])
        biases += float(share(bias))
        found |= {Part(layer, head).name: float(value) for head, value in enumerate(share(heads))}
        mlp_out = last[Site(layer, "resid_post")] - last[Site(layer, "resid_mid")]
        if steering and steering.layer == layer:
            mlp_out -= steering.vector
        found[Part(layer, MLP).name] = float(share(mlp_out))
    if steering:
        found["steering"] = float(share(steering.vector))
    return found | {"biases": biases}
