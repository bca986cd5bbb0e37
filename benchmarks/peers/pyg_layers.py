"""Compares each layer's outputs and gradients with PyTorch Geometric's, at the same weights.

Usage: python pyg_layers.py FOLDER, with PyTorch Geometric importable and mqgnn on the PATH. It
prints the largest differences as JSON. One step of SGD at a rate of 1 reveals our gradient.
"""

import csv
import json
import subprocess
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch_geometric import nn

NODES, FEATURES, HIDDEN, CLASSES, HEADS = 60, 7, 12, 3, 3
Weights = dict[str, Tensor]
# A peer's layer, and its parameters in terms of ours.
Peer = tuple[Any, Weights]


def renamed(w: Weights, names: dict[str, str]) -> Weights:
    return {
        f"{theirs}.{part}": w[f"{ours}.{part}"]
        for theirs, ours in names.items()
        for part in ("weight", "bias")
        if f"{ours}.{part}" in w
    }


def sage(w: Weights, inputs: int, outputs: int, aggregation: str) -> Peer:
    own, others = w["weight"].split(inputs, 1)
    given = {"lin_r.weight": own, "lin_l.weight": others, "lin_l.bias": w["bias"]}
    return nn.SAGEConv(inputs, outputs, aggregation), given


def gcn(w: Weights, inputs: int, outputs: int, _: int) -> Peer:
    return nn.GCNConv(inputs, outputs), {"lin.weight": w["weight"], "bias": w["bias"]}


def gin(w: Weights, inputs: int, outputs: int, _: int) -> Peer:
    linear = torch.nn.Linear
    mlp = torch.nn.Sequential(linear(inputs, HIDDEN), torch.nn.ReLU(), linear(HIDDEN, outputs))
    return nn.GINConv(mlp), renamed(w, {"nn.0": "mlp.0", "nn.2": "mlp.1"})


def gat(w: Weights, inputs: int, outputs: int, heads: int) -> Peer:
    given = {"att_src": w["attention.source"][None], "att_dst": w["attention.target"][None]}
    given |= {"lin.weight": w["weight"], "bias": w["bias"]}
    return nn.GATConv(inputs, outputs // heads, heads), given


def gatv2(w: Weights, inputs: int, outputs: int, heads: int) -> Peer:
    given = renamed(w, {"lin_l": "source", "lin_r": "target"})
    given |= {"att": w["attention"][None], "bias": w["bias"]}
    return nn.GATv2Conv(inputs, outputs // heads, heads), given


def transformer(w: Weights, inputs: int, outputs: int, heads: int) -> Peer:
    """The peer's keys keep their random bias, which has no effect."""
    names = {f"lin_{name}": name for name in ("query", "key", "value", "skip")}
    return nn.TransformerConv(inputs, outputs // heads, heads), renamed(w, names)


def rgcn(w: Weights, inputs: int, outputs: int, _: int) -> Peer:
    relations = torch.stack([w[f"{name}.neighbors.weight"].T for name in "ab"])
    given = {"weight": relations, "root": w["root.weight"].T, "bias": w["root.bias"]}
    return nn.RGCNConv(inputs, outputs, 2), given


PEERS: dict[str, Callable[[Weights, int, int, int], Peer]] = {
    "sage": lambda w, inputs, outputs, _: sage(w, inputs, outputs, "mean"),
    "sage-max": lambda w, inputs, outputs, _: sage(w, inputs, outputs, "max"),
    **{peer.__name__: peer for peer in (gcn, gin, gat, gatv2, transformer, rgcn)},
}


def mqgnn(*words: object) -> None:
    done = subprocess.run(
        ["mqgnn", *map(str, words), "--overwrite"], capture_output=True, text=True, check=False
    )
    if done.returncode != 0:
        sys.exit(done.stderr)


def weights_of(run: Path) -> Weights:
    raw = (run / "model.safetensors").read_bytes()
    start = 8 + int.from_bytes(raw[:8], "little")
    return {
        name: torch.tensor(np.frombuffer(raw[start:][slice(*entry["data_offsets"])], "<f4")).view(
            entry["shape"]
        )
        for name, entry in json.loads(raw[8:start]).items()
        if name != "__metadata__"
    }


def write_graph(folder: Path) -> Weights:
    """Directed, with two types of edge, and some nodes that no edge leads to."""
    pairs = (torch.rand(NODES, NODES) < 0.08).fill_diagonal_(False)
    pairs[:, -3:] = False
    edges = pairs.nonzero().T
    graph = {"x": torch.randn(NODES, FEATURES), "y": torch.arange(NODES) % CLASSES, "edges": edges}
    graph["types"] = torch.randint(2, edges.shape[1:])
    for name, array in {
        **graph,
        "a": edges[:, graph["types"] == 0],
        "b": edges[:, graph["types"] == 1],
    }.items():
        np.save(folder / f"{name}.npy", array.numpy())
    types = (f'edges.{name} = {{file = "{name}.npy", source = "n", target = "n"}}' for name in "ab")
    (folder / "schema.toml").write_text(
        "\n".join(['nodes.n = {features = "x.npy", labels = "y.npy"}', *types])
    )
    cut = ["partition", "--directed", "--split", "1,0,0", "--parts", 2]
    mqgnn(*cut, "--schema", folder / "schema.toml", "-o", folder / "typed")
    arrays = ["--features", folder / "x.npy", "--labels", folder / "y.npy"]
    mqgnn(*cut, "--edges", folder / "edges.npy", *arrays, "-o", folder / "plain")
    return graph


def compare(model: str, graph: Weights, folder: Path) -> dict[str, float]:
    dataset = folder / ("typed" if model == "rgcn" else "plain")
    train = ["train", dataset, "--model", model, "--hidden", HIDDEN, "--fanout", "-1,-1"]
    train += ["--dropout", 0, "--weight-decay", 0, "--no-eval"]
    train += ["--heads", HEADS] if model in ("gat", "gatv2", "transformer") else []
    mqgnn(*train, "-o", folder / "start", "--steps", 5, "--lr", 0.05)
    step = ["--steps", 1, "--optimizer", "sgd", "--lr", 1, "--init-from", folder / "start"]
    mqgnn(*train, "-o", folder / "step", *step)
    mqgnn("predict", folder / "start", dataset, "-o", folder / "p.csv", "--probabilities")
    table = csv.DictReader((folder / "p.csv").read_text().splitlines())
    ours = torch.tensor([[float(row[f"p_{label}"]) for label in range(CLASSES)] for row in table])

    weights = {
        name: values.requires_grad_() for name, values in weights_of(folder / "start").items()
    }
    rows = graph["x"]
    for layer, sizes in enumerate([(FEATURES, HIDDEN, HEADS), (HIDDEN, CLASSES, 1)]):
        prefix = f"layers.{layer}."
        own = {
            name.removeprefix(prefix): w for name, w in weights.items() if name.startswith(prefix)
        }
        peer, given = PEERS[model](own, *sizes)
        edges = [graph["edges"], graph["types"]] if model == "rgcn" else [graph["edges"]]
        rows = torch.func.functional_call(peer, given, (rows.relu() if layer else rows, *edges))
    torch.nn.functional.cross_entropy(rows, graph["y"]).backward()
    after = weights_of(folder / "step")
    return {
        "output": (rows.softmax(1) - ours).abs().max().item(),
        "gradient": max(
            (w - after[name] - w.grad).abs().max().item() for name, w in weights.items()
        ),
    }


def main() -> None:
    folder = Path(sys.argv[1])
    folder.mkdir(parents=True, exist_ok=True)
    torch.manual_seed(0)
    graph = write_graph(folder)
    print(json.dumps({model: compare(model, graph, folder) for model in PEERS}))


main()
