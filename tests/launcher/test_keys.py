"""Keys, as an operator and a user meet them."""

import os
import signal
import socket
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import pytest

from support.commands import mqgnn, mqgnn_json, refusal, wait_until


@pytest.fixture
def keys(tmp_path):
    for name in ("server", "ann", "bob"):
        mqgnn("keygen", "-o", tmp_path / name)
    (tmp_path / "users.pub").write_text((tmp_path / "ann.pub").read_text())
    return tmp_path


@pytest.fixture
def server(datasets, processes, keys):
    secured = ["--key", keys / "server.key", "--allow", keys / "users.pub"]
    return processes.serve(datasets[1], 0, more=secured)


def acting_as(keys, user, server="server"):
    return ["--key", keys / f"{user}.key", "--server-key", keys / f"{server}.pub"]


def test_a_secret_key_is_private_and_never_replaced(keys):
    before = (keys / "ann.key").read_text()
    assert (keys / "ann.key").stat().st_mode & 0o777 == 0o600
    assert "ann.pub already exists" in refusal("keygen", "-o", keys / "ann")
    (keys / "ann.pub").unlink()
    assert "ann.key already exists" in refusal("keygen", "-o", keys / "ann.key")
    assert "is a folder" in refusal("keygen", "-o", keys)
    assert (keys / "ann.key").read_text() == before != (keys / "bob.key").read_text()


def test_mistakes_with_key_files_are_named_without_showing_a_secret(keys):
    serve = ["serve", keys / "absent", "--listen", "tcp://*:0"]
    key, allow = ["--key", keys / "server.key"], ["--allow", keys / "users.pub"]
    assert "--key needs --allow" in refusal(*serve, *key)
    assert "--allow needs --key" in refusal(*serve, *allow)
    assert "this is a public key" in refusal(*serve, "--key", keys / "server.pub", *allow)
    message = refusal(*serve, *key, "--allow", keys / "ann.key")
    assert "ann.key:1: this is a secret key" in message
    assert (keys / "ann.key").read_text().split()[1] not in message
    (keys / "server.key").chmod(0o644)
    assert "chmod 600" in refusal(*serve, *key, *allow)


@pytest.mark.faults
def test_a_wrong_key_is_refused_and_the_server_stays_up(server, keys):
    info = ["info", server.address]
    assert "needs a key" in refusal(*info)
    assert "does not admit the key" in refusal(*info, *acting_as(keys, "bob"))
    message = refusal(*info, *acting_as(keys, "ann", "bob"), "--timeout", 2, status=1)
    assert server.address in message
    assert mqgnn_json(*info, *acting_as(keys, "ann"))["nodes"] == 600


def test_a_key_for_a_server_without_keys_is_refused(datasets, processes, keys):
    plain = processes.serve(datasets[1], 0)
    assert "uses no keys" in refusal("info", plain.address, *acting_as(keys, "ann"))


def test_sighup_reads_the_allowed_keys_again_unless_they_are_damaged(server, keys):
    (keys / "users.pub").write_text((keys / "bob.pub").read_text()[:40])
    server.send_signal(signal.SIGHUP)
    wait_until(lambda: "stay as they were" in server.messages())
    mqgnn("info", server.address, *acting_as(keys, "ann"))
    (keys / "users.pub").write_text((keys / "bob.pub").read_text())
    server.send_signal(signal.SIGHUP)
    wait_until(lambda: "now admitting 1 key" in server.messages())
    mqgnn("info", server.address, *acting_as(keys, "bob"))
    assert "does not admit" in refusal("info", server.address, *acting_as(keys, "ann"))


def test_training_with_keys_leaves_no_secret_behind(server, keys):
    names = {"MQGNN_KEY": str(keys / "ann.key"), "MQGNN_SERVER_KEY": str(keys / "server.pub")}
    job = ["train", server.address, "-o", keys / "run", "--steps", 3, "--map", "none"]
    done = mqgnn(*job, ranks=2, env=os.environ | names)
    written = b"".join(file.read_bytes() for file in (keys / "run").rglob("*") if file.is_file())
    for name in ("ann", "server"):
        secret = (keys / f"{name}.key").read_text().split()[1]
        assert secret not in done.stderr + server.messages()
        assert secret.encode() not in written


def overhear(address, *options):
    """What a server sends in answer to `mqgnn info`, as a relay between the two sees it."""

    def relay(source, target):
        passed = b""
        with suppress(OSError):
            while piece := source.recv(1 << 16):
                passed += piece
                target.sendall(piece)
            target.shutdown(socket.SHUT_WR)
        return passed

    with socket.create_server(("127.0.0.1", 0)) as listener, ThreadPoolExecutor() as pool:
        listener.settimeout(60)
        asked = pool.submit(mqgnn, "info", f"tcp://127.0.0.1:{listener.getsockname()[1]}", *options)
        port = int(address.rpartition(":")[2])
        with listener.accept()[0] as near, socket.create_connection(("127.0.0.1", port)) as far:
            pool.submit(relay, near, far)
            heard = relay(far, near)
        asked.result()
    return heard


def test_traffic_with_keys_is_unreadable(datasets, processes, server, keys):
    assert b"fingerprint" in overhear(processes.serve(datasets[1], 0).address)
    assert b"fingerprint" not in overhear(server.address, *acting_as(keys, "ann"))


def test_a_server_that_refuses_a_key_matters_only_without_a_replica(datasets, processes, keys):
    def serve(parts, user):
        secured = ["--key", keys / "server.key", "--allow", keys / f"{user}.pub"]
        return processes.serve(datasets[4], parts, more=secured).address

    closed, first, second = serve("2,3", "bob"), serve("0,1", "ann"), serve("2,3", "ann")
    job = ["-o", keys / "run", "--steps", 2, *acting_as(keys, "ann")]
    assert "does not admit the key" in refusal("train", f"{closed},{first}", *job)
    assert "does not admit the key" in mqgnn("train", f"{closed},{first},{second}", *job).stderr
    shown = mqgnn("info", f"{closed},{first}", *acting_as(keys, "ann"), status=2).stdout
    assert "unusable" in shown and f"{first} on " in shown
