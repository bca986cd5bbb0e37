"""Launches a job on three hosts that each hold one part, and cuts one host off for a while.

The job must end with the losses of one undisturbed process.
"""

import argparse
import json
import math
import shutil
import subprocess
import sys
import time
from contextlib import ExitStack
from pathlib import Path
from tempfile import TemporaryDirectory

from benchmarks.hosts import Hosts, NoHostsError
from benchmarks.workbench import run

STEPS = 300
JOB: list[object] = ["--sync", "lockstep", "--steps", STEPS, "--no-eval", "--batch-size", 32]
JOB += ["--hidden", 16, "--fanout", "4,3", "--lr", 0.001]


def losses_in(folder: Path) -> list[float]:
    file = folder / "metrics.jsonl"
    lines = file.read_text().split("\n")[:-1] if file.exists() else []
    return [entry["loss"] for entry in map(json.loads, lines) if "loss" in entry]


def deal_out(dataset: Path, hosts: Hosts) -> Path:
    """Gives each host the part of its number. Returns the dataset's path on all of them."""
    for part, name in enumerate(hosts.names):
        copy = hosts.work / name / "dataset"
        shutil.copytree(dataset / f"part-{part}", copy / f"part-{part}")
        shutil.copy(dataset / "manifest.json", copy)
    return hosts.local / "dataset"


def require(holds: bool, complaint: str) -> None:
    if not holds:
        raise RuntimeError(complaint)


def survive_outage(dataset: Path, work: Path, seconds: float, timeout: float) -> str:
    """`dataset` has three parts. Raises RuntimeError unless all goes well."""
    with ExitStack() as stack:
        hosts = Hosts(stack, 3, work)
        job = ["train", deal_out(dataset, hosts), "-o", hosts.local / "run", "--timeout", timeout]
        launcher = stack.enter_context(subprocess.Popen(hosts.launch(*job, *JOB)))
        stack.callback(launcher.terminate)
        folder = work / "host0/run"
        while len(losses_in(folder)) < 20 and launcher.poll() is None:
            time.sleep(0.01)
        hosts.order("cut 2")
        time.sleep(seconds)
        stalled = len(losses_in(folder))
        hosts.order("mend 2")
        require(launcher.wait(240) == 0, "the job failed")
        require(stalled < STEPS, "the job did not need the link")
    run("mqgnn", "train", dataset, "-o", work / "alone", *JOB)
    pairs = zip(losses_in(folder), losses_in(work / "alone"), strict=True)
    require(all(math.isclose(*pair, rel_tol=1e-3) for pair in pairs), "the losses differ")
    return f"host2 was cut off for {seconds:g} s at step {stalled}; all {STEPS} losses are right"


def main() -> None:
    parser = argparse.ArgumentParser(prog="scripts/three-hosts", description=__doc__)
    parser.add_argument("--cut", type=float, default=20, help="seconds without a link")
    parser.add_argument("--timeout", type=float, default=30, help="the job's time-out")
    args = parser.parse_args()
    with TemporaryDirectory() as folder:
        work = Path(folder)
        run("mqgnn", "generate", "--nodes", 3000, "-o", work / "graph")
        run("mqgnn", "partition", work / "graph", "--parts", 3, "-o", work / "dataset")
        try:
            print(survive_outage(work / "dataset", work, args.cut, args.timeout))
        except (NoHostsError, RuntimeError) as error:
            sys.exit(f"error: {error}")


if __name__ == "__main__":
    main()
