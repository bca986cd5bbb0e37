"""How well the queues and RaCoM hide a slow network."""

from contextlib import ExitStack

from benchmarks.hosts import Cluster, NoHostsError, delayed_cluster
from benchmarks.workbench import Words, Workbench, median

ROUND_TRIP = 0.02
# A step computes for about one round trip, and asks the servers three times in sequence.
JOB = ["--map", "none", "--cache", 0, "--batch-size", 512, "--hidden", 256, "--no-eval"]


def open_cluster(bench: Workbench, stack: ExitStack, round_trip: float) -> Cluster | None:
    dataset = bench.dataset(bench.arrays("arxiv-like"), 2)
    try:
        cluster = stack.enter_context(delayed_cluster(dataset, 2, 2, round_trip))
    except NoHostsError as error:
        bench.skip("delayed links", str(error))
        return None
    bench.show("round trip in ms", 1000 * cluster.round_trip)
    return cluster


def job_on(bench: Workbench, cluster: Cluster, *options: object, steps: int = 500) -> Words:
    return bench.train(cluster.servers, *JOB, "--steps", steps, *options, start=cluster.start)


def delayed_links(bench: Workbench) -> None:
    with ExitStack() as stack:
        near = open_cluster(bench, stack, 0)
        far = near and open_cluster(bench, stack, ROUND_TRIP)
        if not (near and far):
            return
        in_turn = job_on(bench, far, "--queue-depth", 0, "--sync", "lockstep", steps=100)
        results = bench.alternate(
            {"no delay": job_on(bench, near), "delay": job_on(bench, far), "in turn": in_turn}
        )
    busy = {name: median(runs, "compute_busy") for name, runs in results.items()}
    for name, runs in results.items():
        chosen = [f"{k} {runs[0][k]}" for k in ("queue_depth", "max_staleness", "sync_period")]
        bench.show(f"{name}: compute_busy", busy[name], ", ".join(chosen))
    bench.at_least("compute_busy with delay over without", busy["delay"] / busy["no delay"], 0.9)
    gain = median(results["in turn"], "step_seconds") / median(results["delay"], "step_seconds")
    bench.at_least("times the speed of stages in turn and lockstep", gain, 2)


def compare_depths(bench: Workbench, job: Words, fixed_depths: list[int]) -> None:
    depths = ("auto", *fixed_depths)
    results = bench.alternate({f"depth {n}": [*job, "--queue-depth", n] for n in depths})
    automatic, *fixed = (median(runs, "step_seconds") for runs in results.values())
    bench.show("depth that auto ended at", median(results["depth auto"], "queue_depth"))
    bench.at_most("auto's time over the best fixed depth's", automatic / min(fixed), 1.05)


def queue_depth(bench: Workbench) -> None:
    # Hundreds of steps: a deep queue fills during the untimed warm-up, and so wins a short run.
    print("-- one process")
    dataset = bench.dataset(bench.arrays("arxiv-like"), 4)
    compare_depths(bench, bench.train(dataset, "--steps", 300, "--no-eval"), [1, 2, 8])
    print("-- delayed links")
    with ExitStack() as stack:
        if cluster := open_cluster(bench, stack, ROUND_TRIP):
            compare_depths(bench, job_on(bench, cluster, steps=300), [8, 16])
