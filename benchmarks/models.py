"""Other models than plain GraphSAGE, links, and a whole job, against the peers."""

from dataclasses import dataclass, field

from benchmarks.speed import compare_steps
from benchmarks.workbench import FANOUTS, Words, Workbench, median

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


def whole_job(bench: Workbench) -> None:
    """Default options but for the epochs, by which both have converged."""
    arrays, epochs = bench.arrays(SHAPE), ["--epochs", 4]
    peer = [
        *bench.sampling_peer("graphbolt"),
        arrays,
        "--fanout",
        "15,10",
        "--hidden",
        128,
        *epochs,
    ]
    peers: dict[str, Words] = {
        "peer, in batches": [*peer, "--at-once", 2**16],
        "peer, all nodes at once": peer,
        "peer, at once and only at the end": [*peer, "--validation", "sampled"],
    }
    results = bench.alternate(
        {"mqgnn": bench.train(bench.dataset(arrays, 4), *epochs), **peers}, "wall_seconds"
    )
    ours = results["mqgnn"]
    for phase in ours[0]["seconds"]:
        bench.show(f"mqgnn: seconds to {phase}", median([run["seconds"] for run in ours], phase))
    for name, runs in results.items():
        bench.show(f"{name}: test accuracy", median(runs, "test"))
    best = max(median(results[name], "test") for name in peers)
    bench.at_most("points behind the best peer", 100 * (best - median(ours, "test")), 0.1)
    times = {
        name: median(results[name], "wall_seconds") / median(ours, "wall_seconds") for name in peers
    }
    bench.show("times as soon as the peer that validates on samples", times.popitem()[1])
    bench.at_least(
        "times as soon as the fastest that validates layer-wise", min(times.values()), 10
    )


def default_validation(bench: Workbench) -> None:
    for shape in (SHAPE, "arxiv-like"):
        (figures,) = bench.alternate(
            {shape: bench.train(bench.dataset(bench.arrays(shape), 4))}, "wall_seconds", rounds=1
        )[shape]
        bench.show(f"{shape}: test accuracy", figures["test"], f"after {figures['epochs']} epochs")
        share = figures["validation_seconds"] / figures["wall_seconds"]
        bench.at_most(f"{shape}: validation's share of a default job", share, 0.1)
