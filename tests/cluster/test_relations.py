"""A graph of many relations, most of which a node does not have."""

import numpy as np
import pytest

from support.commands import metrics, mqgnn, partition, predict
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
