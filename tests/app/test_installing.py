"""The light install: what the script asks pip for, and the product where nothing else is installed."""

import importlib.metadata
import runpy
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
import support
import torch
from packaging.requirements import Requirement

LIGHT = runpy.run_path(str(support.ROOT / "scripts" / "install.py"))["light_requirements"]()
IMPORT_THE_CHECKOUT = f"""
import importlib.util, sys
spec = importlib.util.spec_from_file_location("gpt2_play", {str(support.ROOT / "__init__.py")!r})
sys.modules["gpt2_play"] = importlib.util.module_from_spec(spec)
spec.loader.exec_module(sys.modules["gpt2_play"])
"""
STAND_IN = """#!/bin/sh
echo "$*" >>"$(dirname "$0")/../asked"
echo "a line of pip's log"
exit "${STATUS:-0}"
"""


def distributions_for(requirements, extras=()):
    for requirement in map(Requirement, requirements):
        if not requirement.marker or any(requirement.marker.evaluate({"extra": each}) for each in ("", *extras)):
            yield (found := importlib.metadata.distribution(requirement.name))
            yield from distributions_for(found.requires or (), requirement.extras)


@pytest.fixture(scope="module")
def light_python(tmp_path_factory):
    """It has links to the light requirements and to what they require, and nothing more."""
    folder = tmp_path_factory.mktemp("light")
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", folder], check=True)
    packages = next(folder.glob("lib/*/site-packages"))
    for distribution in {each.name: each for each in distributions_for(LIGHT)}.values():
        for top in {file.parts[0] for file in distribution.files} - {"..", "__pycache__"}:
            if not (packages / top).exists():
                (packages / top).symlink_to(distribution.locate_file(top))
    (packages / "the_checkout.py").write_text(IMPORT_THE_CHECKOUT)
    (packages / "the_checkout.pth").write_text("import the_checkout\n")
    return folder / "bin" / "python"


def run_in(python, *arguments):
    done = subprocess.run([python, "-E", *map(str, arguments)], capture_output=True)
    return support.Result(done.returncode, done.stdout, done.stderr)


def test_the_tour_needs_no_torch(light_python):
    result = run_in(light_python, support.ROOT / "tests" / "portable.py")
    assert result.status == 0 and result.out.endswith(b"the golden archive\n"), result.err.decode()


def test_only_the_torch_backend_imports_more(light_python):
    program = """
import importlib, pkgutil, gpt2_play
for package in ("app", "engine"):
    for module in pkgutil.walk_packages([f"{gpt2_play.__path__[0]}/{package}"], f"gpt2_play.{package}."):
        try:
            module.name.endswith(".windows") or importlib.import_module(module.name)
        except ModuleNotFoundError as error:
            print(error.name, module.name.split(".")[2])
"""
    result = run_in(light_python, "-c", program)
    assert set(result.out.decode().splitlines()) == {"torch backends", "torch loading"}, result


@pytest.mark.parametrize("flags", [["--backend", "torch"], ["--device", "cuda"], ["--device", "mps"], []])
def test_what_needs_torch_names_the_command_that_adds_it(light_python, tiny, tmp_path, flags):
    folder = shutil.copytree(tiny, tmp_path / "model")
    if not flags:
        (folder / "model.safetensors").unlink()
        torch.save(support.random_gpt2().state_dict(), folder / "pytorch_model.bin")
    result = run_in(light_python, "-m", "gpt2_play", "generate", "a", "-m", folder, *flags)
    result.assert_refused("needs torch", f"`{light_python} -m pip install torch`")


@pytest.fixture
def setup(tmp_path):
    """Runs `scripts/setup` in a clone whose Python only notes what it is asked."""
    shutil.copytree(support.ROOT / "scripts", "scripts")
    shutil.copy(support.ROOT / "pyproject.toml", tmp_path)
    (programs := tmp_path / ".venv" / "bin").mkdir(parents=True)
    for name in ("cmp", "dirname"):
        (programs / name).symlink_to(shutil.which(name))

    def call(*arguments, has_gpu=False, status=0):
        (asked := Path(".venv/asked")).write_text("")
        for name in ("python", "pip", *["nvidia-smi"] * has_gpu):
            (programs / name).write_text(STAND_IN)
            (programs / name).chmod(0o755)
        environment = {"PATH": str(programs), "PYTHON": sys.executable, "STATUS": str(status)}
        done = subprocess.run(["scripts/setup", *arguments], env=environment, capture_output=True, text=True)
        assert done.stdout == "" and bool(done.returncode) == bool(status), done
        return asked.read_text(), done.stderr

    return call


def test_without_a_gpu_all_but_torch_is_installed_once_and_quietly(setup):
    asked, said = setup()
    assert "numba>=" in asked and "torch>=" not in asked and "--no-deps --editable" in asked
    assert len(said.splitlines()) == 3 and "pip's log" not in said
    assert setup() == ("", "")


def test_the_tests_get_every_dependency(setup, tmp_path):
    assert setup("test")[0].endswith(f"--no-input --editable {tmp_path}[test]\n")


@pytest.mark.skipif(sys.platform != "linux", reason="pip's torch has CUDA only on Linux")
def test_a_gpu_gets_every_dependency(setup, tmp_path):
    assert setup(has_gpu=True)[0].endswith(f"--no-input --editable {tmp_path}\n")


def test_a_failure_shows_the_end_of_the_log_and_is_tried_again(setup):
    _, said = setup(status=1)
    assert "pip's log" in said and "install.log" in said
    assert "numba" in setup()[0]
