"""What the runners of the sampling peers share: the job's options, its model's frame and its clock.

A runner prints one line of JSON. With --steps it times training steps; with --epochs it runs a
whole job; and with neither it computes every node's outputs.
"""

import argparse
import json
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import chain, islice, pairwise, repeat
from pathlib import Path
from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn

WARM_UP = 3
HEADS = 8


def parse(*loaders: str) -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("loader", choices=loaders)
    parser.add_argument("arrays", type=Path)
    parser.add_argument("--model", default="sage")
    parser.add_argument("--task", choices=["node", "link"], default="node")
    parser.add_argument(
        "--fanout", type=lambda text: list(map(int, text.split(","))), required=True
    )
    parser.add_argument("--hidden", type=int, default=256)
    parser.add_argument("--lr", type=float, default=0.003)
    parser.add_argument("--steps", type=int)
    parser.add_argument("--epochs", type=int)
    parser.add_argument("--validation", choices=["exact", "sampled"], default="exact")
    parser.add_argument(
        "--at-once", type=int, default=0, help="nodes of exact inference; 0 for all"
    )
    return parser.parse_args()


def load(folder: Path, name: str) -> Tensor:
    return torch.from_numpy(np.load(folder / f"{name}.npy"))


def list_starts(edges: Tensor, nodes: int) -> Tensor:
    """Where each node's neighbours start in `edges[1]`. The edges are sorted and go both ways."""
    return torch.searchsorted(edges[0], torch.arange(nodes + 1))


@dataclass
class Batch:
    features: Tensor
    blocks: Sequence[Any]  # In the library's own form, from the input on.
    rows: list[int]  # That each layer computes.
    targets: Tensor
    pairs: Tensor | None = None  # The rows of each link's two ends.


class Stack(nn.Module):
    """`make` gives a layer for its widths and heads, which takes a block and both sides' rows."""

    def __init__(
        self, args: argparse.Namespace, make: Callable[[int, int, int], nn.Module]
    ) -> None:
        super().__init__()
        inputs = np.load(args.arrays / "features.npy", mmap_mode="r").shape[1]
        links = args.task == "link"
        outputs = args.hidden if links else int(load(args.arrays, "labels").max()) + 1
        sizes = list(pairwise([inputs, *[args.hidden] * (len(args.fanout) - 1), outputs]))
        self.convolutions = nn.ModuleList(make(a, b, HEADS) for a, b in sizes[:-1])
        self.convolutions.append(make(*sizes[-1], HEADS if links else 1))
        normalized = sizes[:-1] if args.model == "sage-norm" else []
        self.skips = nn.ModuleList(
            nn.Identity() if a == b else nn.Linear(a, b, bias=False) for a, b in normalized
        )
        self.norms = nn.ModuleList(nn.LayerNorm(b) for _, b in normalized)

    def layer(self, at: int, block: Any, sources: Tensor, count: int) -> Tensor:
        own = sources[:count]
        rows: Tensor = self.convolutions[at](block, sources, own)
        if at < len(self.norms):
            rows = self.norms[at](rows + self.skips[at](own))
        if at + 1 < len(self.convolutions):
            rows = F.dropout(rows.relu_(), 0.5, self.training)
        return rows

    def forward(self, batch: Batch) -> Tensor:
        rows = batch.features
        for at, (block, count) in enumerate(zip(batch.blocks, batch.rows, strict=True)):
            rows = self.layer(at, block, rows, count)
        if batch.pairs is None:
            return rows
        return (rows.index_select(0, batch.pairs[0]) * rows.index_select(0, batch.pairs[1])).sum(1)


@dataclass
class Peer:
    model: Stack
    batches: Callable[[str], Iterable[Batch]]  # Of a split, once through.
    infer: Callable[[], Tensor]  # Every node's outputs, layer by layer.


def train(
    peer: Peer, optimizer: torch.optim.Optimizer, batches: Iterable[Batch]
) -> Iterator[Batch]:
    peer.model.train()
    for batch in batches:
        loss = F.cross_entropy if batch.pairs is None else F.binary_cross_entropy_with_logits
        optimizer.zero_grad()
        loss(peer.model(batch), batch.targets).backward()
        optimizer.step()
        yield batch


def time_steps(peer: Peer, optimizer: torch.optim.Optimizer, steps: int) -> dict[str, Any]:
    endless = chain.from_iterable(map(peer.batches, repeat("train")))
    done = [
        (time.perf_counter(), batch.rows)
        for batch in islice(train(peer, optimizer, endless), WARM_UP + steps)
    ]
    return {
        "step_seconds": (done[-1][0] - done[WARM_UP - 1][0]) / steps,
        "layer_rows": np.mean([rows for _, rows in done], axis=0).round().tolist(),
    }


def whole_job(peer: Peer, optimizer: torch.optim.Optimizer, args: argparse.Namespace) -> Any:
    """Exact validation gives the test score too. After sampled ones, the last model is scored."""
    labels = load(args.arrays, "labels")
    splits = [load(args.arrays, f"{name}_idx") for name in ("valid", "test")]

    def exact() -> list[float]:
        right = peer.infer().argmax(1) == labels
        return [right[nodes].double().mean().item() for nodes in splits]

    best = [0.0, 0.0]
    for _ in range(args.epochs):
        for _ in train(peer, optimizer, peer.batches("train")):
            pass
        peer.model.eval()
        with torch.inference_mode():
            if args.validation == "exact":
                best = max(best, exact())
            else:
                sum((peer.model(b).argmax(1) == b.targets).sum() for b in peer.batches("valid"))
    with torch.inference_mode():
        return dict(zip(("valid", "test"), best if best[0] else exact(), strict=True))


def report(peer: Peer, args: argparse.Namespace) -> None:
    optimizer = torch.optim.Adam(peer.model.parameters(), lr=args.lr)
    Path("/proc/self/clear_refs").write_text("5")  # The peak of preparing the graph does not count.
    figures = {}
    if args.steps:
        figures = time_steps(peer, optimizer, args.steps)
    elif args.epochs:
        figures = whole_job(peer, optimizer, args)
    else:
        peer.model.eval()
        with torch.inference_mode():
            peer.infer().softmax(1)
    peak = Path("/proc/self/status").read_text().split("VmHWM:")[1].split()[0]
    print(json.dumps(figures | {"peak_mib": int(peak) / 1024}))
