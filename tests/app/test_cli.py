import json
import os
import subprocess
import sys
import threading

import pytest
import support

from gpt2_play.app.cli import main, terminal
from gpt2_play.app.display import token_label
from gpt2_play.engine.loading import assembly
from gpt2_play.engine.protocol.models import ModelInfo
from gpt2_play.engine.protocol.settings import SPECS, flag
from gpt2_play.engine.worker import pool


@pytest.fixture
def force(monkeypatch):
    return lambda *script: monkeypatch.setattr(pool, "load", lambda *_: support.forcing(script))


def test_the_json_of_generate(cli, tmp_path):
    made = cli("generate", "Hello", "-n", 4, "--samples", 2, "-s", 0, "--json", "--log", "log").json
    assert (made["model"], made["prompt_ids"], made["settings"]["top_k"]) == ("gpt2", [15496], 40)
    assert set(made["timing"]) == {"load_ms", "ttft_ms", "ms_per_token", "tokens_per_second"}
    assert [(sample["seed"], sample["finish"]) for sample in made["samples"]] == [(0, "length"), (1, "length")]
    sample = made["samples"][1]
    assert "".join(token["text"] for token in sample["tokens"]) == sample["text"]
    assert all(
        0 < token["sampled_prob"] <= 1 and token["id"] in [each["id"] for each in token["top"]]
        for token in sample["tokens"]
    )
    assert cli("generate", "Hello", "-n", 4, "-s", 1, "--echo", "--log", "log").out.decode() == "Hello" + sample["text"]
    assert [json.loads(line)["settings"]["seed"] for line in (tmp_path / "log").read_text().splitlines()] == [0, 1]


def test_the_seed_that_was_shown_gives_the_same_text(cli):
    first = cli("generate", "Once", "-n", 12)
    seed = first.err.decode().split("seed ")[1].split()[0]
    assert cli("generate", "Once", "-n", 12, "--seed", seed).out == first.out


def test_every_way_to_give_a_prompt(cli, tmp_path, tiny):
    (tmp_path / "prompt").write_bytes(b"\xef\xbb\xbfa\r\nb")
    ways = [
        (["a\nb"], b""),
        (["-f", "prompt"], b""),
        ([], b"a\r\nb"),
        (["-"], b"a\nb"),
        (["-f", "-"], b"a\nb"),
        (["--prompt-ids", "64, 198,65"], b""),
    ]
    assert {tuple(cli("generate", *way, "-n", 1, "--json", stdin=piped).json["prompt_ids"]) for way, piped in ways} == {
        (64, 198, 65)
    }


@pytest.mark.parametrize(("script", "text"), [([447, 247], "’"), ([30325, 222], " 😀"), ([447], "\ufffd")])
def test_the_stream_has_whole_characters(cli, force, monkeypatch, script, text):
    force(*script, 50256)
    chunks = []
    monkeypatch.setattr(terminal, "write", chunks.append)
    cli("generate", "x")
    assert "".join(chunks) == text
    assert token_label(b"\xe2\x80") == "\\xe2\\x80"


def test_control_characters_are_real_in_pipes_and_symbols_on_a_terminal(cli, force, monkeypatch):
    force(*support.engine("gpt2").model.tokenizer.encode("\x1b[2J\0\r\x9b"), 50256)
    assert (
        cli("generate", "x").out.decode()
        == cli("generate", "x", "--json").json["samples"][0]["text"]
        == "\x1b[2J\0\r\x9b"
    )
    monkeypatch.setattr(type(sys.stdout), "isatty", lambda _: True, raising=False)
    assert cli("generate", "x").out.decode() == "␛[2J␀␍‹9B›\n"


def test_flags_override_the_preset_and_the_preset_the_defaults(cli, home, tiny):
    (home / "presets.yaml").write_text("Mine:\n  top-k: 7\n  temperature: 0.2\n  prompt: abc\n")
    made = cli("generate", "-m", tiny, "--preset", "mine", "-t", 0.4, "-n", 1, "--json").json
    assert [made["settings"][name] for name in ("temperature", "top_k", "top_p")] == [0.4, 7, 0.95]
    assert len(made["prompt_ids"]) == 3
    assert {"default", "greedy", "Mine"} <= set(cli("presets", "--json").json)


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (["generate", "a", "--top-p", "1.5"], ["top_p", "0 to 1"]),
        (["generate", "a", "--preset", "gredy"], ["gredy", "greedy"]),
        (["generate", "a", "--presets", "absent.yaml", "--preset", "x"], ["absent.yaml"]),
        (["generate", "--prompt-ids", "99999"], ["99999", "50,256"]),
        (["generate", "--prompt-ids", "a,b"], ["whole numbers"]),
        (["generate", "-f", "[/x]"], ["[/x]", "No such file"]),
        (["generate", "a", "-m", "./absent/ckpt.pt"], ["no file or folder"]),
        (["generate", "a", "--log", "absent/log"], ["absent/log"]),
        (["generate", "a", "--wrong"], ["--wrong", "--help"]),
        (["generate", "a", "--precision", "fast", "--backend", "torch"], ["CPU kernels"]),
        (["generate", "a\udcffb"], ["UTF-8"]),
        (["generate", "a", "-m", "gpt2", "-m", "distilgpt2"], ["Two models", "gpt2 and distilgpt2"]),
        (["compress", "--text", "a", "-m", "gpt2", "-m", "distilgpt2"], ["Two models"]),
        (["tokenize", "a", "-m", "gpt2", "-m", "distilgpt2"], ["Two models"]),
        (["info", "gpt2", "-m", "gpt2", "-m", "distilgpt2"], ["Two models"]),
        (["bench", "-m", "gpt2", "-m", "distilgpt2"], ["Two models"]),
        (["score", "-", "-m", "a", "--tokenizer", "b", "-m", "c", "--tokenizer", "d"], ["Two tokenizers"]),
        (["generat", "a"], ["did you mean generate"]),
        ([], ["needs a terminal"]),
    ],
)
def test_a_mistake_gets_one_line(cli, arguments, words):
    cli(*arguments).assert_refused(*words)


@pytest.fixture(scope="module")
def other_tiny(tmp_path_factory):
    return support.save(support.random_gpt2(n_layer=1), tmp_path_factory.mktemp("other"))


def test_score_takes_several_models(cli, tiny, other_tiny):
    def score(*flags):
        return cli("score", "-", *flags, stdin=b"Some words to score.")

    def timeless(record):
        return record | {"seconds": 0}

    both = ("-m", tiny, "-m", other_tiny)
    for flags in (["--json"], ["--json", "--tokens"]):
        alone = [timeless(score("-m", model, *flags).json) for model in (tiny, other_tiny)]
        assert list(map(timeless, score(*both, *flags).json)) == alone and alone[0]["loss"] != alone[1]["loss"]
    lines = [line.split(maxsplit=1) for line in score(*both).out.decode().splitlines(keepends=True)]
    assert lines == [[str(model), score("-m", model).out.decode()] for model in (tiny, other_tiny)]
    broken = score("-m", tiny, "-m", "./absent", "--json")
    assert broken.status == 1 and [record["model"] for record in json.loads(broken.out)] == [str(tiny)]


@pytest.mark.skipif(not hasattr(os, "mkfifo"), reason="there are no named pipes here")
def test_several_models_score_the_same_pipe(cli, tiny, other_tiny, tmp_path):
    os.mkfifo(pipe := tmp_path / "pipe")
    threading.Thread(target=pipe.write_text, args=("abcd",), daemon=True).start()
    assert [each["scored_tokens"] for each in cli("score", pipe, "-m", tiny, "-m", other_tiny, "--json").json] == [3, 3]


def test_every_command_tells_a_model_s_notes_once(cli, tiny, monkeypatch):
    guesses = ("A guess", "Another\nguess")

    def run(*arguments, stdin=b"a" * 200):
        result = cli(*arguments, "-m", tiny, stdin=stdin)
        assert [line for line in result.err.decode().splitlines() if "guess" in line] == ["A guess", "Another↵guess"]
        return result.out

    monkeypatch.setattr(assembly, "ModelInfo", lambda *facts, notes, **more: ModelInfo(*facts, notes=guesses, **more))
    run("generate", "--samples", 2, "-n", 2)
    run("score", "-")
    assert run("decompress", stdin=run("compress")) == b"a" * 200
    assert run("decompress", "--text", run("compress", "--text", "abc").decode()) == b"abc"


def test_stderr_is_utf_8_under_any_code_page(tiny):
    environment = os.environ | {"PYTHONIOENCODING": "cp1252"}
    result = support.command("compress", "-m", tiny, "--precision", "fast", input=b"a" * 200, env=environment)
    assert "200 → " in result.err.decode() and "--precision does nothing" in result.err.decode()


def test_a_prompt_past_the_limit_is_refused(cli):
    cli("generate", stdin=b"a" * (4 * 2**20 + 1)).assert_refused("4 MiB")


def test_tokenize_and_info(cli):
    assert cli("tokenize", "a<|endoftext|>b", "--json").json["ids"] == [64, 50256, 65]
    ids = cli("tokenize", stdin=b"a<|endoftext|>  b ,\t").out
    assert b"50256" not in ids and cli("tokenize", "--decode", stdin=ids).out == b"a<|endoftext|>  b ,\t"
    assert cli("info", "--json").json["parameters"] == 124_439_808
    assert b"Hugging Face llama" in cli("info", "smollm2").out


def test_the_version_is_the_changelog_s_newest(cli):
    newest = (support.ROOT / "CHANGELOG.md").read_text("utf-8").split("\n## ")[1].split()[0]
    assert cli("--version").out.decode() == f"gpt2-play {newest}\n"


def test_bench(cli, tiny):
    figures = cli("bench", "-m", tiny, "--json").json
    assert 0 < figures["mean_kl"] < 5e-5 and 0 < figures["worst_error"] < 0.02
    assert figures["ms_per_token"]["48"] > 0 and set(figures["batch_tokens_per_second"]) == {"4", "8"}


def test_a_closed_pipe_ends_quietly(tiny):
    arguments = [sys.executable, "-m", "gpt2_play", "generate", "-m", tiny, "a", "-n", "1000000", "--ignore-eos"]
    with subprocess.Popen(arguments, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as process:
        process.stdout.read(5)
        process.stdout.close()
        assert process.stderr.read() == b""


@pytest.mark.parametrize(
    ("program", "unwanted"),
    [
        (
            "import gpt2_play.app.cli.main, gpt2_play.app.ui.application",
            {"torch", "numba", "numpy", "huggingface_hub", "httpx"},
        ),
        (
            "from gpt2_play.app.cli.main import run; run(['generate', 'a', '-n', '1', '--device', 'cpu'])",
            {"torch", "textual", "transformers"},
        ),
    ],
)
def test_heavy_modules_stay_unloaded(program, unwanted):
    listed = subprocess.check_output(
        [sys.executable, "-c", f"{program}; import sys; print('', *sys.modules)"], text=True
    )
    assert "gpt2_play.engine" in listed.split() and not unwanted & set(listed.split())


def test_the_docs_name_every_command_flag_and_key():
    from gpt2_play.app.ui.keys import COMMANDS

    docs = {
        page: (support.ROOT / "docs" / f"{page}.md").read_text("utf-8") for page in ("command-line", "sampling", "keys")
    }
    assert all(f"gpt2-play {command.__name__}" in docs["command-line"] for command in main.COMMANDS)
    assert all(flag(name) in docs["sampling"] for name in SPECS)
    assert all(f"`{name}`" in docs["keys"] for name in COMMANDS)
