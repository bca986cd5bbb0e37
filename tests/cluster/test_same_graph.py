"""A model is scored, applied and trained on with what it was trained with."""

import tomllib

import numpy as np
import pytest

from support.commands import mqgnn, mqgnn_json, partition, predict, refusal
from support.graphs import community_graph, probabilities_in, read_weights, write_arrays
from support.tasks import shop_graph, with_labels


def cut(folder, arrays, *options):
    return partition(write_arrays(folder / "in", arrays), folder / "set", 2, *options)


def probabilities(run, dataset):
    return probabilities_in(predict(run, dataset, "--probabilities"))


def test_edges_of_a_type_with_no_fanout_do_not_count_afterwards(tmp_path):
    arrays, run = shop_graph(tmp_path / "in", 120, 20), tmp_path / "run"
    first = partition(tmp_path / "in", tmp_path / "a", 2)
    np.save(tmp_path / "in/follows.npy", arrays["follows"][:, ::7])
    second = partition(tmp_path / "in", tmp_path / "b", 2)
    job = ["-o", run, "--overwrite", "--edge-fanout", "follows=0,0", "--steps", 3]
    scores = [
        mqgnn_json("train", each, *job, "--metric", "auc")["test"] for each in (first, second)
    ]
    assert scores[0] == pytest.approx(scores[1], abs=1e-6)
    np.testing.assert_allclose(probabilities(run, first), probabilities(run, second), atol=1e-5)


def test_nor_do_edges_of_weight_zero_after_training_by_weight(tmp_path):
    arrays, run = community_graph(200), tmp_path / "run"
    edges = np.unique(np.sort(arrays["edge_index"], 0), axis=1)
    weights = np.arange(edges.shape[1]) % 3
    whole = cut(tmp_path / "a", arrays | {"edge_index": edges, "edge_weight": weights})
    kept = {"edge_index": edges[:, weights > 0], "edge_weight": weights[weights > 0]}
    part = cut(tmp_path / "b", arrays | kept)
    mqgnn("train", whole, "-o", run, "--by-weight", "--fanout", "3,3", "--steps", 3)
    np.testing.assert_allclose(probabilities(run, whole), probabilities(run, part), atol=1e-5)


@pytest.mark.parametrize("options", [[], ["--binary"]])
def test_scales_come_with_the_weights(tmp_path, options):
    arrays, runs = with_labels("number", 200), (tmp_path / "old", tmp_path / "new")
    old = cut(tmp_path / "a", arrays)
    changed = {"labels": arrays["labels"] * 3 + 0.25, "features": arrays["features"] * 2 + 1}
    mqgnn("train", old, "-o", runs[0], "--steps", 5, *options)
    warm = ["--init-from", runs[0], "--steps", 1, "--lr", 0, *options]
    mqgnn("train", cut(tmp_path / "b", arrays | changed), "-o", runs[1], *warm)
    assert predict(runs[1], old) == predict(runs[0], old)


@pytest.mark.parametrize(
    ("split", "job"),
    [
        ("--split", ["train"]),
        ("--link-split", ["train", "--task", "link"]),
        ("--link-split", ["embed", "--dim", 4]),
    ],
)
def test_a_warm_start_is_not_scored_on_a_split_that_was_drawn_otherwise(tmp_path, split, job):
    arrays, shares = community_graph(200), [split, "0.8,0.1,0.1"]
    mqgnn(*job, cut(tmp_path / "a", arrays, *shares), "-o", tmp_path / "old", "--steps", 1)
    other = cut(tmp_path / "b", arrays, *shares, "--seed", 1)
    warm = [*job, other, "-o", tmp_path / "new", "--init-from", tmp_path / "old", "--steps", 1]
    assert "or pass --no-eval" in refusal(*warm)
    assert mqgnn_json(*warm, "--no-eval")["test"] is None


@pytest.mark.parametrize(
    ("options", "decay"),
    [([], 0.00005), (["--task", "link"], 0), (["--embedding-decay", 0], 0)],
)
def test_embeddings_decay_gently_for_labels_and_not_for_links(tmp_path, options, decay):
    arrays = {name: each for name, each in community_graph(100).items() if name != "features"}
    arrays["train_idx"] = np.setdiff1d(arrays["train_idx"], [99])  # It has no edge either.
    dataset, run = cut(tmp_path, arrays, "--link-split", "0.8,0.1,0.1"), tmp_path / "run"
    rows = []
    for steps in (1, 5):
        mqgnn("train", dataset, "-o", run, "--overwrite", "--no-eval", "--steps", steps, *options)
        rows.append(read_weights(run)["input.embeddings"])
    assert tomllib.loads((run / "config.toml").read_text())["embedding-decay"] == decay
    if "link" not in options:  # There any node may be drawn as a negative.
        assert np.array_equal(rows[0][99], rows[1][99]) == (decay == 0)
    assert not np.array_equal(*rows)


def test_a_model_of_embeddings_alone_refuses_a_graph_of_strangers(folder):
    folder.write({"e.csv": "src,dst\n1,2\n2,3\n", "y.csv": "id,label\n1,p\n2,q\n"})
    folder.cut("e.csv", "--labels", "y.csv")
    mqgnn("train", folder.dataset, "-o", folder.path / "run", "--steps", 1)
    folder.write({"e.csv": "src,dst\n1.0,2.0\n"}).cut("e.csv")
    job = ["predict", folder.path / "run", folder.dataset, "-o", folder.path / "out.csv"]
    assert "no id in common" in refusal(*job)


def test_a_model_that_weighs_edges_refuses_a_graph_without_weights(tmp_path):
    arrays, run = community_graph(100), tmp_path / "run"
    ones = np.ones(arrays["edge_index"].shape[1])
    weighted = cut(tmp_path / "a", arrays | {"edge_weight": ones.cumsum()})
    mqgnn("train", weighted, "-o", run, "--steps", 1)
    plain = cut(tmp_path / "b", arrays, "--like", run)
    assert "has no weights" in refusal("predict", run, plain, "-o", tmp_path / "out.csv")
    assert (
        len(predict(run, cut(tmp_path / "c", arrays | {"edge_weight": ones}, "--like", run))) == 100
    )
    mqgnn("train", plain, "-o", tmp_path / "warm", "--init-from", run, "--steps", 1)


def test_like_keeps_the_direction_of_each_type_of_edge(folder):
    ends = 'file = "e.csv"\nsource = "n"\ntarget = "n"\n'
    schema = f'[nodes.n]\nfile = "n.csv"\n[edges.a]\n{ends}directed = true\n[edges.b]\n{ends}'
    nodes = "id,x,label\n" + "".join(f"n{i},{i % 7},{i % 2}\n" for i in range(40))
    folder.write({"s.toml": schema, "e.csv": "src,dst\nn0,n1\n", "n.csv": nodes})
    assert folder.cut("--schema", "s.toml")["edges"] == 3
    mqgnn("train", folder.dataset, "-o", folder.path / "run", "--steps", 1)
    assert folder.cut("--schema", "s.toml", "--like", "run")["edges"] == 3


def test_a_source_that_embed_never_saw_gets_the_most_popular_targets(folder):
    edges = "src,dst\n" + "".join(f"n{i},hub\nn{i},n{i + 1}\n" for i in range(20))
    folder.write({"e.csv": edges, "new.txt": "new\n"}).cut("e.csv")
    mqgnn("embed", folder.dataset, "-o", folder.path / "run", "--steps", 1)
    folder.write({"e.csv": edges + "new,n7\n"}).cut("e.csv")
    asked = ["--top-k", 1, "--nodes", folder.path / "new.txt"]
    assert predict(folder.path / "run", folder.dataset, *asked)[0]["target"] == "hub"
