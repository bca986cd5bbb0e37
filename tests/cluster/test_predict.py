import numpy as np
import pytest

from support.commands import mqgnn, mqgnn_json, partition, predict, refusal
from support.graphs import (
    community_graph,
    probabilities_in,
    read_weights,
    reference_probabilities,
    write_arrays,
)


@pytest.fixture(scope="module")
def run(datasets, tmp_path_factory):
    folder = tmp_path_factory.mktemp("run")
    mqgnn("train", datasets[1], "-o", folder, "--steps", 10)
    return folder


@pytest.mark.parametrize("model", ["sage", "gcn"])
@pytest.mark.parametrize("directed", [False, True])
def test_served_predictions_match_the_reference(arrays, processes, tmp_path, model, directed):
    dataset = partition(arrays, tmp_path / "dataset", 4, *["--directed"] * directed)
    run = tmp_path / "run"
    mqgnn("train", dataset, "-o", run, "--model", model, "--steps", 5, "--fanout", "3,3,3")
    servers = processes.serve_in_halves(dataset)
    rows = predict(run, servers, "--probabilities", "--map", "none", "--memory", "4M", ranks=3)
    expected = reference_probabilities(community_graph(600), read_weights(run), model, directed)
    np.testing.assert_allclose(probabilities_in(rows), expected, atol=1e-5)
    np.testing.assert_allclose([float(row["score"]) for row in rows], expected.max(1), atol=1e-5)
    assert [row["id"] for row in rows] == [str(node) for node in range(600)]
    assert [int(row["prediction"]) for row in rows] == expected.argmax(1).tolist()


@pytest.mark.parametrize("parts", [1, 3, 4])
def test_every_output_row_matches_its_id(run, tmp_path, parts):
    # Without edges a prediction depends on the node's own features, of which the first is its id.
    arrays = community_graph(600) | {"edge_index": np.zeros((2, 0), int)}
    arrays["features"][:, 0] = np.arange(600) / 100
    dataset = partition(
        write_arrays(tmp_path / "in", arrays), tmp_path / "dataset", parts, "--method", "hash"
    )
    rows = predict(run, dataset, "--probabilities", ranks=2)
    expected = reference_probabilities(arrays, read_weights(run), "sage")
    np.testing.assert_allclose(
        probabilities_in(rows), expected[[int(row["id"]) for row in rows]], atol=1e-5
    )


def test_a_hub_of_a_million_neighbours_is_exact_in_bounded_memory(tmp_path):
    leaves, hidden = 1_000_000, 256
    rng = np.random.default_rng(0)
    kinds = rng.integers(4, size=leaves + 1)
    features = rng.standard_normal((4, 12)).astype(np.float32)
    star = np.stack([np.zeros(leaves, int), np.arange(1, leaves + 1)])
    arrays = write_arrays(tmp_path / "in", {"edge_index": star, "features": features[kinds]})
    dataset = partition(arrays, tmp_path / "star", 2, "--method", "range")
    small = partition(write_arrays(tmp_path / "small", community_graph(80)), tmp_path / "d", 1)
    run, output = tmp_path / "run", tmp_path / "hub.csv"
    mqgnn("train", small, "-o", run, "--steps", 3, "--hidden", hidden)
    (tmp_path / "hub.txt").write_text("0\n")
    job = ["--nodes", tmp_path / "hub.txt", "--probabilities", "--memory", "128M"]
    report = mqgnn_json("predict", run, dataset, "-o", output, *job)

    # The leaves are of four kinds, so the exact answer needs only their shares.
    weights = read_weights(run)
    shares, hub = np.bincount(kinds[1:]) / leaves, features[kinds[0]]

    def layer(index, own, mean):
        return weights[f"layers.{index}.weight"] @ [*own, *mean] + weights[f"layers.{index}.bias"]

    leaf_states = np.maximum([layer(0, leaf, hub) for leaf in features], 0)
    logits = layer(1, np.maximum(layer(0, hub, shares @ features), 0), shares @ leaf_states)
    found = np.loadtxt(output, delimiter=",", skiprows=1)[3:]
    np.testing.assert_allclose(found, np.exp(logits) / np.exp(logits).sum(), atol=1e-5)
    # The whole process, libraries and dataset included, is far below the leaves' hidden rows.
    assert report["peak_rss_mib"] * 2**20 < 0.6 * leaves * hidden * 4


def test_nodes_picks_rows_in_input_order_and_names_unknown_ids(run, datasets, tmp_path):
    listed = tmp_path / "nodes.csv"
    listed.write_text("note;ID\nx;599\ny;3\nz;599\n")
    everything = predict(run, datasets[4])
    picked = predict(run, datasets[4], "--nodes", listed, ranks=2)
    assert [(row["id"], row["prediction"]) for row in picked] == [
        (row["id"], row["prediction"]) for row in (everything[3], everything[599])
    ]
    listed.write_text("3\n600\n")
    message = refusal("predict", run, datasets[4], "-o", tmp_path / "p.csv", "--nodes", listed)
    assert 'nodes.csv:2: node "600" is not in the graph' in message


def test_a_graph_prepared_otherwise_is_refused(run, arrays, tmp_path):
    narrow = community_graph(80) | {"features": np.ones((80, 3))}
    dataset = partition(write_arrays(tmp_path / "in", narrow), tmp_path / "narrow", 1)
    output = ["-o", tmp_path / "p.csv"]
    assert "takes 12 features, but the graph has 3" in refusal("predict", run, dataset, *output)
    dataset = partition(arrays, tmp_path / "directed", 1, "--directed")
    assert "without --directed" in refusal("predict", run, dataset, *output)
    assert "has no model.safetensors" in refusal("predict", tmp_path, dataset, *output)
