"""Commands that find: words, branches and sessions."""

from functools import partial
from pathlib import Path

from gpt2_play.app.state.document import searching
from gpt2_play.app.state.document.bookmarks import node_to_bookmark
from gpt2_play.app.state.document.branch import Branch
from gpt2_play.app.state.document.outline import Stretch
from gpt2_play.app.state.document.tree import Node
from gpt2_play.app.state.files.library import checked_name
from gpt2_play.app.state.live.session_list import SessionList
from gpt2_play.app.ui.dialogs.dialog import Ask
from gpt2_play.app.ui.dialogs.sessions import SessionBrowser
from gpt2_play.app.ui.dialogs.tree import Find, TreeBrowser
from gpt2_play.app.ui.host import Host

from .text import delete_from, hold_still


def find(host: Host) -> None:
    def go_to(hit: searching.Hit) -> None:
        searching.go_to(host.playground.edit(branch), hit)
        host.view.tokens.focus()

    branch = hold_still(host)
    host.open(Find(branch, go_to))


def _set_bookmark(host: Host, branch: Branch, node: Node, name: str | None) -> None:
    branch.tree.set_bookmark(node, name)
    host.playground.autosave.note_change()


def _toggle_bookmark(host: Host, branch: Branch, node: Node) -> None:
    if node.bookmark:  # a name is words too, so one key does not lose it
        _ask_bookmark_name(host, branch, node)
    else:
        _set_bookmark(host, branch, node, None if node.is_bookmarked else "")


def _ask_bookmark_name(host: Host, branch: Branch, node: Node) -> None:
    def accept(typed: str) -> None:
        _set_bookmark(host, branch, node, checked_name(typed) or None)

    note = f"{host.keymap.label('find')} finds it by its name. With no name, the bookmark is removed."
    host.open(Ask("Name the bookmark", accept, node.bookmark or "", note))


def bookmark(host: Host) -> None:
    branch = hold_still(host)
    if branch.nodes:
        node, keymap = node_to_bookmark(host.playground.edit(branch)), host.keymap
        _toggle_bookmark(host, branch, node)
        if node.bookmark is None:
            host.say("Bookmark removed")
        elif not node.bookmark:
            host.say(f"Bookmarked; {keymap.label('name_bookmark')} names it, and {keymap.label('tree')} shows the tree")


def name_bookmark(host: Host) -> None:
    branch = hold_still(host)
    if branch.nodes:
        _ask_bookmark_name(host, branch, node_to_bookmark(host.playground.edit(branch)))


def tree(host: Host) -> None:
    def show(row: Stretch) -> None:
        editor = host.playground.edit(branch)
        if row.cut_from:
            searching.go_to(editor, searching.Hit(row.cut_from, row.start, row.start + 1, is_shown=True))
        else:
            editor.show(row.nodes[0])

    branch = hold_still(host)
    browser = TreeBrowser(
        branch,
        show=show,
        bookmark=partial(_toggle_bookmark, host, branch),
        name=partial(_ask_bookmark_name, host, branch),
        delete=partial(delete_from, host, branch),
        undo=lambda _: host.playground.edit(branch).undo(),
    )
    host.open(browser)


def _ask_session_name(host: Host, listed: SessionList, path: Path, name: str) -> None:
    host.open(Ask("Name the session", partial(listed.rename, path), name))


def name_session(host: Host) -> None:
    playground = host.playground
    _ask_session_name(host, SessionList(playground), playground.autosave.store.path, playground.session.name)


def sessions(host: Host, in_trash: bool = False) -> None:
    host.playground.stop()
    host.playground.autosave.save_now()
    listed = SessionList(host.playground)
    host.open(SessionBrowser(listed, partial(_ask_session_name, host, listed), in_trash))


def trash(host: Host) -> None:
    sessions(host, in_trash=True)
