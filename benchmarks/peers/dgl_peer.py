"""DGL's layers, fed by GraphBolt or by the older DataLoader. job.py has the options."""

import argparse
from collections.abc import Iterator
from functools import partial
from typing import Any

import dgl
import dgl.function as fn
import dgl.graphbolt as gb
import torch
from torch import Tensor, nn

from benchmarks.graphs import RELATIONS
from benchmarks.peers.job import Batch, Peer, Stack, list_starts, load, parse, report

BATCH = 1024


class Stock(nn.Module):
    def __init__(self, layer: nn.Module) -> None:
        super().__init__()
        self.layer = layer

    def forward(self, block: Any, sources: Tensor, own: Tensor) -> Any:
        return self.layer(block, (sources, own)).flatten(1)


class Transformer(nn.Module):
    """PyTorch Geometric's TransformerConv, which DGL lacks, on DGL's sparse kernels."""

    def __init__(self, inputs: int, outputs: int, heads: int) -> None:
        super().__init__()
        self.query, self.key, self.value, self.skip = (nn.Linear(inputs, outputs) for _ in range(4))
        self.by_head = (-1, heads, outputs // heads)

    def forward(self, block: Any, sources: Tensor, own: Tensor) -> Any:
        keys, queries = self.key(sources).view(self.by_head), self.query(own).view(self.by_head)
        scores = dgl.ops.u_dot_v(block, keys, queries) / self.by_head[2] ** 0.5
        shares = dgl.ops.edge_softmax(block, scores)
        mixed = dgl.ops.u_mul_e_sum(block, self.value(sources).view(self.by_head), shares)
        return mixed.flatten(1) + self.skip(own)


class Relational(nn.Module):
    """R-GCN as one product of all means, which is several times as fast as DGL's RelGraphConv."""

    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__()
        self.all = nn.Linear((RELATIONS + 1) * inputs, outputs)

    def forward(self, block: Any, sources: Tensor, own: Tensor) -> Any:
        with block.local_scope():
            block.srcdata["x"] = sources
            for name in block.etypes:
                block.update_all(fn.copy_u("x", "m"), fn.mean("m", name), etype=name)
            return self.all(torch.cat([own, *(block.dstdata[name] for name in block.etypes)], 1))


def make_layer(args: argparse.Namespace, inputs: int, outputs: int, heads: int) -> nn.Module:
    if args.model == "transformer":
        return Transformer(inputs, outputs, heads)
    if args.model == "rgcn":
        return Relational(inputs, outputs)
    if args.model == "gat":
        return Stock(dgl.nn.GATConv(inputs, outputs // heads, heads, allow_zero_in_degree=True))
    if args.model == "gin":
        inner = [nn.Linear(inputs, args.hidden), nn.ReLU(True), nn.Linear(args.hidden, outputs)]
        return Stock(dgl.nn.GINConv(nn.Sequential(*inner)))
    return Stock(dgl.nn.SAGEConv(inputs, outputs, "mean"))


class Graph:
    def __init__(self, args: argparse.Namespace) -> None:
        self.args, self.typed = args, args.model == "rgcn"
        self.features, self.labels = load(args.arrays, "features"), load(args.arrays, "labels")
        self.nodes = len(self.labels)
        if self.typed:
            edges = {
                ("n", f"r{each}", "n"): tuple(load(args.arrays, f"r{each}"))
                for each in range(RELATIONS)
            }
            self.sampled = gb.from_dglgraph(dgl.heterograph(edges, {"n": self.nodes}))
            return
        pairs = load(args.arrays, "edge_index")
        starts, sources = list_starts(pairs, self.nodes).int(), pairs[1].int()
        self.links = pairs[:, pairs[0] < pairs[1]].T.int() if args.task == "link" else None
        self.sampled = gb.fused_csc_sampling_graph(starts, sources)
        self.lists = ("csc", (starts, sources, torch.tensor([], dtype=torch.int32)))

    def whole(self) -> Any:
        return dgl.graph(self.lists, num_nodes=self.nodes)

    def batch(self, inputs: Tensor, blocks: list[Any], targets: Tensor, pairs: Any = None) -> Batch:
        rows = [block.num_dst_nodes() for block in blocks]
        return Batch(self.features.index_select(0, inputs), blocks, rows, targets, pairs)

    def by_graphbolt(self, split: str) -> Iterator[Batch]:
        seeds = load(self.args.arrays, f"{split}_idx").to(self.sampled.indices.dtype)
        items = gb.ItemSet(seeds, names="seeds")
        fanouts = [torch.tensor([n] * (RELATIONS if self.typed else 1)) for n in self.args.fanout]
        pipe = gb.ItemSampler(
            gb.ItemSetDict({"n": items}) if self.typed else items, BATCH, shuffle=True
        )
        for some in gb.DataLoader(pipe.sample_neighbor(self.sampled, fanouts[::-1])):
            inputs, seeds = (x["n"] if self.typed else x for x in (some.input_nodes, some.seeds))
            yield self.batch(inputs, some.blocks, self.labels[seeds])

    def of_links(self, _: str) -> Iterator[Batch]:
        pipe = gb.ItemSampler(gb.ItemSet(self.links, names="seeds"), BATCH, shuffle=True)
        pipe = pipe.sample_uniform_negative(self.sampled, 1)
        pipe = pipe.sample_neighbor(self.sampled, self.args.fanout[::-1])
        pipe = pipe.transform(partial(gb.exclude_seed_edges, include_reverse_edges=True))
        for some in gb.DataLoader(pipe):
            yield self.batch(
                some.input_nodes, some.blocks, some.labels.float(), some.compacted_seeds.T
            )

    def by_dataloader(self, split: str) -> Iterator[Batch]:
        seeds = load(self.args.arrays, f"{split}_idx").int()
        sampler = dgl.dataloading.NeighborSampler(self.args.fanout[::-1], fused=False)
        loader = dgl.dataloading.DataLoader(
            self.whole(), seeds, sampler, batch_size=BATCH, shuffle=True
        )
        for inputs, outputs, blocks in loader:
            yield self.batch(inputs, blocks, self.labels[outputs])

    def infer(self, model: Stack) -> Tensor:
        rows, everyone = self.features, gb.ItemSet(torch.arange(self.nodes).int(), names="seeds")
        for at in range(len(self.args.fanout)):
            if not self.args.at_once:
                rows = model.layer(at, self.whole(), rows, self.nodes)
                continue
            pipe = gb.ItemSampler(everyone, self.args.at_once).sample_neighbor(self.sampled, [-1])
            rows = torch.cat(
                [
                    model.layer(at, b.blocks[0], rows.index_select(0, b.input_nodes), len(b.seeds))
                    for b in gb.DataLoader(pipe)
                ]
            )
        return rows


def main() -> None:
    args = parse("graphbolt", "dgl")
    graph = Graph(args)
    model = Stack(args, partial(make_layer, args))
    batches = graph.by_graphbolt if args.loader == "graphbolt" else graph.by_dataloader
    infer = partial(graph.infer, model)
    report(Peer(model, graph.of_links if args.task == "link" else batches, infer), args)


if __name__ == "__main__":
    main()
