"""Link prediction: what is held out stays out."""

import numpy as np
import pytest

from support.commands import metrics, mqgnn_json, partition, refusal
from support.graphs import (
    clean_edges,
    community_graph,
    held_out,
    stored_edges,
    write_arrays,
)


def reverses(links):
    return {(b, a) for a, b in links}


@pytest.mark.parametrize("directed", [False, True])
def test_no_test_edge_carries_messages_in_either_direction(tmp_path, directed):
    arrays = community_graph(400)
    arrays["edge_index"] = np.hstack([arrays["edge_index"], arrays["edge_index"][::-1, ::3]])
    options = ["--link-split", "0.8,0,0.2", *(["--directed"] if directed else [])]
    dataset = partition(write_arrays(tmp_path / "in", arrays), tmp_path / "set", 3, *options)
    stored, test = set(stored_edges(dataset)), held_out(dataset, "test")
    assert stored | test == set(map(tuple, clean_edges(arrays["edge_index"], directed).T.tolist()))
    assert not stored & (test | reverses(test))
    assert len(test) / len(stored | test) == pytest.approx(0.2, abs=0.03)
    assert not held_out(dataset, "valid")
    assert held_out(partition(dataset, tmp_path / "again", 2), "test") == test
    summary = mqgnn_json("train", dataset, "-o", tmp_path / "run", "--task", "link", "--steps", 2)
    assert summary["valid"] is None
    assert summary["test"] > 0


def test_given_links_leave_the_graph_even_if_it_lists_them(folder):
    files = {"e.csv": "a,b\nb,c\nc,d\nd,a\n", "v.csv": "c,b\na,c\n", "t.csv": "c,a\nb,d\n"}
    folder.write({name: "src,dst\n" + rows for name, rows in files.items()})
    job = ["--edges", "e.csv", "--valid-edges", "v.csv", "--test-edges", "t.csv"]
    folder.cut(*job, "--parts", 2)
    for found, links in (
        (set(folder.edges()), {(0, 1), (2, 3), (0, 3)}),
        (held_out(folder.dataset, "valid"), {(1, 2)}),
        (held_out(folder.dataset, "test"), {(0, 2), (1, 3)}),
    ):
        assert found == links | reverses(links)
    assert "cannot go with --link-split" in folder.refusal(*job, "--link-split", "0.8,0.1,0.1")
    assert "add up to 1" in folder.refusal("--edges", "e.csv", "--link-split", "0.5,0.1,0.1")


def test_a_link_keeps_its_split_in_a_newer_graph(folder):
    edges = [f"n{a},n{b}" for a, b in np.random.default_rng(0).integers(100, size=(400, 2))]
    found = []
    for rows in (edges, ["new,newer", *reversed(edges)]):
        folder.write({"e.csv": "\n".join(["src,dst", *rows])})
        folder.cut("--edges", "e.csv", "--link-split", "0.8,0,0.2")
        ids = folder.column("id")
        found.append({(ids[a], ids[b]) for a, b in held_out(folder.dataset, "test")})
    assert len(found[0]) > 100
    assert found[0] == found[1] - {("new", "newer"), ("newer", "new")}


@pytest.mark.parametrize("mirror", [True, False])
def test_held_out_links_leave_a_type_that_mirrors_them_and_no_other(folder, mirror):
    schema = """
        nodes.user.count = 100
        nodes.item.count = 101
        edges.buys = {file = "a.csv", source = "user", target = "item", directed = true}
        edges.sold = {file = "b.csv", source = "item", target = "user", directed = true}
    """
    sold = [(i if mirror or i < 20 else i + 1, i) for i in range(100)]
    folder.write(
        {
            "schema.toml": schema,
            "a.csv": "src,dst\n" + "".join(f"{i},{i}\n" for i in range(100)),
            "b.csv": "src,dst\n" + "".join(f"{item},{user}\n" for item, user in sold),
        }
    )
    folder.cut("--schema", "schema.toml", "--link-split", "0.5,0,0.5", "--link-type", "buys")
    test = held_out(folder.dataset, "test")
    gone = {(100 + item, user) for item, user in sold} - set(folder.edges())
    assert len(test) > 30 and gone == (reverses(test) if mirror else set())


@pytest.mark.parametrize(
    ("files", "words"),
    [
        ({"e.csv": "src,dst,Split\na,b,train\nb,c,val\nc,d,test\na,d,train\n"}, ["e.csv"]),
        (
            {"e.csv": "src,dst,val_mask,test_mask\na,b,0,0\nb,c,1,0\nc,d,0,1\na,d,0,0\n"},
            ["e.csv"],
        ),
        (
            {
                "in/edges.csv": "src,dst\na,b\na,d\n",
                "in/valid_edges.csv": "src,dst\nb,c\n",
                "in/test_edges.csv": "src,dst\nc,d\n",
            },
            ["in"],
        ),
        (
            {
                f"in/shop.{split}.inter": "user_id:token\titem_id:token\n" + rows
                for split, rows in (
                    ("train", "a\tb\na\td\n"),
                    ("valid", "c\tb\n"),
                    ("test", "c\td\n"),
                )
            },
            ["in"],
        ),
    ],
)
def test_a_split_that_comes_with_the_edges_is_used(folder, files, words):
    folder.write(files).cut(*words)
    ids = folder.column("id")
    found = [folder.edges(), held_out(folder.dataset, "valid"), held_out(folder.dataset, "test")]
    pairs = [{"".join(sorted(ids[end] for end in edge)) for edge in each} for each in found]
    assert pairs == [{"ab", "ad"}, {"bc"}, {"cd"}]


@pytest.mark.parametrize("way", [["--epochs", 5], ["--strategy", "full", "--steps", 40]])
def test_a_random_graph_scores_as_chance_does_in_training_and_on_test_links(tmp_path, way):
    """On so sparse a graph, a model that saw the edges it is asked about would soon know them."""
    rng = np.random.default_rng(0)
    nodes = 20_000
    arrays = {
        "edge_index": rng.integers(nodes, size=(2, nodes)),
        "features": rng.standard_normal((nodes, 16)).astype(np.float32),
    }
    source = write_arrays(tmp_path / "in", arrays)
    dataset = partition(source, tmp_path / "set", 2, "--link-split", "0.8,0,0.2")
    job = ["--task", "link", "--model", "gcn", "--hidden", 32, "--dropout", 0, "--lr", 0.02]
    run = tmp_path / "run"
    summary = mqgnn_json("train", dataset, "-o", run, *job, *way, "--weight-decay", 0, ranks=2)
    assert summary["test"] == pytest.approx(0.5, abs=0.025)
    assert np.mean(metrics(run, "loss")[-16:]) > 0.68  # Knowing nothing costs log 2.


def test_negatives_are_no_edges_of_any_split_in_either_direction(tmp_path):
    """All pairs within a clique are edges, and an untrained model gives those the same rows."""
    clique = np.arange(60) // 20
    arrays = {
        "edge_index": np.stack(np.nonzero(np.triu(clique[:, None] == clique, 1))),
        "features": np.eye(3, dtype=np.float32)[clique] * 9,
    }
    source = write_arrays(tmp_path / "in", arrays)
    dataset = partition(source, tmp_path / "set", 3, "--link-split", "0.6,0.2,0.2")
    for metric in ("auc", "mrr"):
        job = ["--task", "link", "--metric", metric, "--lr", 0, "--steps", 1, "--batch-size", 64]
        summary = mqgnn_json("train", dataset, "-o", tmp_path / metric, *job)
        assert summary["valid"] == summary["test"] == 1


def test_a_model_scored_afterwards_on_other_ranks_has_the_same_mrr(arrays, tmp_path):
    dataset = partition(arrays, tmp_path / "set", 3, "--link-split", "0.8,0.1,0.1")
    job = ["train", dataset, "--task", "link", "--metric", "mrr", "--epochs", 1]
    during = mqgnn_json(*job, "-o", tmp_path / "run", "--batch-size", 256)
    again = ["--init-from", tmp_path / "run", "--lr", 0, "--seed", 5]
    after = mqgnn_json(*job, "-o", tmp_path / "again", *again, ranks=3)
    assert 0.06 < during["test"] < 1
    assert (after["valid"], after["test"]) == pytest.approx(
        (during["valid"], during["test"]), abs=1e-4
    )

    scoring = ["predict", tmp_path / "run", dataset, "-o", tmp_path / "scores.csv"]
    assert "list them with --pairs" in refusal(*scoring)
    (tmp_path / "pairs.txt").write_text("1 2\n3 nobody\n")
    assert 'pairs.txt:2: the target "nobody"' in refusal(
        *scoring, "--pairs", tmp_path / "pairs.txt"
    )


def test_a_hub_gives_the_same_mrr_and_walks_through_a_server(tmp_path, processes):
    arrays, leaves = community_graph(400), np.arange(1, 380)
    arrays["edge_index"] = np.hstack([arrays["edge_index"], [0 * leaves, leaves]])
    source, results = write_arrays(tmp_path / "in", arrays), []
    one, three = (
        partition(source, tmp_path / str(n), n, "--link-split", "0.8,0.1,0.1") for n in (1, 3)
    )
    for graph in ([one], [processes.serve(three, "0,1,2").address, "--map", "none"]):
        job = [*graph, "-o", tmp_path / "run", "--overwrite", "--steps", 2]
        mrr = mqgnn_json("train", *job, "--task", "link", "--metric", "mrr", "--lr", 0)["test"]
        mqgnn_json("embed", *job, "--method", "node2vec", "--p", 0.01, "--q", 100, "--dim", 8)
        results.append([mrr, *metrics(tmp_path / "run", "loss")])
    assert results[1] == pytest.approx(results[0], rel=1e-3)
