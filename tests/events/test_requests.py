"""A graph server answers a bad question about events with a refusal, and goes on."""

import itertools
import math
import struct

from support import wire
from support.commands import mqgnn_json
from support.events import COLUMNS, LAST, NODES, dataset_of, payments


def query(node, time=LAST, source=-1, source_node=0):
    return struct.pack("<qdqq", node, time, source, source_node)


def test_bad_questions_are_refused(datasets, processes, tmp_path):
    numbers = itertools.count(1)
    latest = wire.field(1, 6) + wire.varint(4 << 3 | 1) + struct.pack("<d", math.inf)

    def status(dataset, *arrays):
        mark = mqgnn_json("info", dataset)["fingerprint"]
        header = wire.header(wire.RECALL, latest, number=next(numbers), fingerprint=mark)
        return client.ask(header, *arrays)[0]

    graph = dataset_of(payments(), tmp_path / "graph", *COLUMNS, "--parts", 1)
    with wire.RawClient(processes.serve(graph, 0).address) as client:
        for arrays in [], [query(-1)], [query(NODES)], [query(0)[:-1]]:
            assert status(graph, *arrays) == wire.BAD_REQUEST
        for odd in query(0, math.nan), query(0, source=2**40, source_node=-5), query(0):
            assert status(graph, odd) in (wire.OK, wire.BAD_REQUEST)
        assert status(graph, query(0)) == wire.OK
    with wire.RawClient(processes.serve(datasets[1], 0).address) as client:
        assert status(datasets[1], query(0)) == wire.BAD_REQUEST
