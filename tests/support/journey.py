"""What every kind of installation must be able to do."""

import json
import os
import shutil

import pytest

from support.commands import Processes, mqgnn, predict
from support.scripts import TESTS
from support.service import Service


def outside_the_checkout(programs):
    """An environment whose `mqgnn` is the one in that folder."""
    paths = [
        each for each in os.environ["PATH"].split(":") if not each.startswith(str(TESTS.parent))
    ]
    variables = {name: value for name, value in os.environ.items() if name != "MQGNN_BUILD"}
    return variables | {"PATH": ":".join([str(programs), *paths])}


def from_files_to_served_predictions(programs, folder):
    how = {"env": outside_the_checkout(programs), "cwd": folder}
    assert shutil.which("mqgnn", path=how["env"]["PATH"]) == str(programs / "mqgnn")
    mqgnn("generate", "-o", "input", "--nodes", 2000, **how)
    mqgnn("partition", "input", "-o", "dataset", "--parts", 2, **how)
    launch = ["launch", "--servers", 2, "--trainers", 2]
    job = ["train", "dataset", "-o", "run", "--steps", 5, "--json"]
    assert json.loads(mqgnn(*launch, *job, **how).stdout)["ranks"] == 2
    assert (folder / "run/report.html").exists()
    mqgnn(*launch, "predict", "run", "dataset", "-o", "all.parquet", **how)
    expected = predict(folder / "run", folder / "dataset")[7]
    with Processes() as processes:
        (answer,) = Service(processes, "run", "dataset", **how).ask("predict", ids=[7])
    assert answer["score"] == pytest.approx(float(expected["score"]), abs=1e-5)
