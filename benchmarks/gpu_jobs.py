"""Times whole jobs on a GPU, and the same jobs on the CPU of its machine.

Usage: scripts/env python benchmarks/gpu_jobs.py FOLDER, after `scripts/build --cuda`. The folder
keeps the graph, which has the size of ogbn-products.
"""

import argparse
import json
import subprocess
import sys
import time
from pathlib import Path
from typing import Any

MODEL = ["--fanout", "15,10,5", "--hidden", 256, "--lr", 0.003]


def mqgnn(*words: object) -> dict[str, Any]:
    """A command's figures, and its wall time."""
    start = time.perf_counter()
    line = ["mqgnn", *map(str, words), "--json", "--overwrite"]
    done = subprocess.run(line, capture_output=True, text=True, check=False)
    if done.returncode != 0:
        sys.exit(done.stderr)
    figures: dict[str, Any] = json.loads(done.stdout)
    return figures | {"wall_seconds": time.perf_counter() - start}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--nodes", type=int, default=2_449_029)
    parser.add_argument("--epochs", type=int, default=10)
    parser.add_argument("--models", nargs="+", default=["sage", "gat"])
    parser.add_argument("--devices", nargs="+", default=["cuda", "cpu"])
    options = parser.parse_args()
    arrays, run = options.folder / "arrays", options.folder / "run"
    dataset = options.folder / f"dataset-{options.nodes}"
    if not dataset.exists():
        options.folder.mkdir(parents=True, exist_ok=True)
        mqgnn("generate", "--shape", "products-like", "--nodes", options.nodes, "-o", arrays)
        mqgnn("partition", arrays, "--parts", 1, "-o", dataset)

    print("| Model | Device | Step, ms | Job, s | Test accuracy | `predict`, s |")
    print("|---|---|---|---|---|---|")
    for model in options.models:
        for device in options.devices:
            training = ["--model", model, *MODEL, "--epochs", options.epochs, "--device", device]
            job = mqgnn("train", dataset, "-o", run, *training)
            predict = mqgnn("predict", run, dataset, "-o", run / "all.npy", "--device", device)
            cells = [f"`{model}`", device, f"{1000 * job['step_seconds']:.2f}"]
            cells += [f"{job['wall_seconds']:.1f}", f"{job['test']:.4f}"]
            print("|", " | ".join([*cells, f"{predict['wall_seconds']:.1f}"]), "|", flush=True)


if __name__ == "__main__":
    main()
