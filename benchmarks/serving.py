"""The model service under load, and `predict` within a memory budget."""

import http.client
import json
import re
import resource
import socket
import statistics
import subprocess
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path

from benchmarks.workbench import ROOT, Figures, Words, Workbench, figures_of, median, reference_job

SECONDS = 4


@contextmanager
def serving(*words: object) -> Iterator[tuple[int, str]]:
    """The id and the address of a server that the command starts."""
    line = ["mqgnn", *map(str, words), "--json"]
    with subprocess.Popen(line, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL) as server:
        try:
            assert server.stdout
            if not (ready := server.stdout.readline()):
                sys.exit(f"{' '.join(line)} failed")
            yield server.pid, json.loads(ready)["address"]
        finally:
            server.terminate()


def peak_mib(process: int) -> float:
    return int(re.findall(r"VmHWM:\s*(\d+)", Path(f"/proc/{process}/status").read_text())[0]) / 1024


def trained(bench: Workbench, shape: str, *job: object) -> tuple[Path, Path]:
    dataset = bench.dataset(bench.arrays(shape), 2)
    train = ["mqgnn", "train", dataset, *job, "--overwrite", "-o"]
    return bench.made(f"{shape}-model", lambda out: [*train, out]), dataset


class Service:
    """Default GraphSAGE on `arxiv-like`."""

    def __init__(self, bench: Workbench) -> None:
        self.run, self.dataset = trained(bench, "arxiv-like", "--steps", 50, "--no-eval")
        self.nodes = figures_of("mqgnn", "info", self.dataset, "--json")["nodes"]

    def ask(self, address: str, *load: object, seconds: float = SECONDS) -> Figures:
        client = [ROOT / "build/tests/query_client", "--port", address.rpartition(":")[2]]
        figures = figures_of(*client, "--nodes", self.nodes, "--seconds", seconds, *load)
        return figures | {"rate": figures["answered"] / figures["seconds"]}


def batching(bench: Workbench) -> None:
    """A batch shares its round trips to a graph server. From a mapped dataset there is little to
    share, since each query's own neighbourhood must be read and multiplied."""
    service = Service(bench)
    cases: dict[str, tuple[list[object], int]] = {
        "batched, 32 clients": ([], 32),
        "one at a time, 32 clients": (["--max-batch", 1, "--queue-depth", 0], 32),
        "unmerged but pipelined, 32 clients": (["--max-batch", 1], 32),
        "one client": ([], 1),
    }
    with serving("serve", service.dataset, "--listen", "tcp://127.0.0.1:0") as (_, server):
        for place, graph in {"a dataset": service.dataset, "a server": server}.items():
            print(f"-- from {place}")
            start = ["serve-model", service.run, graph, "--listen", "127.0.0.1:0"]
            start += ["--map", "none"] * (graph == server)
            results: dict[str, list[Figures]] = {name: [] for name in cases}
            for _ in range(bench.rounds):
                for name, (options, clients) in cases.items():
                    with serving(*start, *options) as (_, address):
                        service.ask(address, "--clients", clients, seconds=0.5)
                        results[name].append(service.ask(address, "--clients", clients))
            rates = [median(runs, "rate") for runs in results.values()]
            for (name, runs), rate in zip(results.items(), rates, strict=True):
                times = (
                    f"median {median(runs, 'median_ms'):.3g} ms, 99% {median(runs, 'p99_ms'):.3g}"
                )
                bench.show(f"{name}: queries a second", rate, times)
            bench.at_least("batched over one at a time", rates[0] / rates[1], 3)


def overload(bench: Workbench) -> None:
    """Queries of 64 nodes, since a client on the same cores could not send enough of one."""
    service = Service(bench)
    start = ["serve-model", service.run, service.dataset, "--listen", "127.0.0.1:0"]
    with serving(*start) as (process, address):
        capacity = service.ask(address, "--ids", 64, "--clients", 32)["rate"]
        bench.show("capacity: queries a second", capacity, f"peak {peak_mib(process):.0f} MiB")
        peaks = []
        for _ in range(2):
            figures = service.ask(address, "--ids", 64, "--rate", 10 * capacity, seconds=15)
            peaks.append(peak_mib(process))
            sent, answered, busy = (figures[key] for key in ("sent", "answered", "busy"))
            times = f"median {figures['median_ms']:.0f} ms, 99% {figures['p99_ms']:.0f}"
            bench.show(f"{sent} sent, {busy} told 503; answers a second", figures["rate"], times)
            bench.at_most("with neither an answer nor a 503", sent - answered - busy, 0)
        bench.at_most(
            f"peak of {peaks[1]:.0f} MiB over that at half time", peaks[1] / peaks[0], 1.1
        )
        after = service.ask(address, "--ids", 64, "--clients", 32)["rate"]
        bench.at_least("capacity afterwards, over that before", after / capacity, 0.8)


@contextmanager
def hangers_on(address: str, idle: int, slow: int) -> Iterator[None]:
    """The slow ones send a byte a second, half of them of headers and half of a body."""
    resource.setrlimit(resource.RLIMIT_NOFILE, (resource.getrlimit(resource.RLIMIT_NOFILE)[1],) * 2)
    host, port = address.split(":")
    head = b"POST /v1/predict HTTP/1.1\r\nHost: localhost\r\n"
    starts = [head + b"Slow: ", head + b"Content-Length: 9999\r\n\r\n"]
    with ExitStack() as stack:
        opened = [
            stack.enter_context(socket.create_connection((host, int(port))))
            for _ in range(idle + slow)
        ]
        for number, each in enumerate(opened[idle:]):
            each.sendall(starts[number % 2])
        stop = threading.Event()

        def drip() -> None:
            while not stop.wait(1):
                for each in opened[idle:]:
                    each.sendall(b" ")

        (thread := threading.Thread(target=drip)).start()
        stack.callback(thread.join)
        stack.callback(stop.set)
        yield


def health_ms(address: str) -> float:
    """The median, each on a new connection."""
    times = []
    for _ in range(200):
        began = time.perf_counter()
        with closing(http.client.HTTPConnection(address, timeout=60)) as connection:
            connection.request("GET", "/healthz")
            connection.getresponse().read()
        times.append(1000 * (time.perf_counter() - began))
    return statistics.median(times)


def crowd(bench: Workbench) -> None:
    service = Service(bench)
    results: list[list[Figures]] = [[], []]
    with serving("serve-model", service.run, service.dataset, "--listen", "127.0.0.1:0") as (
        _,
        address,
    ):
        service.ask(address, "--clients", 32, seconds=0.5)
        for _ in range(bench.rounds):
            for runs, (idle, slow) in zip(results, ((0, 0), (2000, 300)), strict=True):
                with hangers_on(address, idle, slow):
                    runs.append(
                        service.ask(address, "--clients", 32) | {"health_ms": health_ms(address)}
                    )
    for key, name in (("health_ms", "/healthz"), ("p99_ms", "99th percentile")):
        usual, crowded = (median(runs, key) for runs in results)
        bench.at_most(f"{name}: {crowded:.3g} ms in the crowd over {usual:.3g}", crowded / usual, 2)


def predicting(bench: Workbench) -> None:
    model, dataset = trained(bench, "products-like", *reference_job("products-like", 5))
    predict = ["mqgnn", "predict", model, dataset, "-o", bench.work / "all.npy", "--overwrite"]
    for ranks, memory in ((1, "auto"), (2, "auto"), (1, "256M"), (2, "256M")):
        start = ["mpirun", "-np", ranks, "--oversubscribe", "--bind-to", "none"]
        line = [*start, *predict, "--no-verify", "--memory", memory, "--json"]
        runs = [figures_of(*line) for _ in range(bench.rounds)]
        sizes = (
            f"peak {median(runs, 'peak_rss_mib'):.0f} MiB, {runs[0]['spilled_bytes'] >> 20} spilled"
        )
        bench.show(
            f"{ranks} ranks, --memory {memory}: seconds", median(runs, "wall_seconds"), sizes
        )
    peer = [*bench.sampling_peer("graphbolt"), bench.arrays("products-like"), "--fanout", "15,10,5"]
    peers: dict[str, Words] = {
        "peer, in batches": [*peer, "--at-once", 2**16],
        "peer, all nodes at once": peer,
    }
    results = bench.alternate({"mqgnn": [*predict, "--json"], **peers}, "wall_seconds")
    ours, batched, whole = (median(runs, "wall_seconds") for runs in results.values())
    bench.show("times as fast as the peer in batches", batched / ours)
    bench.show(
        "the peer's peak MiB at once", median(results["peer, all nodes at once"], "peak_mib")
    )
    bench.at_least("times as fast as the peer with all nodes at once", whole / ours, 5)
    (bench.work / "all.npy").unlink()
