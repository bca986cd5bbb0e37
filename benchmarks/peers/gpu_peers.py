"""One job in Python for gpu_jobs.py: PyTorch Geometric's, or that of mqgnn.Trainer.

The peer's job is the cheaper one: it never validates, and tests on a sample of neighbours.
"""

import argparse
import importlib.util
import json
import os
import time
from pathlib import Path
from typing import Any

import numpy as np
import torch

import mqgnn

HEADS, BATCH, DROPOUT = 4, 1024, 0.5


def describe_machine(options: argparse.Namespace) -> dict[str, Any]:
    gpu = torch.cuda.get_device_name() if options.device == "cuda" else "No GPU"
    cores = len(os.sched_getaffinity(0))
    name = f"{gpu}, {cores} cores, PyTorch {torch.__version__}"
    return {"name": name, "has_peer": importlib.util.find_spec("torch_geometric") is not None}


def widths_of(graph: mqgnn.Graph, options: argparse.Namespace) -> tuple[int, int, int, int]:
    return graph.num_features, options.hidden, len(options.fanout), graph.num_classes


def run_trainer(options: argparse.Namespace) -> dict[str, Any]:
    graph = mqgnn.Graph(options.dataset)
    widths = widths_of(graph, options)
    sage = options.model == "sage"
    model = mqgnn.nn.GraphSAGE(*widths, DROPOUT) if sage else mqgnn.nn.GAT(*widths, DROPOUT, HEADS)
    drawing = {"fanout": options.fanout, "eval_fanout": options.fanout}
    trainer = mqgnn.Trainer(model, graph, device=options.device, lr=options.lr, **drawing)
    return trainer.fit(options.epochs)


def geometric_model(name: str, widths: tuple[int, int, int, int]) -> torch.nn.Module:
    from torch_geometric import nn

    class Transformer(nn.models.GraphSAGE):  # type: ignore[misc]
        def init_conv(self, inputs: int, outputs: int, **_: Any) -> torch.nn.Module:
            heads = HEADS if outputs == widths[1] else 1
            layer: torch.nn.Module = nn.TransformerConv(inputs, outputs // heads, heads)
            return layer

    kinds: dict[str, tuple[Any, dict[str, Any]]] = {
        "sage": (nn.GraphSAGE, {}),
        "sage-max": (nn.GraphSAGE, {"aggr": "max"}),
        "gcn": (nn.GCN, {}),
        "gin": (nn.GIN, {}),
        "gat": (nn.GAT, {"heads": HEADS}),
        "gatv2": (nn.GAT, {"heads": HEADS, "v2": True}),
        "transformer": (Transformer, {}),
    }
    kind, options = kinds[name]
    model: torch.nn.Module = kind(*widths, dropout=DROPOUT, **options)
    return model


def geometric_loaders(graph: mqgnn.Graph, options: argparse.Namespace) -> tuple[str, list[Any]]:
    """For training and for the test. Without pyg-lib it has no sampler that counts hops."""
    import torch_geometric as peer

    splits = ("train", "test")
    if not peer.typing.WITH_PYG_LIB:
        shared = {"batch_size": BATCH, "shuffle": True, "device": options.device}
        return "our loader", [
            mqgnn.Loader(graph, options.fanout, each, **shared) for each in splits
        ]

    def load(name: str) -> torch.Tensor:
        return torch.from_numpy(np.load(options.arrays / f"{name}.npy"))

    edges = peer.utils.to_undirected(load("edge_index").long())
    data = peer.data.Data(load("features"), edges, y=load("labels").long())
    data = data.to(options.device, "x", "y")
    shared = {"batch_size": BATCH, "shuffle": True, "persistent_workers": True}
    shared["num_workers"] = max(len(os.sched_getaffinity(0)) * 3 // 4, 1)
    make = peer.loader.NeighborLoader
    loaders = [
        make(data, options.fanout, input_nodes=load(f"{each}_idx").long(), **shared)
        for each in splits
    ]
    return "`NeighborLoader`", loaders


def run_geometric(options: argparse.Namespace) -> dict[str, Any]:
    graph = mqgnn.Graph(options.dataset, no_verify=True)
    model = geometric_model(options.model, widths_of(graph, options)).to(options.device)
    optimizer = torch.optim.Adam(model.parameters(), options.lr, fused=True)
    loader, (training, test) = geometric_loaders(graph, options)

    def outputs_and_labels(batch: Any) -> tuple[torch.Tensor, torch.Tensor]:
        rows = model(
            batch.x,
            batch.edge_index.to(options.device),
            num_sampled_nodes_per_hop=batch.num_sampled_nodes,
            num_sampled_edges_per_hop=batch.num_sampled_edges,
        )
        return rows[: batch.batch_size], batch.y[: batch.batch_size]

    ends = []
    for _ in range(options.epochs):
        for batch in training:
            optimizer.zero_grad()
            loss = torch.nn.functional.cross_entropy(*outputs_and_labels(batch))
            loss.backward()
            optimizer.step()
        loss.item()  # It waits for the GPU.
        ends.append(time.perf_counter())
    model.eval()
    with torch.no_grad():
        hits = [rows.argmax(1) == labels for rows, labels in map(outputs_and_labels, test)]
    step = (ends[-1] - ends[0]) / (len(ends) - 1) / len(training)
    return {"loader": loader, "step_seconds": step, "test": torch.cat(hits).float().mean().item()}


def main() -> None:
    systems = {"machine": describe_machine, "mqgnn": run_trainer, "pyg": run_geometric}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("arrays", type=Path)
    parser.add_argument("dataset", type=Path)
    parser.add_argument("--system", choices=systems, required=True)
    parser.add_argument("--model", default="sage")
    parser.add_argument("--device", default="cuda")
    parser.add_argument(
        "--fanout", type=lambda text: list(map(int, text.split(","))), required=True
    )
    parser.add_argument("--hidden", type=int, required=True)
    parser.add_argument("--lr", type=float, required=True)
    parser.add_argument("--epochs", type=int, required=True, help="at least 2; the first warms up")
    options = parser.parse_args()
    print(json.dumps(systems[options.system](options)))


if __name__ == "__main__":
    main()
