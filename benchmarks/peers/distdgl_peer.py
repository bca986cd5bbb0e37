"""DistDGL on one machine. It prints one line of JSON.

    distdgl_peer cut ARRAYS FOLDER PARTS
    distdgl_peer train FOLDER FANOUT STEPS

Training has a server and a trainer with one thread for each part, which share a batch of 1,024.
"""

import ctypes
import json
import multiprocessing
import os
import socket
import sys
import tempfile
import time
from argparse import Namespace
from contextlib import ExitStack, redirect_stdout
from itertools import count
from pathlib import Path
from typing import Any

import dgl
import numpy as np
import torch

from benchmarks.peers.dgl_peer import BATCH, Stock
from benchmarks.peers.job import Batch, Peer, Stack, load, time_steps


def call_metis(handle: Any, parts: int, weights: Any, *_: object) -> Any:
    """DGL passes 64-bit numbers, and conda-forge's METIS takes 32. The options are DGL's."""
    starts, sources = (t.int().numpy() for t in dgl.DGLGraph(gidx=handle).adj_tensors("csc")[:2])
    loads, nodes = weights.asnumpy().astype(np.int32), len(starts) - 1
    options, owners = np.full(40, -1, np.int32), np.empty(nodes, np.int32)
    options[[6, 7, 11, 20]] = 1

    def number(value: int) -> Any:
        return ctypes.byref(ctypes.c_int32(value))

    metis = ctypes.CDLL(str(Path(sys.prefix) / "lib/libmetis.so"))
    graph = (
        number(nodes),
        number(len(loads) // nodes),
        starts.ctypes,
        sources.ctypes,
        loads.ctypes,
    )
    rest = (number(parts), None, None, options.ctypes, number(0), owners.ctypes)
    if metis.METIS_PartGraphKway(*graph, None, None, *rest) != 1:
        raise RuntimeError("METIS could not cut the graph")
    return owners.astype(np.int64)


def cut(arrays: Path, folder: Path, parts: int) -> dict[str, float]:
    vars(sys.modules["dgl.partition"])["_CAPI_DGLMetisPartition_Hetero"] = call_metis
    began = time.perf_counter()
    labels, edges = load(arrays, "labels"), load(arrays, "edge_index")
    graph = dgl.graph((edges[0], edges[1]), num_nodes=len(labels))
    graph.ndata["features"], graph.ndata["labels"] = load(arrays, "features"), labels
    trains = graph.ndata["trains"] = torch.zeros_like(labels, dtype=torch.uint8)
    trains[load(arrays, "train_idx")] = 1
    settings = {"balance_ntypes": trains, "use_graphbolt": True, "store_eids": False}
    before, _ = dgl.distributed.partition_graph(
        graph, "whole", parts, str(folder), return_mapping=True, **settings
    )
    seconds = time.perf_counter() - began
    peak = int(Path("/proc/self/status").read_text().split("VmHWM:")[1].split()[0]) / 1024
    (folder / "arrays").unlink(missing_ok=True)
    (folder / "arrays").symlink_to(arrays.resolve())
    owners = torch.empty_like(labels)
    book = dgl.distributed.load_partition_book(str(folder / "whole.json"), 0)[0]
    owners[before] = book.nid2partid(torch.arange(len(labels)))
    crossing = (owners[edges[0]] != owners[edges[1]]).double().mean().item()
    return {"seconds": seconds, "peak_mib": peak, "edge_cut": crossing}


def play(role: str, part: int, job: Namespace) -> None:
    """DistDGL takes each part to have a host of its own. So a process is told which one it is on,
    and each part's shared memory gets names of its own. A server does not come back."""
    name = f"{job.scratch.name}-{part}"
    os.dup2(2, 1)
    os.environ.update(
        DGL_DIST_MODE="distributed",
        DGL_ROLE=role,
        DGL_SERVER_ID=str(part),
        DGL_NUM_SERVER="1",
        DGL_NUM_CLIENT=str(job.parts),
        DGL_CONF_PATH=str(job.scratch / f"{name}.json"),
        DGL_IP_CONFIG=str(job.scratch / "hosts"),
    )
    store = dgl.distributed.kvstore
    allocate = store.empty_shared_mem
    store.empty_shared_mem = lambda key, *others: allocate(f"{name}-{key}", *others)
    dgl.distributed.rpc_client.get_local_machine_id = lambda _: part
    dgl.distributed.initialize(os.environ["DGL_IP_CONFIG"], use_graphbolt=True)
    meeting = f"file://{job.scratch}/meeting"
    torch.distributed.init_process_group("gloo", meeting, world_size=job.parts, rank=part)
    graph = dgl.distributed.DistGraph(name)
    seeds = dgl.distributed.node_split(graph.ndata["trains"], graph.get_partition_book())
    sampler = dgl.dataloading.NeighborSampler(job.fanout[::-1])
    model: Any = torch.nn.parallel.DistributedDataParallel(
        Stack(job, lambda inputs, outputs, _: Stock(dgl.nn.SAGEConv(inputs, outputs, "mean")))
    )

    def draw(_: object) -> Batch:
        some = seeds[torch.randperm(len(seeds))[: BATCH // job.parts]]
        inputs, outputs, blocks = sampler.sample_blocks(graph, some)
        rows = [block.num_dst_nodes() for block in blocks]
        return Batch(graph.ndata["features"][inputs], blocks, rows, graph.ndata["labels"][outputs])

    peer = Peer(model, lambda _: map(draw, count()), torch.Tensor)
    ready = {"startup_seconds": time.time() - job.began}
    figures = time_steps(peer, torch.optim.Adam(model.parameters(), lr=0.003), job.steps)
    (job.scratch / f"{part}.figures").write_text(json.dumps(figures | ready))
    dgl.distributed.exit_client()


def remove_shared_memory(name: str) -> None:
    for file in Path("/dev/shm").glob(f"*{name}*"):
        file.unlink()


def train(folder: Path, fanout: list[int], steps: int) -> dict[str, float]:
    os.environ.update(OMP_NUM_THREADS="1", MKL_NUM_THREADS="1", GLOO_SOCKET_IFNAME="lo")
    config = json.loads((folder / "whole.json").read_text())
    with ExitStack() as stack:
        scratch = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="distdgl-")))
        stack.callback(remove_shared_memory, scratch.name)
        job = Namespace(
            arrays=folder / "arrays", model="sage", task="node", hidden=256, steps=steps
        )
        vars(job).update(
            fanout=fanout, scratch=scratch, parts=config["num_parts"], began=time.time()
        )
        with (scratch / "hosts").open("w") as hosts, ExitStack() as ports:
            for part in range(job.parts):
                name = f"{scratch.name}-{part}"
                (scratch / f"{name}.json").write_text(json.dumps(config | {"graph_name": name}))
                (scratch / f"part{part}").symlink_to(folder.resolve() / f"part{part}")
                free = ports.enter_context(socket.create_server(("127.0.0.1", 0)))
                print(*free.getsockname(), file=hosts)
        start = multiprocessing.get_context("spawn").Process
        everyone = [
            start(target=play, args=(role, part, job))
            for role in ("client", "server")
            for part in range(job.parts)
        ]
        for process in everyone:
            process.start()
            stack.callback(process.kill)
        for trainer in everyone[: job.parts]:
            trainer.join(600)
        found = [json.loads((scratch / f"{part}.figures").read_text()) for part in range(job.parts)]
    return {key: max(each[key] for each in found) for key in ("step_seconds", "startup_seconds")}


if __name__ == "__main__":
    command, first, second, last = sys.argv[1:]
    with redirect_stdout(sys.stderr):
        if command == "cut":
            result = cut(Path(first), Path(second), int(last))
        else:
            result = train(Path(first), list(map(int, second.split(","))), int(last))
    print(json.dumps(result))
