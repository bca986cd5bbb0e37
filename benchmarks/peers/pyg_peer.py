"""PyTorch Geometric on pyg-lib's sampler, with trimmed layers and sparse products.

job.py has the options. Its loader cannot hide a batch's own links, so it has less to do.
"""

import argparse
from collections.abc import Iterator
from functools import partial
from itertools import accumulate
from typing import Any

import torch
from torch import Tensor, nn
from torch_geometric import EdgeIndex
from torch_geometric.data import Data
from torch_geometric.loader import LinkNeighborLoader, NeighborLoader
from torch_geometric.nn import GATConv, GINConv, SAGEConv, TransformerConv

from benchmarks.peers.job import Batch, Peer, Stack, load, parse, report


class Stock(nn.Module):
    def __init__(self, args: argparse.Namespace, inputs: int, outputs: int, heads: int) -> None:
        super().__init__()
        self.attends = args.model in ("gat", "transformer")
        if self.attends:
            kind = GATConv if args.model == "gat" else TransformerConv
            self.layer = kind(inputs, outputs // heads, heads)
        elif args.model == "gin":
            inner = [nn.Linear(inputs, args.hidden), nn.ReLU(True), nn.Linear(args.hidden, outputs)]
            self.layer = GINConv(nn.Sequential(*inner))
        else:
            self.layer = SAGEConv(inputs, outputs)

    def forward(self, edges: Tensor, sources: Tensor, own: Tensor) -> Any:
        if not self.attends:
            edges = EdgeIndex(
                edges.contiguous(), sparse_size=(len(sources), len(own)), sort_order="col"
            )
        return self.layer((sources, own), edges)


def batches(args: argparse.Namespace, data: Data, split: str) -> Iterator[Batch]:
    common = {"batch_size": 1024, "shuffle": True, "is_sorted": True}
    if args.task == "link":
        links = data.edge_index[:, data.edge_index[0] < data.edge_index[1]].contiguous()
        loader = LinkNeighborLoader(data, args.fanout, links, neg_sampling="triplet", **common)
    else:
        loader = NeighborLoader(data, args.fanout, load(args.arrays, f"{split}_idx"), **common)
    for some in loader:
        rows = list(accumulate(some.num_sampled_nodes))[-2::-1]
        blocks = [some.edge_index[:, :end] for end in accumulate(some.num_sampled_edges)][::-1]
        if args.task == "link":
            others = torch.cat([some.dst_pos_index, some.dst_neg_index.flatten()])
            real = (torch.arange(len(others)) < len(some.src_index)).float()
            yield Batch(some.x, blocks, rows, real, torch.stack([some.src_index.repeat(2), others]))
        else:
            yield Batch(some.x, blocks, rows, some.y[: rows[-1]])


def main() -> None:
    args = parse("pyg")
    features, labels, edges = (load(args.arrays, n) for n in ("features", "labels", "edge_index"))
    data = Data(x=features, y=labels, edge_index=edges.flip(0).contiguous())
    del edges
    model = Stack(args, partial(Stock, args))

    def infer() -> Tensor:
        rows = features
        for at in range(len(args.fanout)):
            rows = model.layer(at, data.edge_index, rows, len(labels))
        return rows

    report(Peer(model, partial(batches, args, data), infer), args)


if __name__ == "__main__":
    main()
