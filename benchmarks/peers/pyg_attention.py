"""Times PyTorch Geometric's GAT step on a folder of arrays, and prints the figures as JSON.

Usage: python pyg_attention.py ARRAYS FANOUT HIDDEN HEADS STEPS. Batches come from NeighborLoader,
and each layer is trimmed to the rows and edges that it needs.
"""

import json
import sys
import time
from itertools import islice
from pathlib import Path

import numpy as np
import torch
from torch import Tensor
from torch_geometric.data import Data
from torch_geometric.loader import NeighborLoader
from torch_geometric.nn import GATConv
from torch_geometric.utils import remove_self_loops, to_undirected

WARM_UP = 3


def main() -> None:
    folder, fanout = Path(sys.argv[1]), [int(count) for count in sys.argv[2].split(",")]
    hidden, heads, steps = map(int, sys.argv[3:6])

    def load(name: str) -> Tensor:
        return torch.from_numpy(np.load(folder / f"{name}.npy"))

    edges = to_undirected(remove_self_loops(load("edge_index").long())[0]).flip(0)
    data = Data(x=load("features"), y=load("labels"), edge_index=edges)
    loader = NeighborLoader(
        data, fanout, load("train_idx"), batch_size=1024, shuffle=True, is_sorted=True
    )
    widths = [data.x.shape[1], *[hidden] * (len(fanout) - 1)]
    layers = torch.nn.ModuleList(GATConv(width, hidden // heads, heads) for width in widths[:-1])
    layers.append(GATConv(widths[-1], int(data.y.max()) + 1))
    optimizer = torch.optim.Adam(layers.parameters(), lr=0.003)
    Path("/proc/self/clear_refs").write_text("5")  # The peak of preparing the graph does not count.
    ends = []
    for batch in islice(loader, WARM_UP + steps):
        counts = np.cumsum(batch.num_sampled_nodes).tolist()[::-1][1:]
        edge_counts = np.cumsum(batch.num_sampled_edges).tolist()[::-1]
        rows = batch.x
        for layer, count, edge_count in zip(layers, counts, edge_counts, strict=True):
            rows = layer((rows, rows[:count]), batch.edge_index[:, :edge_count])
            if layer is not layers[-1]:
                rows = torch.nn.functional.dropout(rows.relu(), 0.5)
        optimizer.zero_grad()
        torch.nn.functional.cross_entropy(rows, batch.y[: batch.batch_size]).backward()
        optimizer.step()
        ends.append(time.perf_counter())
    peak = Path("/proc/self/status").read_text().split("VmHWM:")[1].split()[0]
    seconds = (ends[-1] - ends[WARM_UP - 1]) / steps
    print(json.dumps({"step_seconds": seconds, "peak_mib": int(peak) / 1024, "layer_rows": counts}))


main()
