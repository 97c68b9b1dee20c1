"""A tour of the product that needs neither torch nor pytest, and prints the same lines on every platform.

`scripts/try-arm` and `scripts/try-windows` compare its lines with this machine's. It writes to the current folder.
"""

import asyncio
import hashlib
import json
import os
import sys
from pathlib import Path
from unittest import mock

import driving
import numpy as np
import support

from gpt2_play.app.state.files import trash
from gpt2_play.app.state.files.session_store import SessionStore, open_session
from gpt2_play.engine.backends.cpu import calibration, weight_cache
from gpt2_play.engine.compression import archive
from gpt2_play.engine.errors import quiet
from gpt2_play.engine.protocol.models import Options

TEXT = "A café, naïvely: 你好. " * 2
WIDTH, VOCABULARY = 48, 257
GPT2 = {"model_type": "gpt2", "n_embd": WIDTH, "n_layer": 1, "n_head": 3, "n_positions": 128}
LLAMA = {"model_type": "llama", "hidden_size": WIDTH, "intermediate_size": 100, "num_hidden_layers": 1}
LLAMA |= {"num_attention_heads": 4, "num_key_value_heads": 2, "max_position_embeddings": 200, "rms_norm_eps": 1e-5}
LLAMA |= {"tie_word_embeddings": True}


def gpt2_shapes():
    linears = {"attn.c_attn": (1, 3), "attn.c_proj": (1, 1), "mlp.c_fc": (1, 4), "mlp.c_proj": (4, 1)}
    shapes = {"wte.weight": (VOCABULARY, WIDTH), "wpe.weight": (128, WIDTH)}
    for name, (inputs, outputs) in linears.items():
        shapes |= {f"h.0.{name}.weight": (inputs * WIDTH, outputs * WIDTH), f"h.0.{name}.bias": (outputs * WIDTH,)}
    return shapes | {
        f"{norm}.{part}": (WIDTH,) for norm in ("h.0.ln_1", "h.0.ln_2", "ln_f") for part in ("weight", "bias")
    }


def llama_shapes():
    layer = {f"self_attn.{name}_proj": (WIDTH // 2 if name in "kv" else WIDTH, WIDTH) for name in "qkvo"}
    layer |= {"mlp.gate_proj": (100, WIDTH), "mlp.up_proj": (100, WIDTH), "mlp.down_proj": (WIDTH, 100)}
    layer |= {"input_layernorm": (WIDTH,), "post_attention_layernorm": (WIDTH,)}
    shapes = {f"model.layers.0.{name}.weight": shape for name, shape in layer.items()}
    return shapes | {"model.embed_tokens.weight": (VOCABULARY, WIDTH), "model.norm.weight": (WIDTH,)}


def write_weights(folder, shapes, seed):
    """From integers, as a platform's own `log` would go into normal numbers."""
    rng, index, content = np.random.default_rng(seed), {}, b""
    for name, shape in shapes.items():
        values = rng.integers(-(2**20), 2**20, shape) / 2 ** (19 + len(shape))
        start, content = len(content), content + values.astype("<f4").tobytes()
        index[name] = {"dtype": "F32", "shape": shape, "data_offsets": [start, len(content)]}
    header = json.dumps(index).encode()
    (folder / "model.safetensors").write_bytes(len(header).to_bytes(8, "little") + header + content)


def write_model(name, config, shapes):
    folder = Path(name).absolute()
    folder.mkdir()
    tokens = {"vocab_size": VOCABULARY, "bos_token_id": 256, "eos_token_id": 256}
    (folder / "config.json").write_text(json.dumps(config | tokens))
    (folder / "chat_template.jinja").write_text("{% for m in messages %}{{ m.role }}: {{ m.content }} {% endfor %}")
    support.write_byte_tokenizer(folder)
    write_weights(folder, shapes, seed=0)
    return folder


def show(name, result):
    content = result.tobytes() if isinstance(result, np.ndarray) else ascii(result).encode()
    sys.stdout.buffer.write(f"{hashlib.sha256(content).hexdigest()[:16]}  {name}\n".encode())
    sys.stdout.flush()


def logits_of(loaded):
    return support.all_logits(loaded, loaded.model.tokenizer.encode(TEXT))


def compute(folder):
    with support.load_model(folder, Options(device="cpu", threads=2)) as model:
        show(f"{folder.name}: logits", logits_of(model.runner))
        result = model.generate(TEXT, seed=1, samples=3, max_tokens=20, top_p=0.9)
        show(f"{folder.name}: samples", [[token.id for token in sample.tokens] for sample in result.samples])
        show(f"{folder.name}: chat", support.ids(model.chat([{"role": "user", "content": "é"}], seed=1, max_tokens=8)))
    with mock.patch.object(calibration, "SMALLEST", 0):
        show(f"{folder.name}: 8-bit logits", logits_of(support.load(folder, Options(device="cpu", precision="fast"))))
    show(f"{folder.name}: calibration", support.calibrated_digest(folder, threads=2))


async def play(folder):
    path = Path("a story é.json").absolute()
    async with driving.playing(folder, opened=open_session(path, TEXT)) as first:
        first.playground.change(first.session.setup.settings.changed({"seed": 1, "max_tokens": 12}))
        await first.press("ctrl+g")
        written = [token.id for token in first.session.story.tokens]
        assert written and not SessionStore(path).take()
        for key in ("f3", "f4", "f5", "f6", "f2"):
            await first.press(key)
    async with driving.playing(folder, opened=open_session(path)) as second:
        assert [token.id for token in second.session.story.tokens] == written
        assert "A café" in second.screen and not second.notices
    show("the playground, and its session reopened", written)
    trash.trash_folder().parent.mkdir(parents=True, exist_ok=True)
    trash.erase(trash.put_in_trash(path))
    assert not path.exists()


def overwrite(folder, shapes):
    """While the model is loaded, and with the time of writing set back."""
    loaded, before = support.load(folder), (folder / "model.safetensors").stat()
    write_weights(folder, shapes, seed=1)
    os.utime(folder / "model.safetensors", ns=(before.st_atime_ns, before.st_mtime_ns))
    assert loaded.is_stale()
    logits = logits_of(support.load(folder))
    assert not np.array_equal(logits, logits_of(loaded))
    show("a checkpoint that was overwritten", logits)


def damage(folder):
    """The mapping of the damaged file must be gone by the time that it is replaced."""
    with mock.patch.object(weight_cache, "cache_folder", lambda: folder):
        support.load_model(folder).close()
        (path,) = folder.glob("weights/*.packed")
        whole = path.read_bytes()
        with path.open("r+b") as file:
            file.write(b"damage")
        show("packed weights that were damaged", logits_of(support.load(folder)))
    assert path.read_bytes() == whole


def open_golden_archive():
    golden, loaded = (support.ROOT / "tests" / "golden" / "gpt2.g2p").read_bytes(), support.for_archives("gpt2")
    text = archive.Archive.parse(golden).decompress(loaded, quiet)
    assert text == support.PROSE[:330].replace("\n", "\r\n").encode()
    show("GPT-2: the golden archive", text)


def main():
    gpt2, llama = write_model("gpt2-shaped", GPT2, gpt2_shapes()), write_model("llama-shaped", LLAMA, llama_shapes())
    compute(gpt2)
    compute(llama)
    asyncio.run(play(gpt2))
    overwrite(gpt2, gpt2_shapes())
    damage(llama)
    open_golden_archive()


if __name__ == "__main__":
    main()
