"""Hosts on one machine, as network namespaces whose links all have the same real delay.

Each host has one TUN device and no other way out. This file, run as a program, makes them, and
holds every IP packet for a while before it hands it to its destination's device.
"""

import fcntl
import json
import os
import select
import shlex
import socket
import struct
import subprocess
import sys
import time
from collections import deque
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory

MTU = 9000
# From Linux's if_tun.h, sockios.h and if.h.
TUNSETIFF, TUN_WITHOUT_HEADER = 0x400454CA, 0x1001
SET_FLAGS, SET_ADDRESS, SET_MASK, SET_MTU, SET_QUEUE = 0x8914, 0x8916, 0x891C, 0x8922, 0x8943
UP = 1


def address_of(host: int) -> str:
    return f"10.77.0.{host + 1}"


def become_host(host: int) -> int:
    """Moves this process to a new host, and returns that host's device."""
    os.unshare(os.CLONE_NEWNET | os.CLONE_NEWUTS)
    socket.sethostname(f"host{host}")
    device = os.open("/dev/net/tun", os.O_RDWR | os.O_NONBLOCK)
    fcntl.ioctl(device, TUNSETIFF, struct.pack("16sH22x", b"link", TUN_WITHOUT_HEADER))
    with socket.socket() as control:
        for request, value in {SET_ADDRESS: address_of(host), SET_MASK: "255.255.255.0"}.items():
            fields = b"link", socket.AF_INET, socket.inet_aton(value)
            fcntl.ioctl(control, request, struct.pack("16sH2x4s16x", *fields))
        for request, number in {SET_MTU: MTU, SET_QUEUE: 10_000}.items():
            fcntl.ioctl(control, request, struct.pack("16si20x", b"link", number))
        for name in (b"link", b"lo"):
            fcntl.ioctl(control, SET_FLAGS, struct.pack("16sH22x", name, UP))
    return device


def carry_packets(devices: dict[bytes, int], delay: float) -> None:
    """Until standard input is closed. `devices` are by address."""
    held: deque[tuple[float, int, bytes]] = deque()
    while True:
        patience = max(0, held[0][0] - time.monotonic()) if held else None
        for ready in select.select([0, *devices.values()], [], [], patience)[0]:
            if ready == 0:
                return
            with suppress(BlockingIOError):
                while packet := os.read(ready, MTU):
                    if packet[0] >> 4 == 4 and (device := devices.get(packet[16:20])):
                        held.append((time.monotonic() + delay, device, packet))
        while held and held[0][0] <= time.monotonic():
            os.write(*held.popleft()[1:])


def main(count: int, round_trip: float) -> None:
    devices, entrances = {}, []
    for host in range(count):
        devices[socket.inet_aton(address_of(host))] = become_host(host)
        kept = {kind: os.open(f"/proc/self/ns/{kind}", os.O_RDONLY) for kind in ("net", "uts")}
        entrances.append([f"--{kind}=/proc/{os.getpid()}/fd/{fd}" for kind, fd in kept.items()])
    with suppress(PermissionError):
        os.nice(-10)  # A real network does not wait for a busy processor.
    print(json.dumps(entrances), flush=True)
    carry_packets(devices, round_trip / 2)


class NoHostsError(Exception):
    """This user or machine may not make namespaces and TUN devices."""


@dataclass
class Cluster:
    servers: str  # As a GRAPH argument.
    start: list[object]  # The words that start mqgnn on all ranks.
    round_trip: float  # As measured.


def start_program(stack: ExitStack, *words: object) -> str:
    """Runs a program for as long as `stack` lasts, and returns its first line."""
    pipe = subprocess.PIPE
    process = subprocess.Popen(list(map(str, words)), stdin=pipe, stdout=pipe, stderr=pipe)
    stack.enter_context(process)
    stack.callback(process.terminate)
    assert process.stdout and process.stderr
    if line := process.stdout.readline():
        return line.decode()
    raise ChildProcessError(process.stderr.read().decode().strip().splitlines()[-1])


def measure_round_trip(enter: list[str], server: str) -> float:
    """Opening a TCP connection takes one."""
    host, port = server.removeprefix("tcp://").split(":")
    timing = "import socket, timeit; print(min(timeit.repeat({}, number=1)))"
    connect = f"lambda: socket.create_connection(('{host}', {port}), 10).close()"
    return float(subprocess.check_output([*enter, sys.executable, "-c", timing.format(connect)]))


@contextmanager
def delayed_cluster(dataset: Path, parts: int, ranks: int, round_trip: float) -> Iterator[Cluster]:
    """A host for each part's server and for each rank. The ranks' hosts divide the cores."""
    with ExitStack() as stack:
        try:
            line = start_program(stack, sys.executable, __file__, parts + ranks, round_trip)
        except ChildProcessError as error:
            raise NoHostsError(f"cannot make network namespaces: {error}") from error
        enter = [["nsenter", *options] for options in json.loads(line)]
        servers = []
        for host in range(parts):
            serve = ["mqgnn", "serve", dataset, "--parts", host, "--insecure", "--json", "--listen"]
            ready = start_program(stack, *enter[host], *serve, f"tcp://{address_of(host)}:0")
            servers.append(json.loads(ready)["address"])

        cores = sorted(os.sched_getaffinity(0))
        shells = {}
        for rank in range(ranks):
            own = ",".join(map(str, cores[rank % len(cores) :: ranks]))
            shells[address_of(parts + rank)] = [*enter[parts + rank], "taskset", "-c", own]
        cases = "".join(f'{at}) exec {shlex.join(to)} sh -c "$*";;\n' for at, to in shells.items())
        agent = Path(stack.enter_context(TemporaryDirectory())) / "remote-shell"
        agent.write_text(f"#!/bin/sh\nhost=$1\nshift\ncase $host in\n{cases}esac\n")
        agent.chmod(0o755)
        mpirun = ["mpirun", "--prtemca", "plm_ssh_agent", agent, "--bind-to", "none"]
        first = shells[address_of(parts)]
        start = [*first, *mpirun, "-np", ranks, "--host", ",".join(shells), "mqgnn"]
        yield Cluster(",".join(servers), start, measure_round_trip(first, servers[0]))


if __name__ == "__main__":
    main(int(sys.argv[1]), float(sys.argv[2]))
