"""Bytes from the servers: what the cache and the servers' sums save."""

from benchmarks.workbench import FANOUTS, ROOT, Words, Workbench, figures_of, launch, reference_job

ROUNDING = 1e-4
COMPARED_STEPS = 10  # Training itself amplifies rounding, so later losses drift apart.


def traffic_of(bench: Workbench, commands: dict[str, Words]) -> dict[str, int]:
    """Runs each command once, since bytes do not vary, and compares their losses."""
    received, losses = {}, []
    for name, words in commands.items():
        figures = figures_of(*words, "--sync", "lockstep")
        received[name] = figures["remote_bytes"]
        remark = f"cache hit rate {figures['cache_hit_rate']:.2f}"
        bench.show(f"{name}: MB per step", received[name] / figures["steps"] / 1e6, remark)
        losses.append(bench.losses()[:COMPARED_STEPS])
    gap = max(abs(a / b - 1) for other in losses for a, b in zip(other, losses[0], strict=True))
    bench.at_most("largest relative difference between their losses", gap, ROUNDING)
    return received


def cache(bench: Workbench) -> None:
    """Against the best fixed cache of the same size, which a replay of all steps finds."""
    shape, parts = "products-like", 4
    steps = 480  # Most of them unknown to the rehearsal that picks the rows.
    dataset = bench.dataset(bench.arrays(shape), parts)
    info = figures_of("mqgnn", "info", dataset, "--json")
    rows = info["nodes"] // parts // 5
    row_bytes = 4 * info["features"]
    # The width of the model has no bearing on the traffic.
    job = [
        "--fanout",
        FANOUTS[shape],
        "--hidden",
        16,
        "--steps",
        steps,
        "--no-eval",
        "--map",
        "own",
    ]
    train = bench.train(dataset, *job, start=launch(parts, parts))
    received = traffic_of(
        bench,
        {
            f"sums {sums}, {name}": [*train, "--server-sums", sums, "--cache", size]
            for sums in ("off", "auto")
            for name, size in {"no cache": 0, "cache": rows * row_bytes}.items()
        },
    )
    oracle = figures_of(ROOT / "build/tests/cache_oracle", dataset, FANOUTS[shape], steps, rows)
    bench.show("rows alone by the oracle: MB per step", oracle["uses"] * row_bytes / steps / 1e6)
    saved = received["sums off, no cache"] - received["sums off, cache"]
    best = oracle["best_hits"] * row_bytes
    bench.at_least("share of the best fixed cache's saving", saved / best, 0.9)


def server_sums(bench: Workbench) -> None:
    shape = "reddit-like"
    job = [*reference_job(shape, 20), "--map", "none", "--cache", 0]
    for ranks in (1, 2):
        print(f"-- {ranks} rank{'s' * (ranks > 1)}")
        train = bench.train(bench.dataset(bench.arrays(shape), 2), *job, start=launch(2, ranks))
        received = traffic_of(bench, {"rows": [*train, "--server-sums", "off"], "sums": train})
        bench.at_most(
            "bytes with sums over those without", received["sums"] / received["rows"], 0.5
        )
        halved = figures_of(*train, "--wire", "bf16")["remote_bytes"]
        bench.show("the same with --wire bf16", halved / received["rows"])
