"""Labels of events with PyTorch Geometric's temporal loader, on pyg-lib's sampler.

    temporal_peer LOG.npz FANOUT

The model is like ours: GraphSAGE that also gets the mean of each node's events, with their amounts,
labels, directions and ages, and an MLP on the pair. Its layers are trimmed, and use sparse
products. It is spared our look-up of the pair's own past.
"""

import json
import statistics
import sys
import time
from itertools import accumulate, islice, pairwise
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch_geometric import EdgeIndex
from torch_geometric.data import Data
from torch_geometric.loader import LinkNeighborLoader
from torch_geometric.nn import SAGEConv
from torch_geometric.utils import segment

HIDDEN = 128
AGES = 8
EVENT_WIDTH = 3 + AGES
STEPS = 43
WARM_UP = 3


class Model(nn.Module):
    def __init__(self, features: int, layers: int) -> None:
        super().__init__()
        widths = [features] + [HIDDEN] * (layers - 1)
        self.layers = nn.ModuleList(SAGEConv(width, HIDDEN) for width in widths)
        self.events = nn.ModuleList(nn.Linear(EVENT_WIDTH, HIDDEN, bias=False) for _ in widths)
        hidden = [
            nn.Linear(3 * HIDDEN + 1, HIDDEN),
            nn.ReLU(),
            nn.Linear(HIDDEN, HIDDEN),
            nn.ReLU(),
        ]
        self.head = nn.Sequential(*hidden, nn.Linear(HIDDEN, 2))
        self.frequencies = torch.logspace(0, -7, AGES)

    def forward(self, batch: Any, amounts: Tensor) -> Any:
        rows = list(accumulate(batch.num_sampled_nodes))[-2::-1]
        ends = list(accumulate(batch.num_sampled_edges))[::-1]
        targets = batch.edge_index[1]
        ages = (batch.edge_label_time[batch.batch[targets]] - batch.edge_time).float()
        events = torch.cat([batch.edge_attr, (ages[:, None] * self.frequencies).cos()], 1)
        starts = torch.searchsorted(targets, torch.arange(rows[0] + 1))
        means, x = segment(events, starts, "mean"), batch.x
        for layer, linear, count, end in zip(self.layers, self.events, rows, ends, strict=True):
            edges = batch.edge_index[:, :end].contiguous()
            edges = EdgeIndex(edges, sparse_size=(len(x), count), sort_order="col")
            x = (layer((x, x[:count]), edges) + linear(means[:count])).relu()
            x = nn.functional.dropout(x, 0.1) if count > rows[-1] else x
        source, target = x[batch.edge_label_index]
        return self.head(torch.cat([source, target, source * target, amounts[:, None]], 1))


def graph_of(log: Any) -> Data:
    """With reverses, and sorted as the sampler needs it: by target, and then by time."""
    sources, targets = (
        np.stack([log[one], log[other]], 1).ravel()
        for one, other in pairwise(["source", "target", "source"])
    )
    order = np.argsort(targets, kind="stable")
    columns = [log["amount"][order // 2], log["fraud"][order // 2], order % 2]
    return Data(
        x=torch.from_numpy(np.ascontiguousarray(log["features"])),
        edge_index=torch.from_numpy(np.stack([sources[order], targets[order]])),
        edge_time=torch.from_numpy(log["time"][order // 2]),
        edge_attr=torch.from_numpy(np.stack(columns, 1, dtype=np.float32)),
    )


def main() -> None:
    log, fanout = dict(np.load(sys.argv[1])), [2 * int(n) for n in sys.argv[2].split(",")]
    trained = {name: torch.from_numpy(each[: len(each) * 7 // 10]) for name, each in log.items()}
    loader = LinkNeighborLoader(
        graph_of(log),
        fanout,
        torch.stack([trained["source"], trained["target"]]),
        trained["fraud"].long(),
        trained["time"] - 1,
        time_attr="edge_time",
        temporal_strategy="last",
        is_sorted=True,
        batch_size=1024,
        shuffle=True,
    )
    model = Model(log["features"].shape[1], len(fanout))
    optimizer, ends = torch.optim.Adam(model.parameters(), 0.002), []
    for batch in islice(loader, STEPS):
        outputs = model(batch, trained["amount"][batch.input_id])
        optimizer.zero_grad()
        nn.functional.cross_entropy(outputs, batch.edge_label).backward()
        optimizer.step()
        ends.append(time.perf_counter())
    steps = [end - start for start, end in pairwise(ends[WARM_UP - 1 :])]
    print(json.dumps({"step_seconds": statistics.mean(steps), "edges": batch.num_edges}))


if __name__ == "__main__":
    main()
