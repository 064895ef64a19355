import subprocess
import sys
from importlib.metadata import distribution

import pytest
from support.commands import run

import hico_eval

COMMANDS = {entry.name: entry.module for entry in distribution("hico-eval").entry_points}


@pytest.mark.parametrize("name", COMMANDS)
def test_help_shows_an_example_and_needs_no_heavy_library(name):
    assert "Example" in run(name, "--help").stdout
    assert run(name, "--version").stdout.strip() == hico_eval.__version__
    assert "--help" in run(name, "--no-such-option", status=2).stderr
    check = f"import sys, {COMMANDS[name]}; print({{'torch', 'av', 'h5py', 'faiss', 'onnx'}} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", check], text=True).strip() == "set()"


@pytest.mark.parametrize(
    ("arguments", "status", "cause"),
    [
        ("hico-extract --model typo.onnx --videos .", 1, "no model file typo.onnx"),
        ("hico-extract --model m --videos . --stride 1 --clips 2", 2, "not both"),
        ("hico-extract --model m --videos . --device tpu", 2, "auto, cpu, cuda"),
        ("hico-eval retrieval --feats typo.h5", 1, "no store at typo.h5"),
        ("hico-store info .", 1, "no features"),
    ],
)
def test_a_mistake_gets_one_line(tmp_path, arguments, status, cause):
    done = run(*arguments.split(), status=status, cwd=tmp_path)
    assert cause in done.stderr
    assert (done.stdout, done.stderr.count("\n")) == ("", 1)


def test_neither_runtime_starts_its_telemetry():
    pytest.importorskip("hico_eval.runtime.openvino_cpu")
    check = "import os, sys, hico_eval.runtime.openvino_cpu; print(os.environ['ORT_DISABLE_TELEMETRY'], *sys.modules)"
    setting, *modules = subprocess.check_output([sys.executable, "-c", check], text=True, env={}).split()
    assert setting == "1"
    assert not [module for module in modules if "telemetry" in module]
