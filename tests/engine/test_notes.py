"""Pinned notes and the author's note, in the model's window."""

import pytest
import servers
import support
from hypothesis import given, settings
from hypothesis import strategies as st
from support import PROSE, answer, generate

import gpt2_play
from gpt2_play.engine.errors import PlayError
from gpt2_play.engine.protocol.models import ModelRef
from gpt2_play.engine.protocol.prompts import Notes, Text, Tokens, Turn
from gpt2_play.engine.protocol.requests import Inspect, ScoreSpan
from gpt2_play.engine.protocol.settings import Settings
from gpt2_play.engine.protocol.windows import ShowWindow

NOTES = Notes("Ada is 9.", "[sad]")
STORY = "The keeper climbed the stairs. It was dark, and the lamp was out.\n\n"


def window_of(loaded, *spans, bos=False):
    return answer(loaded, ShowWindow(ModelRef(), spans, bos))


def test_a_short_text_follows_both_notes(gpt2):
    window = window_of(gpt2, NOTES, Text("Once upon a time"), bos=True)
    assert window.text == "<|endoftext|>Ada is 9.\n\n[sad]\n\nOnce upon a time"
    assert [part.kind for part in window.parts] == ["start", "pinned", "author", "text"]


@pytest.mark.parametrize(
    ("text", "around"),
    [
        (STORY * 100, "was out.\n\n[sad]\n\nThe keeper"),
        ("He said “Go.” And she went, and went on " * 200, "“Go.”\n[sad]\n And"),
        ("lighthousekeeping " * 900, "keeping\n[sad]\n lighthouse"),
    ],
    ids=["lines", "sentences", "words"],
)
def test_the_authors_note_takes_the_best_break_near_the_end(gpt2, text, around):
    window = window_of(gpt2, NOTES, Text(text))
    assert window.text.startswith("Ada is 9.\n\n") and around in window.text
    assert window.dropped and len(window.ids) <= 1024 and 16 < len(window.parts[-1].ids) < 144


@settings(max_examples=60)
@given(st.text("ab .\né😀", max_size=200), st.text("xy", max_size=20), st.text("z", max_size=20), st.booleans())
def test_the_window_is_the_notes_and_the_end_of_the_text(tiny, text, pinned, author, bos):
    loaded = support.engine(tiny)
    window = window_of(loaded, Notes(pinned, author), Text(text), bos=bos)
    ids = [256] * (bos or not text) + loaded.model.tokenizer.encode(text)
    own = [token for part in window.parts if part.kind in ("start", "text") for token in part.ids]
    assert own == ids[window.dropped :] and len(window.ids) <= 96
    assert window.cost("pinned") == ((pinned and len(pinned) + 2) or 0)
    assert window.cost("author") == ((author and len(author) + 2) or 0)
    assert "�" not in window.parts[-1].text or window.dropped, "the note stands between characters"


def test_the_odds_are_those_that_transformers_gives_the_window():
    loaded = support.engine("distilgpt2")
    prompt = (NOTES, Text(STORY * 70))
    made = generate(loaded, prompt, max_tokens=1)
    window = window_of(loaded, *prompt)
    logits = support.oracle_logits(support.oracle("distilgpt2")[0], window.ids)[-1]
    assert made.tokens[0].logprob == pytest.approx(support.log_softmax(logits)[made.ids[0]], abs=0.05)
    usage = made.events[0].usage
    assert (usage.seen, usage.dropped) == (len(window.ids) + 1, window.dropped)
    assert usage.notes == window.cost("pinned") + window.cost("author")


@pytest.mark.parametrize(
    "guidance", [{}, {"cfg": 1.5, "negative": "no"}, {"dry": 0.8, "ban": ("e",)}], ids=["plain", "guided", "banning"]
)
def test_streaming_stepping_scoring_and_inspecting_agree(tiny, guidance):
    loaded, prompt = support.engine(tiny), (NOTES, Text(PROSE[:30]))
    chosen = {"ignore_eos": True, "presence_penalty": 0.5, **guidance}
    whole = generate(loaded, prompt, max_tokens=90, **chosen)
    assert whole.ids != generate(loaded, prompt[1:], max_tokens=90, **chosen).ids
    loaded.forget()
    for count, token in enumerate(whole.tokens):
        so_far = (*prompt, Tokens(tuple(whole.ids[:count])))
        assert generate(loaded, so_far, max_tokens=1, **chosen).tokens == [token]
        listed = answer(loaded, Inspect(ModelRef(), so_far, Settings(**chosen), token.id)).alternatives
        assert [(each.logprob, each.sampled) for each in listed if each.id == token.id] == [token[2:4]]
    written = Tokens(tuple(whole.ids))
    answer(loaded, ScoreSpan(ModelRef(), (*prompt[1:], written)))  # what is remembered of this must not be used
    scored = answer(loaded, ScoreSpan(ModelRef(), (*prompt, written))).tokens
    assert [token.logprob for token in scored] == [token.logprob for token in whole.tokens]


def test_the_authors_note_is_read_again_only_when_it_moves(monkeypatch):
    loaded, lengths = support.forcing([262, 3290, 13]), []
    backend = loaded.model.predictor.backend
    begin = backend.begin
    monkeypatch.setattr(backend, "begin", lambda batch: lengths.append(batch.length) or begin(batch))
    generate(loaded, (NOTES, Text("The")), max_tokens=640)
    assert 5 <= sum(length > 1 for length in lengths) <= 1 + 640 // 64 and sum(lengths) < 3 * 640


def test_notes_that_cannot_be_honoured_are_refused(tiny):
    loaded = support.engine(tiny)
    with pytest.raises(PlayError, match="take 52 tokens, and may take at most 48"):
        generate(loaded, (Notes("x" * 50), Text("a")))
    with pytest.raises(PlayError, match="system prompt"):
        generate(loaded, (NOTES, Turn("user"), Text("a"), Turn("assistant")))


def test_python_and_the_command_line_take_notes(tiny, cli, tmp_path):
    noted = {"notes": NOTES.pinned, "authors_note": NOTES.author}
    with gpt2_play.load(tiny, device="cpu") as model:
        window = model.window(PROSE[:200], **noted)
        assert (model.logprobs(PROSE[:200], **noted) == model.logprobs(window.ids)).all()
        assert list(model.inspect(PROSE[:200], lens=True, **noted).prompt_ids) == window.ids
        expected = model.generate("Once", seed=3, max_tokens=9, **noted).text
        assert expected != model.generate("Once", seed=3, max_tokens=9).text
    flags = [
        "-m",
        tiny,
        "--seed=3",
        "--max-tokens=9",
        "--notes",
        NOTES.pinned,
        "--authors-note",
        NOTES.author,
        "--json",
    ]
    printed = cli("generate", "Once", *flags).json
    assert printed["samples"][0]["text"] == expected and printed.items() >= noted.items()
    assert cli("inspect", PROSE[:200], "-m", tiny, *flags[4:]).json["prompt_ids"] == window.ids
    (tmp_path / "prompts.txt").write_text("Once\n")
    (record,) = cli("generate", "--prompts=prompts.txt", *flags).json
    assert record["text"] == expected and record.items() >= noted.items()


def test_a_server_takes_pinned_notes_and_no_authors_note(monkeypatch):
    servers.set_key(monkeypatch)
    with servers.vllm() as server, gpt2_play.load(server=server.url) as model:
        assert model.window("Once", notes="Ada").text == "Ada\n\nOnce" and server.bodies == []
        model.generate("Once", notes="Ada", max_tokens=1)
        assert [body["prompt"] for body in server.bodies] == ["Ada\n\nOnce"]
        with pytest.raises(PlayError, match="author's note is unavailable on a server"):
            model.generate("Once", authors_note="[sad]")
