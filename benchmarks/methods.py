"""The samplers and binary layers, against the plain ones and PyTorch Geometric."""

import json
import statistics
from pathlib import Path

from benchmarks.workbench import (
    FANOUTS,
    ROOT,
    Figures,
    Words,
    Workbench,
    figures_of,
    launch,
    run,
)

SEEDS = 5
CONFIGURATIONS: dict[str, Words] = {
    "GCN": ["--model", "gcn", "--fanout", "5,5"],
    "GraphSAGE": ["--model", "sage", "--fanout", "5,5"],
    **{
        name + suffix: ["--sampler", name.lower(), "--layers", 2, *flags]
        for name in ("FastGCN", "LADIES")
        for suffix, flags in {
            "": [],
            "+f": ["--flat"],
            "+d": ["--debias"],
            "+f+d": ["--flat", "--debias"],
        }.items()
    },
}
MODES: dict[str, Words] = {"plain": ["--queue-depth", 0, "--sync", "lockstep"], "pipelined": []}


def mean(runs: list[Figures], key: str) -> float:
    return float(statistics.mean(figures[key] for figures in runs))


def real_dataset(bench: Workbench, name: str) -> Path | None:
    if bench.data and (bench.data / name).is_dir():
        return bench.dataset(bench.data / name, 4)
    bench.skip(name, "--data does not name a folder that holds it")
    return None


def configurations_on(bench: Workbench, dataset: Path, seeds: int) -> dict[str, float]:
    """Prints a table, and returns the points that each configuration loses to the pipeline."""
    job = ["--lr", 0.001, "--batch-size", 512, "--steps", 300, "--eval-every", 10**6]
    train = bench.train(
        dataset,
        *job,
        "--map",
        "own",
        start=launch(min(2, figures_of("mqgnn", "info", dataset, "--json")["parts"]), 2),
    )
    print(f"-- {dataset.name}, each without and with the pipeline")
    print(f"{'':14}{'ms per step':>16}{'compute share':>16}{'test score':>16}")
    lost = {}
    for name, options in CONFIGURATIONS.items():
        runs = [
            [figures_of(*train, *options, *mode, "--seed", seed) for seed in range(seeds)]
            for mode in MODES.values()
        ]
        columns = (("step_seconds", 1000), ("compute_busy", 100), ("test", 100))
        cells = "".join(
            f"{scale * mean(each, key):8.1f}" for key, scale in columns for each in runs
        )
        print(f"{name:14}{cells}", flush=True)
        lost[name] = 100 * (mean(runs[0], "test") - mean(runs[1], "test"))
    return lost


def paper(bench: Workbench) -> None:
    """The ten configurations of the MQ-GNN paper."""
    arxiv = bench.given or bench.dataset(bench.arrays("arxiv-like"), 4)
    configurations_on(bench, arxiv, bench.rounds)
    if not bench.given and (photo := real_dataset(bench, "amazon-photo")):
        for name, points in configurations_on(bench, photo, SEEDS).items():
            bench.at_most(f"{name}: points lost to the pipeline and RaCoM", points, 1)


def samplers(bench: Workbench) -> None:
    dataset = bench.dataset(bench.arrays("products-like"), 4)
    job = ["--fanout", FANOUTS["products-like"], "--lr", 0.003]
    remote = ["--map", "none", "--cache", 0, "--server-sums", "off", "--hidden", 16, "--no-eval"]
    rows, scores = {}, {}
    for name in ("neighbor", "gns", "labor"):
        options = [*job, "--sampler", name]
        loaded = figures_of(
            *bench.train(dataset, *options, *remote, "--epochs", 1, start=launch(1, 1))
        )
        rows[name] = loaded["remote_rows"] / loaded["steps"]
        bench.show(f"{name}: rows loaded per step", rows[name])
        train = bench.train(dataset, *options, "--epochs", 3, "--eval-every", 10**6)
        runs = [figures_of(*train, "--seed", seed) for seed in range(bench.rounds)]
        scores[name] = 100 * mean(runs, "test")
        bench.show(
            f"{name}: test accuracy", scores[name], f"{mean(runs, 'step_seconds'):.3g} s per step"
        )
    for name in ("gns", "labor"):
        bench.at_most(
            f"{name}: share of neighbour sampling's rows", rows[name] / rows["neighbor"], 0.6
        )
        bench.at_most(f"{name}: points lost", scores["neighbor"] - scores[name], 1)


def layers(bench: Workbench) -> None:
    for model, gaps in json.loads(
        run(*bench.peer("pyg", "pyg_layers"), bench.work / "layers")
    ).items():
        for what, gap in gaps.items():
            bench.at_most(f"{model}: largest difference in the {what}", gap, 1e-5)


def binary(bench: Workbench) -> None:
    program = [ROOT / "build/tests/kernels_bench", "--benchmark_filter=WideProduct"]
    timed = json.loads(run(*program, "--benchmark_format=json", "--benchmark_repetitions=3"))
    floats, packed = (
        case["real_time"] for case in timed["benchmarks"] if case.get("aggregate_name") == "median"
    )
    bench.show("the float product: ms", floats)
    bench.at_least("the packed one: times as fast", floats / packed, 5)

    generate = ["mqgnn", "generate", "--shape", "reddit-like", "--nodes", 20_000, "--overwrite"]
    arrays = bench.made("wide", lambda out: [*generate, "-o", out])
    partition = ["mqgnn", "partition", arrays, "--binary", "--overwrite", "-o"]
    datasets = bench.dataset(arrays, 1), bench.made("wide-in-bits", lambda out: [*partition, out])
    sizes = [(each / "part-0/node.column.features.npy").stat().st_size for each in datasets]
    bench.at_least("bytes of 602 float features over those of binary ones", sizes[0] / sizes[1], 30)

    if cora := real_dataset(bench, "cora"):
        job = ["--model", "gcn", "--hidden", 64, "--fanout", "-1,-1"]
        scores = []
        for options in (["--lr", 0.01], ["--binary", "--dropout", 0.4]):
            runs = [
                figures_of(*bench.train(cora, *job, *options, "--seed", seed))
                for seed in range(SEEDS)
            ]
            scores.append(100 * mean(runs, "test"))
            bench.show(f"cora, {' '.join(map(str, options))}: test accuracy", scores[-1])
        bench.at_most("points lost to --binary", scores[0] - scores[1], 3)
