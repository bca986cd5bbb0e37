"""What all measurements share: graphs, commands, medians and the report."""

import json
import shlex
import statistics
import subprocess
import sys
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from benchmarks import graphs

ROOT = Path(__file__).parents[1]
FANOUTS = {"products-like": "15,10,5", "reddit-like": "25,10"}

Words = Sequence[object]
Figures = dict[str, Any]


def run(*words: object) -> str:
    line = [str(word) for word in words]
    done = subprocess.run(line, capture_output=True, text=True, check=False)
    if done.returncode != 0:
        sys.exit(f"{shlex.join(line)} failed:\n{done.stderr}")
    return done.stdout


def figures_of(*words: object) -> Figures:
    """The JSON on a command's last line, and its wall time."""
    start = time.perf_counter()
    figures: Figures = json.loads(run(*words).splitlines()[-1])
    return figures | {"wall_seconds": time.perf_counter() - start}


def median(runs: Sequence[Figures], key: str) -> float:
    return float(statistics.median(figures[key] for figures in runs))


def launch(servers: int, ranks: int) -> Words:
    return ["mqgnn", "launch", "--servers", servers, "--trainers", ranks]


def reference_job(shape: str, steps: int = 43) -> Words:
    """The job that the peers' runners do. Three steps are warm-up."""
    model = ["--model", "sage", "--fanout", FANOUTS[shape], "--hidden", 256, "--dropout", 0.5]
    return [*model, "--lr", 0.003, "--steps", steps, "--no-eval"]


@dataclass
class Workbench:
    work: Path
    data: Path | None
    rounds: int
    soak_seconds: float
    given: Path | None  # The user's own dataset.
    met: int = 0
    missed: int = 0
    skipped: int = 0

    def made(self, name: str, command: Callable[[Path], Words | None]) -> Path:
        """A folder that `command` or its words write, unless an earlier run has finished it."""
        folder, mark = self.work / name, self.work / f"{name}.done"
        if not (mark.exists() and folder.exists()):
            print(f"making {folder}", file=sys.stderr)
            self.work.mkdir(parents=True, exist_ok=True)
            if words := command(folder):
                run(*words)
            mark.touch()
        return folder

    def arrays(self, shape: str) -> Path:
        def generate(out: Path) -> None:
            run("mqgnn", "generate", "--shape", shape, "--overwrite", "-o", out)
            graphs.store_both_ways(out)

        return self.made(shape, generate)

    def real_graph(self, name: str) -> Path | None:
        if self.data is not None and (self.data / name).is_dir():
            return self.data / name
        self.skip(name, "--data does not name a folder that holds it")
        return None

    def typed_arrays(self, shape: str) -> Path:
        return self.made(
            f"typed-{shape}", lambda out: graphs.deal_to_relations(self.arrays(shape), out)
        )

    def dataset(self, arrays: Path, parts: int, *options: object) -> Path:
        partition = ["mqgnn", "partition", arrays, "--parts", parts, *options, "--overwrite", "-o"]
        name = "".join(map(str, [arrays.name, "-in-", parts, *options]))
        return self.made(name, lambda out: [*partition, out])

    def train(self, graph: object, *options: object, start: Words = ("mqgnn",)) -> Words:
        return [*start, "train", graph, "-o", self.work / "run", "--overwrite", "--json", *options]

    def losses(self) -> list[float]:
        """Those of the last run."""
        lines = map(json.loads, (self.work / "run/metrics.jsonl").read_text().splitlines())
        return [line["loss"] for line in lines if "loss" in line]

    def environment(self, name: str) -> Path:
        """The folder of the packages in peers/NAME.yml, which are installed if need be."""
        install = (
            'source "$0/scripts/lib/toolchain.sh" && other_environment "$0/benchmarks/peers/$1.yml"'
        )
        return Path(run("bash", "-c", install, ROOT, name).strip())

    def peer(self, environment: str, runner: str) -> Words:
        return [self.environment(environment) / "bin/python", "-m", f"benchmarks.peers.{runner}"]

    def sampling_peer(self, loader: str) -> Words:
        library = "pyg" if loader == "pyg" else "dgl"
        return [*self.peer(library, f"{library}_peer"), loader]

    def alternate(
        self, commands: Mapping[str, Words], key: str = "step_seconds", rounds: int | None = None
    ) -> dict[str, list[Figures]]:
        """Runs the commands in turn, several times, so that all meet the same machine."""
        results: dict[str, list[Figures]] = {name: [] for name in commands}
        for _ in range(rounds or self.rounds):
            for name, words in commands.items():
                results[name].append(figures_of(*words))
        unit = "seconds per step" if key == "step_seconds" else "seconds"
        for name, runs in results.items():
            times = ", ".join(f"{figures[key]:.4g}" for figures in runs)
            self.show(f"{name}: {unit}", median(runs, key), f"of {times}")
        return results

    def show(self, what: str, value: float, remark: str = "") -> None:
        print(f"{what:<68}{value:>10.4g}  {remark}".rstrip(), flush=True)

    def judge(self, what: str, value: float, met: bool, target: str) -> None:
        self.met += met
        self.missed += not met
        self.show(what, value, f"{'met' if met else 'MISSED'}: {target}")

    def at_least(self, what: str, value: float, target: float) -> None:
        self.judge(what, value, value >= target, f"at least {target:.3g}")

    def at_most(self, what: str, value: float, target: float) -> None:
        self.judge(what, value, value <= target, f"at most {target:.3g}")

    def skip(self, what: str, reason: str) -> None:
        self.skipped += 1
        print(f"skipped {what}: {reason}", flush=True)
