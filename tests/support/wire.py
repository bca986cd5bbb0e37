"""A client that speaks ZeroMQ's framing itself, and so can break every rule."""

import socket
import struct

# As in proto/rpc.proto.
HELLO, PROBE, SAMPLE, READ, LIST, SUM, FILE, RECALL = 4, 5, 6, 7, 8, 9, 11, 14
OK, BAD_REQUEST, WRONG_VERSION, WRONG_DATASET, FAILED, TOO_LARGE, BUSY, DRAINING = range(8)


def varint(number):
    return bytes([number]) if number < 128 else bytes([number & 127 | 128]) + varint(number >> 7)


def field(number, value):
    if isinstance(value, int):
        return varint(number << 3) + varint(value)
    return varint(number << 3 | 2) + varint(len(value)) + value


def header(call, body=b"", *, number=1, fingerprint="", version=4):
    return field(1, version) + field(2, number) + field(3, fingerprint.encode()) + field(call, body)


def ids(*nodes):
    return struct.pack(f"<{len(nodes)}q", *nodes)


def frame_start(size, *, more):
    return struct.pack(">BQ", 2 | more, size)


def leading_numbers(message):
    """A message's whole-number fields, up to the first of another kind."""
    numbers, value, shift = [], 0, 0
    for byte in message:
        value, shift = value | (byte & 127) << shift, shift + 7
        if byte < 128:
            if len(numbers) % 2 == 0 and value & 7:
                break
            numbers.append(value)
            value = shift = 0
    return {key >> 3: value for key, value in zip(numbers[::2], numbers[1::2], strict=True)}


class RawClient:
    def __init__(self, address):
        scheme, _, place = address.partition("://")
        host, _, port = place.rpartition(":")
        self.socket = socket.socket(socket.AF_UNIX if scheme == "ipc" else socket.AF_INET)
        self.socket.settimeout(60)
        self.socket.connect(place if scheme == "ipc" else (host, int(port)))
        self.file = self.socket.makefile("rb")
        self.socket.sendall((b"\xff" + bytes(8) + b"\x7f\x03\x00NULL").ljust(64, b"\0"))
        self.file.read(64)
        ready = b"\x05READY\x0bSocket-Type" + struct.pack(">I", 6) + b"DEALER"
        self.socket.sendall(bytes([4, len(ready)]) + ready)
        self.receive()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.file.close()
        self.socket.close()

    def send(self, *frames):
        starts = [frame_start(len(f), more=i + 1 < len(frames)) for i, f in enumerate(frames)]
        self.socket.sendall(b"".join(map(bytes.__add__, starts, frames)))

    def receive(self):
        """The frames of one message. Raises ConnectionError if the server hangs up."""
        if not (flags := self.file.read(1)):
            raise ConnectionError("the server hung up")
        frame = self.file.read(int.from_bytes(self.file.read(8 if flags[0] & 2 else 1)))
        return [frame, *(self.receive() if flags[0] & 1 else [])]

    def ask(self, *frames):
        """The status of the reply, and its arrays."""
        self.send(*frames)
        first, *arrays = self.receive()
        return leading_numbers(first).get(3, OK), arrays
