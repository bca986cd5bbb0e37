"""What RaCoM and bf16 cost in accuracy, on four ranks."""

import statistics

from benchmarks.workbench import Words, Workbench, figures_of, launch

SEEDS = 5
STEPS = {"arxiv-like": 270, "amazon-photo": 150}
LOCKSTEP: Words = ["--sync", "lockstep"]
STALE: Words = ["--staleness", 1]  # On one host, the automatic one is 0.
# A narrow model at a high rate, whose score varies by points between seeds even in lockstep.
UNSTABLE: Words = ["--hidden", 64, "--lr", 0.01, "--batch-size", 256, "--steps", 200]
VARIANTS: dict[str, Words] = {
    "lockstep": LOCKSTEP,
    "RaCoM": STALE,
    "RaCoM at its stalest": ["--staleness", 4, "--sync-period", 256, "--lockstep-start", 50],
    "bf16": [*LOCKSTEP, "--precision", "bf16"],
    "GCN, lockstep": ["--model", "gcn", *LOCKSTEP],
    "GCN, RaCoM": ["--model", "gcn", *STALE],
}
PHOTO_VARIANTS: dict[str, Words] = {
    "bf16 on the wire": [*LOCKSTEP, "--wire", "bf16", "--map", "none", "--cache", 0],
    "unstable, lockstep": [*UNSTABLE, *LOCKSTEP],
    "unstable, RaCoM": [*UNSTABLE, *STALE],
}
TARGETS = {
    "RaCoM": ("lockstep", 0.3),
    "bf16": ("lockstep", 0.5),
    "GCN, RaCoM": ("GCN, lockstep", 0.3),
}


def mean_accuracy(bench: Workbench, name: str, command: Words) -> float:
    runs = [figures_of(*command, "--seed", seed) for seed in range(SEEDS)]
    scores = [100 * figures["test"] for figures in runs]
    remark = f"deviation {statistics.stdev(scores):.2f}"
    for key in ("max_staleness", "sync_period"):
        remark += f", {key} {max(figures[key] for figures in runs)}"
    bench.show(f"{name}: test accuracy", statistics.mean(scores), remark)
    return float(statistics.mean(scores))


def against_lockstep(bench: Workbench) -> None:
    graphs = {}
    if photo := bench.real_graph("amazon-photo"):
        graphs["amazon-photo"] = photo, VARIANTS | PHOTO_VARIANTS
    graphs["arxiv-like"] = bench.arrays("arxiv-like"), VARIANTS
    for graph, (arrays, variants) in graphs.items():
        print(f"-- {graph}")
        # One validation, so that every variant is scored after the same number of steps.
        train = bench.train(bench.dataset(arrays, 4), "--eval-every", 10**6, start=launch(2, 4))
        means = {}
        for name, options in variants.items():
            steps: Words = [] if "--steps" in options else ["--steps", STEPS[graph]]
            means[name] = mean_accuracy(bench, name, [*train, *steps, *options])
        for name, (baseline, target) in TARGETS.items():
            bench.at_most(f"{name}: points lost", means[baseline] - means[name], target)
