"""--strategy full, against dense matrices in one process."""

import numpy as np
import pytest

from support.commands import capped, metrics, mqgnn, mqgnn_json, partition, predict, refusal
from support.dropout import dropout_factors
from support.graphs import accuracy_of, clean_edges, community_graph, read_weights, write_arrays
from support.layers import Scope, adjacency_of, convolve, cross_entropy, gradient_of
from support.tiers import slow

NODES, STEPS, RATE, HIDDEN = 48, 4, 0.5, 10
JOB = ["--strategy", "full", "--layers", 3, "--hidden", HIDDEN, "--dropout", 0.3]
JOB += ["--optimizer", "sgd", "--momentum", 0, "--weight-decay", 0, "--no-eval"]
FULL = ["--strategy", "full"]


def small_graph():
    """The last quarter has no edge to or from the rest."""
    arrays = community_graph(NODES)
    apart = arrays["edge_index"] >= NODES // 4 * 3
    kept = arrays["edge_index"][:, apart[0] == apart[1]]
    return arrays | {"edge_index": kept, "features": arrays["features"][:, :5]}


def dense_losses(arrays, directed, model, weights):
    """Of gradient descent, with gradients by central differences."""
    adjacency = adjacency_of(*clean_edges(arrays["edge_index"], directed), NODES)
    train, losses = arrays["train_idx"], []
    for step in range(STEPS):
        factors = [dropout_factors(0.3, step, layer, (NODES, HIDDEN)) for layer in range(2)]

        def loss(weights, factors=factors):
            rows = arrays["features"].astype(float)
            for layer in range(3):
                scope = Scope(weights).under(f"layers.{layer}.")
                rows = convolve(model, scope, adjacency, rows, 2 if layer < 2 else 1)
                # A row of zeros meets a bias of 0, and differences must not straddle that corner.
                rows = rows * (rows > 1e-5) * factors[layer] if layer < 2 else rows
            return cross_entropy(rows[train], arrays["labels"][train]).mean()

        losses.append(loss(weights))
        gradient = gradient_of(loss, weights)
        weights = {name: values - RATE * gradient[name] for name, values in weights.items()}
    return losses, weights


@pytest.mark.parametrize("directed", [slow(False), True])
@pytest.mark.parametrize("model", [slow("sage"), slow("gcn"), "gat"])
def test_one_two_and_four_ranks_train_as_dense_matrices_do(tmp_path, model, directed):
    arrays = small_graph()
    cut = ["--method", "range", *(["--directed"] if directed else [])]
    source = write_arrays(tmp_path / "in", arrays)
    quarters, sixteenths = (partition(source, tmp_path / f"in-{n}", n, *cut) for n in (4, 16))
    job = [*JOB, "--model", model, *(["--heads", 2] if model == "gat" else [])]
    mqgnn("train", quarters, "-o", tmp_path / "start", *job, "--lr", 0, "--steps", 1)
    start = {
        name: values.astype(float) for name, values in read_weights(tmp_path / "start").items()
    }
    losses, weights = dense_losses(arrays, directed, model, start)

    # On four ranks, the one with the last quarter has no halo.
    for ranks, dataset, pieces in ((1, sixteenths, 2), (2, sixteenths, 5), (4, quarters, 3)):
        run = tmp_path / str(ranks)
        steps = ["--lr", RATE, "--steps", STEPS, "--pieces", pieces]
        summary = mqgnn_json("train", dataset, "-o", run, *job, *steps, ranks=ranks)
        np.testing.assert_allclose(metrics(run, "loss"), losses, atol=1e-5)
        for name, values in read_weights(run).items():
            np.testing.assert_allclose(values, weights[name], atol=1e-5)
        assert summary["layer_rows"] == [NODES] * 3
        assert (summary["loaded_rows"], summary["max_staleness"]) == (NODES, 0)
        assert (summary["exchanged_rows"] > 0) == (ranks > 1)


def test_halo_features_cross_once_and_later_rows_in_every_step(tmp_path):
    arrays = community_graph(400)
    dataset = partition(
        write_arrays(tmp_path / "in", arrays), tmp_path / "set", 2, "--method", "range"
    )
    sources, targets = clean_edges(arrays["edge_index"])
    halo = np.unique(sources[sources // 200 != targets // 200]).size
    job = [*FULL, "--model", "gcn", "--layers", 3, "--hidden", 16, "--steps", 5, "--pieces", 4]
    summary = mqgnn_json("train", dataset, "-o", tmp_path / "run", *job, ranks=2)
    assert summary["exchanged_rows"] == halo * (1 + 5 * 2)
    # 12 features; then 16 hidden values and 4 classes, forward and backward.
    assert summary["exchanged_bytes"] == 4 * halo * (12 + 5 * 2 * (16 + 4))
    assert [load["rows"] for load in summary["rank_loads"]] == [3 * 200] * 2
    assert sum(load["edges"] for load in summary["rank_loads"]) == 3 * sources.size
    assert min(load["seconds"] for load in summary["rank_loads"]) > 0


def test_the_defaults_through_servers_score_as_predict_does(arrays, datasets, processes, tmp_path):
    servers = processes.serve_in_halves(datasets[4])
    job = [*FULL, "--map", "none"]
    summary = mqgnn_json("train", servers, "-o", tmp_path, *job, ranks=2)
    labels, test = (np.load(arrays / f"{name}.npy") for name in ("labels", "test_idx"))
    assert summary["test"] == accuracy_of(predict(tmp_path, datasets[1]), labels, test) > 0.9
    assert summary["epochs"] == summary["steps"] == len(metrics(tmp_path, "valid"))
    assert summary["remote_rows"] == 600
    again = mqgnn("train", servers, "--config", tmp_path / "config.toml", "--resume")
    assert "warning" not in again.stderr


def test_more_ranks_than_nodes_and_more_pieces_than_rows(tmp_path):
    arrays = community_graph(12) | {"edge_index": np.array([[0, 1], [1, 2]])}
    tiny = {name: values[:3] for name, values in arrays.items() if not name.endswith("idx")}
    tiny["train_idx"] = np.arange(3)
    dataset = partition(write_arrays(tmp_path / "in", tiny), tmp_path / "set", 1)
    for ranks in (1, 4):
        job = [*FULL, "--steps", 5, "--pieces", ranks]
        mqgnn("train", dataset, "-o", tmp_path / str(ranks), *job, ranks=ranks)
    np.testing.assert_allclose(*(metrics(tmp_path / name, "loss") for name in "14"), rtol=1e-4)


def test_a_graph_that_does_not_fit_is_refused_with_its_bytes(tmp_path):
    arrays = write_arrays(tmp_path / "in", community_graph(20_000))
    job = [*FULL, "--hidden", 1024, "--layers", 3, "--memory", "256M"]
    message = refusal("train", partition(arrays, tmp_path / "set", 1), "-o", tmp_path / "run", *job)
    assert "bytes for the 20,000 nodes of rank 0, and 182,596,576 are available" in message
    assert not (tmp_path / "run").exists()


def test_the_features_of_a_wide_halo_count_too(tmp_path):
    arrays = community_graph(4000)
    arrays["features"] = np.tile(arrays["features"], 250)
    dataset = partition(
        write_arrays(tmp_path / "in", arrays), tmp_path / "set", 2, "--method", "hash"
    )
    job = [*FULL, "--model", "gcn", "--hidden", 8, "--memory", "64M", "--steps", 1]
    assert "a full batch needs" in refusal("train", dataset, "-o", tmp_path / "run", *job, ranks=2)


def test_links_are_scored_in_the_memory_of_their_nodes(tmp_path):
    arrays = write_arrays(tmp_path / "in", community_graph(10_000))
    dataset = partition(arrays, tmp_path / "set", 1, "--link-split", "0.9,0.05,0.05")
    job = [*FULL, "--task", "link", "--negatives", 7, "--steps", 2, "--no-eval", "--threads", 1]
    mqgnn("train", dataset, "-o", tmp_path / "run", *job, "--memory", "128M", **capped(600))
    assert metrics(tmp_path / "run", "loss")[1] < metrics(tmp_path / "run", "loss")[0]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ([*FULL, "--sampler", "labor"], "are for sampling, and --strategy full takes all"),
        ([*FULL, "--eval-fanout", "5,5"], "are for sampling"),
        ([*FULL, "--cache", "1M"], "reads each row once"),
        (["--pieces", 2], "are for --strategy full"),
        (["--strategy", "split", "--sample-on", "device"], "is for --strategy data"),
    ],
)
def test_options_of_another_strategy_are_refused(datasets, tmp_path, options, message):
    assert message in refusal("train", datasets[1], "-o", tmp_path, *options)


def test_a_fanout_only_gives_the_layers_and_a_sampled_run_does_not_go_on(datasets, tmp_path):
    job = ["train", datasets[1], "-o", tmp_path, "--fanout", "2,2,2", "--resume", "--steps"]
    assert "--fanout only gives the number of layers" in mqgnn(*job, 2, *FULL).stderr
    assert "made with --strategy full, which decides the batches" in refusal(
        *job, 4, "--strategy", "data"
    )


def test_gcns_degrees_leave_out_the_links_that_a_step_predicts(tmp_path):
    """With weights, each source's edges are summed apart, and so tell what is right."""
    arrays = community_graph(200)
    edges = arrays["edge_index"] = np.unique(np.sort(arrays["edge_index"], 0), axis=1)
    nearly_ones = {"edge_weight": np.full(edges.shape[1], 1 + 1e-6)}
    job = [*FULL, "--task", "link", "--model", "gcn", "--steps", 4, "--no-eval", "--pieces", 2]
    losses = []
    for name, given in {"plain": arrays, "weighted": arrays | nearly_ones}.items():
        files = write_arrays(tmp_path / name, given)
        dataset = partition(files, tmp_path / f"{name}-set", 4, "--link-split", "0.8,0.1,0.1")
        mqgnn("train", dataset, "-o", tmp_path / f"{name}-run", *job, ranks=2)
        losses.append(metrics(tmp_path / f"{name}-run", "loss"))
    assert losses[0] == pytest.approx(losses[1], rel=1e-4)
