"""Logs of events: steps against PyTorch Geometric's temporal loader, a hub, and partitioning."""

from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from benchmarks.partitioning import WATCH, compare
from benchmarks.workbench import Words, Workbench, median

EVENTS = 30_000_000
HUB = 2_000_000
EVENTS_PER_NODE = 60
FEATURES = 16
FANOUTS = {"one hop": "32", "two hops": "10,5"}  # In each direction.
COLUMNS = ["--edge-feature-columns", "amount", "--edge-label-column", "fraud"]


def write_log(folder: Path, events: int, hub: int) -> None:
    """Payments in the order of their times, over a year, between accounts of unequal activity."""
    rng, nodes = np.random.default_rng(0), events // EVENTS_PER_NODE
    names = rng.permutation(nodes)
    source, target = (names[(nodes * rng.random(events) ** 1.5).astype(int)] for _ in range(2))
    time = np.sort(rng.integers(365 * 86400, size=events)) + 1_700_000_000
    amount, fraud = rng.random(events, np.float32), rng.random(events) < 0.1
    features = rng.normal(size=(FEATURES, nodes)).astype(np.float32)
    target[rng.choice(events, hub, replace=False)] = 0
    folder.mkdir(exist_ok=True)
    edges = {"source": source, "target": target, "time": time, "amount": amount, "fraud": fraud}
    pq.write_table(pa.table(edges), folder / "events.parquet")
    columns = {"id": np.arange(nodes)} | {f"f{at}": each for at, each in enumerate(features)}
    pq.write_table(pa.table(columns), folder / "nodes.parquet")
    np.savez(folder / "peer.npz", features=features.T, **edges)


def log_of(bench: Workbench, events: int, hub: int = 0) -> Path:
    return bench.made(f"log-{events}-{hub}", lambda out: write_log(out, events, hub))


def partitioning(log: Path, parts: int) -> Words:
    files = ["--edges", log / "events.parquet", "--nodes", log / "nodes.parquet"]
    return ["mqgnn", "partition", *files, *COLUMNS, "--parts", parts]


def steps(bench: Workbench) -> None:
    plain, skewed = log_of(bench, EVENTS), log_of(bench, EVENTS, HUB)

    def ours(log: Path, fanout: str) -> Words:
        words = [*partitioning(log, 1), "--overwrite", "-o"]
        dataset = bench.made(f"{log.name}-in-1", lambda out: [*words, out])
        return bench.train(
            dataset, "--task", "edge", "--fanout", fanout, "--steps", 203, "--no-eval"
        )

    for name, fanout in FANOUTS.items():
        print(f"-- {name}")
        peer = [*bench.peer("pyg", "temporal_peer"), plain / "peer.npz", fanout]
        commands = {"mqgnn": ours(plain, fanout), "with a hub": ours(skewed, fanout), "pyg": peer}
        results = bench.alternate(commands)
        seconds = {key: median(runs, "step_seconds") for key, runs in results.items()}
        bench.at_least("times as fast as PyTorch Geometric", seconds["pyg"] / seconds["mqgnn"], 5)
        bench.at_most("with a hub, over without", seconds["with a hub"] / seconds["mqgnn"], 1.2)


def ten_times_the_events(bench: Workbench) -> None:
    logs = {"small": log_of(bench, EVENTS // 10, HUB // 10), "large": log_of(bench, EVENTS, HUB)}
    rest = ["--memory", "512M", "-o", bench.work / "cut", "--json"]
    commands = {name: [*WATCH, *partitioning(log, 4), *rest] for name, log in logs.items()}
    results = compare(bench, commands, bench.rounds)
    bench.at_most("large: peak MiB", results["large"]["peak_mib"], 512)
    ratio = results["large"]["seconds"] / results["small"]["seconds"]
    bench.at_most("large over small: seconds", ratio, 15)
