"""Runs the built programs as a user would."""

import csv
import json
import os
import re
import resource
import signal
import subprocess
import tempfile
import time
from contextlib import suppress
from pathlib import Path

PATIENCE = 240  # Seconds after which a command counts as hung.


def command_line(*words, ranks=None):
    mpirun = ["mpirun", "-np", str(ranks), "--oversubscribe", "--bind-to", "none"] if ranks else []
    return [*mpirun, "mqgnn", *map(str, words)]


def mqgnn(*words, ranks=None, status=0, **options):
    line = command_line(*words, ranks=ranks)
    done = subprocess.run(
        line, capture_output=True, text=True, errors="replace", timeout=PATIENCE, **options
    )
    assert status in (done.returncode, None), f"{' '.join(line)}\n{done.stderr}"
    return done


def capped(mebibytes):
    """Options that make any allocation fail which takes a command's heap past that size."""
    limit = (mebibytes << 20, mebibytes << 20)
    return {"preexec_fn": lambda: resource.setrlimit(resource.RLIMIT_DATA, limit)}


def mqgnn_json(*words, **options):
    return json.loads(mqgnn(*words, "--json", **options).stdout)


def error_in(stderr):
    """The one error message of a job."""
    errors = re.findall(r"^(?:\[[^]]+\] )?(error: .*)", stderr, re.MULTILINE)
    assert len(errors) == 1, stderr
    return errors[0]


def refusal(*words, status=2, **options):
    done = mqgnn(*words, status=status, **options)
    assert done.stdout == ""
    return error_in(done.stderr)


def partition(source, dataset, parts, *options):
    mqgnn("partition", source, "-o", dataset, "--parts", parts, *options)
    return dataset


def metrics(run, key):
    """The values of `key` in the complete lines of metrics.jsonl."""
    lines = (run / "metrics.jsonl").read_text().split("\n")[:-1]
    return [entry[key] for entry in map(json.loads, lines) if key in entry]


def predict(run, graph, *options, ranks=None):
    output = run / "predictions.csv"
    mqgnn("predict", run, graph, "-o", output, "--overwrite", *options, ranks=ranks)
    with output.open(newline="", encoding="utf-8") as file:
        return list(csv.DictReader(file))


def wait_until(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline, "the condition did not come true in time"
        time.sleep(0.01)


def kill_when(process, condition, step=0.002):
    """Lets it run `step` seconds at a time, and kills it at the first stop where that holds."""

    def caught():
        process.send_signal(signal.SIGCONT)
        time.sleep(step)
        process.send_signal(signal.SIGSTOP)
        os.waitid(os.P_PID, process.pid, os.WSTOPPED)
        return condition()

    wait_until(caught)
    process.kill()
    process.wait()


def descendants(pid):
    """The command line of each process below `pid`, by id."""
    found = {}
    for children in Path(f"/proc/{pid}/task").glob("*/children"):
        with suppress(OSError):
            for child in map(int, children.read_text().split()):
                found[child] = Path(f"/proc/{child}/cmdline").read_text().replace("\0", " ")
                found |= descendants(child)
    return found


def is_running(pid):
    try:
        return Path(f"/proc/{pid}/stat").read_text().rpartition(") ")[2][0] != "Z"
    except OSError:
        return False


def steps_in(run):
    return len(metrics(run, "loss")) if (run / "metrics.jsonl").exists() else 0


def wait_for_steps(run, count=5):
    wait_until(lambda: steps_in(run) >= count)


def rank_process(job, rank):
    markers = {f"{name}={rank}".encode() for name in ("OMPI_COMM_WORLD_RANK", "RANK")}
    return next(
        pid
        for pid in descendants(job.pid)
        if markers & set(Path(f"/proc/{pid}/environ").read_bytes().split(b"\0"))
    )


class Background(subprocess.Popen):
    def __init__(self, line, **options):
        self.log = tempfile.TemporaryFile("a+")  # noqa: SIM115
        streams = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": self.log}
        super().__init__(line, text=True, **streams, **options)

    def messages(self):
        self.log.seek(0)
        return self.log.read()


class Processes:
    """Background commands, which are ended when the block is left."""

    def __init__(self):
        self.started = []

    def __enter__(self):
        return self

    def __exit__(self, *_):
        for process in reversed(self.started):
            process.send_signal(signal.SIGCONT)
            process.terminate()
            with suppress(subprocess.TimeoutExpired):
                process.wait(30)
            process.kill()
            process.stdout.close()
            process.log.close()

    def run(self, *line, **options):
        self.started.append(Background(list(map(str, line)), **options))
        return self.started[-1]

    def start(self, *words, ranks=None, **options):
        return self.run(*command_line(*words, ranks=ranks), **options)

    def serve(self, dataset, parts, listen="tcp://127.0.0.1:0", *, more=(), **options):
        words = ["serve", dataset, "--parts", parts, "--listen", listen, "--json", *more]
        server = self.start(*words, **options)
        ready = server.stdout.readline()
        assert ready, server.messages()
        server.ready = json.loads(ready)
        server.address = server.ready["address"]
        return server

    def serve_in_halves(self, dataset):
        """Two servers for a dataset of four parts, as a GRAPH argument."""
        return ",".join(self.serve(dataset, parts).address for parts in ("0,1", "2,3"))
