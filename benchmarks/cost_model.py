"""A model of the products-like job on many hosts, fitted and checked on this one.

A step takes the longer of its time on the cores and on the link. The model assumes that round trips
are hidden, that a step scales to a host's cores, that no rank is slow, and that no row repeats.
"""

import math
import os

from benchmarks.workbench import Workbench, figures_of, launch, median, reference_job

ROW_BYTES, LAST_FANOUT, GRADIENT_BYTES = 400, 5, 828_000
# The cluster that is modelled. Each host has one part, one rank, and 1,024 seeds of a step.
EDGES, DEGREE, TRAIN_SHARE = 1e9, 47.7, 0.08
HOST_CORES, LINK_BYTES_PER_SECOND = 16, 10e9 / 8
ROWS_PER_HOST = 1024 * 16 * 11  # In so large a graph, almost no node is drawn twice.


def edge_cut(parts: int) -> float:
    """15% of this graph's edges lead anywhere, and METIS cuts 2.5% more."""
    return 0.15 * (1 - 1 / parts) + 0.025


def remote_bytes(rows: float, parts: int, cut: float) -> float:
    """For `rows` first-layer rows under --map own, with sums and without a cache."""
    foreign = 1 - (1 - cut) ** 2  # Most of those rows are two hops from a seed.
    # A foreign row takes its own features and one sum. A neighbour across the cut comes alone.
    alone = LAST_FANOUT * cut * (1 - foreign / (parts - 1))
    drawing = foreign * (20 + 8 * LAST_FANOUT)
    return rows * ((2 * foreign + alone) * ROW_BYTES + drawing)


def billion_edges(bench: Workbench) -> None:
    dataset = bench.dataset(bench.arrays("products-like"), 2)
    job = [*reference_job("products-like", 23), "--cache", 0]
    train = bench.train(dataset, *job, start=launch(2, 2))
    results = bench.alternate({mode: [*train, "--map", mode] for mode in ("host", "none", "own")})
    cores = len(os.sched_getaffinity(0))
    seconds = {mode: median(runs, "step_seconds") for mode, runs in results.items()}
    traffic = {mode: runs[0]["remote_bytes"] / runs[0]["steps"] for mode, runs in results.items()}
    rows = results["own"][0]["layer_rows"][0]
    per_row = cores * seconds["host"] / rows
    per_byte = cores * max(0, seconds["none"] - seconds["host"]) / traffic["none"]
    bench.show("fitted: core microseconds per first-layer row", 1e6 * per_row)
    bench.show("fitted: core milliseconds per remote MB", 1e9 * per_byte)

    modelled = remote_bytes(rows, 2, figures_of("mqgnn", "info", dataset, "--json")["edge_cut"])
    bench.show("check: modelled over measured bytes of --map own", modelled / traffic["own"])
    step = (per_row * rows + per_byte * modelled) / cores
    bench.show("check: modelled over measured time of --map own", step / seconds["own"])

    for hosts in (4, 16, 64):
        received = remote_bytes(ROWS_PER_HOST, hosts, edge_cut(hosts))
        computing = (per_row * ROWS_PER_HOST + per_byte * received) / HOST_CORES
        sending = (received + GRADIENT_BYTES * math.log2(hosts)) / LINK_BYTES_PER_SECOND
        steps = EDGES / DEGREE * TRAIN_SHARE / (1024 * hosts)
        remark = f"a step: {received / 1e6:.0f} MB, cores {computing:.3f} s, link {sending:.3f} s"
        bench.show(
            f"model: seconds per epoch on {hosts} hosts", steps * max(computing, sending), remark
        )
