"""The learned embeddings of `train`, in the sharded table."""

import numpy as np
import pytest

from support.commands import metrics, mqgnn, mqgnn_json, partition, refusal
from support.graphs import community_graph, read_weights, write_arrays
from support.tasks import shop_graph

JOB = ["--hidden", 8, "--sync", "lockstep", "--lr", 0.02]


def assert_same_model(run, other):
    np.testing.assert_allclose(metrics(run, "loss"), metrics(other, "loss"), atol=1e-4)
    assert metrics(run, "valid") == pytest.approx(metrics(other, "valid"))
    for name, weight in read_weights(other).items():
        np.testing.assert_allclose(read_weights(run)[name], weight, atol=2e-4)


def test_where_every_step_uses_every_row_it_learns_what_dense_weights_do(tmp_path):
    arrays = community_graph(80, train=60, valid=10)
    del arrays["features"]
    arrays["edge_index"] = np.c_[
        arrays["edge_index"], np.stack([arrays["train_idx"][:3], [77, 78, 79]])
    ]
    dataset = partition(write_arrays(tmp_path / "in", arrays), tmp_path / "dataset", 2)
    job = [*JOB, "--fanout", "-1,-1,-1", "--steps", 10, "--schedule", "cosine"]
    mqgnn("train", dataset, "-o", tmp_path / "dense", *job)
    log = mqgnn(
        "train", dataset, "-o", tmp_path / "table", *job, "--embeddings", "table", ranks=2
    ).stderr
    assert "keeping 80 learned embeddings in the sharded table" in log
    assert_same_model(tmp_path / "table", tmp_path / "dense")


def test_ranks_a_small_budget_and_resuming_change_nothing(tmp_path):
    shop_graph(tmp_path / "in", 90, 400)
    dataset = partition("--schema=" + str(tmp_path / "in/schema.toml"), tmp_path / "dataset", 3)
    job = ["train", dataset, *JOB, "--model", "rgcn", "--fanout", "3,3", "--batch-size", 4, "-o"]
    mqgnn(*job, tmp_path / "one", "--steps", 24, "--embeddings", "table")
    mqgnn(*job, tmp_path / "three", "--steps", 16, "--table-memory", "2K", ranks=3)
    mqgnn(*job, tmp_path / "three", "--steps", 24, "--table-memory", "8K", "--resume", ranks=2)
    assert_same_model(tmp_path / "three", tmp_path / "one")
    assert "is for --strategy data" in refusal(
        *job, tmp_path / "no", "--embeddings", "table", "--strategy", "full"
    )


def test_a_table_that_is_scored_and_saved_in_shards_gives_the_scores_of_its_file(tmp_path):
    edges = {"edge_index": community_graph(400)["edge_index"]}
    files = write_arrays(tmp_path / "in", edges)
    dataset = partition(files, tmp_path / "dataset", 3, "--link-split", "0.8,0.1,0.1")
    job = ["train", dataset, *JOB, "--task", "link", "--metric", "recall@10", "-o"]
    table = mqgnn_json(*job, tmp_path / "table", "--steps", 20, "--table-memory", "4K", ranks=2)
    still = ["--init-from", tmp_path / "table", "--steps", 1, "--lr", 0]
    dense = mqgnn_json(*job, tmp_path / "dense", *still)
    assert 0 < table["test"] == pytest.approx(dense["test"], abs=1e-6)
