"""Sparse features give what the same values give when they are stored densely."""

import json

import numpy as np
import pytest

import mqgnn as package
from support.commands import metrics, mqgnn, mqgnn_json, partition, predict, refusal
from support.graphs import probabilities_in, read_column, read_manifest, write_arrays
from support.service import Service
from support.tasks import shop_graph, with_words
from support.tiers import slow

JOB = ["--sync", "lockstep", "--hidden", 16, "--fanout", "4,3", "--batch-size", 64, "--steps", 6]


@pytest.fixture(scope="module")
def words(tmp_path_factory):
    """The arrays, and their dataset in both forms. A named column is stored as it is given."""
    folder = tmp_path_factory.mktemp("words")
    arrays = with_words(400)
    source = write_arrays(folder / "in", arrays)
    sparse = partition(source, folder / "sparse", 4)
    dense = partition(sparse, folder / "dense", 1, "--columns", f"features={source}/features.npy")
    return arrays, sparse, dense


def feature_bytes(dataset):
    return sum(file.stat().st_size for file in dataset.glob("part-*/*features*"))


def losses(graph, run, *options, ranks=None):
    mqgnn("train", graph, "-o", run, *JOB, *options, ranks=ranks)
    return metrics(run, "loss") + metrics(run, "valid_loss")


def test_they_take_a_tenth_of_the_bytes_and_read_back_whole(words, tmp_path):
    arrays, sparse, dense = words
    assert feature_bytes(sparse) < feature_bytes(dense) / 10
    assert "300, sparse" in mqgnn("info", sparse).stdout
    for dataset in (sparse, partition(sparse, tmp_path / "again", 3)):
        np.testing.assert_array_equal(read_column(dataset, "features"), arrays["features"])
    np.testing.assert_array_equal(
        package.Graph(sparse).read("x", [7, 0, 7]), arrays["features"][[7, 0, 7]]
    )


@pytest.mark.parametrize("option", ["--standardize", "--binary"])
def test_a_transform_that_fills_the_zeros_in_leaves_them_dense(words, tmp_path, option):
    dataset = partition(words[1].parent / "in", tmp_path / "set", 1, option)
    assert not any(
        column["ragged"] for column in read_manifest(dataset)["node_types"][0]["columns"]
    )


@pytest.mark.parametrize(
    "model",
    [
        "sage",
        "gcn --residual --layer-norm",
        "gat --heads 2 --residual",
        "sage-max",
        slow("gin"),
        slow("gatv2"),
        slow("transformer --heads 4"),
        slow("gcn --binary"),
        slow("sage --residual --hidden 300"),
        slow("sage --fanout 4 --sampler gns"),
    ],
)
def test_each_model_learns_and_predicts_the_same(words, tmp_path, model):
    _, sparse, dense = words
    options = ["--model", *model.split()]
    found, expected = (losses(graph, tmp_path / graph.name, *options) for graph in (sparse, dense))
    np.testing.assert_allclose(found, expected, rtol=1e-4)
    run = tmp_path / "dense"
    np.testing.assert_allclose(
        probabilities_in(predict(run, sparse, "--probabilities", "--memory", "1M")),
        probabilities_in(predict(run, dense, "--probabilities")),
        atol=1e-5,
    )


@pytest.mark.parametrize("strategy", ["data", "split", "full"])
def test_any_layout_gives_the_same_and_sends_few_bytes(words, processes, tmp_path, strategy):
    _, sparse, dense = words
    expected = losses(dense, tmp_path / "alone", "--strategy", strategy)
    servers, run = processes.serve_in_halves(sparse), tmp_path / "shared"
    found = losses(servers, run, "--strategy", strategy, "--map", "none", ranks=3)
    np.testing.assert_allclose(found, expected, rtol=1e-4)
    if strategy == "data":
        summary = json.loads((run / "summary.json").read_text())
        assert 0 < summary["remote_bytes"] < summary["remote_rows"] * 300 * 4 / 8


def test_one_type_of_node_may_have_them(tmp_path):
    source = tmp_path / "in"
    shop_graph(source, 60, 20)
    np.save(source / "users.npy", with_words(60)["features"])
    sparse = partition(source, tmp_path / "sparse", 2)
    dense = partition(
        sparse, tmp_path / "dense", 2, "--columns", f"user.features={source}/users.npy"
    )
    assert feature_bytes(sparse) < feature_bytes(dense) / 10
    found, expected = (losses(g, g.with_suffix(".run"), "--model", "rgcn") for g in (sparse, dense))
    np.testing.assert_allclose(found, expected, rtol=1e-4)


def test_the_service_takes_a_new_node(words, processes, tmp_path):
    arrays, sparse, dense = words
    losses(sparse, tmp_path)
    node = {"features": arrays["features"][9].tolist(), "neighbors": [1, 5]}
    found, expected = (
        [service.ask("predict", **query)[0]["score"] for query in ({"node": node}, {"ids": [3]})]
        for service in (Service(processes, tmp_path, graph) for graph in (sparse, dense))
    )
    np.testing.assert_allclose(found, expected, atol=1e-5)


def test_a_hundred_thousand_columns_train_in_little_memory(tmp_path):
    arrays = with_words(1000)
    lists = {
        node: (333 * np.flatnonzero(row)).tolist() for node, row in enumerate(arrays["features"])
    }
    lists[0].append(99_999)
    (tmp_path / "words.json").write_text(json.dumps(lists))
    del arrays["features"]
    source = write_arrays(tmp_path / "in", arrays)
    dataset = partition(source, tmp_path / "set", 2, "--features", tmp_path / "words.json")
    job = ["--hidden", 8, "--steps", 30, "--batch-size", 100, "--lr", 0.02, "--memory", "128M"]
    assert mqgnn_json("train", dataset, "-o", tmp_path / "run", *job)["test"] > 0.9


def test_a_column_past_the_width_is_refused(words, tmp_path):
    dataset = partition(words[1], tmp_path / "set", 1)
    stored = np.load(dataset / "part-0/node.column.features.npy", mmap_mode="r+")
    stored.view(np.uint32)[::2] = 300
    stored.flush()
    assert "is damaged" in refusal("train", dataset, "-o", tmp_path / "run", "--no-verify")
