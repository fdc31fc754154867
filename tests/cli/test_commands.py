import gc
import json
import os
import re
import shlex
import subprocess
import sys
from pathlib import Path

import pytest

from labelsure._cli.main import main
from labelsure._runtime import progress

SCORES = "scores.csv --labels truth.csv --probabilities"


@pytest.mark.parametrize("command", ["", "evaluate", "fit", "predict", "plugins"])
def test_help_needs_neither_scikit_learn_nor_numba(command):
    arguments = [sys.executable, "-X", "importtime", "-m", "labelsure", *command.split(), "--help"]
    result = subprocess.run(arguments, capture_output=True, text=True, check=True)
    assert result.stdout.startswith("usage: labelsure")
    assert "labelsure._cli.main" in result.stderr
    assert not [name for name in ("sklearn", "numba", "numpy") if name in result.stderr]


def test_predicting_verdicts_does_not_start_the_compiler(run):
    run(f"fit {SCORES} --kind verdicts -o model")
    program = "from labelsure._cli.main import main; import sys; main(); print(*sys.modules)"
    arguments = [sys.executable, "-c", program, "predict", "model", "scores.csv", "-o", "out.csv"]
    modules = subprocess.run(arguments, capture_output=True, text=True, check=True).stdout.split()
    assert Path("out.csv").exists()
    assert "labelsure._monitor.watch" in modules
    assert "numba" not in modules


def test_a_command_that_a_program_calls_leaves_its_garbage_collector_alone(run):
    n_frozen = gc.get_freeze_count()
    run("plugins")
    assert gc.get_freeze_count() <= n_frozen


def test_plugins_lists_the_components(run):
    assert "likelihood" in run("plugins")
    listed = json.loads(run("plugins --json"))
    assert ("measure", "euclidean") in [(c["kind"], c["name"]) for c in listed["components"]]


def test_evaluate_compares_measures_whatever_the_number_of_jobs(run):
    command = f"evaluate {SCORES} --measure euclidean frequency --significance 0.2 --json"
    output = run(f"{command} --jobs 2 --plot sizes.png")
    euclidean, frequency = json.loads(output)["results"]
    assert 0.7 < euclidean["coverage"] < 0.9
    assert euclidean["mean_size"] < frequency["mean_size"]
    assert Path("sizes.png").read_bytes().startswith(b"\x89PNG")
    assert output == run(f"{command} --jobs 1")


def test_evaluate_with_no_options_includes_the_baseline(run):
    output = run(f"evaluate {SCORES} --folds 2")
    assert all(word in output for word in ("likelihood", "frequency", "coverage", "{cat"))


@pytest.mark.parametrize(
    ("command", "cause"),
    [
        ("evaluate nowhere.csv", "nowhere.csv"),
        ("evaluate table.csv", "needs --labels"),
        ("evaluate digits --measure nope", "Unknown measure 'nope'.*likelihood"),
        ("evaluate digits --significance 10", "write 10% as 0.1"),
        ("evaluate digits --labels top", "--labels"),
        (f"evaluate {SCORES} --classifier mlp", "leave --classifier out"),
        ("fit table.csv --labels cat,emu -o new", "no column 'emu'"),
        (f"fit {SCORES} --tolerance 1 -o new", "--tolerance does not apply to --kind regions"),
        (f"fit {SCORES} -o truth.csv", "truth.csv is an input"),
        (f"fit {SCORES} -o nowhere/new", "folder does not exist"),
        (f"fit {SCORES} -o .", "it is a folder"),
        ("evaluate digits --plot sizes.foo", "'foo' is not supported"),
        (f"fit table.csv --labels cat,{'x' * 300} -o new", "no column 'xxx"),
        ("predict scores.csv scores.csv -o new", "not a labelsure model"),
    ],
)
def test_an_error_is_one_line_and_writes_nothing(command, cause, capsys):
    before = {name: Path(name).read_bytes() for name in os.listdir()}
    with pytest.raises(SystemExit, match=r"[12]"):
        sys.exit(main(shlex.split(command)))
    output, errors = capsys.readouterr()
    assert output == ""
    assert re.fullmatch(f"labelsure: error: .*{cause}.*\n", errors)
    assert before == {name: Path(name).read_bytes() for name in os.listdir()}


@pytest.mark.skipif(sys.platform == "win32", reason="needs SIGINT")
def test_ctrl_c_does_not_wait_for_the_folds_under_way():
    code = f"""
import os, signal, threading
from labelsure import ConformalClassifier
from labelsure._cli import main
def endless(*_, **__):
    os.kill(os.getpid(), signal.SIGINT) if first.acquire(blocking=False) else None
    threading.Event().wait()
ConformalClassifier.fit, first = endless, threading.Lock()
signal.signal(signal.SIGINT, signal.default_int_handler)
main.main("evaluate {SCORES} --jobs 2".split())
"""
    result = subprocess.run([sys.executable, "-c", code], capture_output=True, timeout=200)
    assert (result.returncode, result.stderr.splitlines()[-1]) == (130, b"labelsure: interrupted")


def test_long_work_reports_its_progress(capsys, monkeypatch):
    monkeypatch.setattr(progress, "_LOG_SECONDS", 0.001)
    main(shlex.split(f"evaluate {SCORES} --folds 2 --measure likelihood --json"))
    output, errors = capsys.readouterr()
    assert json.loads(output)["folds"] == 2
    assert "of 2 fits done" in errors
