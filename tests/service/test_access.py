"""Who is served, tokens, TLS, and clients that only hold connections."""

import http.client
import os
import resource
import socket
from contextlib import ExitStack
from pathlib import Path

import pytest

from support.commands import refusal, wait_until
from support.service import Service, make_certificate

TOKEN = "0123456789abcdef0123"
QUERY = "/v1/predict", {"ids": [1]}


@pytest.fixture
def token(tmp_path):
    (tmp_path / "token").touch(0o600)
    (tmp_path / "token").write_text(TOKEN + "\n")
    return tmp_path / "token"


def test_with_a_token_only_the_health_and_the_metrics_are_open(run, datasets, processes, token):
    for service in (
        Service(processes, run, datasets[1], "--token-file", token, token=TOKEN),
        Service(processes, run, datasets[1], token=TOKEN, env=os.environ | {"MQGNN_TOKEN": TOKEN}),
    ):
        assert service.request(*QUERY, headers={"Host": "proxy.example"}).status == 200
        for wrong in ("", TOKEN, f"Bearer {TOKEN[:-1]}", f"Bearer {TOKEN}0"):
            service.headers = {"Authorization": wrong}
            for path, body in (QUERY, ("/v1/reload", ""), ("/v1/model", None)):
                assert service.request(path, body).status == 401
        assert service.request("/healthz").text == "ok\n"
        assert service.metric("reloads_total") == 0


def test_without_a_token_a_foreign_host_is_refused(run, datasets, processes):
    service = Service(processes, run, datasets[1])
    for host in ("localhost", "LOCALHOST:80", "127.0.0.1", "[::1]:8080"):
        assert service.request(*QUERY, headers={"Host": host}).status == 200
    for host in ("page.example:8080", "127.0.0.1.example", "localhost.example"):
        assert "another Host" in service.request(*QUERY, headers={"Host": host}).json["error"]


@pytest.mark.skipif(os.geteuid() != 0, reason="only root can connect as another user")
def test_without_a_token_only_its_own_user_is_served(run, datasets, processes):
    for options, status in (([], 401), (["--insecure"], 200)):
        service = Service(processes, run, datasets[1], *options)
        assert service.request(*QUERY).status == 200
        with service.connect() as connection:
            os.seteuid(65534)
            try:
                connection.connect()
            finally:
                os.seteuid(0)
            assert service.request(*QUERY, connection=connection).status == status
            assert service.request("/metrics", connection=connection).status == 200


def test_with_a_certificate_it_speaks_only_tls(run, datasets, processes, token):
    certificate, key = make_certificate(token)
    options = ["--token-file", token, "--tls-cert", certificate, "--tls-key", key]
    service = Service(processes, run, datasets[1], *options, token=TOKEN, trusted=certificate)
    for body in ('{"ids": [1]}', '{"ids": [1]}' + " " * 500_000):
        assert service.request("/v1/predict", body).json["predictions"][0]["id"] == 1
    service.trust = None
    with pytest.raises((ConnectionError, http.client.HTTPException)):
        service.request(*QUERY)
    assert f"at https://{service.address}" in service.process.messages()


def test_a_start_that_would_leak_is_refused(run, datasets, token, tmp_path):
    start = ["serve-model", run, datasets[1], "--listen"]
    for host in ("0.0.0.0", "*", "[::]"):
        assert "clients need a token" in refusal(*start, f"{host}:0", "--insecure")
        assert "--tls-cert" in refusal(*start, f"{host}:0", "--token-file", token)
    start.append("127.0.0.1:0")
    (certificate, key), (_, other) = make_certificate(token), make_certificate(tmp_path / "other")
    assert "go together" in refusal(*start, "--tls-key", key)
    assert "its own key" in refusal(*start, "--tls-cert", certificate, "--tls-key", other)
    key.chmod(0o644)
    assert "chmod 600" in refusal(*start, "--tls-cert", certificate, "--tls-key", key)
    token.write_text("secret")
    assert "at least 16" in refusal(*start, "--token-file", token)
    token.chmod(0o644)
    assert "chmod 600" in refusal(*start, "--token-file", token)


def test_idle_and_slow_connections_hold_no_thread(run, datasets, processes):
    service = Service(processes, run, datasets[1])
    host, port = service.address.split(":")
    service.ask("predict", ids=[1])
    threads = Path(f"/proc/{service.process.pid}/task")
    before = len(os.listdir(threads))
    head = b"POST /v1/predict HTTP/1.1\r\nHost: localhost\r\nContent-Length: 12\r\n\r\n"
    with ExitStack() as stack:
        for start in [b"", head[:30], head + b'{"ids":'] * 250:
            last = stack.enter_context(socket.create_connection((host, int(port)), timeout=30))
            last.sendall(start)
        assert service.request("/healthz").status == service.request(*QUERY).status == 200
        assert len(os.listdir(threads)) <= before + 2
        last.sendall(b" [1]}")
        assert last.recv(4096).startswith(b"HTTP/1.1 200")


def test_it_answers_many_clients_under_a_limit_on_its_address_space(run, datasets, processes):
    service = Service(processes, run, datasets[1], "--threads", 1)
    service.ask("predict", ids=[1])
    status = Path(f"/proc/{service.process.pid}/status").read_text()
    limit = (int(status.partition("VmSize:")[2].split()[0]) << 10) + (1 << 30)

    def restrict():
        resource.setrlimit(resource.RLIMIT_AS, (limit, limit))

    service = Service(processes, run, datasets[1], "--threads", 1, preexec_fn=restrict)
    with service.clients(100, lambda client, _: {"ids": [client]}) as seen:
        wait_until(lambda: len(seen) > 1000)
    assert {reply.status for _, reply in seen} == {200}
