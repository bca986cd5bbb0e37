"""Every run says whether its model is any good."""

import json
import re

import numpy as np
import pytest

from support.commands import capped, metrics, mqgnn, mqgnn_json, partition, predict
from support.graphs import community_graph, held_out, probabilities_in, stored_edges, write_arrays
from support.tasks import many_graphs, with_labels


def cut(tmp_path, arrays, *options):
    return partition(write_arrays(tmp_path / "in", arrays), tmp_path / "set", 2, *options)


def train(dataset, *options, command="train", ranks=None):
    """The summary, and the log's lines."""
    run = dataset.parent / "run"
    done = mqgnn(command, dataset, "-o", run, "--overwrite", "--json", *options, ranks=ranks)
    return json.loads(done.stdout), done.stderr.splitlines()


def test_the_commonest_class_of_training_is_scored_on_the_same_nodes(tmp_path):
    arrays = community_graph(600)
    labels = arrays["labels"] = np.minimum(arrays["labels"], 2)
    summary, log = train(cut(tmp_path, arrays), "--epochs", 30, ranks=2)
    valid, test = (np.mean(labels[arrays[f"{split}_idx"]] == 2) for split in ("valid", "test"))
    assert summary["baseline"] == {
        "name": "the commonest class",
        "valid": pytest.approx(valid),
        "test": pytest.approx(test),
    }
    assert f"(baseline, the commonest class: {valid:.4f}, {test:.4f})" in log[-1]
    assert summary["verdict"] is None
    assert "the commonest class" in (tmp_path / "run/report.html").read_text()


def test_so_is_the_mean_of_numbers_and_the_class_of_whole_graphs(tmp_path):
    arrays = with_labels("number", 300)
    errors = arrays["labels"][arrays["test_idx"]] - arrays["labels"][arrays["train_idx"]].mean()
    baseline = train(cut(tmp_path / "a", arrays), "--steps", 1)[0]["baseline"]
    assert baseline["name"] == "the mean"
    assert baseline["test"] == pytest.approx(np.sqrt(np.mean(errors**2)), rel=1e-4)
    graphs = many_graphs(30)
    graphs["labels"] = (graphs["batch"] % 3 == 0).astype(int)
    splits = {"train_mask": graphs["batch"] < 20, "test_mask": graphs["batch"] >= 20}
    summary, _ = train(cut(tmp_path / "b", graphs | splits), "--task", "graph", "--steps", 1)
    assert summary["baseline"]["test"] == pytest.approx(0.7)  # 21, 24 and 27 are of class 1.


def test_popularity_is_the_baseline_of_links_and_of_recommendations(tmp_path):
    rng = np.random.default_rng(0)
    edges = np.stack([rng.integers(500, size=4000), (500 * rng.random(4000) ** 4).astype(int)])
    dataset = cut(tmp_path, {"edge_index": edges}, "--link-split", "0.8,0,0.2")
    linked, _ = train(dataset, "--task", "link", "--lr", 0, "--steps", 1)
    assert linked["baseline"]["name"] == "popularity"
    stored, test = np.array(stored_edges(dataset)), np.array(sorted(held_out(dataset, "test")))
    degrees = np.bincount(stored[:, 0], minlength=500)
    others = (degrees[:, None] + 1) * (degrees + 1)
    others[tuple(np.vstack([stored, test]).T)] = 0
    others = np.sort(others[others > 0])
    wanted = np.searchsorted(others, (degrees[test] + 1).prod(1)).mean() / len(others)
    assert linked["baseline"]["test"] == pytest.approx(wanted, abs=0.02) and wanted > 0.65

    embedded, log = train(dataset, "--dim", 4, "--steps", 1, command="embed", ranks=2)
    recalls = []
    for user in np.unique(test[:, 0]):
        seen = [user, *stored[stored[:, 0] == user, 1]]
        ranked = np.argsort(-degrees, kind="stable")
        recalls.append(np.isin(test[test[:, 0] == user, 1], ranked[~np.isin(ranked, seen)][:20]))
    wanted = np.mean([each.mean() for each in recalls])
    assert embedded["baseline"]["test"] == pytest.approx(wanted, abs=0.01)
    assert "does not beat the baseline" in embedded["verdict"] and "popularity" in log[-1]
    ranked, _ = train(dataset, "--task", "link", "--metric", "recall@20", "--steps", 1, ranks=2)
    assert ranked["baseline"]["test"] == pytest.approx(wanted, abs=0.01)


def test_a_model_that_is_no_good_is_said_to_be_before_any_advice_on_speed(tmp_path):
    arrays = community_graph(600)
    arrays["labels"] = np.random.default_rng(1).integers(2, size=600)
    summary, log = train(cut(tmp_path, arrays), "--batch-size", 50, "--epochs", 10)
    assert summary["verdict"].startswith("The model does not beat the baseline")
    advice = next(at for at, line in enumerate(log) if "is the bottleneck" in line)
    assert log.index(f"warning: {summary['verdict']}") < advice
    assert summary["verdict"] in (tmp_path / "run/report.html").read_text()


def test_an_auc_must_beat_guessing_where_popularity_does_not(tmp_path):
    edges = np.stack([np.arange(900).repeat(3), np.random.default_rng(0).permutation(2700) % 900])
    dataset = cut(tmp_path, {"edge_index": edges}, "--link-split", "0.8,0,0.2")
    summary, _ = train(dataset, "--task", "link", "--steps", 1, "--lr", 0)
    assert summary["baseline"]["test"] < 0.4 and "guessing gives 0.5000" in summary["verdict"]


def test_a_model_that_overfits_at_once_is_said_to(tmp_path):
    arrays = community_graph(600)
    held = np.setdiff1d(np.arange(600), arrays["train_idx"])
    arrays["labels"][held] = (arrays["labels"][held] + 1) % 4
    assert "overfits at once" in train(cut(tmp_path, arrays), "--epochs", 10)[0]["verdict"]


def test_a_score_that_is_not_defined_is_null(tmp_path):
    arrays = community_graph(600)
    arrays["labels"] = np.isin(np.arange(600), arrays["train_idx"][:9]).astype(int)
    summary, _ = train(cut(tmp_path, arrays), "--epochs", 2)
    assert (summary["metric"], summary["valid"], summary["test"]) == ("auc", None, None)
    assert metrics(tmp_path / "run", "valid") == [None, None]
    assert "cannot be judged" in summary["verdict"]


def test_unknown_cells_of_a_label_matrix_leave_the_loss_and_the_score(tmp_path):
    arrays = with_labels("several", 600)
    truth = arrays["labels"].astype(np.float32)
    arrays["labels"] = np.where(np.random.default_rng(1).random(truth.shape) < 0.6, np.nan, truth)
    arrays["labels"][:, 2] = truth[:, 2]
    dataset = cut(tmp_path, arrays)
    summary, _ = train(dataset, "--epochs", 60, ranks=2)
    found = probabilities_in(predict(tmp_path / "run", dataset, "--probabilities")) > 0.5
    assert np.mean(found == truth) > 0.9
    known = arrays["labels"][arrays["test_idx"]]
    said, wanted = found[arrays["test_idx"]][known == known], known[known == known]
    assert summary["test"] == pytest.approx(2 * wanted[said].sum() / (said.sum() + wanted.sum()))


@pytest.mark.parametrize(
    "options",
    [["--model", "gat"], ["--strategy", "full"], ["--sampler", "ladies"], ["--residual"]],
)
def test_the_advice_on_speed_is_what_the_run_accepts(datasets, tmp_path, options):
    job = ["train", datasets[1], "-o", tmp_path, "--overwrite", "--steps", 8, *options]
    (advice,) = (line for line in mqgnn(*job).stderr.splitlines() if "bottleneck" in line)
    values = {"--hidden": 8, "--fanout": "2,2", "--layer-size": 9, "--batch-size": 2048}
    for option, value in re.findall(r"(--[a-z-]+)(?: (bf16|data|\d+))?", advice):
        assert mqgnn_json(*job, option, value or values.get(option, 2))["steps"] == 8


@pytest.mark.slow
def test_auc_over_thousands_of_classes_stays_within_the_memory(folder):
    rng, nodes = np.random.default_rng(0), 50_000
    arrays = {
        "edge_index": rng.integers(nodes, size=(2, nodes)),
        "features": rng.random((nodes, 4)),
    }
    arrays["labels"] = rng.permutation(nodes) % 20_000
    folder.write({f"in/{name}.npy": each for name, each in arrays.items()})
    folder.cut("in", "--label-kind", "class", "--split", "0.89,0.1,0.01")
    job = ["--metric", "auc", "--steps", 1, "--hidden", 4, "--batch-size", 8, "--memory", "128M"]
    summary = mqgnn_json("train", folder.dataset, "-o", folder.path / "run", *job, **capped(600))
    assert summary["valid"] == pytest.approx(0.5, abs=0.03)
