"""The unit of deploy/systemd, with its paths moved into a temporary folder."""

import json
import shutil
import subprocess
from pathlib import Path

import pytest

from support.commands import mqgnn, mqgnn_json

FILES = Path(__file__).parents[2] / "deploy/systemd"


@pytest.mark.skipif(not shutil.which("systemd-analyze"), reason="needs systemd-analyze")
def test_systemd_accepts_the_unit(tmp_path):
    text = (FILES / "mqgnn-serve@.service").read_text()
    unit = tmp_path / "mqgnn-serve@example.service"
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
