"""Split parallelism and full batches: what they load, exchange, hold and wait for."""

import statistics
import sys
from contextlib import ExitStack
from pathlib import Path

from benchmarks.hosts import Cluster, NoHostsError, delayed_cluster
from benchmarks.workbench import (
    FANOUTS,
    Figures,
    Words,
    Workbench,
    figures_of,
    launch,
    median,
    reference_job,
)

LAYERS, HIDDEN = 3, 256
FULL = ["--strategy", "full", "--model", "gcn", "--layers", LAYERS, "--hidden", HIDDEN]
FULL += ["--lr", 0.003, "--steps", 9, "--no-eval"]
SPLIT = ["--strategy", "split"]
# Hosts on one machine pay for each packet with the cores that compute, so they send few.
LARGEST_PACKET = 65000


def on_ranks(ranks: int) -> Words:
    return ["mpirun", "-np", ranks, "--oversubscribe", "--bind-to", "none", "mqgnn"]


def busiest(runs: list[Figures], key: str) -> float:
    """Over the mean."""
    loads = [[rank[key] for rank in figures["rank_loads"]] for figures in runs]
    return float(statistics.median(max(each) / statistics.mean(each) for each in loads))


def phase(runs: list[Figures], name: str) -> float:
    return median([figures["phase_seconds"] for figures in runs], name)


def split_parallel(bench: Workbench) -> None:
    arrays, job = bench.arrays("products-like"), reference_job("products-like", steps=48)
    weighed = ["--presample", "--fanout", FANOUTS["products-like"]]
    cuts = {"metis": ["--method", "metis"], "stream": ["--method", "stream"]}
    cuts |= {f"{name}, pre-sampled": [*cut, *weighed] for name, cut in cuts.items()}
    commands = {
        name: bench.train(bench.dataset(arrays, 4, *cut), *job, *SPLIT, start=on_ranks(4))
        for name, cut in cuts.items()
    }
    plain = bench.dataset(arrays, 4, *cuts["stream"])
    commands["data"] = bench.train(plain, *job, start=on_ranks(4))
    results = bench.alternate(commands)
    loaded = {name: runs[0]["loaded_rows"] for name, runs in results.items()}
    distinct = figures_of(*bench.train(plain, *job))["loaded_rows"]
    bench.show("distinct rows of a global batch", distinct / 48)
    bench.show("split's rows over data's", loaded["stream"] / loaded["data"])
    exchanged = {name: results[name][0]["exchanged_rows"] for name in cuts}
    for name in cuts:
        bench.at_most(f"{name}: rows loaded, less those", abs(loaded[name] - distinct), 0)
        bench.show(f"{name}: rows exchanged in a step", exchanged[name] / 48)
        for key in ("seconds", "rows"):
            what, figure = f"{name}: busiest rank's {key}", busiest(results[name], key)
            bench.at_most(what, figure, 1.1) if "pre" in name else bench.show(what, figure)
        if "pre" in name:
            share = exchanged[name] / exchanged["metis"]
            bench.judge(f"{name}: of plain METIS's rows", share, share < 1, "below 1")
    for name in ("cora", "amazon-photo") if bench.data else ():
        assert bench.data
        found = [
            figures_of(
                *bench.train(
                    bench.dataset(bench.data / name, 4, *cut), *job, *SPLIT, start=on_ranks(4)
                )
            )
            for cut in ([], weighed)
        ]
        share = found[1]["exchanged_rows"] / found[0]["exchanged_rows"]
        loads = " to ".join(f"{busiest([figures], 'rows'):.3f}" for figures in found)
        bench.show(f"{name}, pre-sampled: of plain METIS's rows", share, f"busiest from {loads}")


def full_batch(bench: Workbench) -> None:
    arrays = bench.arrays("arxiv-like")
    commands = {"mqgnn": bench.train(bench.dataset(arrays, 16), *FULL)}
    for name in ("dgl", "pyg"):
        commands[name] = [*bench.peer(name, "full_batch_peers"), name, arrays, LAYERS, HIDDEN, 3]
    results = bench.alternate(commands)
    ours = results.pop("mqgnn")
    for name, runs in results.items():
        bench.show(f"{name}: peak MiB", median(runs, "peak_mib"))
    fastest = min(median(runs, "step_seconds") for runs in results.values())
    bench.at_least("times the faster peer", fastest / median(ours, "step_seconds"), 2)

    # What the same job takes on a tiny graph is the libraries'.
    tiny = bench.made(
        "tiny", lambda out: ["mqgnn", "generate", "--nodes", 200, "--overwrite", "-o", out]
    )
    held = {}
    for ranks in (1, 4):
        whole, libraries = (
            figures_of(*bench.train(bench.dataset(graph, 16), *FULL, start=on_ranks(ranks)))[
                "peak_rss_mib"
            ]
            for graph in (arrays, tiny)
        )
        held[ranks] = whole - libraries
        bench.show(f"{ranks} ranks: the largest peak in MiB", held[ranks], f"beside {libraries}")
    bench.at_most("four ranks' over one's", held[4] / held[1], 0.45)


def mapping(bench: Workbench) -> None:
    """METIS balances edges as well as nodes, so only a cut by ranges leaves something to even
    out."""
    maker = Path(__file__).with_name("skewed_graph.py")
    arrays = bench.made("skewed", lambda out: [sys.executable, maker, out])
    commands = {}
    for method in ("metis", "range"):
        for parts, how in ((4, "fixed"), (16, "fixed"), (16, "measured")):
            dataset = bench.dataset(arrays, parts, "--method", method)
            job = bench.train(dataset, *FULL, "--mapping", how, start=on_ranks(4))
            commands[f"{method}, {parts} parts, {how}"] = job
    for name, runs in bench.alternate(commands).items():
        what, figure = f"{name}: busiest rank", busiest(runs, "seconds")
        bench.at_most(what, figure, 1.1) if "measured" in name else bench.show(what, figure)
        bench.show(f"{name}: MiB exchanged in a step", median(runs, "exchanged_bytes") / 9 / 2**20)


def two_hosts(stack: ExitStack, dataset: Path, round_trip: float) -> Cluster:
    return stack.enter_context(delayed_cluster(dataset, 0, 2, round_trip, LARGEST_PACKET))


def overlap(bench: Workbench) -> None:
    """TCP and the delaying program run on the cores that compute, so part of the hidden wait comes
    back as computation."""
    dataset, round_trip = bench.dataset(bench.arrays("arxiv-like"), 8), 0.02
    try:
        for _ in range(2):  # Until an exchange that nothing overlaps takes as long as computing.
            with ExitStack() as stack:
                start = two_hosts(stack, dataset, round_trip).start
                trial = [figures_of(*bench.train(dataset, *FULL, "--pieces", 1, start=start))]
            round_trip *= phase(trial, "compute") / phase(trial, "exchange_wait")
        with ExitStack() as stack:
            cluster = two_hosts(stack, dataset, round_trip)
            job = bench.train(dataset, *FULL, start=cluster.start)
            results = bench.alternate({"in turn": [*job, "--pieces", 1], "pipelined": job})
    except NoHostsError as error:
        return bench.skip("delayed links", str(error))
    bench.show("round trip in ms", 1000 * cluster.round_trip)
    for name, runs in results.items():
        for key in ("compute", "exchange_wait"):
            bench.show(f"{name}: seconds in {key}", phase(runs, key))
    waits = {name: phase(runs, "exchange_wait") for name, runs in results.items()}
    bench.at_least("share of the waiting hidden", 1 - waits["pipelined"] / waits["in turn"], 0.7)


def choice(bench: Workbench) -> None:
    """Two ranks, each with its own part mapped and the other's behind a server."""
    for shape in FANOUTS:
        print(f"-- {shape}")
        dataset = bench.dataset(bench.arrays(shape), 2)
        job = bench.train(dataset, *reference_job(shape), "--map", "own", start=launch(2, 2))
        variants = {"data": job, "data, no cache": [*job, "--cache", 0], "split": [*job, *SPLIT]}
        for name, runs in bench.alternate(variants).items():
            moved = (runs[0]["remote_bytes"] + runs[0]["exchanged_bytes"]) / runs[0]["steps"]
            rows = f"of {runs[0]['loaded_rows'] / runs[0]['steps']:.0f} rows loaded"
            bench.show(f"{name}: MiB received in a step", moved / 2**20, rows)
    print("-- an epoch of arxiv-like, in one process")
    dataset = bench.dataset(bench.arrays("arxiv-like"), 4)
    job = bench.train(
        dataset, "--model", "gcn", "--layers", LAYERS, "--hidden", HIDDEN, "--no-eval"
    )
    sampled = figures_of(*job, "--fanout", "15,10,5", "--epochs", 1)
    bench.show(
        "data: seconds", sampled["steps"] * sampled["step_seconds"], f"{sampled['steps']} steps"
    )
    bench.show("full: seconds", figures_of(*job, *FULL[:2], "--epochs", 9)["step_seconds"])
