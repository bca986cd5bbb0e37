"""Time and memory of a step: against the peers, and against a smaller graph."""

from functools import partial
from pathlib import Path

from benchmarks.workbench import (
    FANOUTS,
    ROOT,
    Figures,
    Words,
    Workbench,
    figures_of,
    launch,
    median,
    reference_job,
    run,
)

PRODUCTS_NODES = 612_257


def kernels(_: Workbench) -> None:
    print(run(ROOT / "build/tests/kernels_bench"), flush=True)


def compare_steps(
    bench: Workbench,
    ours: dict[str, Words],
    peers: dict[str, Words],
    target: float,
    lean: bool = True,
) -> dict[str, list[Figures]]:
    """Holds the first of our jobs against the fastest peer."""
    results = bench.alternate(ours | peers)
    own = next(iter(results.values()))
    peak, rows = median(own, "peak_rss_mib"), own[0]["layer_rows"]
    bench.show("mqgnn: peak MiB", peak, f"rows {[round(n) for n in rows]}")
    for name in peers:
        theirs = results[name][0]["layer_rows"]
        bench.show(f"{name}: peak MiB", median(results[name], "peak_mib"), f"rows {theirs}")
    fastest = results[min(peers, key=lambda name: median(results[name], "step_seconds"))]
    gap = max(abs(a / b - 1) for a, b in zip(rows, fastest[0]["layer_rows"], strict=True))
    bench.at_most("difference from the fastest peer in rows per layer", gap, 0.03)
    ratio = median(fastest, "step_seconds") / median(own, "step_seconds")
    bench.at_least("times the fastest peer", ratio, target)
    share = peak / median(fastest, "peak_mib")
    if lean:
        bench.at_most("share of its memory", share, 0.6)
    else:
        bench.show("share of its memory", share)
    return results


def single_process(bench: Workbench) -> None:
    has_bf16 = "avx512_bf16" in Path("/proc/cpuinfo").read_text()
    if not has_bf16:
        bench.skip("the speed of bf16", "this processor has no bf16 products")
    for shape, fanout in FANOUTS.items():
        print(f"-- {shape}")
        arrays = bench.arrays(shape)
        ours = {"mqgnn": bench.train(bench.dataset(arrays, 4), *reference_job(shape))}
        if has_bf16:
            ours["bf16"] = [*ours["mqgnn"], "--precision", "bf16"]
        peers: dict[str, Words] = {
            name: [*bench.sampling_peer(name), arrays, "--fanout", fanout, "--steps", 6]
            for name in ("graphbolt", "dgl", "pyg")
        }
        results = compare_steps(bench, ours, peers, 5)
        if has_bf16:
            exact, rounded = (median(results[name], "step_seconds") for name in ours)
            bench.at_least("bf16: times float32", exact / rounded, 1.4)


def two_servers_two_ranks(bench: Workbench) -> None:
    runner = bench.peer("dgl", "distdgl_peer")

    def cut_in_two(arrays: Path, out: Path) -> Words:
        return [*runner, "cut", arrays, out, 2]

    for shape, fanout in FANOUTS.items():
        print(f"-- {shape}")
        arrays = bench.arrays(shape)
        job = [*reference_job(shape), "--map", "own"]
        commands = {"mqgnn": bench.train(bench.dataset(arrays, 2), *job, start=launch(2, 2))}
        parts = bench.made(f"{shape}-for-distdgl", partial(cut_in_two, arrays))
        commands["DistDGL"] = [*runner, "train", parts, fanout, 12]
        results = bench.alternate(commands)
        for ours in results["mqgnn"]:  # All that is not a step, so shutting down counts too.
            ours["startup_seconds"] = ours["wall_seconds"] - ours["steps"] * ours["step_seconds"]
        step, start = (
            {name: median(runs, key) for name, runs in results.items()}
            for key in ("step_seconds", "startup_seconds")
        )
        for name, seconds in start.items():
            bench.show(f"{name}: seconds to start", seconds)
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
