"""Graphs whose nodes lack relations: most of many, or the only one."""

import numpy as np
import pytest

from support.commands import metrics, mqgnn, partition, predict, refusal
from support.graphs import probabilities_in, write_arrays
from support.tiers import slow

NODES = 3000
RELATIONS = 20
MODELS = ["rgcn", "gat", *map(slow, ["sage", "sage-max", "gin", "gatv2", "transformer"])]


@pytest.fixture(scope="module")
def dataset(tmp_path_factory):
    folder = tmp_path_factory.mktemp("relations")
    rng = np.random.default_rng(0)
    arrays = {f"r{each}": rng.integers(NODES, size=(2, 900)) for each in range(RELATIONS)}
    schema = '[nodes.n]\nlabels = "y.npy"\nfeatures = "x.npy"\n' + "".join(
        f'[edges.{name}]\nfile = "{name}.npy"\nsource = "n"\ntarget = "n"\ndirected = true\n'
        for name in arrays
    )
    arrays["x"] = rng.standard_normal((NODES, 16), np.float32)
    arrays["y"] = rng.integers(3, size=NODES)
    (write_arrays(folder / "in", arrays) / "schema.toml").write_text(schema)
    return partition(folder / "in", folder / "set", 4)


@pytest.mark.parametrize("model", MODELS)
def test_neither_threads_nor_ranks_nor_little_memory_change_a_result(dataset, tmp_path, model):
    job = ["train", dataset, "--model", model, "--hidden", 32, "--steps", 3, "--sync", "lockstep"]
    job += ["--optimizer", "sgd", "--no-eval", "--edge-fanout", "r3=0,2"]
    mqgnn(*job, "-o", tmp_path / "one", "--threads", 2)
    mqgnn(*job, "-o", tmp_path / "two", "--threads", 1, "--strategy", "split", ranks=2)
    losses = metrics(tmp_path / "one", "loss")
    np.testing.assert_allclose(metrics(tmp_path / "two", "loss"), losses, rtol=1e-4)
    whole = predict(tmp_path / "one", dataset, "--probabilities")
    chunked = predict(tmp_path / "one", dataset, "--probabilities", "--memory", "1M")
    np.testing.assert_allclose(probabilities_in(chunked), probabilities_in(whole), atol=1e-5)


@pytest.fixture(scope="module")
def one_way(tmp_path_factory):
    """Users point at items, and nothing points at users."""
    folder = tmp_path_factory.mktemp("one-way")
    rng = np.random.default_rng(0)
    arrays = {"x": rng.standard_normal((80, 4), np.float32), "y": np.arange(80) % 2}
    arrays["buys"] = rng.integers(80, size=(2, 600))
    (write_arrays(folder / "in", arrays) / "schema.toml").write_text(
        '[nodes.user]\nlabels = "y.npy"\nfeatures = "x.npy"\n[nodes.item]\nfeatures = "x.npy"\n'
        '[edges.buys]\nfile = "buys.npy"\nsource = "user"\ntarget = "item"\ndirected = true\n'
    )
    return partition(folder / "in", folder / "set", 2, "--link-split", "0.8,0.1,0.1")


@pytest.mark.parametrize("options", ["", "--model gat --residual", "--task link"])
def test_a_model_that_would_be_constant_is_refused(one_way, tmp_path, options):
    error = refusal("train", one_way, "-o", tmp_path / "run", *options.split())
    assert "no edge type leads to the nodes of type user" in error


@pytest.mark.parametrize("options", ["--model rgcn", "--task link --residual"])
def test_a_node_that_no_edge_type_leads_to_can_keep_its_own_row(one_way, tmp_path, options):
    mqgnn("train", one_way, "-o", run := tmp_path / "run", "--steps", 3, *options.split())
    (users := tmp_path / "users.txt").write_text("0\n1\n")
    rows = predict(run, one_way, "--embeddings", "--nodes", users, "--target-type", "user")
    first, second = (np.array(list(row.values())[1:], float) for row in rows)
    assert np.abs(first - second).max() > 0.01
