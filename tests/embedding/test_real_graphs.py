"""The scores of `embed` on public graphs, in the folder that MQGNN_TEST_DATA names."""

from statistics import mean

import pytest

from benchmarks.node_labels import micro_f1, read_labels
from support.commands import partition
from support.scripts import real_data
from support.shops import embed, vectors_of

pytestmark = pytest.mark.slow


def test_deepwalk_on_two_ranks_tells_the_labels_of_blogcatalog(tmp_path):
    files = real_data("blogcatalog")
    dataset = partition(files, tmp_path / "dataset", 2)
    job = [
        "--dim",
        128,
        "--walks",
        20,
        "--walk-length",
        40,
        "--window",
        2,
        "--similarity",
        "cosine",
    ]
    labels, scores = read_labels(files / "nodes.csv")[1], []
    for seed in range(3):
        embed(dataset, tmp_path / str(seed), *job, "--seed", seed, ranks=2)
        scores.append(micro_f1(vectors_of(tmp_path / str(seed), dataset), labels))
    print("blogcatalog:", scores)
    assert mean(scores) >= 40


def test_lightgcn_on_two_ranks_recommends_for_gowalla(tmp_path):
    files = real_data("gowalla")
    edges = [
        f"--edges={files}/gowalla.train.inter.gz",
        f"--test-edges={files}/gowalla.test.inter.gz",
    ]
    dataset = partition(edges[0], tmp_path / "dataset", 2, edges[1])
    summary = embed(
        dataset, tmp_path / "run", "--method", "lightgcn", "--dim", 128, "--epochs", 3, ranks=2
    )
    assert summary["test_recall"] >= 0.155
