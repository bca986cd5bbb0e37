"""Times one loader or training loop of the Python package, or its like in PyTorch Geometric.

Usage: python python_loops.py LOOP ARRAYS DATASET. It prints the seconds per step as JSON.
"""

import json
import sys
import time
from collections.abc import Callable, Iterable
from itertools import islice, pairwise
from pathlib import Path
from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor
from torch_geometric.data import Data
from torch_geometric.loader import NeighborLoader
from torch_geometric.nn import GraphSAGE

import mqgnn

FANOUT, HIDDEN, BATCH, DROPOUT, RATE, WARM_UP = [15, 10, 5], 256, 1024, 0.5, 0.003, 3


class Plain(torch.nn.Module):
    """A model as users write them, which computes every row in every layer."""

    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__()
        self.stock = GraphSAGE(inputs, HIDDEN, len(FANOUT), outputs, DROPOUT)

    def forward(self, x: Tensor, edge_index: Tensor) -> Any:
        return self.stock(x, edge_index)


class Composed(torch.nn.Module):
    """A user's model of our layers."""

    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__()
        widths = pairwise([inputs, *[HIDDEN] * (len(FANOUT) - 1), outputs])
        self.convs = torch.nn.ModuleList(mqgnn.nn.SAGEConv(*pair) for pair in widths)

    def forward(self, blocks: list[mqgnn.Block], x: Tensor) -> Tensor:
        for conv, block in zip(self.convs, blocks, strict=True):
            hidden = block is not blocks[-1]
            x = conv(x, block, relu=hidden, dropout=DROPOUT * hidden)
        return x


def timed(batches: Iterable[Any], use: Callable[[Any], None], steps: int) -> dict[str, float]:
    stream, nodes = iter(batches), 0
    for batch in islice(stream, WARM_UP):
        use(batch)
    start = time.perf_counter()
    for batch in islice(stream, steps):
        use(batch)
        nodes += len(batch.x)
    return {"step_seconds": (time.perf_counter() - start) / steps, "nodes": nodes / steps}


def peer(loop: str, arrays: Path) -> dict[str, float]:
    x, edges, y, train = (
        torch.from_numpy(np.load(arrays / f"{name}.npy"))
        for name in ("features", "edge_index", "labels", "train_idx")
    )
    workers = int(loop[-1]) if loop.startswith("loader") else 0
    options = {"batch_size": BATCH, "shuffle": True, "num_workers": workers}
    loader = NeighborLoader(Data(x, edges, y=y), FANOUT, train, **options)
    if loop.startswith("loader"):
        return timed(loader, lambda _: None, 40)
    model = GraphSAGE(x.shape[1], HIDDEN, len(FANOUT), int(y.max()) + 1, DROPOUT)
    optimizer = torch.optim.Adam(model.parameters(), RATE)

    def step(batch: Any) -> None:
        hops = {
            f"num_sampled_{what}_per_hop": batch[f"num_sampled_{what}"]
            for what in (("nodes", "edges") if loop == "trimmed" else ())
        }
        optimizer.zero_grad()
        out = model(batch.x, batch.edge_index, **hops)[: batch.batch_size]
        F.cross_entropy(out, batch.y[: batch.batch_size]).backward()
        optimizer.step()

    return timed(loader, step, 4)


def ours(loop: str, dataset: Path) -> dict[str, float]:
    graph = mqgnn.Graph(dataset)
    if loop == "loader":
        loader = mqgnn.Loader(graph, FANOUT, "train", batch_size=BATCH, shuffle=True)
        return timed(loader, lambda _: None, 40)
    inputs, outputs = graph.num_features, graph.num_classes
    model, steps = {
        "plain": (Plain(inputs, outputs), 4),
        "stock": (GraphSAGE(inputs, HIDDEN, len(FANOUT), outputs, DROPOUT), 4),
        "fused": (mqgnn.nn.GraphSAGE(inputs, HIDDEN, len(FANOUT), outputs, DROPOUT), 40),
        "composed": (Composed(inputs, outputs), 40),
    }[loop]
    in_place = True if loop == "composed" else None
    trainer = mqgnn.Trainer(
        model, graph, fanout=FANOUT, batch_size=BATCH, lr=RATE, in_place=in_place
    )
    return {"step_seconds": trainer.fit(steps=WARM_UP + steps, no_eval=True)["step_seconds"]}


if __name__ == "__main__":
    system, _, name = sys.argv[1].partition("-")
    figures = peer(name, Path(sys.argv[2])) if system == "pyg" else ours(name, Path(sys.argv[3]))
    peak = int(Path("/proc/self/status").read_text().split("VmHWM:")[1].split()[0]) // 1024
    print(json.dumps(figures | {"peak_mib": peak}))
