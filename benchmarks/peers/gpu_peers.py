"""Times PyTorch and PyTorch Geometric on the batch that gpu_check timed, and prints both.

The peers get that batch ready on the device, so their step has no sampling in it. Ours has.
"""

import argparse
import importlib.util
import time
import warnings
from collections.abc import Callable
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path

import torch
from torch import Tensor

HEADS = 4
MODELS = ("sage", "gin", "sage-max", "gat", "gatv2", "transformer")  # GCNConv takes no blocks.


@dataclass
class Block:
    offsets: Tensor
    sources: Tensor

    @property
    def rows(self) -> int:
        return len(self.offsets) - 1

    def edge_index(self, loops: bool = False) -> Tensor:
        edges = torch.stack([self.sources, torch.repeat_interleave(self.offsets.diff())])
        own = torch.arange(self.rows if loops else 0, device=edges.device)
        return torch.cat([edges, own.expand(2, -1)], 1)

    def self_and_mean(self, columns: int, own: Tensor) -> Tensor:
        """Two rows per destination, as a COO matrix. `own` is each destination's column."""
        sources, targets = self.edge_index()
        rows = torch.cat([2 * torch.arange(self.rows, device=own.device), 2 * targets + 1])
        weights = torch.cat([torch.ones_like(own), 1 / self.offsets.diff()[targets]])
        places = torch.stack([rows, torch.cat([own, sources])])
        return torch.sparse_coo_tensor(places, weights, (2 * self.rows, columns))


class Batch:
    def __init__(self, folder: Path, device: str) -> None:
        def load(name: str) -> Tensor:
            kind = torch.int64 if name.endswith("i64") else torch.int32
            data = bytearray((folder / name).read_bytes())
            return torch.frombuffer(data, dtype=kind).long().to(device)

        nodes, width, self.hidden, self.classes = map(
            int, (folder / "shape.txt").read_text().split()
        )
        self.table = torch.randn(nodes, width, device=device)
        self.nodes = load("nodes.i64")
        self.blocks = [Block(load(f"offsets-{i}.i64"), load(f"sources-{i}.i32")) for i in range(3)]


def kernels(batch: Batch) -> dict[str, Callable[[], object]]:
    first, second = batch.blocks[:2]
    device = batch.table.device
    in_table = Block(first.offsets, batch.nodes[first.sources])
    forward = in_table.self_and_mean(len(batch.table), batch.nodes[: first.rows]).to_sparse_csr()
    own = torch.arange(second.rows, device=device)
    backward = second.self_and_mean(first.rows, own).t().to_sparse_csr()
    above = torch.randn(2 * second.rows, batch.hidden, device=device)
    return {
        "gathering product": lambda: torch.sparse.mm(forward, batch.table),
        "transposed product": lambda: torch.sparse.mm(backward, above),
    }


def geometric_layer(model: str, inputs: int, outputs: int, hidden: int) -> torch.nn.Module:
    from torch_geometric import nn

    heads = HEADS if outputs == hidden else 1
    linear = torch.nn.Linear
    makers: dict[str, Callable[[], torch.nn.Module]] = {
        "sage": lambda: nn.SAGEConv(inputs, outputs),
        "gin": lambda: nn.GINConv(
            torch.nn.Sequential(linear(inputs, hidden), torch.nn.ReLU(), linear(hidden, outputs))
        ),
        "sage-max": lambda: nn.SAGEConv(inputs, outputs, "max"),
        "gat": lambda: nn.GATConv(inputs, outputs // heads, heads, add_self_loops=False),
        "gatv2": lambda: nn.GATv2Conv(inputs, outputs // heads, heads, add_self_loops=False),
        "transformer": lambda: nn.TransformerConv(inputs, outputs // heads, heads),
    }
    return makers[model]()


def geometric_step(batch: Batch, model: str) -> Callable[[], object]:
    device = batch.table.device
    distinct, places = batch.nodes.unique(return_inverse=True)
    edges = [block.edge_index(loops=model in ("gat", "gatv2")) for block in batch.blocks]
    edges[0][0] = places[edges[0][0]]
    own = places[: batch.blocks[0].rows]
    widths = [batch.table.shape[1], batch.hidden, batch.hidden, batch.classes]
    layers = torch.nn.ModuleList(
        geometric_layer(model, *sizes, batch.hidden) for sizes in pairwise(widths)
    ).to(device)
    optimizer = torch.optim.Adam(layers.parameters(), fused=True)
    labels = torch.randint(batch.classes, (batch.blocks[-1].rows,), device=device)

    def step() -> None:
        x = batch.table[distinct]
        x = layers[0]((x, x[own]), edges[0])
        for i in (1, 2):
            x = torch.dropout(x.relu(), 0.5, True)
            x = layers[i]((x, x[: batch.blocks[i].rows]), edges[i])
        optimizer.zero_grad()
        torch.nn.functional.cross_entropy(x, labels).backward()
        optimizer.step()

    return step


def milliseconds(work: Callable[[], object], device: str, repeats: int) -> float:
    def run() -> float:
        for _ in range(repeats):
            work()
        if device == "cuda":
            torch.cuda.synchronize()
        return time.perf_counter()

    warmed = run()
    return 1000 * (run() - warmed) / repeats


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--device", default="cuda")
    parser.add_argument("--repeats", type=int, default=20)
    options = parser.parse_args()
    warnings.filterwarnings("ignore", message="Sparse")

    batch = Batch(options.folder, options.device)
    lines = (options.folder / "timings.tsv").read_text().splitlines()
    ours = dict(line.split("\t") for line in lines)

    def compare(name: str, work: Callable[[], object], peer: str) -> None:
        if name in ours:
            mine, theirs = float(ours[name]), milliseconds(work, options.device, options.repeats)
            print(f"{name:20}{mine:10.3f}{theirs:10.3f}{theirs / mine:8.2f}  {peer}", flush=True)

    print(f"\n{'':20}{'mqgnn ms':>10}{'peer ms':>10}{'ratio':>8}")
    for name, work in kernels(batch).items():
        compare(name, work, "torch.sparse.mm")
    if not importlib.util.find_spec("torch_geometric"):
        print("PyTorch Geometric is not installed, so its steps are not timed")
        return
    for model in MODELS:
        step = geometric_step(batch, model)
        for name, precision in (("fp32", "highest"), ("tf32", "high")):
            torch.set_float32_matmul_precision(precision)
            compare(f"{model}, {name}", step, "PyTorch Geometric, without sampling")


if __name__ == "__main__":
    main()
