"""Measures the figures of docs/performance.md, and fails if one misses its target."""

import argparse
import os
import sys
from collections.abc import Callable
from functools import partial
from pathlib import Path

from benchmarks import (
    accuracy,
    cost_model,
    embeddings,
    events,
    large,
    latency,
    links,
    methods,
    models,
    package,
    partitioning,
    serving,
    sizes,
    soak,
    speed,
    strategies,
    tables,
    traffic,
)
from benchmarks.workbench import Workbench

PARTS: dict[str, Callable[[Workbench], None]] = {
    "kernels": speed.kernels,
    "single": speed.single_process,
    **{name: partial(models.steps_of, name) for name in models.CASES},
    "job": models.default_job,
    "short": models.short_job,
    "cluster": speed.two_servers_two_ranks,
    "cache": traffic.cache,
    "sums": traffic.server_sums,
    "delay": latency.delayed_links,
    "depth": latency.queue_depth,
    "accuracy": accuracy.against_lockstep,
    "scale": speed.ten_times_the_graph,
    "layers": methods.layers,
    "sparse": sizes.sparse_features,
    "samplers": methods.samplers,
    "binary": methods.binary,
    "paper": methods.paper,
    "split": strategies.split_parallel,
    "full": strategies.full_batch,
    "mapping": strategies.mapping,
    "overlap": strategies.overlap,
    "choice": strategies.choice,
    "relations": sizes.relations,
    "featureless": sizes.featureless,
    "events": events.steps,
    "logs": events.ten_times_the_events,
    "triples": links.triples,
    "retrieval": links.retrieval,
    "topk": links.all_users,
    "tables": tables.steps,
    "rows": tables.ten_times_the_rows,
    "deepwalk": embeddings.deepwalk,
    "lightgcn": embeddings.lightgcn,
    "tiers": embeddings.tiers,
    "stores": embeddings.stores,
    "smoothing": embeddings.smoothing,
    "relay": embeddings.relay,
    "python": package.against_peer_and_command,
    "loaders": package.neighbor_loaders,
    "batching": serving.batching,
    "overload": serving.overload,
    "crowd": serving.crowd,
    "predict": serving.predicting,
    "partition": partitioning.against_distdgl,
    "cuts": partitioning.real_cuts,
    "outofcore": partitioning.within_two_gibibytes,
    "keys": soak.cost_of_keys,
    "soak": soak.soak,
    "paged": large.beyond_memory,
    "billion": large.billion_edges,
    "model": cost_model.billion_edges,
}


def main() -> int:
    cache = Path(os.environ["MQGNN_CACHE"])
    parser = argparse.ArgumentParser(
        prog="scripts/bench",
        description=__doc__,
        formatter_class=argparse.ArgumentDefaultsHelpFormatter,
    )
    add = parser.add_argument
    add("parts", nargs="*", metavar="PART", default=list(PARTS), help="what to measure")
    add("--rounds", type=int, default=3, help="runs per median")
    add("--soak-seconds", type=float, default=600, help="the length of the part soak")
    add("--work", type=Path, default=cache / "bench", help="keeps graphs between runs")
    add("--data", type=Path, default=os.environ.get("MQGNN_TEST_DATA"), help="has real graphs")
    add("--dataset", type=Path, help="your own, for the part paper")
    args = parser.parse_args()
    if unknown := [part for part in args.parts if part not in PARTS]:
        parser.error(f"there is no part {unknown[0]}; choose from {', '.join(PARTS)}")
    if args.rounds < 1:
        parser.error("--rounds must be at least 1")
    if args.soak_seconds < 10:
        parser.error("--soak-seconds must be at least 10")

    bench = Workbench(
        args.work.resolve(),
        args.data,
        args.rounds,
        args.soak_seconds,
        args.dataset,
    )
    for part in args.parts:
        print(f"\n== {part}", flush=True)
        PARTS[part](bench)
    print(f"\n{bench.met} targets met, {bench.missed} missed, {bench.skipped} skipped")
    return 1 if bench.missed else 0


sys.exit(main())
