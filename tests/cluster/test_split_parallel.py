"""--strategy split, against --strategy data on one rank."""

import numpy as np
import pytest

from support.commands import metrics, mqgnn_json, partition, refusal
from support.graphs import community_graph, read_weights, write_arrays
from support.tiers import slow

JOB = ["--sync", "lockstep", "--dropout", 0.5, "--hidden", 16, "--fanout", "4,3,2", "--steps", 12]
SPLIT = ["--strategy", "split"]


def train(graph, run, *options, batch=64, ranks=None):
    job = [*JOB, "--batch-size", batch, *options]
    return mqgnn_json("train", graph, "-o", run, *job, ranks=ranks)


def assert_same_run(run, baseline):
    np.testing.assert_allclose(metrics(run, "loss"), metrics(baseline, "loss"), atol=1e-5)
    for name, expected in read_weights(baseline).items():
        np.testing.assert_allclose(read_weights(run)[name], expected, atol=1e-4)


@pytest.mark.parametrize("model", ["sage", slow("gcn"), slow("gat")])
def test_two_three_and_four_ranks_do_the_work_of_one_exactly_once(datasets, tmp_path, model):
    one = train(datasets[1], tmp_path / "one", "--model", model)
    for ranks, parts in ((2, 4), (3, 1), (4, 4)):
        run = tmp_path / str(ranks)
        split = train(datasets[parts], run, "--model", model, *SPLIT, ranks=ranks)
        assert_same_run(run, tmp_path / "one")
        assert (split["loaded_rows"], split["layer_rows"]) == (
            one["loaded_rows"],
            one["layer_rows"],
        )
        for figure in ("rows", "edges"):
            total = sum(load[figure] for load in split["rank_loads"])
            assert total == pytest.approx(one["rank_loads"][0][figure])
        assert split["exchanged_bytes"] > split["exchanged_rows"] > one["exchanged_rows"] == 0
        phases = split["phase_seconds"]
        assert phases["exchange_wait"] > 0
        in_step = sum(phases.values()) - phases["sample"] - phases["gather"]
        assert in_step == pytest.approx(split["step_seconds"])
    assert train(datasets[4], tmp_path / "data", ranks=4)["loaded_rows"] > one["loaded_rows"]


def test_loaded_rows_are_the_distinct_nodes_that_a_batch_reaches(tmp_path):
    """On a ring, two hops from one node reach five; in a small and in a large graph."""
    for nodes in (40, 4000):
        ring = np.stack([np.arange(nodes), (np.arange(nodes) + 1) % nodes])
        arrays = write_arrays(
            tmp_path / f"in-{nodes}", community_graph(nodes) | {"edge_index": ring}
        )
        job = ["train", partition(arrays, tmp_path / f"set-{nodes}", 1), "--overwrite", "--no-eval"]
        job += ["-o", tmp_path / "run", "--batch-size", 1, "--steps", 7]
        assert mqgnn_json(*job)["loaded_rows"] == 7 * 5


@pytest.mark.parametrize("model", [slow("sage"), slow("gcn"), "gat"])
def test_empty_frontiers_and_a_rank_without_halo_on_a_directed_graph(tmp_path, model):
    arrays = community_graph(80)
    apart = arrays["edge_index"] >= 60
    arrays["edge_index"] = arrays["edge_index"][:, apart[0] == apart[1]]
    source = write_arrays(tmp_path / "in", arrays)
    dataset = partition(source, tmp_path / "set", 4, "--method", "range", "--directed")
    # One seed in a step leaves three ranks without any, and the last quarter reaches no other.
    train(dataset, tmp_path / "one", "--model", model, batch=1)
    train(dataset, tmp_path / "split", "--model", model, *SPLIT, batch=1, ranks=4)
    assert_same_run(tmp_path / "split", tmp_path / "one")


def test_servers_send_each_row_to_its_owner_alone_whose_cache_keeps_it(
    datasets, processes, tmp_path
):
    servers = processes.serve_in_halves(datasets[4])
    one = train(datasets[1], tmp_path / "one")
    found = {}
    variants = {"own": ("own", 0, 1), "none": ("none", 0, 0), "cached": ("none", "1M", 8)}
    for name, (mapped, cache, depth) in variants.items():
        job = [*SPLIT, "--map", mapped, "--cache", cache, "--queue-depth", depth]
        found[name] = train(servers, tmp_path / name, *job, ranks=2)
        assert_same_run(tmp_path / name, tmp_path / "one")
    assert found["own"]["remote_bytes"] == 0
    assert found["none"]["remote_rows"] == one["loaded_rows"]
    assert found["cached"]["cache_hit_rate"] > 0.9


def test_an_early_stop_ends_the_batches_that_were_begun(datasets, tmp_path):
    job = [*SPLIT, "--batch-size", 64, "--patience", 1]
    summary = mqgnn_json("train", datasets[3], "-o", tmp_path, *job, ranks=3)
    assert summary["stopped_early"]
    assert summary["test"] > 0.9


def test_a_batch_that_does_not_fit_is_refused_with_its_bytes(tmp_path):
    arrays = write_arrays(tmp_path / "in", community_graph(40_000))
    job = [*SPLIT, "--hidden", 1024, "--batch-size", 20_000, "--layers", 3, "--memory", "256M"]
    dataset = partition(arrays, tmp_path / "set", 2)
    message = refusal("train", dataset, "-o", tmp_path / "run", *job, ranks=2)
    assert "a step needs " in message
    assert "77,861,824 are available" in message  # Beside the model, examples and kept sums.
