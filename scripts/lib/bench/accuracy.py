"""What RaCoM and bf16 cost in accuracy."""

import statistics

from bench.workbench import Words, Workbench, figures_of, launch

SEEDS = 5
JOBS = {
    "amazon-photo": ["--hidden", 64, "--lr", 0.01, "--batch-size", 256, "--steps", 200],
    "arxiv-like": ["--hidden", 128, "--lr", 0.005, "--batch-size", 1024, "--steps", 270],
}
VARIANTS: dict[str, Words] = {
    "lockstep": ["--sync", "lockstep"],
    "RaCoM": [],
    "RaCoM at staleness 8": ["--staleness", 8, "--sync-period", 256, "--lockstep-start", 50],
    "bf16": ["--sync", "lockstep", "--precision", "bf16"],
    "bf16 on the wire": ["--sync", "lockstep", "--wire", "bf16", "--map", "none", "--cache", 0],
    "GCN, lockstep": ["--model", "gcn", "--sync", "lockstep"],
    "GCN, RaCoM": ["--model", "gcn"],
}
TARGETS = {
    "RaCoM": ("lockstep", 0.3),
    "bf16": ("lockstep", 0.5),
    "GCN, RaCoM": ("GCN, lockstep", 0.3),
}


def against_lockstep(bench: Workbench) -> None:
    graphs = {"arxiv-like": bench.arrays("arxiv-like")}
    if bench.data and (bench.data / "amazon-photo").is_dir():
        graphs["amazon-photo"] = bench.data / "amazon-photo"
    else:
        bench.skip("amazon-photo", "--data does not name a folder that holds it")
    for graph, arrays in graphs.items():
        print(f"-- {graph}")
        # One validation, so that every variant is scored after the same number of steps.
        job = [*JOBS[graph], "--eval-every", 1_000_000]
        train = bench.train(bench.dataset(arrays, 4), *job, start=launch(2, 4))
        means = {}
        for name, options in VARIANTS.items():
            runs = [figures_of(*train, *options, "--seed", seed) for seed in range(SEEDS)]
            scores = [100 * figures["test"] for figures in runs]
            means[name] = statistics.mean(scores)
            stalest = max(figures["max_staleness"] for figures in runs)
            remark = f"deviation {statistics.stdev(scores):.2f}, staleness up to {stalest}"
            bench.show(f"{name}: test accuracy", means[name], remark)
        for name, (baseline, target) in TARGETS.items():
            bench.at_most(f"{name}: points lost", means[baseline] - means[name], target)
