"""Long-lived servers: under clients and jobs that keep being killed, and with keys."""

import json
import random
import statistics
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from dataclasses import dataclass, field
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from benchmarks.hosts import start_program
from benchmarks.workbench import ROOT, Figures, Workbench, median, reference_job, run

CLIENTS = 32
LIFE_SECONDS = (1, 20)
SHAPE = "products-like"


@dataclass
class Tally:
    """Lists, since threads may append to them at once."""

    seconds: list[float] = field(default_factory=list)
    wrong: list[int] = field(default_factory=list)
    failed: list[bool] = field(default_factory=list)
    killed: list[bool] = field(default_factory=list)

    def run(self, words: list[object], kill_after: float | None) -> str:
        """A process that is not killed must end well: a lost answer would fail or hang it."""
        line, pipe = list(map(str, words)), subprocess.PIPE
        with subprocess.Popen(line, stdout=pipe, stderr=pipe, text=True) as process:
            try:
                output, errors = process.communicate(timeout=kill_after or 10 * LIFE_SECONDS[1])
            except subprocess.TimeoutExpired:
                process.kill()
                output = process.communicate()[0]
                (self.killed if kill_after else self.failed).append(True)
            else:
                self.failed.append(process.returncode != 0)
                if process.returncode != 0:
                    print(errors, end="", file=sys.stderr)
        return output


def keep_asking(client: list[object], slot: int, end: float, tally: Tally) -> None:
    chance = random.Random(slot)
    while (left := end - time.monotonic()) > 0:
        life = min(chance.uniform(*LIFE_SECONDS), left)
        kill_after = life if chance.random() < 0.5 else None
        seconds = 2 * life if kill_after else life
        words = [*client, "--seed", chance.getrandbits(48), "--seconds", f"{seconds:.3f}"]
        for line in tally.run(words, kill_after).split("\n")[:-1]:
            report = json.loads(line)
            tally.seconds.extend(report["seconds"])
            tally.wrong.append(report["wrong"])


def keep_training(job: list[object], end: float, tally: Tally) -> None:
    chance = random.Random(CLIENTS)
    while (left := end - time.monotonic()) > 0:
        tally.run(job, min(2 * chance.uniform(*LIFE_SECONDS), left))


def resources_of(process: int) -> Figures:
    status = Path(f"/proc/{process}/status").read_text()
    return {
        "private MiB": int(status.split("RssAnon:")[1].split()[0]) / 1024,
        "descriptors": len(list(Path(f"/proc/{process}/fd").iterdir())),
    }


def judge_level(bench: Workbench, name: str, history: list[Figures]) -> None:
    """The first fifth is warm-up, and the second is compared with the last."""
    fifth = len(history) // 5
    for key in history[0]:
        early, late = (
            statistics.median(sample[key] for sample in window)
            for window in (history[fifth : 2 * fifth], history[-fifth:])
        )
        peak = max(sample[key] for sample in history)
        bench.show(f"{name}: {key}, last fifth", late, f"second fifth {early:.4g}, peak {peak:.4g}")
        bench.at_most(f"{name}: {key}, last over second fifth", late / early, 1.1)


@dataclass
class Servers:
    """One for each of two parts."""

    processes: list[int]
    addresses: str
    enter: list[object]  # The words that give a client its keys.

    def job(self, bench: Workbench, steps: int) -> list[object]:
        remote = [*reference_job(SHAPE, steps), "--map", "none", "--cache", 0]
        return list(bench.train(self.addresses, *remote, start=[*self.enter, "mqgnn"]))


def start_servers(stack: ExitStack, dataset: Path, encrypted: bool) -> Servers:
    serve = ["mqgnn", "serve", dataset, "--listen", "tcp://127.0.0.1:0", "--json"]
    enter: list[object] = []
    if encrypted:
        keys = Path(stack.enter_context(TemporaryDirectory()))
        for name in ("server", "user"):
            run("mqgnn", "keygen", "-o", keys / name)
        serve += ["--key", keys / "server.key", "--allow", keys / "user.pub"]
        enter = ["env", f"MQGNN_KEY={keys}/user.key", f"MQGNN_SERVER_KEY={keys}/server.pub"]
    started = [start_program(stack, *serve, "--parts", part) for part in range(2)]
    addresses = ",".join(json.loads(ready)["address"] for _, ready in started)
    return Servers([process.pid for process, _ in started], addresses, enter)


def cost_of_keys(bench: Workbench) -> None:
    dataset = bench.dataset(bench.arrays(SHAPE), 2)
    with ExitStack() as stack:
        kinds = {"plain": False, "encrypted": True}
        servers = {name: start_servers(stack, dataset, keyed) for name, keyed in kinds.items()}
        results = bench.alternate({name: each.job(bench, 43) for name, each in servers.items()})
    plain, encrypted = (median(runs, "step_seconds") for runs in results.values())
    megabytes = median(results["plain"], "remote_bytes") / 43e6
    bench.show("encrypted over plain", encrypted / plain, f"at {megabytes:.0f} MB a step")


def soak(bench: Workbench) -> None:
    """Clients come, go and are killed, and compare each answer with the files. A server's memory
    follows its recent load, so the machine must be idle."""
    dataset = bench.dataset(bench.arrays(SHAPE), 2)
    with ExitStack() as stack:
        servers = start_servers(stack, dataset, encrypted=True)
        idle = list(map(resources_of, servers.processes))
        client = [*servers.enter, ROOT / "build/tests/load_client", dataset, servers.addresses]
        job = servers.job(bench, 10**9)
        tally, end = Tally(), time.monotonic() + bench.soak_seconds
        history: list[list[Figures]] = [[] for _ in idle]
        with ThreadPoolExecutor(CLIENTS + 1) as pool:
            loops = [pool.submit(keep_asking, client, slot, end, tally) for slot in range(CLIENTS)]
            loops.append(pool.submit(keep_training, job, end, tally))
            while time.monotonic() < end:
                for samples, server in zip(history, servers.processes, strict=True):
                    samples.append(resources_of(server))
                time.sleep(1)
            for loop in loops:
                loop.result()
        time.sleep(1)
        for number, server in enumerate(servers.processes):
            judge_level(bench, f"server {number}", history[number])
            kept = resources_of(server)["descriptors"] - idle[number]["descriptors"]
            bench.at_most(f"server {number}: descriptors left open", kept, 0)

    bench.show(
        "processes that ran to their end", len(tally.failed), f"and {len(tally.killed)} killed"
    )
    bench.at_most("processes that failed, or waited for an answer in vain", sum(tally.failed), 0)
    bench.at_most(f"wrong answers, of {len(tally.seconds):,}", sum(tally.wrong), 0)
    bench.show("requests a second", len(tally.seconds) / bench.soak_seconds)
    for percent in (50, 99, 100):
        bench.show(
            f"ms at percentile {percent}", 1000 * float(np.percentile(tally.seconds, percent))
        )
