"""Times steps and whole jobs on a GPU beside PyTorch Geometric, and prints a table in Markdown.

The graph has the widths and the mean degree of ogbn-products. `scripts/gpu-check` runs this.
"""

import argparse
import json
import subprocess
import sys
import time
from pathlib import Path
from typing import Any

MODELS = ("sage", "gat", "gcn", "gin", "sage-max", "gatv2", "transformer")
FANOUT, HIDDEN, EPOCHS = "15,10,5", 256, 5
SCRIPT = Path(__file__).parent / "peers/gpu_peers.py"


class Timer:
    """Runs programs until its time is up. One that fails does not stop the others."""

    def __init__(self, seconds: float) -> None:
        self._end = time.monotonic() + seconds
        self.failures: list[str] = []

    def figures(self, *words: object) -> dict[str, Any]:
        """What a program prints as JSON, and its wall time. Nothing if it fails."""
        line, start = list(map(str, words)), time.monotonic()
        try:
            done = subprocess.run(
                line, capture_output=True, text=True, check=True, timeout=self._end - start
            )
        except subprocess.TimeoutExpired:
            self.failures.append(f"no time was left for {' '.join(line)}")
            return {}
        except subprocess.CalledProcessError as error:
            self.failures.append(f"{' '.join(line)}\n{error.stderr}")
            return {}
        figures: dict[str, Any] = json.loads(done.stdout.splitlines()[-1])
        return figures | {"wall_seconds": time.monotonic() - start}

    def mqgnn(self, *words: object) -> dict[str, Any]:
        return self.figures("mqgnn", *words, "--json", "--overwrite")


def print_row(model: str, system: str, job: dict[str, Any], predict: dict[str, Any]) -> None:
    def cell(figures: dict[str, Any], key: str, form: str, scale: float = 1) -> str:
        return format(scale * figures[key], form) if key in figures else ""

    cells = [f"`{model}`", system if job else f"{system} (failed)"]
    cells += [cell(job, "step_seconds", ".2f", 1000), cell(job, "compute_busy", ".0%")]
    cells += [cell(job, "wall_seconds", ".1f"), cell(job, "test", ".4f")]
    print("|", " | ".join([*cells, cell(predict, "wall_seconds", ".1f")]), "|", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="for the graph and the runs")
    parser.add_argument("--nodes", type=int, default=2_449_029)
    parser.add_argument("--seconds", type=float, default=3600, help="for all of it")
    parser.add_argument("--peer-device", default="cuda", help="that of the scripts in Python")
    options = parser.parse_args()
    timer = Timer(options.seconds)
    arrays, dataset, run = (options.folder / name for name in ("arrays", "dataset", "run"))
    options.folder.mkdir(parents=True, exist_ok=True)
    timer.mqgnn("generate", "--shape", "products-like", "--nodes", options.nodes, "-o", arrays)
    timer.mqgnn("partition", arrays, "--parts", 1, "-o", dataset)
    job = ["--fanout", FANOUT, "--hidden", HIDDEN, "--lr", 0.003, "--epochs", EPOCHS]
    script = [sys.executable, SCRIPT, arrays, dataset, *job, "--device", options.peer_device]
    machine = timer.figures(*script, "--system", "machine")
    print(
        f"{machine.get('name', 'An unknown machine')}. {options.nodes:,} nodes, fan-outs", end=" "
    )
    print(f"{FANOUT}, {HIDDEN} hidden units, {EPOCHS} epochs, float32.\n")
    print("| Model | System | Step, ms | Computing | Job, s | Test accuracy | `predict`, s |")
    print("|---|---|---|---|---|---|---|")
    for model in MODELS:
        for device in ("cuda", "cpu") if model == "sage" else ("cuda",):
            ours = timer.mqgnn(
                "train", dataset, "-o", run, "--model", model, *job, "--device", device
            )
            asked = ["predict", run, dataset, "-o", run / "all.npy", "--device", device]
            predict = timer.mqgnn(*asked) if ours and model in MODELS[:2] else {}
            print_row(model, f"`mqgnn train --device {device}`", ours, predict)
        if model in MODELS[:2]:
            figures = timer.figures(*script, "--model", model, "--system", "mqgnn")
            print_row(model, "`mqgnn.Trainer`", figures, {})
        if machine.get("has_peer"):
            peer = timer.figures(*script, "--model", model, "--system", "pyg")
            print_row(model, f"PyTorch Geometric, on {peer.get('loader', 'its loader')}", peer, {})
    if machine and not machine["has_peer"]:
        print("\nPyTorch Geometric is not installed, so it was not timed.")
    if timer.failures:
        sys.exit("\n".join(timer.failures))


if __name__ == "__main__":
    main()
