"""The model picker, against a stand-in for the hub, and models' names in little room."""

import re
import threading
from dataclasses import replace

import pytest
from driving import playing
from hub_stand_in import served
from hypothesis import given
from hypothesis import strategies as st
from rich.cells import cell_len

from gpt2_play.app import display
from gpt2_play.app.state.live import offers
from gpt2_play.app.ui.model_names import Name, fitted
from gpt2_play.engine.checkpoints import hub as hub_client
from gpt2_play.engine.checkpoints import inventory
from gpt2_play.engine.protocol.catalogue import KNOWN_MODELS, SUGGESTIONS
from gpt2_play.engine.protocol.models import ModelInfo, ModelRef
from gpt2_play.engine.worker import pool

WEIGHTS = "model.safetensors"


@pytest.fixture
def hub(tiny, tmp_path, monkeypatch):
    with served(tmp_path, monkeypatch) as stand_in:
        stand_in.commit("us/tiny", tiny)
        yield stand_in


async def shows(d, text):
    await d.until(lambda: re.search(text, d.screen))


def test_every_short_name_is_suggested_and_every_suggestion_is_a_hub_name():
    names = [each.name for group in SUGGESTIONS.values() for each in group]
    assert set(KNOWN_MODELS) <= set(names) and len(set(names)) == len(names) and all(map(hub_client.is_hub_name, names))


async def test_a_download_begins_only_after_its_size_and_fit_are_shown(hub, tiny):
    async with playing(tiny, size=(80, 24)) as d:
        await d.burst("ctrl+o", "qwen", "down")
        await shows(d, r"Qwen3-0.6B .* 596M +↓ 1.5 GB")
        assert hub.requests == 0
        await d.burst("ctrl+u", "us/tiny", "enter")
        await shows(d, "enter again to download")
        left = sum(file.stat().st_size for file in tiny.iterdir() if file.name not in hub.fetched)
        assert f"{display.size(left)} to download · fits" in d.screen and WEIGHTS not in hub.fetched
        await d.press("enter")
        assert d.playground.info.model == ModelRef("us/tiny") and WEIGHTS in hub.fetched


async def test_what_is_in_the_hubs_cache_is_listed_and_opens_with_no_network(hub, tiny):
    commit = hub.commit("us/tiny", tiny, branch="step1000")
    hub_client.download("us/tiny@step1000", lambda *_: None)
    hub.requests = 0
    async with playing(tiny, size=(80, 24)) as d:
        await d.burst("ctrl+o", "step")
        await shows(d, r"Also on this disk.*\n.*us/tiny@step1000 +on disk")
        await d.burst("down", "enter")
        assert d.playground.info.model == ModelRef("us/tiny@step1000")
        await d.burst("ctrl+o", f"us/tiny@{commit}")
        await shows(d, "On this disk")
        assert hub.requests == 0


async def test_a_refusal_is_told_in_the_picker_with_what_would_work(hub, tiny, monkeypatch):
    monkeypatch.setattr(offers, "free_memory", lambda: 10**9)
    hub.commit("us/other", tiny, config={"model_type": "mamba"})
    async with playing(tiny, size=(80, 24)) as d:
        await d.burst("ctrl+o", "gpt2-xl")
        await shows(d, r"too large: about 3.1 GB of memory, 1.0 GB free.*\n.*gpt2-medium would fit")
        await d.burst("ctrl+u", "gemma-3-270m")
        await shows(d, "HF_TOKEN")
        await d.burst("ctrl+u", "us/other", "enter")
        await shows(d, "mamba")
        assert "gpt2" in d.app.screen.query_one(".problem").content.plain.lower() and WEIGHTS not in hub.fetched


async def test_odd_names_are_refused_and_end_nothing(hub, tiny):
    async with playing(tiny, size=(80, 24)) as d:
        for typed in ("us/tiny-", "~nobody-at-all/x", "a" * 300, "/" + "a" * 300, "[/x]", "us/tiny@", ":", "server:"):
            await d.press("ctrl+o", "ctrl+u")
            await d.answer(typed)
            await d.until(lambda: "Asking the hub" not in d.screen)
            await d.press("escape")
        assert d.session.setup.model == ModelRef(str(tiny)) and not re.search(r"\w+Error", d.notices)


async def test_a_hub_or_a_disk_that_does_not_answer_holds_nothing_up(hub, tiny, monkeypatch):
    released = threading.Event()
    monkeypatch.setattr(inventory, "look_up", lambda name: released.wait())
    monkeypatch.setattr(inventory, "on_disk", lambda: released.wait() and [])
    try:
        async with playing(tiny, prompt="a") as d:
            await d.burst("ctrl+o", "us/tiny", "enter", "enter")
            assert "Asking the hub…" in d.screen
            await d.burst("escape", "ctrl+t")
            assert len(d.session.story.nodes) == 2 and d.session.setup.model == ModelRef(str(tiny))
    finally:
        released.set()


async def test_variants_and_revisions_are_told_apart_at_80_columns(tiny, monkeypatch):
    load = pool.load

    def load_tiny(model, options, report):
        runner = load(ModelRef(str(tiny)), options, report)
        runner.info = runner.model.info = replace(
            runner.info, model=model, variant=model.name.partition(":")[2] or "LoRA"
        )
        return runner

    monkeypatch.setattr(pool, "load", load_tiny)
    repository = "somebody/SmolLM2-135M-Instruct-GGUF"
    async with playing(f"{repository}:Q4_K_M", size=(80, 24), max_tokens=2) as d:
        assert re.search(r"SmolLM2-135M-Instruct.* Q4_K_M$", d.screen.splitlines()[0])
        await d.press("f9")
        await d.answer(f"models {repository}:Q4_K_M {repository}:Q4_K_S us/pythia-160m@step1000")
        assert re.search(r"─ SmolLM2.*… Q4_K_M ─.*─ SmolLM2.*… Q4_K_S ─.*─ pyth.*@step1000 LoRA ─", d.screen)


def spelt(names, width):
    return fitted([Name.of(ModelRef(name)) for name in names], width)


@pytest.mark.parametrize(
    ("names", "expected"),
    [
        (["gpt2", "us/tiny"], ["gpt2", "us/tiny"]),
        (["EleutherAI/pythia-160m@step1000", "gpt2"], ["pythia-160m@step1000", "gpt2"]),
        (["us/pythia-160m@step143000", "us/pythia-160m@step1"], ["pythia-1…@step143000", "pythia-160m@step1"]),
        ([f"us/tiny@{'a' * 40}", "us/tiny"], ["us/tiny@aaaaaaa", "us/tiny"]),
        (["/runs/a/checkpoint-500", "/runs/b/checkpoint-500"], ["a/checkpoint-500", "b/checkpoint-500"]),
    ],
)
def test_names_lose_what_tells_least(names, expected):
    assert spelt(names, 20) == expected


def test_a_files_quantisation_is_said_once():
    model = ModelRef("/models/mine-q4_k_m.gguf")
    assert fitted([Name.of(model, ModelInfo(model, "", "", None, variant="Q4_K_M"))], 40) == ["mine Q4_K_M"]


@given(
    st.lists(st.text("ab/@:-字\x1b", max_size=40), min_size=1, max_size=4),
    st.text("Q4字", max_size=30),
    st.integers(8, 40),
)
def test_any_names_fit(names, variant, width):
    models = map(ModelRef, names)
    fit = fitted([Name.of(model, ModelInfo(model, "", "", None, variant=variant)) for model in models], width)
    assert len(fit) == len(names) and all(cell_len(each) <= width and "\x1b" not in each for each in fit)
