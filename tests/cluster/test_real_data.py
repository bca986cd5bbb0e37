"""Accuracy on public graphs, in the folder that MQGNN_TEST_DATA names."""

from pathlib import Path

import numpy as np
import pytest

from support.commands import mqgnn, mqgnn_json, partition, predict
from support.graphs import accuracy_of
from support.scripts import real_data
from support.tiers import slow

# PyTorch Geometric 2.7 on the whole graph, with MODEL, Adam at 0.01 and 200 steps.
REFERENCE = {
    "cora": {"gcn": 80.4, "sage": 79.7},
    "amazon-photo": {"gcn": 94.0, "sage": 94.3},
}
MODEL = ["--hidden", 64, "--dropout", 0.5, "--weight-decay", 0.0005]
SETTINGS = {
    "cora": ["--lr", 0.01, "--fanout", "15,10", "--batch-size", 64, "--epochs", 40],
    "amazon-photo": ["--lr", 0.01, "--fanout", "15,10", "--batch-size", 1024, "--epochs", 30],
}
STORED_EDGES = {"cora": 10_556, "amazon-photo": 238_162}


@pytest.fixture(scope="module", params=["cora", slow("amazon-photo")])
def name(request):
    return request.param


@pytest.fixture(scope="module")
def dataset(name, tmp_path_factory):
    folder = partition(real_data(name), tmp_path_factory.mktemp(name), 4)
    assert mqgnn_json("info", folder)["edges"] == STORED_EDGES[name]
    return folder


@pytest.mark.parametrize("model", [slow("gcn"), "sage"])
def test_racom_through_servers_reaches_the_reference(name, dataset, processes, tmp_path, model):
    servers = processes.serve_in_halves(dataset)
    job = ["--map", "none", "--staleness", 1, "--model", model, *MODEL, *SETTINGS[name]]
    scores = []
    for seed in range(5):
        run = tmp_path / str(seed)
        summary = mqgnn_json("train", servers, "-o", run, "--seed", seed, *job, ranks=2)
        assert summary["max_staleness"] >= 1
        scores.append(100 * summary["test"])
    print(f"{name}, {model}: {np.mean(scores):.1f}, standard deviation {np.std(scores):.1f}")
    assert np.mean(scores) >= REFERENCE[name][model] - 1.5
    labels, test = (np.load(real_data(name) / f"{array}.npy") for array in ("labels", "test_idx"))
    assert accuracy_of(predict(run, servers, "--map", "none"), labels, test) == summary["test"]


@pytest.mark.slow
@pytest.mark.parametrize(("strategy", "model"), [("split", "sage"), ("full", "gcn")])
def test_split_and_full_on_four_ranks_reach_the_reference(name, dataset, tmp_path, strategy, model):
    job = ["--strategy", strategy, "--model", model, *MODEL, "--overwrite"]
    job += SETTINGS[name] if strategy == "split" else ["--lr", 0.01, "--epochs", 200]
    scores = [
        100 * mqgnn_json("train", dataset, "-o", tmp_path, "--seed", seed, *job, ranks=4)["test"]
        for seed in range(3)
    ]
    print(f"{name}, {model}, {strategy}: {np.mean(scores):.1f} of {np.round(scores, 1)}")
    assert np.mean(scores) >= REFERENCE[name][model] - 1.5


@pytest.mark.slow
def test_the_defaults_give_a_good_model(name, dataset, tmp_path):
    score = 100 * mqgnn_json("train", dataset, "-o", tmp_path)["test"]
    print(f"{name}, no options: {score:.1f}")
    assert score >= REFERENCE[name]["sage"] - 3


ACM_SCHEMA = Path(__file__).parents[2] / "docs/examples/acm.toml"
CORA = "--lr 0.01 --fanout -1,-1 --batch-size 64 --epochs 40"
# The source, how it is cut, how it is trained on, the seeds, and the least mean score.
TARGETS = {
    "GAT on cora": ("cora", "", f"--model gat --heads 8 {CORA}", 5, 78.7),
    "GAT on amazon-photo": (
        "amazon-photo",
        "",
        "--model gat --heads 8 --lr 0.01 --epochs 30",
        5,
        93.3,
    ),
    "GIN on cora": (
        "cora",
        "",
        "--model gin --lr 0.003 --dropout 0.8 --fanout -1,-1 --batch-size 70 --epochs 50"
        " --patience 0",
        5,
        73,
    ),
    "tolokers": (
        "tolokers/tolokers.npz",
        "",
        "--residual --layer-norm --lr 0.01 --weight-decay 0 --dropout 0.2 --schedule cosine"
        " --fanout 10,10,10 --epochs 120 --eval-every 4 --patience 0",
        5,
        81.5,
    ),
    "acm": (
        "acm",
        f"--schema {ACM_SCHEMA}",
        "--model rgcn --fanout -1,-1 --batch-size 90 --epochs 25",
        5,
        82,
    ),
    "links of cora": (
        "cora",
        "--link-split 0.85,0.05,0.1",
        "--task link --model gcn --epochs 20",
        3,
        89.5,
    ),
}


@pytest.mark.slow
@pytest.mark.parametrize("target", TARGETS)
def test_other_models_and_tasks_reach_their_targets_under_racom(tmp_path, target):
    source, cutting, training, seeds, least = TARGETS[target]
    dataset = partition(real_data(source), tmp_path / "set", 4, *cutting.split())
    job = [
        "train",
        dataset,
        "-o",
        tmp_path / "run",
        "--overwrite",
        "--hidden",
        64,
        *training.split(),
    ]
    # A fixed staleness makes the runs repeatable.
    runs = [mqgnn_json(*job, "--staleness", 1, "--seed", seed, ranks=2) for seed in range(seeds)]
    assert {run["max_staleness"] for run in runs} == {1}
    valid, test = (100 * np.mean([run[split] for run in runs]) for split in ("valid", "test"))
    print(f"{target}: {runs[0]['metric']} {test:.1f}, and {valid:.1f} in validation")
    print("by seed:", [round(100 * run["test"], 1) for run in runs])
    assert test >= least


@pytest.mark.slow
def test_the_defaults_predict_the_solubility_of_molecules(tmp_path):
    """OGB publishes an RMSE of 1.11 for GCN, and 1.17 for GIN."""
    source, dataset, run = real_data("ogbg-molesol"), tmp_path / "set", tmp_path / "run"
    mqgnn("partition", source, "-o", dataset)
    labels = np.loadtxt(source / "raw/graph-label.csv.gz")
    test = np.loadtxt(source / "split/scaffold/test.csv.gz", int)
    errors = []
    for seed in range(3):
        mqgnn("train", dataset, "-o", run, "--task", "graph", "--seed", seed, "--overwrite")
        found = {int(row["id"]): float(row["prediction"]) for row in predict(run, dataset)}
        errors.append(np.sqrt(np.mean([(found[graph] - labels[graph]) ** 2 for graph in test])))
    print(f"ogbg-molesol: RMSE {np.mean(errors):.3f} of {np.round(errors, 3)}")
    assert np.mean(errors) <= 1.15
