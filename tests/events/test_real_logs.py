"""Scores with default options on public logs, in the folder that MQGNN_TEST_DATA names."""

import gzip
import re

import numpy as np
import pytest

from support.commands import mqgnn_json
from support.events import TYPES, dataset_of
from support.scripts import real_data

pytestmark = pytest.mark.slow


def log_of(name, file, columns):
    with gzip.open(real_data(name) / file, "rt") as lines:
        cells = [re.split("[ ,;]", line.strip()) for line in lines]
    return [dict(zip(columns, row, strict=True)) for row in cells if row[0].isdigit()]


def trained(rows, folder, reading, *options):
    graph = dataset_of(rows, folder / "graph", *reading)
    return mqgnn_json("train", graph, "-o", folder / "run", "--threads", 1, *options)


def test_the_signs_of_trust_between_traders(tmp_path):
    columns = ["source", "target", "rating", "time"]
    rows = log_of("bitcoin-otc", "soc-sign-bitcoinotc.csv.gz", columns)
    rows = [row | {"distrusts": int(int(row["rating"]) < 0)} for row in rows]
    summary = trained(rows, tmp_path, ["--edge-label-column", "distrusts"], "--task", "edge")
    assert summary["metric"] == "auc"
    assert 0.92 < summary["test"] < 0.96  # A row's own rating would give 1.


def test_the_ratings_of_films(tmp_path):
    rows = log_of("ml-latest-small", "ratings.csv.gz", ["source", "target", "rating", "time"])
    summary = trained(rows, tmp_path, [*TYPES, "--edge-label-column", "rating"], "--task", "edge")
    ratings = np.array([float(row["rating"]) for row in rows])
    assert 0.75 < summary["test"] < 0.83 < ratings.std()


def test_whom_students_write_to_next(tmp_path):
    rows = log_of("collegemsg", "CollegeMsg.txt.gz", ["source", "target", "time"])
    summary = trained(rows, tmp_path, [], "--task", "link", "--epochs", 20)
    assert summary["test"] > max(0.75, summary["baseline"]["test"] + 0.02)
