import gc
import os
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

# Compiled kernels and packed weights are kept between runs. This must be set before any kernel is imported.
SHARED_HOME = Path(__file__).parent.parent / ".test_cache"
(SHARED_HOME / "cache").mkdir(parents=True, exist_ok=True)
os.environ["GPT2_PLAY_HOME"] = str(SHARED_HOME)
for variable in ("NO_COLOR", "GPT2_PLAY_DEBUG", "GPT2_PLAY_API_KEY"):
    os.environ.pop(variable, None)

import support  # noqa: E402

from gpt2_play.__main__ import COLLECT_EVERY  # noqa: E402
from gpt2_play.app.cli.main import run  # noqa: E402

gc.set_threshold(COLLECT_EVERY)  # as the command does; with torch loaded, a full collection takes half a second

settings.register_profile(
    "seeded", derandomize=True, deadline=None, database=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")


@pytest.fixture(autouse=True)
def home(tmp_path, monkeypatch):
    folder = tmp_path / "home"
    folder.mkdir()
    (folder / "cache").symlink_to(SHARED_HOME / "cache")
    monkeypatch.setenv("GPT2_PLAY_HOME", str(folder))
    monkeypatch.chdir(tmp_path)
    return folder


@pytest.fixture
def empty_cache(home):
    (home / "cache").unlink()
    return home / "cache"


@pytest.fixture
def gpt2():
    return support.engine("gpt2")


@pytest.fixture(scope="session")
def data():
    if not (folder := os.environ.get("GPT2_PLAY_TEST_DATA")):
        pytest.skip("GPT2_PLAY_TEST_DATA is not set")
    return Path(folder)


@pytest.fixture(scope="session")
def tiny(tmp_path_factory):
    """The folder of a random GPT-2 with a token for each byte, a context of 96, and no round size."""
    return support.save(support.random_gpt2(), tmp_path_factory.mktemp("tiny"))


@pytest.fixture
def cli(capfdbinary, monkeypatch):
    """Runs the command in this process."""

    def call(*arguments, stdin=b""):
        monkeypatch.setattr("sys.stdin", support.piped(stdin))
        capfdbinary.readouterr()
        status = run([str(argument) for argument in arguments])
        return support.Result(status, *capfdbinary.readouterr())

    return call
