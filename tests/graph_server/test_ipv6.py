"""A host whose name has only an IPv6 address, as a namespace."""

import subprocess

import pytest

from support.commands import PATIENCE

SCRIPT = """
ip link set lo up && ip address add fd00::7/64 dev lo nodad || exit 77
mount --bind hosts /etc/hosts || exit 77
set -e
trap 'kill $(jobs -p)' EXIT
mqgnn serve "$1" --listen 'tcp://*:5601' --insecure --http 'six:9601' &
mqgnn train tcp://six:5601 -o run --steps 2 --map none
mqgnn info 'tcp://127.0.0.1:5601'
export MQGNN_TOKEN=0123456789abcdef
mqgnn serve-model run 'tcp://[fd00::7]:5601' --listen '*:80' --insecure &
for place in six:9601 six:80 127.0.0.1:80; do
  until curl -fs --noproxy '*' "$place/healthz"; do sleep 0.1; done
done
"""


def test_names_and_the_star_work_without_ipv4(datasets, tmp_path):
    (tmp_path / "hosts").write_text("127.0.0.1 localhost\nfd00::7 six\n")
    line = [
        "unshare",
        "--map-root-user",
        "--net",
        "--mount",
        "bash",
        "-c",
        SCRIPT,
        "-",
        datasets[1],
    ]
    done = subprocess.run(line, cwd=tmp_path, capture_output=True, text=True, timeout=PATIENCE)
    if done.returncode == 77 or done.stderr.startswith("unshare:"):
        pytest.skip("needs `ip`, IPv6, and the right to make namespaces")
    assert done.returncode == 0 and done.stdout.endswith("ok\n" * 3), done.stderr
