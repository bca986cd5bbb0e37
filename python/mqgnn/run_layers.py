"""The layers of `mqgnn train`, as those of PyTorch Geometric with the same weights."""

from collections.abc import Iterator
from typing import Any

import torch
from torch import Tensor

from mqgnn.errors import require

CONVS = {
    "sage": "SAGEConv",
    "sage-max": "SAGEConv",
    "gcn": "GCNConv",
    "gat": "GATConv",
    "gatv2": "GATv2Conv",
    "gin": "GINConv",
    "transformer": "TransformerConv",
}
# PyTorch Geometric's names for the fronts of ours.
_NAMES = {
    "attention.source": "att_src",
    "attention.target": "att_dst",
    "attention.edge": "att_edge",
    "attention": "att",
    "source.": "lin_l.",
    "target.": "lin_r.",
    "weight": "lin.weight",
    **{f"{name}.": f"lin_{name}." for name in ("query", "key", "value", "skip", "edge")},
}

Weights = dict[str, Tensor]


def below(weights: Weights, front: str) -> Weights:
    return {k.removeprefix(front): each for k, each in weights.items() if k.startswith(front)}


def linear_of(weights: Weights, name: str = "") -> torch.nn.Linear:
    own = {k: weights[name + k] for k in ("weight", "bias") if name + k in weights}
    linear = torch.nn.Linear(own["weight"].size(1), len(own["weight"]), "bias" in own)
    linear.load_state_dict(own)
    return linear


def translated(kind: str, ours: Weights, conv: Any) -> Iterator[tuple[str, Tensor]]:
    if kind.startswith("sage"):
        names = ("lin_root", "lin_rel") if hasattr(conv, "lin_rel") else ("lin_r", "lin_l")
        yield from zip((f"{n}.weight" for n in names), ours["weight"].chunk(2, 1), strict=True)
        yield f"{names[1]}.bias", ours["bias"]
    elif kind == "gin":
        fronts = ("mlp.0.", "mlp.1.", "edge.")
        own = (ours.get(front + name) for front in fronts for name in ("weight", "bias"))
        yield from zip(dict(conv.named_parameters()), own, strict=False)
    else:
        # The stock models average several heads in their last layer, where ours has one.
        copies = conv.heads if not getattr(conv, "concat", True) else 1
        for name, value in ours.items():
            front = next((each for each in _NAMES if name.startswith(each)), "")
            value = torch.cat([value] * (1 if name == "bias" else copies))
            yield (
                name.replace(front, _NAMES.get(front, ""), 1),
                value[None] if "attention" in name else value,
            )
        if kind == "transformer":  # It would add the same to all of a node's scores.
            yield "lin_key.bias", torch.zeros(len(ours["key.weight"]))


def conv_of(spec: dict[str, Any], weights: Weights, sizes: tuple[int, int, int]) -> torch.nn.Module:
    """That of one edge type. `sizes` are its inputs, outputs and heads."""
    peer, kind, (inputs, outputs, heads) = require("torch_geometric.nn", "pyg"), spec["name"], sizes
    edge_dim = spec["edge_features"] or None
    conv: torch.nn.Module
    if kind == "rgcn":  # One relation of an RGCNConv, which takes neither types nor weights.
        conv = peer.GraphConv(inputs, outputs, bias=False)
        conv.lin_root = _Nothing()
        conv.load_state_dict({"lin_rel.weight": weights["neighbors.weight"]})
        return conv
    if kind == "sage" and spec["weighted"]:
        conv = peer.GraphConv(inputs, outputs)
    elif kind.startswith("sage"):
        conv = peer.SAGEConv(inputs, outputs, kind[5:] or "mean")
    elif kind == "gcn":
        conv = peer.GCNConv(inputs, outputs)
    elif kind == "gin":
        mlp = peer.MLP([inputs, spec["hidden"], outputs], norm=None)
        conv = peer.GINEConv(mlp, edge_dim=edge_dim) if edge_dim else peer.GINConv(mlp)
    else:
        conv = getattr(peer, CONVS[kind])(inputs, outputs // heads, heads, edge_dim=edge_dim)
    conv.load_state_dict(dict(conv.named_buffers()) | dict(translated(kind, weights, conv)))
    return conv


class _Nothing(torch.nn.Module):
    def forward(self, x: Tensor) -> Tensor:
        return x.new_zeros(())
