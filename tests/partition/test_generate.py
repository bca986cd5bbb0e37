import numpy as np

from support.commands import mqgnn, mqgnn_json


def test_a_named_shape_has_its_widths_and_degrees_at_any_size(tmp_path):
    mqgnn("generate", "-o", tmp_path / "in", "--shape", "products-like", "--nodes", 20_000)
    info = mqgnn_json("partition", tmp_path / "in", "-o", tmp_path / "dataset", "--parts", 4)
    assert (info["nodes"], info["features"], info["classes"]) == (20_000, 100, 47)
    assert info["train_nodes"] == 1600
    assert 42 < info["edges"] / info["nodes"] < 52
    assert 0.1 < info["edge_cut"] < 0.2
    degrees = np.bincount(np.load(tmp_path / "in/edge_index.npy").ravel())
    assert degrees.max() > 20 * np.median(degrees)


def test_its_saved_settings_give_the_same_graph_again(tmp_path):
    shape = ["--shape", "arxiv-like", "--nodes", 500, "--features", 3]
    mqgnn("generate", "-o", tmp_path / "a", *shape)
    mqgnn("generate", "-o", tmp_path / "b", "--config", tmp_path / "a/generated.toml")
    assert np.load(tmp_path / "a/features.npy").shape == (500, 3)
    for file in (tmp_path / "a").glob("*.npy"):
        assert file.read_bytes() == (tmp_path / "b" / file.name).read_bytes()
