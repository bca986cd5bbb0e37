import json
import pickle
import shutil

import numpy as np
import pytest

from support.commands import kill_when, mqgnn, mqgnn_json, partition, refusal
from support.graphs import clean_edges, community_graph, read_part, stored_edges, write_arrays


@pytest.fixture
def cut(tmp_path):
    """Partitions arrays into tmp_path / "dataset", through `runner`."""

    def run(arrays, parts=2, *options, runner=mqgnn_json):
        shutil.rmtree(tmp_path / "in", ignore_errors=True)
        source = write_arrays(tmp_path / "in", arrays)
        output = ["-o", tmp_path / "dataset", "--overwrite"]
        return runner("partition", source, *output, "--parts", parts, *options)

    return run


def random_edges(nodes, count):
    return np.random.default_rng(1).integers(nodes, size=(2, count))


@pytest.mark.parametrize("parts", [2, 8, 100])
@pytest.mark.parametrize("directed", [False, True])
def test_a_random_directed_graph_keeps_its_edges(cut, tmp_path, parts, directed):
    edges = random_edges(1000, 6000)
    report = cut({"edge_index": edges}, parts, *["--directed"] * directed)
    expected = clean_edges(edges, directed)
    assert stored_edges(tmp_path / "dataset") == list(map(tuple, expected.T.tolist()))
    owner = np.empty(1000, int)
    for part in range(parts):
        owner[read_part(tmp_path / "dataset", part, "node.column.ordinal")] = part
    assert (report["nodes"], report["edges"], report["parts"]) == (1000, expected.shape[1], parts)
    assert report["edge_cut"] == pytest.approx(np.mean(owner[expected[0]] != owner[expected[1]]))


def test_repeats_and_loops_give_the_clean_dataset_and_are_counted(cut):
    arrays = community_graph(200)
    edges = clean_edges(arrays["edge_index"], directed=True)
    clean = cut(arrays | {"edge_index": edges}, 3)
    loops = np.tile(np.arange(200), (2, 1))
    messy = cut(arrays | {"edge_index": np.hstack([edges, loops, edges[:, ::-1], edges])}, 3)
    assert messy["fingerprint"] == clean["fingerprint"]
    assert (clean["repeated_edges"], clean["self_loops"]) == (0, 0)
    assert (messy["repeated_edges"], messy["self_loops"]) == (2 * edges.shape[1], 200)


SHAPES = {
    "one part": (50, random_edges(50, 200), 1),
    "a part per node": (50, random_edges(50, 200), 50),
    "no edges": (50, np.zeros((2, 0), int), 4),
    "a star": (50, np.stack([np.zeros(49, int), np.arange(1, 50)]), 8),
    "297 into 64": (297, random_edges(297, 2000), 64),
}


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize("method", ["metis", "stream", "hash", "range"])
def test_no_part_is_empty_and_standard_output_stays_clean(cut, shape, method):
    nodes, edges, parts = SHAPES[shape]
    report = cut(community_graph(nodes) | {"edge_index": edges}, parts, "--method", method)
    sizes = [part["nodes"] for part in report["part_sizes"]]
    assert (len(sizes), sum(sizes)) == (parts, nodes)
    assert min(sizes) > 0


def test_more_parts_than_nodes_is_refused(cut, tmp_path):
    assert "cannot cut 50 nodes into 51 parts" in cut(community_graph(50), 51, runner=refusal)
    assert [path.name for path in tmp_path.iterdir()] == ["in"]


def test_metis_and_stream_find_communities(cut):
    arrays = community_graph(2000)
    assert cut(arrays, 4)["edge_cut"] < 0.2
    assert cut(arrays, 4, "--method", "stream")["edge_cut"] < 0.2
    assert cut(arrays, 4, "--method", "hash")["edge_cut"] > 0.7


@pytest.mark.parametrize("method", ["metis", "stream"])
def test_training_nodes_from_one_community_are_spread_with_nodes_and_edges(cut, method):
    arrays = community_graph(2000)
    arrays |= {"train_idx": np.arange(0, 1600, 4), "valid_idx": [1], "test_idx": [2]}
    report = cut(arrays, 4, "--method", method)
    assert report["train_imbalance"] <= 1.05
    for key, tolerance in (("train", 1.05), ("nodes", 1.05), ("edges", 1.1)):
        sizes = [part[key] for part in report["part_sizes"]]
        assert max(sizes) <= tolerance * np.mean(sizes)


def as_mask(nodes):
    return np.isin(np.arange(100), nodes)


FORMS = {
    "E x 2": {"edge_index": lambda a: np.ascontiguousarray(a.T)},
    "Fortran order": {"edge_index": np.asfortranarray, "features": np.asfortranarray},
    "big-endian": {"edge_index": lambda a: a.astype(">i4"), "features": lambda a: a.astype(">f4")},
    "float64": {"features": np.float64, "labels": np.float64, "edge_index": np.float64},
    "16-bit": {"features": np.float16, "labels": np.int16, "edge_index": np.uint16},
    "masks": {"train_idx": as_mask, "valid_idx": lambda a: as_mask(a).astype(np.uint8)},
    "a label column": {"labels": lambda a: a[:, None]},
}


@pytest.mark.parametrize("form", FORMS)
def test_other_array_forms_give_the_same_dataset(cut, form):
    arrays = community_graph(100)
    arrays["features"] = arrays["features"].astype(np.float16).astype(np.float32)
    changed = {name: change(arrays[name]) for name, change in FORMS[form].items()}
    assert cut(arrays | changed)["fingerprint"] == cut(arrays)["fingerprint"]


def with_value(array, index, value):
    array = array.astype(float)
    array[index] = value
    return array


def test_nan_and_negative_labels_outside_training_mean_unlabelled(cut):
    arrays = community_graph(100)
    labels = with_value(arrays["labels"], arrays["test_idx"][:2], [np.nan, -1])
    report = cut(arrays | {"labels": labels})
    assert (report["classes"], report["test_nodes"]) == (4, len(arrays["test_idx"]) - 2)


@pytest.mark.parametrize(
    ("name", "change", "message"),
    [
        ("labels", lambda a: with_value(a, 7, np.nan), 'training node "7" has no label'),
        ("labels", lambda a: with_value(a, 7, np.inf), 'node 7 has the label "inf"'),
        ("labels", lambda a: a[:-1], "has 99 labels, but there are 100 nodes"),
        ("labels", lambda a: a.astype(str), "not plain numbers"),
        ("features", lambda a: with_value(a, (31, 4), np.inf), "node 31, column 4 is inf"),
        ("features", lambda a: a.astype(object), "allow_pickle=True"),
        ("edge_index", lambda a: with_value(a, (1, 5), 100), "entry 5 names node 100"),
        ("edge_index", lambda a: with_value(a, (0, 5), -1), "entry 5 names node -1"),
        ("edge_index", lambda a: np.vstack([a, a]), "expected (2, E) or (E, 2)"),
        ("test_idx", lambda _: [7], 'node "7" is in both the train and the test split'),
    ],
)
def test_bad_arrays_are_refused_with_the_cause(cut, name, change, message):
    arrays = community_graph(100) | {"train_idx": [7, 8], "valid_idx": [9], "test_idx": [10]}
    assert message in cut(arrays | {name: change(arrays[name])}, runner=refusal)


def test_a_pickle_is_never_loaded(tmp_path):
    (tmp_path / "edge_index.npy").write_bytes(pickle.dumps([[0], [1]]))
    message = refusal("partition", tmp_path, "-o", tmp_path / "dataset")
    assert "is a pickle" in message and "numpy.save" in message


def test_labelled_nodes_are_split_at_random_when_the_input_has_no_split(cut):
    arrays = {key: value for key, value in community_graph(5000).items() if "_idx" not in key}
    arrays["labels"][:1000] = -1
    for options, sizes in (([], [3200, 400, 400]), (["--split", "0.5,0,0.25"], [2000, 0, 1000])):
        report = cut(arrays, 2, *options)
        found = [report[f"{split}_nodes"] for split in ("train", "valid", "test")]
        assert found == pytest.approx(sizes, rel=0.1) and (options or sum(found) == 4000)


@pytest.mark.faults
@pytest.mark.parametrize("name", ["node.column.features.npy", "edge.slots.npy"])
def test_a_flipped_byte_is_reported_with_the_files_name(arrays, tmp_path, name):
    dataset = partition(arrays, tmp_path / "dataset", 2)
    mqgnn("info", dataset, "--verify")
    damaged = dataset / "part-1" / name
    content = bytearray(damaged.read_bytes())
    content[-9] ^= 1
    damaged.write_bytes(content)
    train = ["train", dataset, "-o", tmp_path / "run"]
    for command in (["info", dataset, "--verify"], ["serve", dataset], ["launch", *train]):
        assert f"{damaged} is damaged" in refusal(*command)
    assert f"{damaged} is damaged" in refusal(*train, ranks=2)


@pytest.mark.faults
def test_a_kill_while_writing_leaves_the_earlier_dataset_whole(arrays, processes, tmp_path):
    output = tmp_path / "out"
    output.mkdir()
    dataset = partition(arrays, output / "dataset", 3)
    mqgnn("generate", "-o", tmp_path / "in", "--nodes", 200_000)
    job = ["partition", tmp_path / "in", "-o", dataset, "--overwrite", "--method", "hash"]
    victim = processes.start(*job, "--parts", 4)
    kill_when(victim, lambda: list(output.glob(".*/**/part-0/*.npy")))
    assert mqgnn_json("info", dataset, "--verify")["nodes"] == 600
    assert mqgnn_json(*job)["nodes"] == 200_000
    assert [path.name for path in output.iterdir()] == ["dataset"]


def test_an_edited_or_later_manifest_is_refused(arrays, tmp_path):
    file = partition(arrays, tmp_path, 2) / "manifest.json"
    manifest = json.loads(file.read_text())
    file.write_text(json.dumps(manifest | {"parts": manifest["parts"][::-1]}))
    assert "manifest.json is damaged" in refusal("info", tmp_path)
    file.write_text(json.dumps(manifest | {"format_version": 3, "novelty": 1}))
    assert "has format version 3" in refusal("info", tmp_path)
