"""Hosts on one machine, as namespaces whose only way out is through this program.

Each host has a name, its own /tmp and WORK/local, and a TUN device on each of two networks. The
program holds every IP packet for half the round trip before it hands it on. It prints how to enter
each host, and then obeys lines on its input, until that is closed: `cut HOST`, `mend HOST` and
`count`. Each is answered with the bytes that each network has carried.
"""

import fcntl
import json
import os
import select
import socket
import struct
import subprocess
import sys
import time
from collections import deque
from contextlib import suppress
from pathlib import Path

NETWORKS = ["link", "spare"]
MTU = 9000
# From Linux's if_tun.h, sockios.h and if.h.
TUNSETIFF, TUN_WITHOUT_HEADER = 0x400454CA, 0x1001
SET_FLAGS, SET_ADDRESS, SET_MASK, SET_MTU, SET_QUEUE = 0x8914, 0x8916, 0x891C, 0x8922, 0x8943
UP = 1


def address_of(host: int, network: int = 0) -> str:
    return f"10.77.{network}.{host + 1}"


def add_device(name: bytes, address: str, mtu: int) -> int:
    device = os.open("/dev/net/tun", os.O_RDWR | os.O_NONBLOCK)
    fcntl.ioctl(device, TUNSETIFF, struct.pack("16sH22x", name, TUN_WITHOUT_HEADER))
    with socket.socket() as control:
        for request, value in {SET_ADDRESS: address, SET_MASK: "255.255.255.0"}.items():
            fields = name, socket.AF_INET, socket.inet_aton(value)
            fcntl.ioctl(control, request, struct.pack("16sH2x4s16x", *fields))
        for request, number in {SET_MTU: mtu, SET_QUEUE: 10_000}.items():
            fcntl.ioctl(control, request, struct.pack("16si20x", name, number))
        for each in (name, b"lo"):
            fcntl.ioctl(control, SET_FLAGS, struct.pack("16sH22x", each, UP))
    return device


def mount_own_files(host: int, work: Path) -> None:
    def mount(*words: object) -> None:
        subprocess.run(["mount", "--no-mtab", *map(str, words)], check=True)

    own, own_tmp = work / f"host{host}", work / f"tmp{host}"
    for folder in (own, own_tmp, work / "local"):
        folder.mkdir(exist_ok=True)
    mount("--make-rprivate", "/")
    mount("--bind", own, work / "local")
    mount("--bind", work / "names", "/etc/hosts")
    # What the hosts need from this machine's /tmp stays in sight.
    needed = [path.resolve() for path in (work, Path(__file__), Path(sys.prefix))]
    for name in {path.parts[2] for path in needed if path.is_relative_to("/tmp")}:
        (own_tmp / name).mkdir()
        mount("--rbind", Path("/tmp", name), own_tmp / name)
    mount("--rbind", own_tmp, "/tmp")


def carry_packets(devices: dict[bytes, int], delay: float) -> None:
    """`devices` are by address."""
    held: deque[tuple[float, int, bytes]] = deque()
    cut: set[int] = set()  # By the last byte of their addresses.
    carried = [0] * len(NETWORKS)
    while True:
        patience = max(0, held[0][0] - time.monotonic()) if held else None
        for ready in select.select([0, *devices.values()], [], [], patience)[0]:
            if ready == 0:
                if not (order := os.read(0, 100).split()):
                    return
                if order[0] != b"count":
                    (cut.add if order[0] == b"cut" else cut.discard)(int(order[1]) + 1)
                print(json.dumps(dict(zip(NETWORKS, carried, strict=True))), flush=True)
                continue
            with suppress(BlockingIOError):
                while packet := os.read(ready, 65536):
                    device = devices.get(packet[16:20]) if packet[0] >> 4 == 4 else None
                    if device and packet[15] not in cut and packet[19] not in cut:
                        carried[packet[18]] += len(packet)
                        held.append((time.monotonic() + delay, device, packet))
        while held and held[0][0] <= time.monotonic():
            os.write(*held.popleft()[1:])


def main(count: int, round_trip: float, work: Path, mtu: int) -> None:
    names = "".join(f"{address_of(host)} host{host}\n" for host in range(count))
    (work / "names").write_text(f"127.0.0.1 localhost\n{names}")
    first_mounts = os.open("/proc/self/ns/mnt", os.O_RDONLY)
    devices, entrances = {}, []
    for host in range(count):
        os.unshare(os.CLONE_NEWNET | os.CLONE_NEWUTS | os.CLONE_NEWNS)
        socket.sethostname(f"host{host}")
        for network, name in enumerate(NETWORKS):
            address = address_of(host, network)
            devices[socket.inet_aton(address)] = add_device(name.encode(), address, mtu)
        mount_own_files(host, work)
        kinds = {"net": "net", "uts": "uts", "mount": "mnt"}
        kept = {key: os.open(f"/proc/self/ns/{kind}", os.O_RDONLY) for key, kind in kinds.items()}
        entrances.append([f"--{key}=/proc/{os.getpid()}/fd/{fd}" for key, fd in kept.items()])
        os.setns(first_mounts)
    with suppress(PermissionError):
        os.nice(-10)  # A real network does not wait for a busy processor.
    print(json.dumps(entrances), flush=True)
    carry_packets(devices, round_trip / 2)


if __name__ == "__main__":
    main(int(sys.argv[1]), float(sys.argv[2]), Path(sys.argv[3]), int(sys.argv[4]))
