"""What `embed` learns, on any number of ranks and with any budget."""

import numpy as np
import pytest

from support.commands import metrics, mqgnn, mqgnn_json, partition, refusal
from support.graphs import write_arrays
from support.shops import assert_same_embedding, embed, table_of, vectors_of

SMALL = ["--dim", 8, "--batch-size", 64, "--steps", 12, "--no-eval"]


def neighbours_agree(vectors, classes):
    """How often a node's nearest other node has its class."""
    unit = vectors / np.linalg.norm(vectors, axis=1, keepdims=True)
    return np.mean(classes[np.argmax(unit @ unit.T - 2 * np.eye(len(unit)), axis=1)] == classes)


def test_with_no_options_it_finds_the_communities(datasets, tmp_path):
    summary = embed(datasets[3], tmp_path)
    assert (summary["table_rows"], summary["test"], summary["pass_keys"]) == (600, None, None)
    assert len(metrics(tmp_path, "loss")) == summary["steps"]
    assert neighbours_agree(vectors_of(tmp_path, datasets[1]), np.arange(600) % 4) > 0.9


@pytest.mark.parametrize(
    "job",
    [
        ["--p", 2, "--q", 0.5, "--walk-length", 8, "--optimizer", "shared-adam"],
        [
            "--metapath",
            "u2click2i-i2click2u,u2u",
            "--model",
            "gat",
            "--heads",
            2,
            "--fanout",
            "3,2",
        ],
        ["--method", "struc2vec", "--walk-length", 6, "--context", "own", "--optimizer", "adam"],
    ],
    ids=["node2vec", "tower", "struc2vec"],
)
def test_three_ranks_through_servers_learn_what_one_does(shops, processes, tmp_path, job):
    embed(shops[1], tmp_path / "one", *SMALL, *job, "--threads", 2)
    servers = processes.serve_in_halves(shops[4])
    summary = embed(servers, tmp_path / "three", *SMALL, *job, "--map", "none", ranks=3)
    assert summary["links"][0]["bytes"] > 0
    assert_same_embedding(tmp_path / "three", tmp_path / "one")


def test_ranks_that_update_one_key_in_one_step_or_have_no_walks_agree_with_one(tmp_path):
    star = write_arrays(
        tmp_path / "star", {"edge_index": np.stack([np.zeros(31, int), np.arange(1, 32)])}
    )
    dataset = partition(star, tmp_path / "dataset", 2)
    job = ["--dim", 8, "--walks", 1, "--batch-size", 32, "--epochs", 6, "--loss", "hinge"]
    embed(dataset, tmp_path / "one", *job)
    assert (
        "only that many ranks compute"
        in mqgnn("embed", dataset, "-o", tmp_path / "three", *job, ranks=3).stderr
    )
    assert table_of(tmp_path / "one")[0, -1] > 0  # Adagrad's sum at the hub.
    assert np.isfinite(table_of(tmp_path / "three")).all()
    assert_same_embedding(tmp_path / "three", tmp_path / "one")


@pytest.fixture(scope="module")
def large(tmp_path_factory):
    folder = tmp_path_factory.mktemp("large")
    mqgnn("generate", "-o", folder / "arrays", "--nodes", 40_000)
    return partition(folder / "arrays", folder / "dataset", 2, "--method", "hash")


@pytest.mark.parametrize("ranks", [None, 2])
def test_a_table_ten_times_its_budget_gives_the_same_bits(large, tmp_path, ranks):
    job = ["--dim", 32, "--walk-length", 4, "--batch-size", 32, "--walks", 1]
    whole = embed(large, tmp_path / "whole", *job, ranks=ranks)
    budget = whole["table_bytes"] // 10 // (ranks or 1)
    tiered = embed(large, tmp_path / "tiered", *job, "--table-memory", budget, ranks=ranks)
    assert (whole["disk_rows"], whole["pass_keys"]) == (0, None)
    assert tiered["disk_rows"] > 40_000
    assert tiered["passes"] > 20
    assert tiered["pass_keys"]["largest"] <= tiered["pass_keys"]["limit"]
    assert metrics(tmp_path / "tiered", "loss") == metrics(tmp_path / "whole", "loss")
    assert np.array_equal(table_of(tmp_path / "tiered"), table_of(tmp_path / "whole"))


def test_smoothing_keeps_passes_even_and_within_their_limit(large, tmp_path):
    job = ["--dim", 4, "--walk-length", 8, "--batch-size", 16, "--walks", 1, "--pass-keys", 4000]
    summary = embed(large, tmp_path, *job)
    assert summary["passes"] >= 20
    assert summary["pass_keys"]["largest"] <= min(4000, 1.1 * summary["pass_keys"]["mean"])


def test_a_step_that_exceeds_the_budget_runs_with_a_warning_unless_the_limit_was_named(
    shops, tmp_path
):
    embed(shops[1], tmp_path / "whole", *SMALL)
    log = mqgnn("embed", shops[1], "-o", tmp_path / "tiny", *SMALL, "--table-memory", "1K").stderr
    assert log.count("the rest counts as the step's own memory") == 1
    assert np.array_equal(table_of(tmp_path / "tiny"), table_of(tmp_path / "whole"))
    assert "--pass-keys is 50" in refusal(
        "embed", shops[1], "-o", tmp_path / "no", "--pass-keys", 50
    )


def test_relayed_and_direct_exchanges_give_the_same_rows(shops, tmp_path):
    (tmp_path / "links").write_text("a - 50 5 1\na 50 - 50 1\na 5 50 - 1\nb 1 1 1 -\n")
    job = [*SMALL, "--links", tmp_path / "links"]
    loads = {}
    for relay in ("auto", "off"):
        summary = embed(shops[4], tmp_path / relay, *job, "--relay", relay, ranks=4)
        loads[relay] = {link["speed"]: link["bytes"] for link in summary["links"]}
    assert loads["auto"][5] == 0 < loads["off"][5]
    assert loads["auto"][1] < 0.75 * loads["off"][1]  # Only the first host has keys to merge.
    assert_same_embedding(tmp_path / "auto", tmp_path / "off")


def test_a_walk_without_a_way_on_invents_no_pair(folder, tmp_path):
    nodes = "".join(f"{kind}\t{number}\n" for kind in "uit" for number in range(1, 41))
    folder.write({"in/nodes.txt": nodes, "in/u2i.txt": "1\t1\n", "in/i2t.txt": "2\t2\n"}).cut("in")
    job = ["--metapath", "u2i-i2t-t2i-i2u", "--walks", 3, "--batch-size", 120, "--dim", 4]
    summary = embed(folder.dataset, tmp_path / "run", *job)
    # Three walks from the first user reach the first item, and give a pair each way.
    assert summary["pairs_per_second"] * summary["step_seconds"] == pytest.approx(6)
    moved = table_of(tmp_path / "run")[:, -1] > 0
    assert moved.sum() < 2 + 2 * 3 * 5
    assert not moved[np.r_[1:40, 81:120]].all()


def test_a_tower_does_not_see_the_edge_of_its_pair(tmp_path):
    """In a matching, that edge is a node's only one, so the tower must add nothing."""
    edges = write_arrays(tmp_path / "in", {"edge_index": np.arange(128).reshape(2, 64)})
    dataset = partition(edges, tmp_path / "dataset", 2)
    job = [
        *SMALL,
        "--walk-length",
        2,
        "--similarity",
        "cosine",
        "--loss",
        "softmax",
        "--context",
        "shared",
    ]
    embed(dataset, tmp_path / "plain", *job)
    embed(dataset, tmp_path / "tower", *job, "--model", "lightgcn", "--fanout", "2,2", ranks=2)
    np.testing.assert_allclose(
        metrics(tmp_path / "tower", "loss"), metrics(tmp_path / "plain", "loss"), rtol=1e-3
    )


@pytest.mark.parametrize(
    ("model", "loss"),
    [
        ("skipgram", "hinge"),
        ("lightgcn", "softmax"),
        ("sage", "sigmoid"),
        ("gin", "softmax"),
        ("gat", "hinge"),
        ("transformer", "softmax"),
    ],
)
def test_every_model_and_loss_recommends_within_the_groups(shops, tmp_path, model, loss):
    job = ["--method", "metapath", "--model", model, "--loss", loss, "--dim", 16, "--epochs", 4]
    summary = embed(shops[4], tmp_path, *job, "--metric", "recall@30", "--batch-size", 128)
    assert summary["metric"] == "recall@30"
    assert min(summary["valid"], summary["test"]) > 0.8  # Chance is 0.36.


def test_a_launch_runs_it_and_its_config_repeats_it(shops, tmp_path):
    job = [
        "embed",
        shops[4],
        "-o",
        tmp_path / "launched",
        "--method",
        "lightgcn",
        "--negatives",
        7,
        *SMALL,
    ]
    assert mqgnn_json("launch", "--servers", 2, "--trainers", 2, *job)["ranks"] == 2
    embed(shops[1], tmp_path / "again", "--config", tmp_path / "launched/config.toml")
    assert_same_embedding(tmp_path / "again", tmp_path / "launched")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--metapath", "u2click2i-u2u"], "ends at i, but the next starts at u"),
        (["--method", "deepwalk", "--q", 2], "--p and --q are for --method node2vec"),
        (["--fanout", 5], "are for a tower"),
        (["--model", "skipgram", "--alpha", 0.2], "--alpha is for a tower"),
        (["--model", "skipgram", "--tower-lr", 0.5], "--tower-lr is for a tower"),
        (["--margin", 0.2], "--margin is for --loss hinge"),
        (["--slots", "11,12"], 'has the slot "12"'),
        (["--batch-size", 100_000, "--memory", "64M"], "a step needs over"),
        (["--tmp-dir", "absent"], "--tmp-dir absent is not a folder"),
    ],
)
def test_bad_settings_are_refused_before_any_folder_is_made(shops, tmp_path, options, message):
    assert message in refusal("embed", shops[1], "-o", tmp_path / "run", *options)
    assert not (tmp_path / "run").exists()
