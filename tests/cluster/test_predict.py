import gzip
import resource
import signal

import numpy as np
import pyarrow.parquet
import pytest

from support.commands import kill_when, mqgnn, mqgnn_json, partition, predict, refusal
from support.graphs import (
    community_graph,
    probabilities_in,
    read_weights,
    reference_probabilities,
    write_arrays,
)
from support.tiers import slow


@pytest.fixture(scope="module")
def run(datasets, tmp_path_factory):
    folder = tmp_path_factory.mktemp("run")
    mqgnn("train", datasets[1], "-o", folder, "--steps", 10)
    return folder


@pytest.mark.parametrize("model", ["sage", "gcn"])
@pytest.mark.parametrize("directed", [slow(False), True])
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


@pytest.mark.slow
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


def test_nodes_gives_a_row_for_each_line_and_names_unknown_ids(run, datasets, tmp_path):
    listed = tmp_path / "nodes.csv"
    listed.write_text("note;ID\nx;599\ny;3\nz;599\n")
    everything = predict(run, datasets[4])
    picked = predict(run, datasets[4], "--nodes", listed, ranks=2)
    assert [(row["id"], row["prediction"]) for row in picked] == [
        (row["id"], row["prediction"]) for row in (everything[n] for n in (599, 3, 599))
    ]
    for options in ([], ["--embeddings"]):
        job = ["predict", run, datasets[4], "-o", tmp_path / "out.npy", "--overwrite", *options]
        mqgnn(*job)
        whole = np.load(tmp_path / "out.npy")
        mqgnn(*job, "--nodes", listed, ranks=2)
        np.testing.assert_allclose(np.load(tmp_path / "out.npy"), whole[[599, 3, 599]], atol=1e-5)
    listed.write_text("3\n600\n")
    message = refusal("predict", run, datasets[4], "-o", tmp_path / "p.csv", "--nodes", listed)
    assert 'nodes.csv:2: node "600" is not in the graph' in message


def test_a_list_of_nodes_is_read_as_any_table_is(run, datasets, folder):
    table = pyarrow.table({"note": ["x", "y"], "Id": [17, 2]})
    pyarrow.parquet.write_table(table, folder.path / "a.parquet")
    files = {
        "b.csv": "Picked on Monday\n\n# for review\nnote;node_id\nx;17\n;\ny;2\n".encode("utf-16"),
        "c.gz": gzip.compress(b"17\r2\r"),
    }
    folder.write(files)
    for name in ("a.parquet", *files):
        rows = predict(run, datasets[1], "--nodes", folder.path / name)
        assert [row["id"] for row in rows] == ["17", "2"], name
    folder.write({"d.csv": "größe,kunde\n1,17\n".encode("cp1252")})
    named = ["--nodes", folder.path / "d.csv", "--id-column", "kunde", "--encoding", "cp1252"]
    assert [row["id"] for row in predict(run, datasets[1], *named)] == ["17"]


def test_a_graph_prepared_otherwise_is_refused(run, arrays, tmp_path):
    narrow = community_graph(80) | {"features": np.ones((80, 3))}
    dataset = partition(write_arrays(tmp_path / "in", narrow), tmp_path / "narrow", 1)
    output = ["-o", tmp_path / "p.csv"]
    assert "takes 12 features, but the graph has 3" in refusal("predict", run, dataset, *output)
    dataset = partition(arrays, tmp_path / "directed", 1, "--directed")
    assert "without --directed" in refusal("predict", run, dataset, *output)
    assert "has no model.safetensors" in refusal("predict", tmp_path, dataset, *output)


@pytest.mark.parametrize(("model", "ranks"), [("sage", 1), slow("gcn", 3)])
def test_layers_that_spill_to_the_disk_give_the_reference(processes, tmp_path, model, ranks):
    small = partition(write_arrays(tmp_path / "small", community_graph(80)), tmp_path / "d", 1)
    run, scratch, newer = tmp_path / "run", tmp_path / "scratch", community_graph(6000, seed=1)
    mqgnn(
        "train",
        small,
        "-o",
        run,
        "--steps",
        3,
        "--model",
        model,
        "--fanout",
        "3,3,3",
        "--hidden",
        256,
    )
    dataset = partition(write_arrays(tmp_path / "in", newer), tmp_path / "newer", 4)
    scratch.mkdir()
    job = ["-o", tmp_path / "p.npy", "--memory", "4M", "--tmp-dir", scratch, "--map", "own"]
    report = mqgnn_json("predict", run, processes.serve_in_halves(dataset), *job, ranks=ranks)
    expected = reference_probabilities(newer, read_weights(run), model)
    np.testing.assert_allclose(np.load(tmp_path / "p.npy"), expected, atol=1e-5)
    # Each hidden row was computed once. Those of the second layer are projected, and fit.
    assert report["spilled_bytes"] == 6000 * 256 * 4 and not list(scratch.iterdir())


def test_attention_and_vectors_do_not_depend_on_ranks_or_memory(datasets, tmp_path):
    job = ["--steps", 3, "--model", "gat", "--heads", 4, "--fanout", "3,3,3", "--hidden", 512]
    mqgnn("train", datasets[4], "-o", tmp_path, *job)
    (tmp_path / "few").write_text("\n".join(map(str, range(0, 600, 20))))
    for kind in ([], ["--embeddings"]):
        line = ["predict", tmp_path, datasets[4], "-o", tmp_path / "p.npy", "--overwrite", *kind]
        assert mqgnn_json(*line, "--nodes", tmp_path / "few")["spilled_bytes"] == 0
        few = np.load(tmp_path / "p.npy")
        assert mqgnn_json(*line, "--memory", "2M", ranks=2)["spilled_bytes"] > 0
        np.testing.assert_allclose(np.load(tmp_path / "p.npy")[::20], few, atol=1e-5)


def test_parquet_has_the_columns_of_the_csv(run, datasets, tmp_path):
    rows = predict(run, datasets[3], "--probabilities")
    mqgnn("predict", run, datasets[3], "-o", tmp_path / "p.parquet", "--probabilities", ranks=2)
    table = pyarrow.parquet.ParquetFile(tmp_path / "p.parquet").read().to_pylist()
    assert [list(row) for row in table] == [list(row) for row in rows]
    assert [(row["id"], row["prediction"]) for row in table] == [
        (int(row["id"]), row["prediction"]) for row in rows
    ]
    np.testing.assert_allclose(probabilities_in(table), probabilities_in(rows), atol=1e-5)
    assert ".csv, .parquet or .npy" in refusal(
        "predict", run, datasets[3], "-o", tmp_path / "p.txt"
    )


@pytest.mark.parametrize(("memory", "cause"), [("1G", "p.csv"), ("1M", "--tmp-dir")])
def test_a_full_disk_leaves_the_earlier_predictions_whole(run, datasets, tmp_path, memory, cause):
    def limit_files():
        signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
        resource.setrlimit(resource.RLIMIT_FSIZE, (4096, 4096))

    (tmp_path / "p.csv").write_text("id,prediction\n")
    job = ["predict", run, datasets[1], "-o", tmp_path / "p.csv", "--overwrite", "--memory", memory]
    job += ["--embeddings"] * (memory == "1M")  # Their rows are wide, and so are spilled.
    assert cause in refusal(*job, status=1, preexec_fn=limit_files)
    assert [file.read_text() for file in tmp_path.iterdir()] == ["id,prediction\n"]


def test_a_kill_while_writing_leaves_the_earlier_predictions_whole(processes, tmp_path):
    mqgnn("generate", "-o", tmp_path / "in", "--nodes", 100_000)
    dataset = partition(tmp_path / "in", tmp_path / "dataset", 1)
    mqgnn("train", dataset, "-o", tmp_path / "run", "--steps", 1, "--hidden", 8, "--no-eval")
    output = tmp_path / "out"
    output.mkdir()
    (output / "p.csv").write_text("id,prediction\n")
    job = ["predict", tmp_path / "run", dataset, "-o", output / "p.csv", "--overwrite"]
    victim = processes.start(*job, "--probabilities")
    kill_when(victim, lambda: any(draft.stat().st_size for draft in output.glob(".*/new")), 0.01)
    assert (output / "p.csv").read_text() == "id,prediction\n"
    mqgnn(*job)
    assert len((output / "p.csv").read_text().splitlines()) == 100_001
    assert [path.name for path in output.iterdir()] == ["p.csv"]
