"""Time, memory and cut of `mqgnn partition`: against DistDGL, and against a smaller graph."""

import shutil
import sys
from collections.abc import Mapping
from pathlib import Path
from statistics import mean

from benchmarks.speed import scaled_arrays
from benchmarks.workbench import Figures, Words, Workbench, figures_of, median

# Adds to a command's JSON the largest sum of the resident memory of it and its children.
WATCH = [sys.executable, Path(__file__).with_name("peak_memory.py")]


def ours(bench: Workbench, arrays: Path, *options: object) -> Words:
    output = ["-o", bench.work / "cut", "--json"]
    return [*WATCH, "mqgnn", "partition", arrays, "--parts", 4, *output, *options]


def compare(bench: Workbench, commands: Mapping[str, Words], rounds: int) -> dict[str, Figures]:
    """The medians of each command's figures, over runs in turn."""
    runs: dict[str, list[Figures]] = {name: [] for name in commands}
    for _ in range(rounds):
        for name, words in commands.items():
            figures = figures_of(*words)
            runs[name].append({"seconds": figures["wall_seconds"]} | figures)
            shutil.rmtree(bench.work / "cut", ignore_errors=True)
    medians: dict[str, Figures] = {name: {} for name in commands}
    for name, results in runs.items():
        for key in ("seconds", "peak_mib", "edge_cut", "train_imbalance"):
            if key in results[0]:
                medians[name][key] = median(results, key)
                each = ", ".join(f"{figures[key]:.4g}" for figures in results)
                bench.show(f"{name}: {key}", medians[name][key], f"of {each}")
    return medians


def against_distdgl(bench: Workbench) -> None:
    arrays = bench.arrays("products-like")
    commands = {"mqgnn": ours(bench, arrays), "metis": ours(bench, arrays, "--method", "metis")}
    commands["DistDGL"] = [*bench.peer("dgl", "distdgl_peer"), "cut", arrays, bench.work / "cut", 4]
    results = compare(bench, commands, bench.rounds)
    bench.at_most("training imbalance", results["mqgnn"]["train_imbalance"], 1.05)
    for key, target in {"seconds": 1 / 2, "peak_mib": 1 / 3, "edge_cut": 1.05}.items():
        share = results["mqgnn"][key] / results["DistDGL"][key]
        bench.at_most(f"over DistDGL: {key}", share, target)


def real_cuts(bench: Workbench) -> None:
    """Both methods on graphs that were not generated, as the mean of three seeds."""
    for name, options in {"gowalla": [], "facebook": ["--label-column", "page_type"]}.items():
        files = bench.real_graph(name)
        for parts in (4, 16) if files else ():
            job = ["mqgnn", "partition", files, *options, "--parts", parts, "--overwrite", "--json"]
            cuts = {}
            for method in ("stream", "metis"):
                words = [*job, "-o", bench.work / "cut", "--method", method, "--seed"]
                cuts[method] = mean(figures_of(*words, seed)["edge_cut"] for seed in range(3))
                bench.show(f"{name} in {parts} parts: edges cut by {method}", cuts[method])
            bench.at_most("stream over metis", cuts["stream"] / cuts["metis"], 1.05)
    shutil.rmtree(bench.work / "cut", ignore_errors=True)


def within_two_gibibytes(bench: Workbench) -> None:
    small, large = (scaled_arrays(bench, scale) for scale in (1, 10))
    limit = ["--memory", "2G"]
    commands = {"small": ours(bench, small, *limit), "large": ours(bench, large, *limit)}
    results = compare(bench, commands, bench.rounds)
    results |= compare(bench, {"metis": ours(bench, small, "--method", "metis")}, 1)
    bench.at_most("large: peak MiB", results["large"]["peak_mib"], 2560)
    for key, other, target in (("seconds", "small", 15), ("edge_cut", "metis", 1.5)):
        ratio = results["large"][key] / results[other][key]
        bench.at_most(f"large over {other}: {key}", ratio, target)
