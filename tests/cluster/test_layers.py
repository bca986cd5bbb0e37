"""Each model's outputs and gradients against tests/support/layers.py."""

import numpy as np
import pytest

from support import layers
from support.commands import metrics, mqgnn, partition, predict
from support.graphs import (
    clean_edges,
    community_graph,
    probabilities_in,
    read_weights,
    stored_edges,
    write_arrays,
)
from support.tasks import many_graphs, shop_graph, with_labels
from support.tiers import slow

NODES = 24
JOB = ["--hidden", 6, "--fanout", "-1,-1", "--dropout", 0, "--weight-decay", 0, "--no-eval"]
STEP = [*JOB, "--steps", 1, "--optimizer", "sgd"]
ATTENTION = ("gat", "gatv2", "transformer")


def assert_gradient(dataset, folder, options, loss):
    """One step of SGD at a rate of 1 takes the gradient off the weights, which are returned."""
    mqgnn("train", dataset, "-o", folder / "start", *JOB, *options, "--steps", 3, "--lr", 0.05)
    step = [*STEP, *options, "--lr", 1, "--init-from", folder / "start"]
    mqgnn("train", dataset, "-o", folder / "step", *step)
    weights = {k: v.astype(float) for k, v in read_weights(folder / "start").items()}
    assert metrics(folder / "step", "loss") == pytest.approx([loss(weights)], abs=1e-5)
    after = read_weights(folder / "step")
    for name, expected in layers.gradient_of(loss, weights).items():
        np.testing.assert_allclose(weights[name] - after[name], expected, atol=1e-5, err_msg=name)
    return weights


def untyped(arrays, directed=False):
    edges = clean_edges(arrays["edge_index"], directed)
    return {"": (layers.adjacency_of(*edges, len(arrays["features"])), 1)}


def options_of(model):
    return ["--model", model, *(["--heads", 2] if model in ATTENTION else [])]


@pytest.fixture(scope="module")
def small(tmp_path_factory):
    folder = tmp_path_factory.mktemp("small")
    arrays = community_graph(NODES)
    return arrays, partition(write_arrays(folder / "in", arrays), folder / "set", 3, "--directed")


@pytest.mark.parametrize(
    ("model", "extras"),
    [
        *((model, False) for model in ("sage-max", "gin", *ATTENTION)),
        *((model, True) for model in ("sage", "gcn", "gat")),
    ],
)
def test_layers_on_a_directed_graph_with_isolated_nodes(small, tmp_path, model, extras):
    arrays, dataset = small
    train = arrays["train_idx"]

    def logits(weights):
        relations = untyped(arrays, directed=True)
        return layers.last_rows(model, weights, relations, arrays["features"], 2, extras)

    def loss(weights):
        return layers.cross_entropy(logits(weights), arrays["labels"])[train].mean()

    options = [*options_of(model), *(["--residual", "--layer-norm"] if extras else [])]
    weights = assert_gradient(dataset, tmp_path, options, loss)
    found = probabilities_in(predict(tmp_path / "start", dataset, "--probabilities"))
    np.testing.assert_allclose(found, layers.softmax(logits(weights)), atol=1e-5)


@pytest.mark.parametrize("model", ["rgcn", slow("sage"), slow("gat")])
def test_layers_by_edge_type_on_features_and_embeddings(tmp_path, model):
    arrays = shop_graph(tmp_path / "in", 9, 6)
    dataset = partition(tmp_path / "in", tmp_path / "set", 4)
    edges = np.array(stored_edges(dataset, "type"))
    types = np.repeat(["user", "item", "shop"], [9, 6, 1])[:, None]
    targets = {"buys": "item", "rev_buys": "user", "follows": "user", "sells": "item"}
    relations = {
        f"{name}.": (layers.adjacency_of(*edges[edges[:, 2] == at, :2].T, 16), types == target)
        for at, (name, target) in enumerate((targets | {"rev_sells": "shop"}).items())
    }

    def logits(weights):
        w = layers.Scope(weights).under("input.")
        users, shops = w.linear("user.", arrays["users"]), w.linear("shop.", arrays["shops"])
        rows = np.vstack([users, w["item.embeddings"], shops])
        return layers.last_rows(model, weights, relations, rows, 2)[:9]

    def loss(weights):
        return layers.cross_entropy(logits(weights), arrays["labels"])[arrays["train"]].mean()

    weights = assert_gradient(dataset, tmp_path, options_of(model), loss)
    rows = predict(tmp_path / "start", dataset, "--probabilities")
    assert [row["id"] for row in rows] == list("012345678")
    np.testing.assert_allclose(probabilities_in(rows), layers.softmax(logits(weights)), atol=1e-5)


def test_class_weights_scale_each_nodes_loss(small, tmp_path):
    arrays, dataset = small
    train, labels = arrays["train_idx"], arrays["labels"]
    given = np.array([1, 0, 2.5, 4])

    def loss(weights):
        logits = layers.last_rows("sage", weights, untyped(arrays, True), arrays["features"])
        return np.average(layers.cross_entropy(logits, labels)[train], weights=given[labels[train]])

    assert_gradient(dataset, tmp_path, ["--class-weights", "1,0,2.5,4"], loss)
    given = 1 / np.bincount(labels[train])
    assert_gradient(dataset, tmp_path / "balanced", ["--class-weights", "balanced"], loss)


@pytest.mark.parametrize("kind", ["several", "number"])
def test_the_losses_and_predictions_of_other_labels(tmp_path, kind):
    arrays = with_labels(kind, NODES)
    dataset = partition(write_arrays(tmp_path / "in", arrays), tmp_path / "set", 2)
    train, labels = arrays["train_idx"], arrays["labels"]
    centre, scale = labels[train].mean(), labels[train].std()

    def outputs(weights):
        return layers.last_rows("sage", weights, untyped(arrays), arrays["features"])

    def loss(weights):
        out = outputs(weights)
        if kind == "number":
            return ((out[:, 0] - (labels - centre) / scale) ** 2)[train].mean()
        return (np.logaddexp(0, out) - labels * out)[train].mean()

    out = outputs(assert_gradient(dataset, tmp_path, [], loss))
    if kind == "number":
        found = [float(row["prediction"]) for row in predict(tmp_path / "start", dataset)]
        np.testing.assert_allclose(found, centre + scale * out[:, 0], rtol=1e-5)
        return
    rows = predict(tmp_path / "start", dataset, "--probabilities")
    np.testing.assert_allclose(probabilities_in(rows), 1 / (1 + np.exp(-out)), atol=1e-5)
    expected = [";".join(map(str, np.flatnonzero(row > 0))) for row in out]
    assert [row["prediction"] for row in rows] == expected


@pytest.mark.parametrize("pooling", ["mean", "sum"])
def test_graphs_are_pooled_from_nodes_in_any_part(tmp_path, pooling):
    arrays = many_graphs(6)
    source = write_arrays(tmp_path / "in", arrays)
    dataset = partition(source, tmp_path / "set", 3, "--split", "1,0,0", "--method", "hash")
    members = (arrays["batch"] == np.arange(6)[:, None]).astype(float)

    def logits(weights):
        rows = layers.last_rows("gin", weights, untyped(arrays), arrays["features"], has_head=True)
        rows = np.maximum(rows, 0)
        pooled = members @ rows if pooling == "sum" else layers.mean(members, rows)
        return layers.Scope(weights).linear("head.output.", pooled)

    def loss(weights):
        return layers.cross_entropy(logits(weights), np.arange(6) % 2).mean()

    options = ["--model", "gin", "--task", "graph", "--pooling", pooling]
    expected = layers.softmax(logits(assert_gradient(dataset, tmp_path, options, loss)))
    rows = predict(tmp_path / "start", dataset, "--probabilities", ranks=2)
    order = list(dict.fromkeys(arrays["batch"].tolist()))
    assert [int(row["id"]) for row in rows] == order
    np.testing.assert_allclose(probabilities_in(rows), expected[order], atol=1e-5)


@pytest.mark.parametrize("decoder", ["dot", "mlp"])
def test_given_pairs_are_scored_on_the_training_edges_alone(small, tmp_path, decoder):
    arrays = small[0]
    source = write_arrays(tmp_path / "in", arrays)
    dataset = partition(source, tmp_path / "set", 2, "--link-split", "0.7,0.1,0.2")
    job = ["--task", "link", "--decoder", decoder, "--batch-size", 8, "--steps", 3]
    mqgnn("train", dataset, "-o", tmp_path / "run", *JOB, *job)
    weights = layers.Scope(read_weights(tmp_path / "run"))
    relations = {"": (layers.adjacency_of(*np.array(stored_edges(dataset)).T, NODES), 1)}
    rows = layers.last_rows("sage", weights, relations, arrays["features"], has_head=True)
    pairs = np.array([[3, 7], [23, 0], [3, 7], [5, 5], [7, 3]])
    products = rows[pairs[:, 0]] * rows[pairs[:, 1]]
    logits = products.sum(1)
    if decoder == "mlp":
        hidden = np.maximum(weights.linear("head.hidden.", products), 0)
        logits = weights.linear("head.output.", hidden)[:, 0]
    (tmp_path / "pairs.csv").write_text(
        "note,Target,Source\n" + "".join(f"x,{b},{a}\n" for a, b in pairs)
    )
    found = predict(tmp_path / "run", dataset, "--pairs", tmp_path / "pairs.csv", ranks=3)
    assert [[int(row["source"]), int(row["target"])] for row in found] == pairs.tolist()
    scores = [float(row["score"]) for row in found]
    np.testing.assert_allclose(scores, 1 / (1 + np.exp(-logits)), atol=1e-5)
