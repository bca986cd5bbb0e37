"""The units of deploy/systemd, with their paths moved into a temporary folder."""

import json
import os
import shutil
import socket
import subprocess
from pathlib import Path

import pytest

from support.commands import mqgnn, mqgnn_json
from support.service import Service, make_certificate

FILES = Path(__file__).parents[2] / "deploy/systemd"


@pytest.mark.skipif(not shutil.which("systemd-analyze"), reason="needs systemd-analyze")
@pytest.mark.parametrize("name", ["mqgnn-serve", "mqgnn-model"])
def test_systemd_accepts_the_unit(tmp_path, name):
    text = (FILES / f"{name}@.service").read_text()
    unit = tmp_path / f"{name}@example.service"
    unit.write_text(text.replace("/opt/mqgnn/bin/mqgnn", shutil.which("mqgnn")))
    done = subprocess.run(["systemd-analyze", "verify", unit], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert unit.name not in done.stderr


def test_the_example_starts_a_server_that_admits_its_users(datasets, processes, tmp_path):
    for name in ("server", "users"):
        mqgnn("keygen", "-o", tmp_path / name)
    text = (FILES / "example.toml").read_text()
    moves = {"/srv/mqgnn/dataset": datasets[4], "/etc/mqgnn": tmp_path}
    for old, new in (moves | {"*:5601": "127.0.0.1:0", ":9601": ":0"}).items():
        text = text.replace(old, str(new))
    (tmp_path / "example.toml").write_text(text)
    server = processes.start("serve", "--config", tmp_path / "example.toml", "--json")
    address = json.loads(server.stdout.readline())["address"]
    keys = ["--key", tmp_path / "users.key", "--server-key", tmp_path / "server.pub"]
    assert mqgnn_json("info", address, *keys)["servers"][0]["parts"] == [0, 1]


def test_the_example_starts_a_model_service_that_reports_to_systemd(datasets, processes, tmp_path):
    mqgnn("train", datasets[4], "-o", tmp_path / "run", "--steps", 2)
    certificate, _ = make_certificate(tmp_path / "tls")
    (tmp_path / "token").touch(0o600)
    (tmp_path / "token").write_text(token := "a" * 64)
    text = (FILES / "example-model.toml").read_text()
    (tmp_path / "model.toml").write_text(text.replace("/etc/mqgnn", str(tmp_path)))
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as manager:
        manager.bind(str(tmp_path / "notify"))
        manager.settimeout(30)
        systemd = {"NOTIFY_SOCKET": str(tmp_path / "notify"), "WATCHDOG_USEC": "200000"}
        job = [tmp_path / "run", datasets[4], "--config", tmp_path / "model.toml"]
        service = Service(
            processes, *job, token=token, trusted=certificate, env=os.environ | systemd
        )
        assert manager.recv(1024).startswith(b"READY=1") and manager.recv(1024) == b"WATCHDOG=1"
    assert len(service.ask("predict", ids=[1])) == 1
    assert service.request("/v1/model", headers={"Authorization": ""}).status == 401
