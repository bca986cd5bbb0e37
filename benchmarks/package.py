"""The Python package, against PyTorch Geometric and against `mqgnn train`."""

import sys
from collections.abc import Sequence
from itertools import product

from benchmarks.workbench import ROOT, Words, Workbench, median, reference_job, run


def against_peer_and_command(bench: Workbench) -> None:
    base = bench.environment("pyg") / "bin/python"
    # So that both sides have the same PyTorch.
    python = bench.work / "pyg-and-mqgnn/bin/python"
    run(base, "-m", "venv", "--system-site-packages", python.parents[1])
    build = f"--config-settings=build-dir={bench.work / 'package-build'}"
    run(python, "-m", "pip", "install", "--force-reinstall", "--no-deps", build, ROOT)
    run(python, "-m", "pip", "install", "safetensors")
    arrays = bench.arrays("products-like")
    dataset = bench.dataset(arrays, 4)

    def seconds(names: Sequence[str], others: dict[str, Words]) -> dict[str, float]:
        runner = [python, ROOT / "benchmarks/peers/python_loops.py"]
        results = bench.alternate(
            {name: [*runner, name, arrays, dataset] for name in names} | others
        )
        for name, runs in results.items():
            for key in sorted(runs[0].keys() & {"nodes", "peak_mib"}):
                bench.show(f"{name}: {key}", median(runs, key))
        return {name: median(runs, "step_seconds") for name, runs in results.items()}

    loaders = seconds(["mqgnn-loader", "pyg-loader0", "pyg-loader2"], {})
    best = min(loaders["pyg-loader0"], loaders["pyg-loader2"])
    bench.at_least("Loader: times the faster NeighborLoader", best / loaders["mqgnn-loader"], 3)
    loops = seconds(["mqgnn-stock", "pyg-trimmed", "mqgnn-plain", "pyg-plain"], {})
    for ours, theirs in (("stock", "plain"), ("stock", "trimmed"), ("plain", "plain")):
        ratio = loops[f"pyg-{theirs}"] / loops[f"mqgnn-{ours}"]
        bench.at_least(f"Trainer, {ours} model: times the peer's {theirs} loop", ratio, 1)
    command = bench.train(dataset, *reference_job("products-like"))
    fused = seconds(["mqgnn-fused", "mqgnn-composed"], {"command": command})
    for name in ("fused", "composed"):
        ratio = fused[f"mqgnn-{name}"] / fused["command"]
        bench.at_most(f"mqgnn.nn, {name}: time over that of mqgnn train", ratio, 1.25)
    return None


def neighbor_loaders(bench: Workbench) -> None:
    runner, arrays = ROOT / "benchmarks/peers/neighbor_loaders.py", bench.arrays("products-like")
    peer = bench.peer("pyg", runner.stem)
    for case in product(("nodes", "links"), ("plain", "typed", "timed", "both")):
        name = ", ".join(case)
        commands: dict[str, Words] = {
            f"{name}: mqgnn": [sys.executable, runner, "mqgnn", 0, *case, arrays],
            f"{name}: the peer": [*peer, "pyg", 0, *case, arrays],
            f"{name}: the peer with 2 workers": [*peer, "pyg", 2, *case, arrays],
        }
        results = bench.alternate(commands)
        ours, *theirs = results.values()
        for each, runs in results.items():
            bench.show(f"{each}: nodes", median(runs, "nodes"))
            bench.show(f"{each}: seconds to start", median(runs, "start_seconds"))
        # On several threads, pyg-lib draws far fewer nodes from a typed graph than it should.
        alike = [r for r in theirs if abs(median(r, "nodes") / median(ours, "nodes") - 1) < 0.03]
        best = min(median(runs, "step_seconds") for runs in alike)
        bench.at_least(f"{name}: times the faster peer", best / median(ours, "step_seconds"), 4)
