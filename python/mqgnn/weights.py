"""Loads the model of a run folder into PyTorch."""

import json
import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from mqgnn import _core, stored
from mqgnn.errors import InputError, require
from mqgnn.programs import PathLike

_CONVS = {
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
    "attention": "att",
    "source.": "lin_l.",
    "target.": "lin_r.",
    "weight": "lin.weight",
    **{f"{name}.": f"lin_{name}." for name in ("query", "key", "value", "skip")},
}
_UNMATCHED = {
    "residual": "--residual",
    "layer_norm": "--layer-norm",
    "binary": "--binary",
    "inputs": "node types or learned embeddings",
    "relations": "edge types",
    "timed": "times",
    "edge_features": "features on edges",
    "weighted": "edge weights",
}


class _Layers(torch.nn.Module):
    """For layers that PyTorch Geometric has no such model of."""

    def __init__(self, convs: list[torch.nn.Module]) -> None:
        super().__init__()
        self.convs, self.num_layers = torch.nn.ModuleList(convs), len(convs)

    def forward(self, x: Tensor, edge_index: Tensor) -> Tensor:
        for index, conv in enumerate(self.convs):
            x = conv(x.relu() if index > 0 else x, edge_index)
        return x


def _matching_model(spec: dict[str, Any]) -> torch.nn.Module:
    peer = require("torch_geometric.nn", "pyg")
    kind, hidden, heads, count = spec["name"], spec["hidden"], spec["heads"], spec["layers"]
    outputs: Any = None if spec["head"] else spec["classes"]
    stock = {
        "sage": (peer.GraphSAGE, {}),
        "sage-max": (peer.GraphSAGE, {"aggr": "max"}),
        "gcn": (peer.GCN, {}),
        "gat": (peer.GAT, {"heads": heads}),
        "gatv2": (peer.GAT, {"heads": heads, "v2": True}),
    }
    if kind in stock:
        make, options = stock[kind]
        model: torch.nn.Module = make(spec["features"], hidden, count, outputs, **options)
        return model
    convs = []
    for index in range(count):
        inputs, last = hidden if index else spec["features"], outputs and index == count - 1
        width, own_heads = (outputs, 1) if last else (hidden, heads)
        if kind == "gin":
            first, second = torch.nn.Linear(inputs, hidden), torch.nn.Linear(hidden, width)
            convs.append(peer.GINConv(torch.nn.Sequential(first, torch.nn.ReLU(), second)))
        else:
            convs.append(peer.TransformerConv(inputs, width // own_heads, own_heads))
    return _Layers(convs)


def _translated(kind: str, ours: dict[str, Tensor], conv: Any) -> Iterator[tuple[str, Tensor]]:
    if kind.startswith("sage"):
        yield from zip(("lin_r.weight", "lin_l.weight"), ours["weight"].chunk(2, 1), strict=True)
        yield "lin_l.bias", ours["bias"]
    elif kind == "gin":
        yield from zip(
            dict(conv.named_parameters()),
            (ours[f"mlp.{i}.{name}"] for i in "01" for name in ("weight", "bias")),
            strict=False,
        )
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


def _load_trained(run: str, model: torch.nn.Module | None) -> torch.nn.Module:
    text, tensors = _core.read_model(run)
    spec = json.loads(text)
    kind = spec["name"]
    causes = [cause for key, cause in _UNMATCHED.items() if spec[key]]
    causes += ["a head of its own"] * (spec["head"] > 1) + [f"--model {kind}"] * (
        kind not in _CONVS
    )
    if causes:
        raise InputError(f"{run} has {causes[0]}, for which load_run has no matching module")
    model = _matching_model(spec) if model is None else model
    convs = [each for each in model.modules() if type(each).__name__ == _CONVS[kind]]
    if len(convs) != spec["layers"]:
        raise InputError(f"{run} has {spec['layers']} {_CONVS[kind]}, and the model {len(convs)}")
    for index, conv in enumerate(convs):
        if kind.startswith("sage") and getattr(conv, "aggr", "mean") != (kind[5:] or "mean"):
            raise InputError(f"{run} is of --model {kind}, and the model aggregates otherwise")
        front = f"layers.{index}."
        own = {
            k.removeprefix(front): torch.tensor(v)
            for k, v in tensors.items()
            if k.startswith(front)
        }
        state = dict(conv.named_buffers()) | dict(_translated(kind, own, conv))
        stored.restore(conv, state, f"layer {index} of {run}")
    mean, scale = spec["label_mean"], spec["label_scale"]
    if (mean, scale) != (0, 1):  # `mqgnn train` learns standardised numbers.
        model.register_forward_hook(lambda _model, _inputs, rows: mean + scale * rows)
    return model


def load_run(
    run: PathLike, model: torch.nn.Module | None = None, decoder: torch.nn.Module | None = None
) -> torch.nn.Module:
    """Gives `model`, and any `decoder`, the best weights of a run, and returns it in eval mode.

    The run is a Trainer's, or that of `mqgnn train`. For the second, `model` has the matching
    layers of PyTorch Geometric or `mqgnn.nn`; without one, such a model is made.
    """
    file = Path(run) / "model.safetensors"
    if not (file.is_file() and _core.is_from_python(os.fsencode(file))):
        return _load_trained(os.fspath(run), model).eval()
    if model is None:
        raise InputError(f"{run} is from a Trainer, and has only weights; pass the model too")
    state = stored.load("model", str(file))[1]
    if set(state) != set(model.state_dict()) and any(
        k.startswith(("decoder.", "loss.")) for k in state
    ):
        for name, part in (("model.", model), ("decoder.", decoder)):
            own = {k.removeprefix(name): each for k, each in state.items() if k.startswith(name)}
            if part is not None:
                stored.restore(part, own, str(file))
    else:
        stored.restore(model, state, str(file))
    return model.eval()
