"""Other models than plain GraphSAGE, links, and a whole job, against the peers."""

from dataclasses import dataclass, field

from benchmarks.speed import compare_steps
from benchmarks.workbench import FANOUTS, Words, Workbench, figures_of, median

SHAPE = "products-like"


@dataclass
class Case:
    ours: Words
    theirs: Words
    target: float
    peers: list[str] = field(default_factory=lambda: ["graphbolt", "pyg"])
    fanout: str = FANOUTS[SHAPE]


CASES = {
    "sage-norm": Case(["--residual", "--layer-norm"], ["--model", "sage-norm"], 7),
    "gin": Case(["--model", "gin"], ["--model", "gin"], 7),
    "gat": Case(["--model", "gat", "--heads", 8], ["--model", "gat"], 7),
    "transformer": Case(["--model", "transformer", "--heads", 8], ["--model", "transformer"], 6),
    "rgcn": Case(["--model", "rgcn"], ["--model", "rgcn"], 6, ["graphbolt"], "5,3,2"),
    "link": Case(["--task", "link"], ["--task", "link"], 5),
}


def steps_of(name: str, bench: Workbench) -> None:
    case = CASES[name]
    arrays = bench.typed_arrays(SHAPE) if name == "rgcn" else bench.arrays(SHAPE)
    held_out = ["--link-split", "0.998,0.001,0.001"] if name == "link" else []
    job = ["--fanout", case.fanout, "--hidden", 256, "--lr", 0.003]
    dataset = bench.dataset(arrays, 4, *held_out)
    ours = bench.train(dataset, *job, *case.ours, "--steps", 19, "--no-eval")
    peers: dict[str, Words] = {
        peer: [*bench.sampling_peer(peer), arrays, *job, *case.theirs, "--steps", 3]
        for peer in case.peers
    }
    compare_steps(bench, {"mqgnn": ours}, peers, case.target, lean=name != "link")


def job_peer(bench: Workbench, epochs: int) -> Words:
    """GraphBolt with our default model. It validates all nodes at once, which is its fastest."""
    model = ["--fanout", "15,10", "--hidden", 128, "--epochs", epochs]
    return [*bench.sampling_peer("graphbolt"), bench.arrays(SHAPE), *model]


def compare_jobs(bench: Workbench, ours: Words, peers: dict[str, Words]) -> dict[str, float]:
    """How many times as soon as each peer ours has its test score."""
    results = bench.alternate({"mqgnn": ours, **peers}, "wall_seconds")
    own = results["mqgnn"]
    for phase in own[0]["seconds"]:
        bench.show(f"mqgnn: seconds to {phase}", median([run["seconds"] for run in own], phase))
    for name, runs in results.items():
        bench.show(f"{name}: test accuracy", median(runs, "test"))
    best = max(median(results[name], "test") for name in peers)
    bench.at_most("points behind the best peer", 100 * (best - median(own, "test")), 0.1)
    seconds = median(own, "wall_seconds")
    return {name: median(results[name], "wall_seconds") / seconds for name in peers}


def default_job(bench: Workbench) -> None:
    """The peer runs as many epochs as ours does before it stops."""
    jobs = {
        shape: bench.train(bench.dataset(bench.arrays(shape), 4)) for shape in (SHAPE, "arxiv-like")
    }
    first = {shape: figures_of(*words) for shape, words in jobs.items()}
    for shape, figures in first.items():
        share = figures["validation_seconds"] / figures["wall_seconds"]
        bench.at_most(f"{shape}: validation's share of {figures['epochs']} epochs", share, 0.1)
    times = compare_jobs(bench, jobs[SHAPE], {"peer": job_peer(bench, first[SHAPE]["epochs"])})
    bench.at_least("times as soon as the peer", times["peer"], 10)


def short_job(bench: Workbench) -> None:
    """Both have converged after four epochs, where the final scores weigh most."""
    peer = job_peer(bench, 4)
    peers: dict[str, Words] = {
        "peer": peer,
        "peer in batches": [*peer, "--at-once", 2**16],
        "peer that validates on samples": [*peer, "--validation", "sampled"],
    }
    ours = bench.train(bench.dataset(bench.arrays(SHAPE), 4), "--epochs", 4)
    for name, times in compare_jobs(bench, ours, peers).items():
        bench.show(f"times as soon as the {name}", times)
