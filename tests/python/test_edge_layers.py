"""The command's layers on edges with features and weights, against PyTorch Geometric's."""

import numpy as np
import pytest
import torch
import torch.nn.functional as F
import torch_geometric.nn as peer
from torch.func import functional_call

import mqgnn
from support.commands import metrics, partition, predict
from support.commands import mqgnn as command
from support.edge_values import graph_with_edge_values
from support.graphs import probabilities_in, read_weights, write_arrays

ARRAYS = graph_with_edge_values(40)
X, ATTR, WEIGHT = (
    torch.tensor(ARRAYS[k]).double() for k in ("features", "edge_attr", "edge_weight")
)
EDGES = torch.tensor(ARRAYS["edge_index"])
ADJACENCY = torch.zeros(40, 40).double().index_put((EDGES[1], EDGES[0]), WEIGHT, accumulate=True)
NAMES = {
    "attention.source": "att_src",
    "attention.target": "att_dst",
    "attention.edge": "att_edge",
    "attention": "att",
    "source.": "lin_l.",
    "target.": "lin_r.",
    "weight": "lin.weight",
    "mlp.0.": "nn.0.",
    "mlp.1.": "nn.2.",
    **{f"{name}.": f"lin_{name}." for name in ("query", "key", "value", "skip", "edge")},
}


def mean_of_edges(weights):
    sums = torch.zeros(40, 3).double().index_add(0, EDGES[1], weights[:, None] * ATTR)
    return sums / torch.bincount(EDGES[1], weights, 40)[:, None].clamp(1e-9)


def convolve(kind, own, x, outputs, heads):
    inputs, own = x.shape[1], dict(own)
    if kind == "sage":
        mean = ADJACENCY @ x / ADJACENCY.sum(1, keepdim=True).clamp(1e-9)
        rows = F.linear(torch.cat([x, mean], 1), own["weight"], own["bias"])
        return rows + F.linear(mean_of_edges(WEIGHT), own["edges.weight"])
    summary = F.linear(mean_of_edges(WEIGHT), own.pop("edges.weight")) if kind == "gcn" else 0
    if kind == "gcn":
        conv = peer.GCNConv(inputs, outputs)
    elif kind == "gin":
        mlp = [torch.nn.Linear(inputs, 6), torch.nn.ReLU(), torch.nn.Linear(6, outputs)]
        conv = peer.GINEConv(torch.nn.Sequential(*mlp), edge_dim=3)
    else:
        make = {"gat": peer.GATConv, "gatv2": peer.GATv2Conv, "transformer": peer.TransformerConv}
        conv = make[kind](inputs, outputs // heads, heads, edge_dim=3)
    state = {}
    for name, value in own.items():
        front = next((each for each in NAMES if name.startswith(each)), "")
        theirs = "lin." if (kind, front) == ("gin", "edge.") else NAMES.get(front, "")
        state[name.replace(front, theirs, 1)] = value[None] if "attention" in name else value
    # A bias of the keys changes nothing.
    assert set(state) == set(dict(conv.named_parameters())) - {"lin_key.bias"}
    values = WEIGHT if kind == "gcn" else ATTR
    return functional_call(conv.double(), state, (x, EDGES, values)) + summary


def logits_of(kind, weights):
    first, last = (
        {k.removeprefix(front): v for k, v in weights.items() if k.startswith(front)}
        for front in ("layers.0.", "layers.1.")
    )
    return convolve(kind, last, convolve(kind, first, X, 6, 2).relu(), 4, 1)


@pytest.fixture(scope="module")
def dataset(tmp_path_factory):
    folder = tmp_path_factory.mktemp("edges")
    return partition(write_arrays(folder / "in", ARRAYS), folder / "set", 3, "--directed")


@pytest.mark.parametrize("kind", ["sage", "gcn", "gin", "gat", "gatv2", "transformer"])
def test_outputs_and_gradients_are_the_peers(dataset, tmp_path, kind):
    job = ["train", dataset, "--model", kind, "--hidden", 6, "--fanout", "-1,-1", "--dropout", 0]
    job += ["--weight-decay", 0, "--no-eval", "--optimizer", "sgd", "--steps", 1, "--lr", 1]
    command(*job, "-o", tmp_path / "start")
    command(*job, "-o", tmp_path / "step", "--init-from", tmp_path / "start")
    before, after = (read_weights(tmp_path / name) for name in ("start", "step"))
    weights = {k: torch.tensor(v).double().requires_grad_() for k, v in before.items()}
    logits, train = logits_of(kind, weights), ARRAYS["train_idx"]
    found = probabilities_in(predict(tmp_path / "start", dataset, "--probabilities"))
    np.testing.assert_allclose(found, logits.softmax(1).detach(), atol=1e-5)
    loss = F.cross_entropy(logits[train], torch.tensor(ARRAYS["labels"][train]))
    assert metrics(tmp_path / "step", "loss") == pytest.approx([loss.item()], rel=1e-5)
    loss.backward()
    for name, each in weights.items():
        np.testing.assert_allclose(before[name] - after[name], each.grad, 1e-5, 1e-5, err_msg=name)
    loaded = mqgnn.load_run(tmp_path / "start").double()(X, EDGES, WEIGHT, ATTR)
    torch.testing.assert_close(loaded, logits)
