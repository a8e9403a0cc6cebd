import subprocess
import sys
from pathlib import Path

import pytest

import bayescat as bc
from bayescat.cli import main
from tests import simulated


@pytest.fixture(autouse=True)
def _data(_in_an_empty_folder):
    simulated.stimuli().to_csv("data.csv", index=False)


@pytest.mark.parametrize(
    ("arguments", "code", "message"),
    [
        ("--help", 0, "compare"),
        ("compare data.csv --dims x q", 2, "no column 'q'"),
        ("compare absent.csv --dims x y", 2, "No file matches"),
        ("compare data.csv --dims x y --models glc gcn", 2, "Did you mean 'gcm'"),
        ("compare data.csv --dims x y --save data.csv", 2, "must end in .nc"),
        ("demo --figure nowhere/demo.png", 2, "folder that exists"),
    ],
)
def test_help_and_bad_input_come_before_pymc_and_without_a_traceback(arguments, code, message):
    command = [sys.executable, "-X", "importtime", "-m", "bayescat", *arguments.split()]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == code
    assert message in done.stdout + done.stderr
    assert "Traceback" not in done.stderr
    assert "pymc" not in done.stderr


def test_compare_prints_the_table_and_saves_it(capsys):
    assert main(["compare", "data.csv", "--dims", "x", "y", "--models", "guess", "--save", "out.nc"]) == 0
    assert repr(bc.load("out.nc")) in capsys.readouterr().out


def test_the_demo_says_that_it_is_simulated_and_the_true_model_wins(capsys):
    assert main(["demo", "--draws", "100", "--tune", "100", "--chains", "2", "--target-accept", "0.8"]) == 0
    printed = capsys.readouterr().out
    rows = [line.split()[0] for line in printed.splitlines() if line[:4] in ("glc ", "gqc ", "gcm ", "dem ")]
    assert "SIMULATED" in printed
    assert (rows[0], rows[3]) == ("gqc", "glc")
    assert Path("bayescat-demo.png").read_bytes().startswith(b"\x89PNG")
