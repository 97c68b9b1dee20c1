"""Writing in a story, against a plain string, and what that costs in the tree and the file."""

import random
import re
import tracemalloc
from itertools import accumulate
from zlib import crc32

import pytest
from sessions import branches, reopened, saved

from gpt2_play.app.state.document.bookmarks import node_to_bookmark
from gpt2_play.app.state.document.branch import Branch
from gpt2_play.app.state.document.chunks import chunked
from gpt2_play.app.state.document.editing import BranchEditor
from gpt2_play.app.state.document.manuscript import Manuscript
from gpt2_play.app.state.document.outline import outline
from gpt2_play.app.state.document.overview import overview
from gpt2_play.app.state.document.searching import go_to, search
from gpt2_play.app.state.document.session import Session
from gpt2_play.app.state.document.tree import Origin
from gpt2_play.app.state.files.session_reader import decode
from gpt2_play.app.state.files.session_store import SessionStore, open_session, spare_of
from gpt2_play.app.state.live.revising import session_of
from gpt2_play.app.ui.widgets.wrapping import Wrapping, cells
from gpt2_play.engine.protocol.models import ModelRef
from gpt2_play.engine.protocol.prompts import Text, Tokens
from gpt2_play.engine.protocol.settings import Settings
from gpt2_play.engine.protocol.tokens import Alternative, Token

ORIGIN = Origin(ModelRef(may_download=False), "v", Settings(seed=1))
WORDS = [[b" word"], [b" walk", b"ing"], [b"\n"], [b" \xe4\xbd", b"\xa0"], [b"."], [" é".encode()], [b" a"]]
TYPED = ["a", " ", "\n", "é", "你", " two words", "", "", "x" * 300, "long " * 300]


def odds_after(checksum):
    """A number that tells which text a token followed."""
    return -float(checksum % 9973)


def has_only_true_odds(branch):
    checksums = accumulate((token.piece for token in branch.tokens), lambda sum, piece: crc32(piece, sum), initial=0)
    return all(token.logprob in (None, odds_after(each)) for token, each in zip(branch.tokens, checksums, strict=False))


def generate(branch, pieces):
    checksum = crc32(b"".join(token.piece for token in branch.tokens))
    for piece in pieces:
        token = Token(7, piece, odds_after(checksum), 0.25, 2, 3.0, (Alternative(7, piece, -1.5),))
        checksum = crc32(piece, checksum)
        branch.head = branch.tree.add_token(branch.head, token, ORIGIN)
    branch.sync()


def story(*pieces, prompt="Then"):
    session = Session.new(prompt)
    generate(session.story, [piece.encode() for piece in pieces])
    return session, Manuscript(BranchEditor(session.story))


def type_at(manuscript, start, text, end=None):
    manuscript.select(start, end)
    for character in text or [""]:
        manuscript.write(character)


def typed_text(branch):
    return [token.piece.decode() for index, token in enumerate(branch.tokens) if branch.is_typed(index)]


def contents(session):
    branch = session.story
    written = [token.piece for index, token in enumerate(branch.tokens) if not branch.is_typed(index)]
    hidden = [branch.tree.text_from(node) for node in branch.tree.deleted]
    return branch.text(), written, branch.prompt(), branches(branch.tree), hidden, session.drafts


def act(session, editor, manuscript, chance):
    branch, tree, roll = session.story, session.story.tree, chance.random()
    if roll < 0.55:
        old = manuscript.text
        start = manuscript.caret if chance.random() < 0.6 else chance.randint(0, len(old))
        end, text = min(start + chance.choice([0, 0, 0, 1, 3, 60]), len(old)), chance.choice(TYPED)
        manuscript.select(start, end)
        manuscript.write(text)
        assert manuscript.text == old[:start] + text + old[end:]
    elif roll < 0.67 and branch.nodes:
        editor.mark_undo()
        generate(branch, [piece for word in chance.choices(WORDS, k=chance.randint(1, 30)) for piece in word])
    elif roll < 0.79:
        chance.choice([manuscript.undo, manuscript.undo, manuscript.redo])()
    elif roll < 0.84:
        wanted = " ".join(word for word in manuscript.text.split(" ") if chance.random() < 0.9) + chance.choice(TYPED)
        manuscript.rewrite(wanted)
        assert manuscript.text == wanted
    elif roll < 0.88 and branch.nodes:
        index = chance.randint(0, len(branch.tokens))
        before = b"".join(token.piece for token in branch.tokens[:index])
        anchor = editor.anchor(index)
        assert b"".join(node.piece for node in reversed(list(anchor.lineage()))) == before
    elif roll < 0.91:
        editor.set_prompt(session.prompt + "p")
    elif roll < 0.94 and (live := [node for node in tree.nodes if not node.is_hidden and not node.is_generated]):
        editor.delete(chance.choice(live))
    elif roll < 0.96 and tree.deleted:
        tree.purge(chance.choice(list(tree.deleted)))
    elif branch.nodes:
        text = branch.text()
        branch.move_cursor(chance.randint(0, len(branch.tokens)))
        tree.set_bookmark(node_to_bookmark(editor), "here")
        assert branch.text() == text
        session.drafts["message"] = manuscript.text
    manuscript.follow()


@pytest.mark.parametrize("seed", range(6))
def test_any_writing_is_in_the_tree_and_in_the_file(seed):
    chance, session, store = random.Random(seed), Session.new("Once upon"), SessionStore()
    for _ in range(3):
        editor = BranchEditor(session.story)
        manuscript = Manuscript(editor)
        for _ in range(60):
            act(session, editor, manuscript, chance)
            branch = session.story
            fresh = Branch(branch.tree, branch.head, branch.setup)
            assert manuscript.text == branch.text() == "".join(span.text for span in branch.prompt())
            assert (branch.tokens, branch.authors, branch.prompt()) == (fresh.tokens, fresh.authors, fresh.prompt())
            assert has_only_true_odds(branch)
            rows = overview(branch, unfolded=branch.tree.nodes)
            assert "".join(row.text for row in rows if row.is_shown).startswith(manuscript.text)
            assert {row.nodes[0] for row in rows} >= {each.nodes[0] for each in outline(branch) if not each.is_shown}
            if chance.random() < 0.3:
                store.save(session).result()
                decoded = decode(store.path.read_bytes())
                assert decoded.repairs == [] and contents(decoded.session) == contents(session)
        store.save(session).result(), store.close()
        assert spare_of(store.path).read_bytes() == store.path.read_bytes()
        session, store, notice = open_session(store.path)
        assert notice is None
    store.close()


def test_an_edit_keeps_who_wrote_the_rest_and_none_of_its_odds():
    session, manuscript = story(" the", " dog", " ran", " off", ".")
    branch, before = session.story, session.story.head
    type_at(manuscript, len("Then the "), "big ")
    type_at(manuscript, len("Then the big dog r"), "u", len("Then the big dog ra"))
    assert branch.text() == "Then the big dog run off." and typed_text(branch) == ["Then", " big", " run"]
    assert [token.logprob for token in branch.tokens[1:]] == [odds_after(crc32(b"Then")), *[None] * 5]
    assert not any(token.top or token.sampled for token in branch.tokens[2:])
    assert branch.prompt()[-2:] == (Text(" run"), Tokens((7, 7), " off.", "v"))
    assert branch.nodes[1].live_children == [list(before.lineage())[3], branch.head]
    while manuscript.undo():
        manuscript.follow()
    assert branch.head is before


def test_a_new_text_keeps_the_authors_of_the_words_that_stay():
    session, manuscript = story(" the", " dog", " ran", ".", "\n", "It", " was", " late", ".")
    assert manuscript.rewrite("So the cat ran.\nNew line.\nIt was late.")
    assert typed_text(session.story) == ["So", " cat", "New line.\n"]


def test_long_erasing_leaves_a_version_and_short_erasing_none():
    session, manuscript = story(" the", " end")
    sentence = " was further off than anyone in the harbour had thought"
    type_at(manuscript, len(manuscript.text), sentence + " typo")
    for _ in " typo":
        type_at(manuscript, manuscript.caret - 1, "", manuscript.caret)
    assert [node.piece.decode() for node in session.story.tree.nodes if node.parts] == [sentence]
    for _ in sentence:
        type_at(manuscript, manuscript.caret - 1, "", manuscript.caret)
    assert session.story.text() == "Then the end" and sentence.encode() in saved(session)


@pytest.mark.parametrize("is_pasted", [False, True], ids=["generated", "in the prompt"])
def test_an_edit_at_the_top_of_a_long_text_copies_nothing_after_it(is_pasted):
    session, manuscript = story(prompt="word " * 20_000) if is_pasted else story(*[" word"] * 20_000)
    store = SessionStore()
    store.save(session).result()
    size, inode = store.path.stat().st_size, store.path.stat().st_ino
    type_at(manuscript, 9, " one")
    tracemalloc.start()
    for _ in range(10):
        generate(session.story, [b" more"])
        manuscript.follow()
        type_at(manuscript, 9, " two")
        store.save(session).result()
    kept, _ = tracemalloc.get_traced_memory()
    tracemalloc.stop(), store.close()
    assert store.path.stat().st_size - size < 12_000 and store.path.stat().st_ino == inode
    assert kept < 10 * len(manuscript.text)
    assert open_session(store.path).session.story.text() == manuscript.text


def test_erasing_a_version_for_good_leaves_only_the_words_that_a_later_one_shows():
    session, manuscript = story(" a", " secret", " and", " more")
    store, tree, secret = SessionStore(), session.story.tree, session.story.nodes[2]
    type_at(manuscript, len("Then a"), "", len("Then a secret"))
    store.save(session).result()
    tree.delete(secret), tree.purge(secret)
    store.save(session).result()
    assert b"secret" not in store.path.read_bytes() + spare_of(store.path).read_bytes()
    store.close()
    again = open_session(store.path).session.story
    assert again.text() == "Then a and more" and typed_text(again) == ["Then"]


@pytest.mark.parametrize("seed", range(4))
def test_wrapping_after_an_edit_equals_wrapping_afresh(seed):
    chance, text, wrapping = random.Random(seed), "", Wrapping()
    for _ in range(120):
        start = chance.randint(0, len(text))
        typed = chance.choice(["a", " ", "\n", "你好", "e\u0301", " word", "x" * 14, "\t", "\r\n", "\x1b", "👩‍🚀"])
        text, fresh = text[:start] + typed + text[start + chance.randrange(3) :], Wrapping()
        wrapping.update(text, 11, start), fresh.update(text, 11, 0)
        lines = range(fresh.line_of(len(text)) + 1)
        assert [wrapping.span(line) for line in lines] == [fresh.span(line) for line in lines]
        for line in lines:
            first, end = fresh.span(line)
            drawn = list(cells(text, first, min(end, len(text))))
            assert sum(cell.width for cell in drawn) <= 12
            assert all(
                fresh.offset_at(line, fresh.column_of(each.offset)) == each.offset for each in drawn if each.width
            )


def test_a_bookmark_follows_its_word_through_an_edit():
    session, manuscript = story(" the", " dog", " ran", " off")
    branch = session.story
    type_at(manuscript, len("Then"), " at last")
    branch.move_cursor(len(branch.tokens) - 2)
    branch.tree.set_bookmark(node_to_bookmark(BranchEditor(branch)), "flight")
    type_at(manuscript, 0, "And ")
    (hit,) = search(branch, outline(branch), "flight")
    assert hit.is_shown and hit.excerpt() == ("And Then at last the dog", " ran", " off")
    go_to(BranchEditor(branch), hit)
    assert branch.text() == "And Then at last the dog ran off" and branch.tokens[branch.cursor].piece == b" ran"


def test_the_cursor_stays_on_its_word_while_typed_text_is_split_into_tokens():
    session, manuscript = story(" the", " dog", " ran")
    branch = session.story
    type_at(manuscript, len("Then"), " at last")
    type_at(manuscript, len(manuscript.text), " far away")
    manuscript.select(manuscript.text.index("away"))
    manuscript.put_cursor_at_caret()
    for place, pieces in ((0, [b" at", b" last"]), (-1, [b" far", b" away"])):
        branch.score(branch.segments[place], tuple(Token(7, piece) for piece in pieces))
    assert branch.text() == "Then at last the dog ran far away" and branch.tokens[branch.cursor].piece == b" away"


@pytest.mark.parametrize("seed", range(4))
def test_versions_of_a_long_prompt_share_what_no_edit_touched(seed):
    chance = random.Random(seed)
    text = "".join(chance.choices("ab é\n", k=60_000))
    chunks = chunked(text)
    for _ in range(200):
        for start in chance.sample(range(len(text)), 2):
            text = text[:start] + chance.choice(TYPED[:7]) + text[start + chance.randrange(3) :]
        earlier, chunks = set(map(id, chunks)), chunked(text, chunks)
        assert "".join(chunks) == text and len(chunks) < 100
        assert sum(len(chunk) for chunk in chunks if id(chunk) not in earlier) < len(text) // 2


def test_long_typing_is_scored_in_stretches_and_goes_to_the_model_as_one_text():
    text = "The Tide\n\n" + "The boat left the harbour. " * 200
    branch = session_of(text).story
    assert len(branch.segments) == 6 and branch.prompt() == (Text("The Tide"), Text(text[8:]))
    *before, last = branch.prompt_ending_in(branch.segments[2])
    assert last.text.startswith(" ") and text.startswith("".join(span.text for span in (*before, last)))


def split_into_words(branch):
    while segment := next((each for each in branch.segments if not branch.is_scored(each)), None):
        words = re.findall(rb"\s*\S+|\s+", branch.text(segment.start, segment.stop).encode())
        branch.score(segment, tuple(Token(7, word) for word in words))


def test_a_search_lands_on_its_word_in_text_that_no_model_has_split():
    branch = session_of("Title\n" + "é fog " * 900 + "and a lamp").story
    go_to(BranchEditor(branch), *search(branch, outline(branch), "lamp"))
    assert Manuscript(BranchEditor(branch)).offset_of_token(branch.cursor) == branch.text().index("lamp")
    split_into_words(branch)
    assert branch.text(branch.cursor) == " lamp"


def test_bookmarks_in_typed_text_are_on_their_words_and_follow_them():
    session = session_of("Title\nOne went out. Two came home. Three stayed.")
    branch, editor = session.story, BranchEditor(session.story)
    for word in ("Three", "Two"):
        split_into_words(branch)
        go_to(editor, search(branch, outline(branch), word)[0])
        branch.tree.set_bookmark(node := node_to_bookmark(editor), f"at {word}")
        assert node_to_bookmark(editor) is node
    manuscript = Manuscript(editor)
    type_at(manuscript, manuscript.text.index(" Two"), " It rained.")
    type_at(manuscript, 0, "A ")
    for story in (branch, reopened(session).story):
        hits = sorted(search(story, outline(story), ""), key=lambda hit: hit.start)
        assert [(hit.bookmark, hit.excerpt().found, hit.is_shown) for hit in hits] == [
            ("at Two", " Two", True),
            ("at Three", " Three", True),
        ]


def test_undoing_a_sentence_that_replaced_another_does_not_lose_it():
    session, manuscript = story(*[" word"] * 20)
    sentence = " was further off than anyone in the harbour had thought"
    type_at(manuscript, len("Then"), sentence, len(manuscript.text))
    for _ in sentence.split():
        manuscript.undo()
    manuscript.write("!")
    assert sentence.encode() in saved(session)


def test_writing_goes_on_after_the_version_before_is_erased():
    session, manuscript = story(" the", " dog", " ran", " off")
    tree, old = session.story.tree, session.story.nodes[2]
    type_at(manuscript, len("Then the"), " big")
    tree.delete(old), tree.purge(old)
    manuscript.follow()
    type_at(manuscript, len("Then the"), "", len("Then the big"))
    assert reopened(session).story.text() == "Then the dog ran off"


def test_a_text_that_is_scored_only_in_part_has_no_cost_to_tell():
    session, _ = story(" the", " dog")
    branch = session.story
    for last, is_partly_scored in ((-1.0, False), (None, True)):
        branch.nodes[0].tokens = (Token(1, b"T"), Token(2, b"h", -1.0), Token(3, b"en", last))
        branch.sync()
        assert branch.is_partly_scored == is_partly_scored


def test_the_cursor_is_at_the_caret_after_bytes_that_make_no_character():
    session, manuscript = story()
    generate(session.story, [b"\xff", b"\xe4\xbd", " é".encode(), b" a", b" b", b" c"])
    manuscript.follow()
    manuscript.select(manuscript.text.index("a"))
    manuscript.put_cursor_at_caret()
    assert session.story.text(session.story.cursor) == " a b c"
    assert manuscript.offset_of_token(session.story.cursor) == manuscript.caret
