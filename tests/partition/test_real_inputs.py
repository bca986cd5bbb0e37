"""The commands of docs/data.md on public graphs, in the folder that MQGNN_TEST_DATA names."""

import re
import shlex
from pathlib import Path

import numpy as np
import pytest

from support.commands import mqgnn_json
from support.scripts import real_data

DOCS = Path(__file__).parents[2] / "docs"
ROWS = re.findall(
    r"^\| ([^|]+) \| `([^`]+)` \| ([\d,]+) \| ([\d,]+) \|$",
    (DOCS / "data.md").read_text(),
    re.MULTILINE,
)
GRAPHS = {name: (shlex.split(words), nodes, edges) for name, words, nodes, edges in ROWS}
GCN = ["--model", "gcn", "--hidden", 64, "--dropout", 0.5, "--weight-decay", 0.0005, "--lr", 0.01]

pytestmark = pytest.mark.slow


def cut(name, dataset, *options):
    words = [DOCS / "acm.toml" if word.endswith("acm.toml") else word for word in GRAPHS[name][0]]
    output = ["-o", dataset, "--overwrite", "--parts", 4]
    return mqgnn_json("partition", *words, *output, *options, cwd=real_data(""))


@pytest.mark.parametrize("name", GRAPHS)
def test_one_command_gives_the_published_counts(name, tmp_path):
    report = cut(name, tmp_path)
    assert (f"{report['nodes']:,}", f"{report['edges']:,}") == GRAPHS[name][1:]


@pytest.mark.parametrize(
    ("name", "splits", "settings", "target"),
    [
        ("Cora, LINQS", 5, ["--fanout", "15,10", "--batch-size", 256, "--epochs", 20], 86),
        ("Facebook", 3, ["--fanout", "15,10", "--batch-size", 2048, "--epochs", 10], 93),
    ],
)
def test_a_model_reaches_its_target_under_racom(tmp_path, name, splits, settings, target):
    scores = []
    for seed in range(splits):
        cut(name, tmp_path / "dataset", "--seed", seed)
        job = ["-o", tmp_path / str(seed), *GCN, *settings, "--staleness", 1]
        summary = mqgnn_json("train", tmp_path / "dataset", *job, ranks=2)
        assert summary["max_staleness"] == 1
        scores.append(100 * summary["test"])
    print(f"{name}: {np.mean(scores):.1f} of {np.round(scores, 1)}")
    assert np.mean(scores) >= target
