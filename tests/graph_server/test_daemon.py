"""A server as a real process, among clients that misbehave, and as an operator sees it."""

import json
import os
import re
import signal
import socket
import urllib.request
from contextlib import suppress
from pathlib import Path
from subprocess import TimeoutExpired
from urllib.error import HTTPError

import numpy as np
import pytest

from support import events, wire
from support.commands import mqgnn, mqgnn_json, refusal, wait_until
from support.graphs import read_part
from support.wire import RawClient, field, header, ids

HTTP = ["--http", "127.0.0.1:0"]
SMALL = ["--memory", "256M"]
MIB = 2**20


def get(server, path):
    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    try:
        with opener.open(f"http://{server.ready['http']}{path}", timeout=30) as response:
            return response.status, response.read().decode()
    except HTTPError as error:
        return error.code, error.read().decode()


def scrape(server):
    lines = [line for line in get(server, "/metrics")[1].splitlines() if line[0] != "#"]
    return {name: float(value) for name, value in (line.rsplit(" ", 1) for line in lines)}


def peak_memory(server):
    return 1024 * int(
        re.search(r"VmHWM:\s*(\d+)", Path(f"/proc/{server.pid}/status").read_text())[1]
    )


def read_features(server, number=1, **changes):
    fields = {"number": number, "fingerprint": server.ready["fingerprint"]} | changes
    return header(wire.READ, field(1, b"features"), **fields)


def ask_without_reading(client, server, count):
    """Each answer takes 9.6 MB."""
    nodes = bytes(8 * 200_000)
    with suppress(ConnectionError):
        for number in range(count):
            client.send(read_features(server, number + 1), nodes)


@pytest.mark.faults
def test_one_of_32_clients_never_reads(datasets, processes):
    server = processes.serve(datasets[4], "0,1,2,3", more=[*SMALL, *HTTP])
    load = [Path(os.environ["MQGNN_BUILD"], "tests/load_client"), datasets[4], server.address]
    with RawClient(server.address) as deaf:
        ask_without_reading(deaf, server, 10)
        wait_until(lambda: scrape(server)["mqgnn_memory_used_bytes"] > 9_600_000)
        others = [processes.run(*load, "--seconds", 1, "--seed", seed) for seed in range(31)]
        ask_without_reading(deaf, server, 300)
        for other in others:
            reports = list(map(json.loads, other.stdout))
            assert other.wait(60) == 0, other.messages()
            assert sum(len(report["seconds"]) for report in reports) > 0
            assert not any(report["wrong"] for report in reports)
    assert peak_memory(server) < 256 * MIB  # Unbounded, it would take 3 GB.
    wait_until(lambda: scrape(server)["mqgnn_memory_used_bytes"] == 0)


def test_a_client_that_does_not_read_is_cut_off_after_the_time_out(datasets, processes):
    server = processes.serve(datasets[1], 0, more=["--timeout", 0.5, *HTTP])
    with RawClient(server.address) as deaf:
        ask_without_reading(deaf, server, 4)
        wait_until(lambda: "it did not read its replies" in server.messages())
        wait_until(lambda: scrape(server)["mqgnn_memory_used_bytes"] == 0)


@pytest.mark.faults
def test_bad_requests_get_a_typed_error_or_a_disconnect(datasets, processes):
    server = processes.serve(datasets[4], 0)
    read = iter(read_features(server, number) for number in range(1, 100))
    with RawClient(server.address) as client:
        for node in (-1, 600, 599):
            assert client.ask(next(read), ids(node))[0] == wire.BAD_REQUEST
        assert client.ask(next(read)[:-3], ids(0))[0] == wire.BAD_REQUEST
        assert client.ask(next(read), ids(0)[:-1])[0] == wire.BAD_REQUEST
        assert client.ask(read_features(server, version=1), ids(0))[0] == wire.WRONG_VERSION
        assert client.ask(read_features(server, fingerprint="x"), ids(0))[0] == wire.WRONG_DATASET
        assert client.ask(next(read), bytes(8 * (2**22 + 1)))[0] == wire.TOO_LARGE
        status, arrays = client.ask(next(read), ids(3, 3))
        row = read_part(datasets[4], 0, "node.column.features")[3]
        assert status == wire.OK
        np.testing.assert_array_equal(np.frombuffer(arrays[0], np.float32), [*row, *row])
        client.socket.sendall(wire.frame_start(2**40, more=False))
        with pytest.raises(ConnectionError):
            client.receive()
    with RawClient(server.address) as client:
        client.socket.sendall(wire.frame_start(100, more=False) + b"cut short")
    assert mqgnn_json("info", server.address)["nodes"] == 600


@pytest.mark.parametrize(("transport", "size"), [("tcp", MIB), ("tcp", 0), ("ipc", MIB)])
def test_a_message_without_end_is_cut_off(datasets, processes, tmp_path_factory, transport, size):
    listen = {"tcp": "tcp://127.0.0.1:0", "ipc": f"ipc://{tmp_path_factory.mktemp('s')}/s"}
    server = processes.serve(datasets[1], 0, listen[transport], more=SMALL)
    frames = wire.frame_start(size, more=True) + bytes(size) if size else b"\1\0" * (MIB // 2)
    with RawClient(server.address) as client, pytest.raises(ConnectionError):
        while peak_memory(server) < 2048 * MIB:
            client.socket.sendall(frames)
    assert mqgnn_json("info", server.address)["nodes"] == 600


def test_health_metrics_info_and_logs_describe_the_server(datasets, processes, tmp_path):
    server = processes.serve(datasets[1], 0, more=[*HTTP, *SMALL, "--log-format", "json"])
    assert get(server, "/healthz") == (200, "ok\n")
    assert get(server, "/other")[0] == 404
    with RawClient(server.address) as client:
        for number, node in enumerate((0, 1, -1)):
            client.ask(read_features(server, number + 1), ids(node))
        wait_until(lambda: scrape(server)["mqgnn_request_duration_seconds_count"] == 3)
        figures, (entry,) = scrape(server), mqgnn_json("info", server.address)["servers"]
    assert figures['mqgnn_requests_total{call="read",status="ok"}'] == 2
    assert figures['mqgnn_requests_total{call="read",status="bad_request"}'] == 1
    assert figures['mqgnn_request_duration_seconds_bucket{le="+Inf"}'] == 3
    assert (entry["jobs"], entry["answered"], entry["memory"]) == (1, 3, 256 * MIB)
    assert entry["version"] == mqgnn("--version").stdout.strip()
    assert 0 < entry["uptime_seconds"] < 240
    assert f"{entry['version']}, up " in mqgnn("info", server.address).stdout
    assert "serving part 0" in json.loads(server.messages())["message"]
    taken = ["--listen", "tcp://127.0.0.1:0", "--http", server.ready["http"]]
    assert f"{server.ready['http']} for HTTP" in refusal("serve", datasets[1], *taken, status=1)


def test_info_shows_a_server_that_is_down(datasets, processes):
    up, down = (processes.serve(datasets[4], parts) for parts in ("0,1", "2,3"))
    down.send_signal(signal.SIGSTOP)
    report = mqgnn_json("info", f"{up.address},{down.address}", "--timeout", 1, status=1)
    assert [entry["address"] for entry in report["servers"] if "error" in entry] == [down.address]
    assert report["missing_parts"] == [2, 3]


@pytest.mark.parametrize("abstract", [False, True])
def test_systemd_hears_of_readiness_life_and_draining(
    datasets, processes, tmp_path_factory, abstract
):
    name = f"@mqgnn-test-{os.getpid()}" if abstract else f"{tmp_path_factory.mktemp('n')}/s"
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as manager:
        manager.bind(name.replace("@", "\0"))
        manager.settimeout(30)
        environment = os.environ | {"NOTIFY_SOCKET": name, "WATCHDOG_USEC": "400000"}
        server = processes.serve(datasets[1], 0, more=HTTP, env=environment)
        assert manager.recv(4096).startswith(b"READY=1\nSTATUS=serving part 0")
        assert [manager.recv(4096), manager.recv(4096)] == [b"WATCHDOG=1"] * 2
        server.send_signal(signal.SIGHUP)  # A reload, with no keys to read.
        with RawClient(server.address) as slow:
            ask_without_reading(slow, server, 2)
            wait_until(lambda: scrape(server)["mqgnn_request_duration_seconds_count"] == 2)
            server.terminate()
            while manager.recv(4096) != b"STOPPING=1":
                pass
            assert get(server, "/healthz") == (503, "draining\n")
            assert [len(slow.receive()[1]) for _ in range(2)] == [9_600_000] * 2
            assert server.wait(30) == 0


def test_a_lingering_server_serves_on_until_its_last_client_leaves(datasets, processes):
    server = processes.serve(datasets[1], 0, more=["--linger-seconds", 1000])
    with RawClient(server.address) as client:
        assert client.ask(read_features(server), ids(0))[0] == wire.OK
        server.terminate()
        with pytest.raises(TimeoutExpired):
            server.wait(0.5)
        assert client.ask(read_features(server, 2), ids(0))[0] == wire.OK
    assert server.wait(30) == 0


@pytest.mark.skipif(os.geteuid() != 0, reason="only root can connect as another user")
@pytest.mark.parametrize(
    "listen", ["tcp://127.0.0.1:0", f"ipc://@mqgnn-users-{os.getpid()}"], ids=["tcp", "ipc"]
)
def test_only_its_own_user_is_served_unless_it_is_told_otherwise(datasets, processes, listen):
    for options, status in (([], wire.BAD_REQUEST), (["--insecure"], wire.OK)):
        server = processes.serve(datasets[1], 0, listen, more=options)
        os.seteuid(65534)
        try:
            client = RawClient(server.address.replace("@", "\0"))
        finally:
            os.seteuid(0)
        with client:
            assert client.ask(read_features(server), ids(0))[0] == status
        server.terminate()
        server.wait(30)


def test_the_metrics_count_requests_for_events(processes, tmp_path):
    graph = events.dataset_of(events.payments(), tmp_path / "log", *events.COLUMNS)
    server = processes.serve(graph, 0, more=HTTP)
    job = ["-o", tmp_path / "run", "--task", "edge", "--map", "none", "--steps", 1, "--no-eval"]
    mqgnn("train", server.address, *job)
    assert scrape(server)['mqgnn_requests_total{call="recall",status="ok"}'] > 0
