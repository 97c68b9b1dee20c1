"""Tables on the command line: as people save them, and as we write them."""

import csv
import io
import json
import re
import shlex
import sys

import pytest
import support
from hypothesis import given, settings
from hypothesis import strategies as st

import gpt2_play
from gpt2_play.app.tables import cells, reading
from gpt2_play.app.tables.writing import Format
from gpt2_play.engine.worker import pool

ROWS = [["1", "A cat sleeps."], ["2", 'She said, "no; never".'], ["3", "Él está\naquí"]]


def saved(rows, **dialect):
    text = io.StringIO()
    csv.writer(text, **{"lineterminator": "\n"} | dialect).writerows(rows)
    return text.getvalue()


def parsed(content):
    return list(csv.DictReader(io.StringIO(content.decode(), newline="")))


CLEAN = saved([["id", "sentence"], *ROWS])
SEMICOLONS = saved([["id", "sentence"], *ROWS], delimiter=";")
FORMS = {
    "excel.csv": "\ufeff" + SEMICOLONS.replace("\n", "\r\n"),
    "old-mac.csv": CLEAN.replace("\n", "\r").rstrip(),
    "tabs.txt": saved([["id", "sentence"], *ROWS], delimiter="\t"),
    "quoted.csv": saved([["id", "sentence"], *ROWS], quoting=csv.QUOTE_ALL),
    "header-case.csv": CLEAN.replace("sentence", " SENTENCE "),
    "title.csv": 'Stimuli, "final\n\n,\n' + CLEAN,
    "title-like-the-column.csv": "Sentence,\n" + CLEAN,
    "sep-line.csv": "sep=;\n" + SEMICOLONS,
    "empty-rows.csv": CLEAN.replace("\n2,", "\n\n,\n  \n2,") + ",,,\n",
    "empty-columns.csv": saved([[*row, "", ""] for row in [["id", "sentence"], *ROWS]]),
    "spaces.csv": CLEAN.replace("\n2,", " \n2 , ").replace('"\n3', '" \n3'),
    "joined.csv": CLEAN.replace("\n2,", "\nid,sentence\n2,"),
    "lines.jsonl": "\ufeff" + "\r\n\r\n".join(json.dumps({"id": id, "Sentence": text}) for id, text in ROWS),
}


@pytest.fixture
def score(cli, tiny, tmp_path):
    def run(content, *flags, name="in.csv"):
        (tmp_path / name).write_bytes(content if isinstance(content, bytes) else content.encode())
        return cli("score", name, "-m", tiny, "-q", *flags)

    return run


@pytest.mark.parametrize("name", FORMS)
def test_a_table_as_people_save_it_gives_the_same_rows(score, tiny, name):
    expected = gpt2_play.load(tiny).score([text for _, text in ROWS])
    result = score(FORMS[name], "--column", "sentence", "--json", name=name)
    assert result.err == b""
    assert [list(row.values()) for row in result.json] == [
        [*given, row["item"], row["logprob"], row["bits"], row["tokens"]]
        for given, row in zip(ROWS, expected, strict=True)
    ]


def test_one_column_keeps_its_commas_and_tabs_keep_their_quotes(score):
    texts = ["Well, yes; no.", '"Hello," she said.']
    one = score("sentence\n" + "\n".join(texts), "--column", "sentence", "--json").json
    tabs = score("id\tsentence\n" + "".join(f"0\t{text}\n" for text in texts), "--column", "sentence", "--json").json
    assert [row["sentence"] for row in one] == [row["sentence"] for row in tabs] == texts


def test_lines_text_and_python_agree(score, cli, tiny):
    for by in ("item", "word", "token"):
        expected = gpt2_play.load(tiny).score(["a b", "cd é"], by=by)
        assert score("\ufeffa b\r\n\r\ncd é \r\n", "--lines", "--by", by, "--json").json == expected
        alone = cli("score", "--text", "a b", "-m", tiny, "--by", by, "--json").json
        assert alone == [row for row in expected if row["item"] == 0]


def test_a_bad_row_is_named_and_costs_no_other(score):
    table = b'id,text\n0,good\n1,"never closed\n2,fine\n3,one, too many\n4,\n5,caf\xe9\n6,"last, whole"\n'
    result = score(table, "--column", "text")
    assert [(row["id"], row["item"]) for row in parsed(result.out)] == [("0", "0"), ("2", "2"), ("6", "6")]
    named = dict(re.findall(r"line (\d+), is left out: (.*)", result.err.decode()))
    causes = {"3": "quote", "5": "more cells", "6": "no text", "7": "UTF-8"}
    assert result.status == 1 and named.keys() == causes.keys() and all(causes[at] in named[at] for at in causes)
    lines = [
        '{"t": "a", "n": NaN}',
        '{"t": ',
        "[1]",
        '{"t": 5}',
        "[" * 100_000,
        '{"u": 1}',
        '{"t": "\\ud800"}',
        '{"t": "b"}',
    ]
    result = score("\n".join(lines), "--column", "t", "--json", name="in.jsonl")
    assert [row["t"] for row in json.loads(result.out)] == ["a", "b"]
    assert re.findall(r"line (\d+)", result.err.decode()) == list("234567")


@pytest.mark.parametrize(
    ("content", "flags", "words"),
    [
        ("A title\n" + SEMICOLONS, ["--column", "text"], ["no column 'text'", "are id, sentence"]),
        ("a,A \nx,y\n", ["--column", " a"], ["2 columns"]),
        (CLEAN.encode("utf-16"), ["--column", "sentence"], ["UTF-16"]),
        ("id,sentence\n", ["--column", "sentence"], ["no rows"]),
        ("", ["--lines"], ["no rows"]),
        ("a" * (2**22 + 1), ["--lines"], ["line 1", "limit"]),
        ("a," * 20_000 + "b\n1", ["--column", "b"], ["16,384"]),
        (CLEAN, ["--column", "sentence", "-o", "in.csv", "--force"], ["is the input"]),
        (CLEAN, ["--column", "sentence", "-o", "out.xlsx"], [".csv"]),
        (CLEAN, ["--column", "sentence", "--window", 8], ["--window"]),
        (CLEAN, ["--context-column", "id"], ["needs a --column"]),
    ],
    ids=lambda value: str(value)[:20],
)
def test_what_is_refused(score, content, flags, words):
    score(content, *flags).assert_refused(*words)


def test_a_table_scored_as_prose_gets_a_hint(score):
    result = score(CLEAN)
    assert b"bits/byte" in result.out and b"--column (id, sentence)" in result.err


def test_pairs_contexts_and_models_make_one_table(score, tiny, tmp_path):
    other = support.save(support.random_gpt2(n_layer=1), tmp_path / "other")
    pairs = [["7", "so", "a b", "a b c d"], ["8", "", "a b c d", "a b"], ["9", "if", "e", "e f g h"]]
    flags = ["--column", "good", "--column", "bad", "--context-column", "before", "-m", other, "-o", "out.csv"]
    result = score(saved([["item", "before", "good", "bad"], *pairs]), *flags)
    rows = parsed((tmp_path / "out.csv").read_bytes())
    for row, (folder, (number, context, *texts)) in zip(
        rows, [(m, p) for m in (tiny, other) for p in pairs], strict=True
    ):
        good, bad = (each["logprob"] for each in gpt2_play.load(folder).score(texts, context=context))
        assert (row["model"], row["input_item"], row["first_wins"]) == (str(folder), number, str(good > bad).lower())
        assert [float(row[key]) for key in ("logprob_good", "logprob_bad", "difference")] == [good, bad, good - bad]
    assert result.out.decode().count("good is likelier than bad in 2 of 3 pairs (66.7%)") == 2


def test_no_file_is_lost_to_an_output(score, tmp_path):
    (out := tmp_path / "out.csv").write_text("my,notes\n")
    score(CLEAN, "--column", "sentence", "-o", out).assert_refused("--force")
    assert score(CLEAN, "--column", "sentence", "-o", out, "--force").status == 0
    assert score(CLEAN, "--column", "sentence", "-o", out, "--by", "word").status == 0
    words = out.read_bytes()
    assert score("id,sentence\n1,\n2,", "--column", "sentence", "-o", out).status == 1 and out.read_bytes() == words
    assert score(CLEAN, "--column", "sentence", "-o", out, "-m", "./absent").status == 1
    assert len(parsed(out.read_bytes())) == 3


CELLS = st.lists(st.sampled_from([*"=+-@'\", \t\n;a1", "1e3", "é"]), max_size=6).map("".join)


@settings(max_examples=300)
@given(st.lists(CELLS, min_size=1, max_size=4), st.sampled_from(",\t"))
def test_no_cell_is_a_formula_and_our_own_tables_are_read_back_exactly(tmp_path_factory, texts, separator):
    records = [{"text": text, "item": number, "logprob": -1.5} for number, text in enumerate(texts)]
    written = Format(separator).heading(list(records[0])).encode() + Format(separator).lines(records)
    for text, _, logprob in list(csv.reader(io.StringIO(written.decode(), newline=""), delimiter=separator))[1:]:
        assert logprob == "-1.5" and (not text.lstrip().startswith(tuple("=+-@")) or cells.NUMBER.fullmatch(text))
    (path := tmp_path_factory.getbasetemp() / "own.csv").write_bytes(written)
    assert [row.cells["text"] for row in reading.of_columns(path, "", ["text", "item"]).read()] == texts


def test_a_terminal_gets_columns_and_pieces_with_no_control_characters(score, cli, monkeypatch):
    monkeypatch.setattr(type(sys.stdout), "isatty", lambda _: True, raising=False)
    monkeypatch.setenv("COLUMNS", "60")
    lines = score("a\x1b[2J\n" + "long " * 15, "--lines").out.decode().splitlines()
    assert {len(line) for line in lines} == {60} and lines[1].startswith("a␛[2J") and "…" in lines[2]
    assert cli("tokenize", "Hello, you").out.decode() == "15496  Hello\n   11  ,\n  345  ␣you\n"


PROMPTS = "".join(f'{number},"-{number} say ""a"",\nb"\n' for number in range(20))


@pytest.fixture
def sample(cli, tiny, tmp_path):
    (tmp_path / "prompts.csv").write_text("id,Prompt\n" + PROMPTS)
    return lambda *flags: cli("generate", "--prompts", "prompts.csv", "-m", tiny, "-n", 6, "-q", *flags)


def test_each_sample_is_a_flat_record_of_what_generate_gives_alone(sample, tiny):
    records, model = sample("--samples", 2, "-s", 5, "-t", 0.5, "--json").json, gpt2_play.load(tiny)
    assert [(each["id"], each["sample"], each["seed"]) for each in records] == [
        (str(item), number, 5 + number) for item in range(20) for number in range(2)
    ]
    for record in records:
        (alone,) = model.generate(record["Prompt"], seed=record["seed"], temperature=0.5, max_tokens=6).samples
        assert (record["text"], record["finish"], record["temperature"]) == (alone.text, alone.finish, 0.5)
        assert not any(isinstance(value, list | dict) for value in record.values())


@pytest.mark.parametrize("name", ["out.csv", "out.jsonl"])
def test_a_batch_that_is_cut_off_anywhere_resumes_to_the_same_file(sample, tiny, tmp_path, monkeypatch, name):
    monkeypatch.setattr(pool, "load", lambda *_: support.engine(tiny))
    flags, out = ("--samples", 2, "-s", 5, "--stop", "=a", "-o", name), tmp_path / name
    assert sample(*flags).status == 0
    whole = out.read_bytes()
    after_new_lines = [match.end() for match in re.finditer(b"\n", whole)][:6]
    for cut in [0, 3, *after_new_lines, *range(50, len(whole), len(whole) // 12), len(whole) - 1, len(whole)]:
        out.write_bytes(whole[:cut])
        assert (sample(*flags).status, out.read_bytes()) == (0, whole), cut


def test_resuming_keeps_every_sample_and_refuses_another_job(sample, tmp_path):
    sample("-o", "out.csv")
    first = (out := tmp_path / "out.csv").read_bytes()
    for flags, cause in (
        (["-t", 0.1], "another temperature"),
        (["-s", 2**31], "another seed"),
        (["--chat"], "columns"),
    ):
        sample("-o", out, *flags).assert_refused(cause, "--force")
    (tmp_path / "prompts.csv").write_text("id,Prompt\n" + PROMPTS.replace("-3 say", "changed"))
    sample("-o", out).assert_refused("line 8")
    assert out.read_bytes() == first
    (tmp_path / "prompts.csv").write_text("id,Prompt\n" + PROMPTS + "20,more\n")
    assert sample("-o", out, "--samples", 2).status == 0 and out.read_bytes().startswith(first)
    seeds = {(row["item"], row["sample"]): int(row["seed"]) for row in parsed(out.read_bytes())}
    assert len(seeds) == 42 and all(seeds[str(item), "1"] == seeds[str(item), "0"] + 1 for item in range(21))
    assert sample("-o", out, "-t", 0.1, "--force").status == 0 and len(parsed(out.read_bytes())) == 21


def test_a_bad_prompt_costs_no_other(cli, tiny):
    chats = [[{"role": "user", "content": "a"}], [{"role": "robot", "content": "a"}], "plain", None]
    piped = "\n".join(json.dumps({"messages": each}) for each in chats).encode()
    result = cli("generate", "--prompts", "-", "--column", "messages", "-m", tiny, "-n", 2, stdin=piped)
    assert result.status == 1 and [row["item"] for row in parsed(result.out)] == ["0", "2"]
    assert b"line 2, is left out: Message 1 has the role 'robot'" in result.err


def test_the_manual_s_examples_run(cli, tmp_path):
    page = (support.ROOT / "docs" / "tables.md").read_text("utf-8")
    (tmp_path / "items.csv").write_text(re.search(r"```csv\n(.*?)```", page, re.DOTALL)[1])
    commands = re.findall(r"^gpt2-play (.*)", page, re.MULTILINE)
    assert len(commands) >= 7
    for command in commands:
        result = cli(*shlex.split(command))
        written = (tmp_path / command.split(" -o ")[1]).read_bytes() if " -o " in command else result.out
        assert result.status == 0 and len(parsed(written)) >= 2, command
