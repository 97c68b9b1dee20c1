"""The wheel, installed outside the checkout and driven in a real terminal with real weights."""

import os
import pty
import shlex
import shutil
import signal
import subprocess
import sys
import sysconfig
import time
import zipfile

import psutil
import pytest
import support

from gpt2_play.app.state.files.session_store import open_latest

SOURCES = ["app", "engine", "lessons", "themes", "__init__.py", "__main__.py", "api.py", "py.typed", "presets.yaml"]


@pytest.fixture(scope="module")
def wheel(tmp_path_factory):
    source = tmp_path_factory.mktemp("source")
    for name in [*SOURCES, "pyproject.toml", "README.md", "LICENSE"]:
        (shutil.copytree if (support.ROOT / name).is_dir() else shutil.copy)(support.ROOT / name, source / name)
    subprocess.run([sys.executable, "-m", "build", "--wheel", source], check=True, capture_output=True)
    return next(source.glob("dist/*.whl"))


@pytest.fixture(scope="module")
def installed(wheel, tmp_path_factory):
    """The command, in an environment that borrows only the dependencies of this one."""
    folder = tmp_path_factory.mktemp("installed")
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", folder], check=True)
    subprocess.run(
        [sys.executable, "-m", "pip", "--python", folder / "bin" / "python", "install", "-q", "--no-deps", wheel],
        check=True,
    )
    (next(folder.glob("lib/*/site-packages")) / "borrowed.pth").write_text(sysconfig.get_path("purelib"))
    return folder / "bin" / "gpt2-play"


class Terminal:
    def __init__(self, socket):
        self.socket = socket

    def tmux(self, *arguments):
        return subprocess.run(
            ["tmux", "-u", "-S", self.socket, *map(str, arguments)], capture_output=True, text=True
        ).stdout

    def start(self, *command):
        self.tmux(
            "new-session", "-d", "-x", 100, "-y", 30, f"{shlex.join(map(str, command))}; echo ended with $?; sleep 600"
        )

    def wait_for(self, text):
        return support.until(lambda: text in (screen := self.tmux("capture-pane", "-p")) and screen, 180)


@pytest.fixture
def terminal(tmp_path_factory):
    if not shutil.which("tmux"):
        pytest.skip("tmux is not on PATH")
    yield (opened := Terminal(tmp_path_factory.mktemp("tmux") / "socket"))
    opened.tmux("kill-server")


def test_the_wheel_holds_the_whole_product_and_nothing_else(wheel):
    paths = (path for name in SOURCES for path in (support.ROOT / name, *(support.ROOT / name).rglob("*")))
    expected = {
        f"gpt2_play/{path.relative_to(support.ROOT)}" for path in paths if path.is_file() and path.suffix != ".pyc"
    }
    assert {name for name in zipfile.ZipFile(wheel).namelist() if ".dist-info" not in name} == expected


def test_type_a_prompt_and_watch_gpt2_stream(installed, terminal, cli):
    terminal.start(installed, "--prompt", "", "--seed", 3, "-n", 8, "--device", "cpu")
    terminal.wait_for("Loaded in")
    terminal.tmux("send-keys", "The best thing about rain is", "C-g")
    screen = terminal.wait_for("14/1024 context")
    expected = cli("generate", "The best thing about rain is", "-s", 3, "-n", 8, "--device", "cpu").out.decode()
    assert expected.split()[-1] in screen and "ms/token" in screen
    terminal.tmux("send-keys", "C-q")
    terminal.wait_for("ended with 0")
    assert terminal.tmux("display", "-p", "#{alternate_on} #{mouse_any_flag}") == "0 0\n"
    assert open_latest().session.story.text() == "The best thing about rain is" + expected


@pytest.mark.parametrize("flags", [["--new"], []], ids=["asked for", "first launch"])
def test_a_new_session_holds_only_the_given_prompt(terminal, flags):
    terminal.start(sys.executable, "-m", "gpt2_play", *flags, "-p", "Rain is", "-n", 2, "--device", "cpu")
    terminal.wait_for("Loaded in")
    terminal.tmux("send-keys", "C-g")
    terminal.wait_for("4/1024 context")
    terminal.tmux("send-keys", "C-q")
    terminal.wait_for("ended with 0")
    assert [node.text for node in open_latest().session.story.tree.root.live_children] == ["Rain is"]


def test_a_kill_in_mid_stream_loses_at_most_a_second(terminal):
    terminal.start(sys.executable, "-m", "gpt2_play", "-n", 1000, "--ignore-eos", "--device", "cpu")
    terminal.wait_for("Loaded in")
    terminal.tmux("send-keys", "C-g")
    seen = int(terminal.wait_for("/1024 context").split("/1024 context")[0].split()[-1])
    time.sleep(1)
    (process,) = psutil.Process(int(terminal.tmux("display", "-p", "#{pane_pid}"))).children()
    os.kill(process.pid, signal.SIGKILL)
    terminal.wait_for("ended with 137")
    session, _, notice = open_latest()
    assert notice is None and len(session.story.nodes) - 1 >= seen - 8


def test_a_terminal_that_closes_in_mid_stream_ends_the_playground_and_keeps_the_text():
    ours, theirs = pty.openpty()
    command = [sys.executable, "-m", "gpt2_play", "-n", "100000", "--ignore-eos", "--device", "cpu"]
    process = subprocess.Popen(command, stdin=theirs, stdout=theirs, stderr=theirs)
    os.close(theirs)
    try:
        for awaited, keys in ((b"Loaded in", b"\x07"), (b"ms/token", b"")):
            seen = b""
            while awaited not in seen:
                seen = seen[-20:] + os.read(ours, 2**16)
            os.write(ours, keys)
        os.close(ours)
        process.wait(60)
    finally:
        process.kill()
    session, _, notice = open_latest()
    assert notice is None and len(session.story.nodes) > 2
