"""Time and memory of a step: against the peers, and against a smaller graph."""

from pathlib import Path

from benchmarks.workbench import (
    FANOUTS,
    ROOT,
    Workbench,
    figures_of,
    launch,
    median,
    reference_job,
    run,
)

PEERS = {"graphbolt": "dgl", "dgl": "dgl", "pyg": "pyg"}  # And their environments.
PRODUCTS_NODES = 612_257


def kernels(_: Workbench) -> None:
    print(run(ROOT / "build/tests/kernels_bench"), flush=True)


def single_process(bench: Workbench) -> None:
    has_bf16 = "avx512_bf16" in Path("/proc/cpuinfo").read_text()
    if not has_bf16:
        bench.skip("the speed of bf16", "this processor has no bf16 products")
    runners = {name: bench.peer(environment, "peers.py") for name, environment in PEERS.items()}
    for shape, fanout in FANOUTS.items():
        print(f"-- {shape}")
        arrays = bench.arrays(shape)
        ours = {"mqgnn": bench.train(bench.dataset(arrays, 4), *reference_job(shape))}
        if has_bf16:
            ours["bf16"] = [*ours["mqgnn"], "--precision", "bf16"]
        peers = {
            name: [*runner, name, arrays, "--fanout", fanout, "--steps", 8]
            for name, runner in runners.items()
            if runner
        }
        results = bench.alternate({**ours, **peers})
        first = results["mqgnn"][0]
        for phase, seconds in first["phase_seconds"].items():
            bench.show(f"mqgnn: seconds in {phase}", seconds)
        peak = median(results["mqgnn"], "peak_rss_mib")
        bench.show("mqgnn: peak MiB", peak, f"rows {[round(n) for n in first['layer_rows']]}")
        if not peers:
            continue
        for name in peers:
            rows = results[name][0]["layer_rows"]
            bench.show(f"{name}: peak MiB", median(results[name], "peak_mib"), f"rows {rows}")
            gap = max(abs(a / b - 1) for a, b in zip(first["layer_rows"], rows, strict=True))
            bench.at_most(f"{name}: difference in rows per layer", gap, 0.03)
        fastest = min(median(results[name], "step_seconds") for name in peers)
        for name in ours:
            ratio = fastest / median(results[name], "step_seconds")
            bench.at_least(f"{name}: times the fastest peer", ratio, 6 if name == "bf16" else 4)
        leanest = min(median(results[name], "peak_mib") for name in peers)
        bench.at_most("mqgnn: share of the leanest peer's memory", peak / leanest, 0.6)


def distdgl_parts(bench: Workbench, runner: list[object], arrays: Path) -> Path:
    partition = [*runner, "partition", "--parts", 2, arrays]
    return bench.made(f"{arrays.name}-for-distdgl", lambda out: [*partition, out])


def two_servers_two_ranks(bench: Workbench) -> None:
    runner = bench.peer("dgl", "distdgl.py")
    for shape, fanout in FANOUTS.items():
        print(f"-- {shape}")
        arrays = bench.arrays(shape)
        job = [*reference_job(shape), "--map", "own"]
        commands = {"mqgnn": bench.train(bench.dataset(arrays, 2), *job, start=launch(2, 2))}
        if runner:
            parts = distdgl_parts(bench, list(runner), arrays)
            commands["DistDGL"] = [*runner, "train", parts, "--fanout", fanout]
        results = bench.alternate(commands)
        for ours in results["mqgnn"]:  # All that is not a step, so shutting down counts too.
            ours["startup_seconds"] = ours["wall_seconds"] - ours["steps"] * ours["step_seconds"]
        step, start = (
            {name: median(runs, key) for name, runs in results.items()}
            for key in ("step_seconds", "startup_seconds")
        )
        for name, seconds in start.items():
            bench.show(f"{name}: seconds to start", seconds)
        if runner:
            bench.at_least("times DistDGL's speed", step["DistDGL"] / step["mqgnn"], 3)
            bench.at_most("share of its start", start["mqgnn"] / start["DistDGL"], 1 / 3)


def scaled_arrays(bench: Workbench, scale: int) -> Path:
    shape = ["--shape", "products-like", "--nodes", scale * PRODUCTS_NODES]
    generate = ["mqgnn", "generate", *shape, "--overwrite", "-o"]
    return bench.made(f"products-like-times-{scale}", lambda out: [*generate, out])


def scaled_dataset(bench: Workbench, scale: int) -> Path:
    return bench.dataset(scaled_arrays(bench, scale), 4, "--method", "hash")


def ten_times_the_graph(bench: Workbench) -> None:
    job = reference_job("products-like")
    small, large = (bench.train(scaled_dataset(bench, scale), *job) for scale in (1, 10))
    # Fewer nodes are drawn twice in a large graph, so fewer seeds give as many rows.
    rows = [sum(figures_of(*words)["layer_rows"]) for words in (small, large)]
    batch = round(1024 * rows[0] / rows[1])
    results = bench.alternate({"small": small, "large": [*large, "--batch-size", batch]})
    for name, runs in results.items():
        rows_shown = f"rows {[round(n) for n in runs[0]['layer_rows']]}"
        bench.show(f"{name}: own MiB", median(runs, "private_mib"), rows_shown)
    rows = [sum(runs[0]["layer_rows"]) for runs in results.values()]
    bench.at_most("difference in rows", abs(rows[1] / rows[0] - 1), 0.03)
    for key, target in {"step_seconds": 1.3, "private_mib": 2}.items():
        ratio = median(results["large"], key) / median(results["small"], key)
        bench.at_most(f"large over small: {key}", ratio, target)
