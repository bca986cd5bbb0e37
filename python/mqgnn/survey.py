"""What a model's layers tell of the batches that it needs."""

import torch

from mqgnn.errors import InputError
from mqgnn.nn.layers import Conv

# These give a node a row that depends on no degree but its own.
_LOCAL = {
    *("SAGEConv", "GATConv", "GATv2Conv", "GINConv", "GINEConv", "TransformerConv", "EdgeConv"),
    *("RGCNConv", "FastRGCNConv", "RelGraphConv", "HGTConv", "HANConv", "PNAConv", "NNConv"),
}


def is_from(module: torch.nn.Module, library: str) -> bool:
    return type(module).__module__.startswith(library)


def _passes_messages(module: torch.nn.Module) -> bool:
    of_dgl = is_from(module, "dgl.nn.pytorch.conv")
    return of_dgl or isinstance(module, Conv) or hasattr(module, "propagate")


def count_hops(module: torch.nn.Module) -> int:
    """How far a model looks, if its layers follow one another. 0 if none is known."""
    if _passes_messages(module):
        powers = len(getattr(module, "lins", ())) - 1 if "Cheb" in type(module).__name__ else 1
        return int(getattr(module, "K", getattr(module, "num_layers", powers)))
    below = [count_hops(each) for each in module.children()]
    by_type = "ModuleDict" in type(module).__name__
    return max(below, default=0) if by_type else sum(below)


def hops_for_degrees(model: torch.nn.Module) -> int:
    """By which a subgraph must grow, so that its outermost nodes have their degrees.

    GCN counts the edges that lead to a node. Some layers count those that leave it, which are among
    its neighbours' if the graph is undirected.
    """
    layers = [each for each in model.modules() if _passes_messages(each)]
    others = [each for each in layers if type(each).__name__ not in _LOCAL]
    if any(is_from(each, "dgl") or type(each).__name__ == "ChebConv" for each in others):
        return 2
    return int(bool(others) or not layers)


def may_trim(model: torch.nn.Module, hops: int) -> bool:
    """Whether a stock model gives the seeds the same rows if it computes only those they need."""
    kind = type(model).__name__
    stock = is_from(model, "torch_geometric") and kind in ("GraphSAGE", "GAT", "GIN")
    mixes_rows = any("Norm" in type(each).__name__ for each in model.modules())
    jumps = getattr(model, "jk_mode", None) is not None
    return stock and not mixes_rows and not jumps and getattr(model, "num_layers", 0) == hops


def refuse_cached_edges(model: torch.nn.Module) -> None:
    for name, each in model.named_modules():
        if is_from(each, "torch_geometric") and getattr(each, "cached", False):
            raise InputError(f"{name} has cached=True, and would use one batch's edges for all")
