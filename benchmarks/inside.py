"""Looking inside GPT-2, beside TransformerLens and transformers with hooks. They take turns; times are medians."""

import os
import random
import statistics
import subprocess
import sys
import time

LENS_SCRIPT = """
import sys, torch
from transformer_lens.model_bridge import TransformerBridge
torch.set_grad_enabled(False)
model = TransformerBridge.boot_transformers("openai-community/gpt2", device="cpu")
_, cache = model.run_with_cache(sys.argv[1])
last = torch.stack([cache["resid_post", layer][0, -1] for layer in range(model.cfg.n_layers)])
print(model.unembed(model.ln_final(last[None])).argmax(-1), flush=True)
"""
PROMPT = "After John and Mary went to the store, John gave a bottle of milk to"
OTHER = "After Tom and Mary went to the store, John gave a bottle of milk to"  # they part early, which costs us most
COMMAND = [sys.executable, "-m", "gpt2_play", "inspect", "--bos", "--json", "-q"]
ROUNDS = 3


def timed(work):
    began = time.perf_counter()
    work()
    return 1e3 * (time.perf_counter() - began)


def launched(command):
    """The time to its first output, and its peak memory in MB."""
    began = time.perf_counter()
    process = subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL)
    process.stdout.read(1)
    ms = 1e3 * (time.perf_counter() - began)
    process.stdout.read()
    _, status, usage = os.wait4(process.pid, 0)
    assert status == 0, command
    return ms, usage.ru_maxrss / 1024


def row(name, ours, peer, theirs):
    pairs = [(ours(), theirs()) for _ in range(ROUNDS)]
    our_ms, their_ms = map(statistics.median, zip(*pairs, strict=True))
    print(f"| {name} | {our_ms:,.1f} | {peer} | {their_ms:,.0f} | {their_ms / our_ms:.1f}x |", flush=True)


def heads_off_by_hand(theirs, ids):
    """A batch for each layer, in which each row has another head off."""
    torch, model = theirs.torch, theirs.model
    heads, size = model.config.n_head, model.config.n_embd // model.config.n_head
    keep = (1 - torch.eye(heads)).repeat_interleave(size, dim=1)[:, None]
    for block in model.transformer.h:
        with block.attn.c_proj.register_forward_pre_hook(lambda _, inputs: inputs[0] * keep):
            model(torch.tensor([ids] * heads), logits_to_keep=1, use_cache=False).logits.log_softmax(-1)


def in_process():
    import torch
    from contenders import Transformers, passage
    from transformer_lens import patching
    from transformer_lens.model_bridge import TransformerBridge

    import gpt2_play

    model, theirs, chance = gpt2_play.load("gpt2", device="cpu", quiet=True), Transformers("gpt2"), random.Random(0)
    lens = TransformerBridge.boot_transformers("openai-community/gpt2", device="cpu")
    ids, other = (model.inspect(text, bos=True).prompt_ids for text in (PROMPT, OTHER))
    mary, john = model.tokenize(" Mary John")

    def their_look(ids):
        _, cache = lens.run_with_cache(torch.tensor([ids]), return_type=None)
        last = torch.stack([cache["resid_post", layer][0, -1] for layer in range(lens.cfg.n_layers)])
        lens.unembed(lens.ln_final(last[None])).log_softmax(-1)

    def their_trace():
        _, cache = lens.run_with_cache(torch.tensor([ids]))
        patching.get_act_patch_resid_pre(
            lens, torch.tensor([other]), cache, lambda logits: logits[0, -1, mary] - logits[0, -1, john]
        )

    def cursor(text):
        """The worst of ten moves through a text that has been read."""
        model.inspect(text)
        return max(timed(lambda back=back: model.inspect(text[:-back])) for back in range(1, 11))

    def cold(**views):
        model.clear_cache()
        return timed(lambda: model.inspect(ids, **views))

    for text in (ids, passage(model, 900, chance)):
        name = f"Lens, attention and parts after a cursor key, at {len(text)} tokens"
        row(name, lambda text=text: cursor(text), "TransformerLens", lambda text=text: timed(lambda: their_look(text)))
    row(
        "144 heads off in turn; ours has the MLPs too",
        lambda: cold(ablate=True),
        "transformers, batched by hand",
        lambda: timed(lambda: heads_off_by_hand(theirs, ids)),
    )
    row(
        f"The trace, 12 × {len(ids)}",
        lambda: cold(trace=other, target=mary, against=john),
        "TransformerLens",
        lambda: timed(their_trace),
    )


def main():
    os.environ["TQDM_DISABLE"] = "1"  # the peers draw bars
    print("| Job | gpt2-play, ms | Peer | Peer, ms | Ratio |\n|---|---|---|---|---|")
    # Launches come first, as a child's peak memory begins at its parent's.
    ours, theirs = [*COMMAND, PROMPT, "--lens"], [sys.executable, "-c", LENS_SCRIPT, PROMPT]
    row("Launch to a lens", lambda: launched(ours)[0], "TransformerLens", lambda: launched(theirs)[0])
    every_view = ["--lens", "--grid", "--attention", "--parts", "--ablate", "--sources", "--trace", OTHER]
    memory = launched([*COMMAND, PROMPT, *every_view])[1], launched(theirs)[1]
    in_process()
    print(
        "\nPeak memory: {:,.0f} MB for every view at once, and {:,.0f} MB for TransformerLens's lens.".format(*memory)
    )


if __name__ == "__main__":
    main()
