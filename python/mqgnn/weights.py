"""Loads the model of a run folder into PyTorch."""

import copy
import json
import os
from pathlib import Path
from typing import Any

import torch

from mqgnn import _core, stored
from mqgnn.errors import InputError, require
from mqgnn.programs import PathLike
from mqgnn.run_layers import CONVS, Weights, below, translated

# What makes a model more than a stack of PyTorch Geometric's layers.
_BEYOND_A_STACK = {
    "residual": "--residual",
    "layer_norm": "--layer-norm",
    "inputs": "node types or learned embeddings",
    "relations": "edge types",
    "edge_features": "features on edges",
    "weighted": "edge weights",
}


def _stock_model(spec: dict[str, Any]) -> torch.nn.Module | None:
    peer, heads = require("torch_geometric.nn", "pyg"), spec["heads"]
    stock = {
        "sage": (peer.GraphSAGE, {}),
        "sage-max": (peer.GraphSAGE, {"aggr": "max"}),
        "gcn": (peer.GCN, {}),
        "gat": (peer.GAT, {"heads": heads}),
        "gatv2": (peer.GAT, {"heads": heads, "v2": True}),
    }
    if spec["name"] not in stock:
        return None
    make, options = stock[spec["name"]]
    sizes = (
        spec["features"],
        spec["hidden"],
        spec["layers"],
        None if spec["head"] else spec["classes"],
    )
    model: torch.nn.Module = make(*sizes, **options)
    return model


@torch.no_grad()
def _require_same_outputs(
    run: str, spec: dict[str, Any], weights: Weights, stock: torch.nn.Module
) -> None:
    """A stock model has options that no weight shows, such as its activation."""
    random = torch.Generator().manual_seed(0)
    x = torch.randn(16, spec["features"], generator=random)
    edges = torch.randint(16, (2, 48), generator=random)
    unscaled = spec | {"label_mean": 0, "label_scale": 1}
    with torch.random.fork_rng([]):
        wanted = require("mqgnn.run_model", "pyg").RunModel(unscaled, weights).eval()(x, edges)
    found = copy.deepcopy(stock).cpu().float().eval()(x, edges)
    if found.shape != wanted.shape or (found - wanted).norm() > 0.02 * wanted.norm():
        raise InputError(
            f"with the weights of {run}, the model computes something else, as another activation "
            "or a normalisation would; pass no model"
        )


def _fill_stack(run: str, spec: dict[str, Any], weights: Weights, model: torch.nn.Module) -> None:
    kind = spec["name"]
    convs = [each for each in model.modules() if type(each).__name__ == CONVS[kind]]
    if len(convs) != spec["layers"]:
        raise InputError(f"{run} has {spec['layers']} {CONVS[kind]}, and the model {len(convs)}")
    for index, conv in enumerate(convs):
        if kind.startswith("sage") and getattr(conv, "aggr", "mean") != (kind[5:] or "mean"):
            raise InputError(f"{run} is of --model {kind}, and the model aggregates otherwise")
        own = translated(kind, below(weights, f"layers.{index}."), conv)
        stored.restore(conv, dict(conv.named_buffers()) | dict(own), f"layer {index} of {run}")
    if type(model).__module__.startswith("torch_geometric."):
        _require_same_outputs(run, spec, weights, model)
    mean, scale = spec["label_mean"], spec["label_scale"]
    if (mean, scale) != (0, 1):  # `mqgnn train` learns standardised numbers.
        model.register_forward_hook(lambda _model, _inputs, rows: mean + scale * rows)


def _load_trained(run: str, model: torch.nn.Module | None) -> torch.nn.Module:
    text, tensors = _core.read_model(run)
    spec, weights = json.loads(text), {k: torch.tensor(each) for k, each in tensors.items()}
    kind, reach = spec["name"], spec["reach"]
    lacking = {
        "--binary": spec["binary"],
        "times": spec["timed"],
        "--by-weight": reach["by_weight"],
        f"--model {kind}": kind not in (*CONVS, "rgcn", "none"),
    }
    for cause in [cause for cause, holds in lacking.items() if holds]:
        raise InputError(f"{run} has {cause}, which PyTorch Geometric's layers cannot express")
    causes = [cause for key, cause in _BEYOND_A_STACK.items() if spec[key]]
    causes += ["a head of its own"] * (spec["head"] > 1) + [f"--model {kind}"] * (kind not in CONVS)
    causes += ["a fan-out of 0"] * bool(reach["fanouts"])
    if causes and model is not None:
        raise InputError(f"{run} has {causes[0]}, so load_run must make the model; pass none")
    model = None if causes else _stock_model(spec) if model is None else model
    if model is None:
        model = require("mqgnn.run_model", "pyg").RunModel(spec, weights)
    else:
        _fill_stack(run, spec, weights, model)
    return model


def load_run(
    run: PathLike, model: torch.nn.Module | None = None, decoder: torch.nn.Module | None = None
) -> torch.nn.Module:
    """Gives `model`, and any `decoder`, the best weights of a run, and returns it in eval mode.

    For a run of `mqgnn train`, leave the model out, and get one of PyTorch Geometric's layers that
    computes the same. That covers all models but those with times, `--binary` or `--by-weight`.
    Give it the features as the dataset stores them, such as `graph.read("x")`, since `partition`
    may have scaled them. Predicted numbers come in the labels' units.

    A plain stack of layers is a stock model where there is one, and can also be loaded into your
    own of the same layers, or into one of `mqgnn.nn`. Any other has `forward(x, edge_index,
    edge_weight, edge_attr, batch)`, which with types takes and returns dictionaries. Nodes without
    features are given by their numbers in the training graph. A model of pairs returns the nodes'
    rows, and its `decode(sources, targets)` scores them, with the relations' numbers or the edges'
    own features as a third argument.
    """
    file = Path(run) / "model.safetensors"
    from_python = file.is_file() and _core.is_from_python(os.fsencode(file))
    state = stored.load("model", str(file))[1] if from_python else {}
    has_decoder = any(name.startswith("decoder.") for name in state)
    if decoder is not None and decoder.state_dict() and not has_decoder:
        raise InputError(f"{run} has no weights of a Trainer's decoder; leave the decoder out")
    if not from_python:
        return _load_trained(os.fspath(run), model).eval()
    if model is None:
        raise InputError(f"{run} is from a Trainer, and has only weights; pass the model too")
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
