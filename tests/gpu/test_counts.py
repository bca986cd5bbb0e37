"""What the emulation counts of whole jobs: the host's work, a step's cost, and the memory."""

import numpy as np
import pytest

from support.commands import metrics, mqgnn, mqgnn_json, partition
from support.gpus import counts_of, use_gpus
from support.graphs import community_graph, write_arrays
from support.tasks import shop_graph, with_words
from support.tiers import slow

MODELS = ["sage", "gcn", "gin", "sage-max", "gat", "gatv2", "transformer"]
LINKS = ["--link-split", "0.8,0.1,0.1"]


@pytest.fixture(autouse=True)
def two_gpus(monkeypatch):
    with use_gpus("emulated", monkeypatch):
        yield


def dataset_of(kind, folder, nodes=80):
    if kind == "typed":
        shop_graph(folder / "in", nodes // 2, 20)
    else:
        write_arrays(folder / "in", (with_words if kind == "words" else community_graph)(nodes))
    return partition(folder / "in", folder / "set", 2, *(LINKS if kind == "links" else []))


@pytest.mark.parametrize(
    ("kind", "options"),
    [
        *(("nodes", f"--model {model}") for model in MODELS),
        ("typed", ""),
        ("typed", "--model rgcn"),
        slow("typed", "--model gat"),
        ("links", "--task link"),
        ("words", ""),
    ],
)
def test_a_default_job_leaves_the_host_no_layer_and_no_draw(tmp_path, kind, options):
    job = ["train", dataset_of(kind, tmp_path), "--epochs", 2, *options.split(), "-o"]
    expected = mqgnn_json(*job, tmp_path / "cpu", "--device", "cpu")
    (counts,), found = counts_of(mqgnn_json, tmp_path, *job, tmp_path / "gpu")
    assert counts["torch_operations"] > 0
    assert (counts["host_kernels"], counts["host_edges"]) == (0, 0)
    for key in ("loss", "valid_loss"):
        losses = [metrics(tmp_path / run, key) for run in ("gpu", "cpu")]
        assert len(losses[0]) >= 2
        np.testing.assert_allclose(*losses, rtol=1e-3)
    assert found["test"] == pytest.approx(expected["test"], abs=1e-3)


def test_the_hosts_work_is_seen_where_it_has_some(tmp_path):
    job = ["train", dataset_of("nodes", tmp_path), "-o", tmp_path / "run", "--epochs", 2]
    (counts,), _ = counts_of(mqgnn, tmp_path, *job, "--binary", "--sample-on", "host")
    assert min(counts["host_kernels"], counts["host_edges"]) > 0


def test_a_steady_step_costs_no_more_calls_and_copies_than_it_needs(datasets, tmp_path):
    job = ["train", datasets[1], "-o", tmp_path / "run", "--overwrite", "--no-eval"]
    job += ["--fanout", "3,2,2", "--batch-size", 32, "--hidden", 8, "--queue-depth", 0, "--steps"]
    (short,), (long,) = (counts_of(mqgnn, tmp_path, *job, steps)[0] for steps in (10, 30))
    stated = {
        "launches": 52,  # Our kernels, calls of CUB, and fills.
        "torch_operations": 24,  # But for views and allocations.
        "copies": 9,
        "waits": 7,  # The sampling thread has five, and the others are for earlier steps.
        "bytes_to_device": 504,  # The seeds, their labels, and RaCoM's figures.
        "bytes_to_host": 68,  # The sizes of the hops, and the loss with those figures.
    }
    steady = {name: round((long[name] - short[name]) / 20) for name in short}
    others = {"peak_bytes", "most_queued", "host_kernels", "host_edges"}
    assert stated.keys() == steady.keys() - others, steady
    assert all(0 < steady[name] <= count for name, count in stated.items()), steady


@pytest.mark.parametrize(
    ("kind", "options"),
    [
        ("nodes", "--model sage"),
        ("nodes", "--model gat --device-cache 10K"),
        slow("nodes", "--model gatv2 --sampler labor"),
        slow("nodes", "--model transformer --hidden 64"),
        slow("nodes", "--model gin --fanout 10,10,10 --hidden 16"),
        slow("nodes", "--model sage-max --strategy split"),
        ("nodes", "--model gcn --strategy full --hidden 128"),
        ("typed", "--model rgcn"),
        slow("typed", "--model gat"),
        slow("words", ""),
        ("links", "--task link --metric recall@5 --hidden 32"),
    ],
)
def test_a_job_stays_within_the_least_memory_that_admits_it(tmp_path, kind, options):
    job = ["train", dataset_of(kind, tmp_path, 400), "-o", tmp_path / "run", "--overwrite"]
    job += ["--steps", 12, *options.split()]
    job += [] if "full" in options else ["--batch-size", 32]
    for memory in (int(2**18 * 1.25**i) for i in range(30)):
        counts, done = counts_of(mqgnn, tmp_path, *job, "--device-memory", memory, status=None)
        if done.returncode != 2:
            break
    assert done.returncode == 0, done.stderr
    assert memory / 20 < counts[0]["peak_bytes"] <= memory
