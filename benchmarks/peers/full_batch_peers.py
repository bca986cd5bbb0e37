"""Times a peer's full-batch GCN epoch on a folder of arrays, and prints the figures as JSON.

Usage: python full_batch_peers.py dgl|pyg ARRAYS LAYERS HIDDEN STEPS. The edges must already have
both directions and no loops. Each peer gets its sparse product, and normalises the graph only once.
"""

import json
import resource
import sys
import time
from collections.abc import Callable
from itertools import pairwise
from pathlib import Path

import numpy as np
import torch
from torch import Tensor, nn

WARM_UP = 3
Layers = tuple[list[nn.Module], Callable[[nn.Module, Tensor], Tensor]]


def dgl_layers(edges: Tensor, nodes: int, widths: list[int]) -> Layers:
    import dgl

    graph = dgl.add_self_loop(dgl.graph(tuple(edges), num_nodes=nodes)).int()
    graph.create_formats_()
    layers = [dgl.nn.GraphConv(a, b, allow_zero_in_degree=True) for a, b in pairwise(widths)]
    return layers, lambda layer, rows: layer(graph, rows)


def pyg_layers(edges: Tensor, nodes: int, widths: list[int]) -> Layers:
    from torch_geometric.nn import GCNConv
    from torch_geometric.utils import to_torch_csr_tensor

    matrix = to_torch_csr_tensor(edges.flip(0), size=nodes)
    layers = [GCNConv(a, b, cached=True) for a, b in pairwise(widths)]
    return layers, lambda layer, rows: layer(rows, matrix)


def main() -> None:
    folder, (depth, hidden, steps) = Path(sys.argv[2]), map(int, sys.argv[3:6])
    edges, features, labels, train = (
        torch.from_numpy(np.load(folder / f"{name}.npy"))
        for name in ("edge_index", "features", "labels", "train_idx")
    )
    widths = [features.shape[1], *[hidden] * (depth - 1), int(labels.max()) + 1]
    make = dgl_layers if sys.argv[1] == "dgl" else pyg_layers
    layers, apply = make(edges, len(labels), widths)
    optimizer = torch.optim.Adam(nn.ModuleList(layers).parameters(), lr=0.003)
    ends = []
    for _ in range(WARM_UP + steps):
        rows = features
        for layer in layers[:-1]:
            rows = nn.functional.dropout(apply(layer, rows).relu_(), 0.5)
        optimizer.zero_grad()
        nn.functional.cross_entropy(apply(layers[-1], rows)[train], labels[train]).backward()
        optimizer.step()
        ends.append(time.perf_counter())
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
    print(json.dumps({"step_seconds": (ends[-1] - ends[WARM_UP - 1]) / steps, "peak_mib": peak}))


main()
