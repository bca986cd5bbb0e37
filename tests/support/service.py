"""A running `mqgnn serve-model`, and clients of it."""

import http.client
import json
import re
import ssl
import threading
from contextlib import closing, contextmanager, suppress

from support.scripts import run as run_program


def make_certificate(stem):
    """For 127.0.0.1, with its key."""
    files = stem.with_suffix(".crt"), stem.with_suffix(".key")
    request = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=test"
    names = ["-addext", "subjectAltName=IP:127.0.0.1"]
    run_program(*request.split(), *names, "-out", files[0], "-keyout", files[1])
    return files


class Service:
    def __init__(self, processes, run, graph, *options, token=None, trusted=None, **how):
        words = ["serve-model", run, graph, "--listen", "127.0.0.1:0", "--json", *options]
        self._attach(processes.start(*words, **how), token, trusted)

    @classmethod
    def of(cls, process, token=None):
        """One that a script serves."""
        service = cls.__new__(cls)
        service._attach(process, token, None)
        return service

    def _attach(self, process, token, trusted):
        self.process = process
        ready = self.process.stdout.readline()
        assert ready, self.process.messages()
        self.address = json.loads(ready)["address"]
        self.headers = {"Authorization": f"Bearer {token}"} if token else {}
        self.trust = trusted and ssl.create_default_context(cafile=trusted)

    def connect(self):
        if self.trust:
            return closing(
                http.client.HTTPSConnection(self.address, timeout=60, context=self.trust)
            )
        return closing(http.client.HTTPConnection(self.address, timeout=60))

    def listens(self):
        with self.connect() as connection, suppress(ConnectionError):
            connection.connect()
            return True
        return False

    def request(self, path, body=None, *, method=None, headers=None, connection=None):
        """The reply, with its `text`, and its `json` if it is that."""
        data = json.dumps(body) if isinstance(body, dict) else body
        method = method or ("GET" if body is None else "POST")
        with self.connect() as own:
            (connection or own).request(method, path, data, self.headers | (headers or {}))
            reply = (connection or own).getresponse()
            reply.text = reply.read().decode()
        is_json = reply.headers["Content-Type"] == "application/json"
        reply.json = json.loads(reply.text) if is_json else None
        return reply

    def ask(self, route, **body):
        reply = self.request(f"/v1/{route}", body)
        assert reply.status == 200, reply.text
        (answers,) = reply.json.values()
        return answers

    def metric(self, name):
        return float(re.search(rf"^mqgnn_{name} (.+)$", self.request("/metrics").text, re.M)[1])

    @contextmanager
    def clients(self, count, body_of, until_closed=False):
        """Each asks again and again on its own connection. Yields a growing list of (body, reply),
        where a reply may be an exception."""
        seen, stop = [], threading.Event()

        def keep_asking(number):
            with self.connect() as connection:
                while not stop.is_set():
                    body = body_of(number, len(seen))
                    try:
                        reply = self.request("/v1/predict", body, connection=connection)
                    except (OSError, http.client.HTTPException) as error:
                        return seen.append((body, error))
                    seen.append((body, reply))
                    if until_closed and reply.will_close:
                        return None

        threads = [threading.Thread(target=keep_asking, args=[each]) for each in range(count)]
        for thread in threads:
            thread.start()
        try:
            yield seen
        finally:
            stop.set()
            for thread in threads:
                thread.join()


def probabilities_of(answers):
    return [list(answer["probabilities"].values()) for answer in answers]
