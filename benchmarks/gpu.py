"""One stream on CUDA beside transformers, eager and compiled. The weights are random, so nothing is downloaded."""

import argparse
import json
import random
import statistics
import tempfile
from pathlib import Path

import torch
import transformers
from contenders import Product, Transformers, distance
from tokenizers.pre_tokenizers import ByteLevel

SMOLLM2 = {"vocab_size": 49152, "hidden_size": 576, "intermediate_size": 1536, "num_hidden_layers": 30}
SHAPES = {
    "gpt2": lambda: transformers.GPT2LMHeadModel(transformers.GPT2Config()),
    "smollm2": lambda: transformers.LlamaForCausalLM(
        transformers.LlamaConfig(**SMOLLM2, num_attention_heads=9, num_key_value_heads=3, tie_word_embeddings=True)
    ),
}


def save(model, folder: Path) -> None:
    """With a vocabulary of the right size, in which only single bytes occur."""
    model.save_pretrained(folder)
    pieces = [*sorted(ByteLevel.alphabet()), *(f"<{token}>" for token in range(256, model.config.vocab_size))]
    (folder / "vocab.json").write_text(json.dumps({piece: token for token, piece in enumerate(pieces)}))
    (folder / "merges.txt").write_text("#version: 0.2\n")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", default="cuda", help="cpu only checks that this script runs")
    parser.add_argument("--steps", type=int, default=128)
    given, chance = parser.parse_args(), random.Random(0)
    print("| Shape | Engine | ms/token | Mean KL |\n|---|---|---|---|")
    for name, build in SHAPES.items():
        with tempfile.TemporaryDirectory() as folder:
            torch.manual_seed(0)
            save(build(), Path(folder))
            product = Product(folder, device=given.device, backend="torch")
            engines = {
                f"gpt2-play, {product.model.info.runs_on}": product,  # names the recipe that the probe chose
                "transformers": Transformers(folder, device=given.device),
                "transformers, compiled": Transformers(folder, device=given.device, is_compiled=True),
            }
            prompts = [[chance.randrange(90) for _ in range(64)] for _ in range(7)]
            reference = Transformers(folder).logits(prompts[0])
            for label, engine in engines.items():
                ms = statistics.median([engine.run(ids, given.steps)[1] for ids in prompts][2:])  # two to compile
                print(f"| {name} | {label} | {ms:.3f} | {distance(reference, engine.logits(prompts[0]))[0]:.1e} |")


if __name__ == "__main__":
    main()
