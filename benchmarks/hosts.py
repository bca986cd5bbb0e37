"""Starts the hosts of network.py, and servers and ranks on them."""

import json
import os
import shlex
import shutil
import subprocess
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory

from benchmarks import network
from benchmarks.network import address_of


class NoHostsError(Exception):
    """This user or machine may not make namespaces and TUN devices."""


def start_program(stack: ExitStack, *words: object) -> tuple[subprocess.Popen[str], str]:
    """Runs a program for as long as `stack` lasts, and returns it with its first line."""
    pipe = subprocess.PIPE
    process = subprocess.Popen(
        list(map(str, words)), stdin=pipe, stdout=pipe, stderr=pipe, text=True
    )
    stack.enter_context(process)
    stack.callback(process.terminate)
    assert process.stdout and process.stderr
    if line := process.stdout.readline():
        return process, line
    raise ChildProcessError(process.stderr.read().strip().splitlines()[-1])


class Hosts:
    """host0, host1 and so on. Each sees the folder `work`/hostN as `local`."""

    def __init__(
        self,
        stack: ExitStack,
        count: int,
        work: Path,
        round_trip: float = 0,
        mtu: int = network.MTU,
    ) -> None:
        program = [sys.executable, network.__file__, count, round_trip, work, mtu]
        try:
            self.network, line = start_program(stack, *program)
        except ChildProcessError as error:
            raise NoHostsError(f"cannot make network namespaces: {error}") from error
        self.work, self.local = work, work / "local"
        self.names = [f"host{host}" for host in range(count)]
        # The words that run a program on each.
        self.enter = [["nsenter", *flags, "env", "-C", str(work)] for flags in json.loads(line)]

    def remote_shell(self) -> Path:
        """A stand-in for ssh. Like ssh, it passes no environment on."""
        bare = ["env", "-i", "PATH=/usr/bin:/bin", f"HOME={self.work}", "sh", "-c"]
        cases = "".join(
            f'{name}) exec {shlex.join([*enter, *bare])} "$*";;\n'
            for name, enter in zip(self.names, self.enter, strict=True)
        )
        unknown = '*) echo "no route to $host" >&2; exit 255;;\n'
        file = self.work / "remote-shell"
        file.write_text(f"#!/bin/sh\nhost=$1\nshift\ncase $host in\n{cases}{unknown}esac\n")
        file.chmod(0o755)
        return file

    def launch(self, *words: object) -> list[str]:
        """The words of a launch from host0, by default on all hosts."""
        where = ["--hosts", ",".join(self.names), "--remote-shell", self.remote_shell()]
        return [*self.enter[0], "mqgnn", "launch", *map(str, [*where, *words])]

    def order(self, line: str) -> dict[str, int]:
        assert self.network.stdin and self.network.stdout
        print(line, file=self.network.stdin, flush=True)
        carried: dict[str, int] = json.loads(self.network.stdout.readline())
        return carried


@dataclass
class Cluster:
    servers: str  # As a GRAPH argument.
    start: list[object]  # The words that start mqgnn on all ranks.
    round_trip: float  # As measured.


def measure_round_trip(enter: list[str], host: int) -> float:
    """It takes one to be refused at a closed port."""
    timing = "import socket, timeit; print(min(timeit.repeat({}, number=1)))"
    connect = f"lambda: socket.socket().connect_ex(('{address_of(host)}', 1))"
    return float(subprocess.check_output([*enter, sys.executable, "-c", timing.format(connect)]))


@contextmanager
def delayed_cluster(
    dataset: Path, parts: int, ranks: int, round_trip: float, mtu: int = network.MTU
) -> Iterator[Cluster]:
    """A host for each part's server and for each rank. The ranks' hosts divide the cores."""
    with ExitStack() as stack:
        work = Path(stack.enter_context(TemporaryDirectory(dir=dataset.parent)))
        hosts = Hosts(stack, parts + ranks, work, round_trip, mtu)
        servers = []
        for host in range(parts):
            serve = ["mqgnn", "serve", dataset, "--parts", host, "--insecure", "--json", "--listen"]
            _, ready = start_program(
                stack, *hosts.enter[host], *serve, f"tcp://{address_of(host)}:0"
            )
            servers.append(json.loads(ready)["address"])

        cores = sorted(os.sched_getaffinity(0))
        for rank in range(ranks):
            own = ",".join(map(str, cores[rank % len(cores) :: ranks]))
            hosts.enter[parts + rank] += ["taskset", "-c", own]
        mpirun = [shutil.which("mpirun"), "--prtemca", "plm_ssh_agent", hosts.remote_shell()]
        where = ["--bind-to", "none", "-np", ranks, "--host", ",".join(hosts.names[parts:])]
        network_only = ["--mca", "btl_tcp_if_include", network.NETWORKS[0]]
        start = [*hosts.enter[parts], *mpirun, *where, *network_only, shutil.which("mqgnn")]
        yield Cluster(
            ",".join(servers), start, measure_round_trip(hosts.enter[parts], 0 if parts else 1)
        )
