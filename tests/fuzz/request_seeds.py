"""Writes one good request of each kind into a folder, as request_fuzzer.cc cuts them."""

import struct
import sys
from pathlib import Path

from support import wire
from support.wire import field, header, ids

SEEDS = {
    "sample": [header(wire.SAMPLE, field(1, 4) + field(3, 1)), ids(0, 1)],
    "draw": [header(wire.SAMPLE, field(1, 4) + field(4, 3) + field(7, 2)), ids(0, 1)],
    "hide": [header(wire.SAMPLE, field(1, 4) + field(9, field(2, 2) + field(3, 1))), ids(0, 1)],
    "features": [header(wire.READ, field(1, b"features")), ids(1, 0)],
    "ids": [header(wire.READ, field(1, b"id")), ids(0)],
    "list": [header(wire.LIST, field(1, 0) + field(2, 0) + field(3, 0) + field(4, 1))],
    "sum": [
        header(wire.SUM, field(1, 1) + field(2, b"features")),
        ids(0, 2),
        ids(0, 1),
        struct.pack("<2f", 1, 2),
    ],
    "file": [header(wire.FILE, field(2, b"edge.slots.npy") + field(3, 8))],
    "reply": [field(1, 3) + field(2, 1), ids(0), bytes(4), ids(0, 1), ids(1), b""],
}

for name, frames in SEEDS.items():
    (Path(sys.argv[1]) / name).write_bytes(b"".join(bytes([len(f)]) + f for f in frames))
