"""Takes out each of the GPU code's waits and barriers in turn, and expects a test to fail.

Usage: scripts/env python tests/gpu/remove_waits.py FOLDER [PART-OF-A-PATH...]
It builds a copy of the checkout in FOLDER, where a variable switches any one wait off. A first run
notes the tests that reach each wait, and those are then tried without it, the quickest first.
"""

import json
import os
import re
import signal
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
WAIT = re.compile(
    r"^ +(?:if \(\w+\) )?(\S*(WaitFor\(.*\)|Await\(\)|HandOver\(.*\)|team\.Sync\(\))"
    r"|\S*(stream|queue|own_|preparing)\S*Finish\(\)|Quiesce\S+|__sync\w+\(\));",
    re.MULTILINE,
)
SWITCH = """#pragma once
#include <atomic>
#include <cstdio>
#include <cstdlib>
template <int kWait>
[[gnu::noinline]] bool KeepsWait() {
  static const char* const removed = std::getenv("MQGNN_REMOVED_WAIT");
  static std::atomic<bool> noted = removed != nullptr;
  const char* log = noted.exchange(true) ? nullptr : std::getenv("MQGNN_WAIT_LOG");
  if (std::FILE* file = log != nullptr ? std::fopen(log, "a") : nullptr) {
    std::fprintf(file, "%d\\n", kWait);
    std::fclose(file);
  }
  return removed == nullptr || std::atoi(removed) != kWait;
}
"""
CPP_TESTS = "Cuda|Device|Gpu|Nccl|Communicator"
PYTHON_TESTS = ["tests/gpu", "tests/python/test_gpus.py", "-m", "not slow", "-k"]
PYTHON_TESTS += ["not real and not test_counts and not test_toolchain and not test_gpu_check"]


def copy_with_switches(folder):
    """Returns the place of each wait."""
    names = subprocess.check_output(["git", "ls-files", "-co", "--exclude-standard"], cwd=ROOT)
    places = []
    for name in (each for each in names.decode().splitlines() if (ROOT / each).is_file()):
        content = (ROOT / name).read_bytes()

        def switched(wait, name=name):
            places.append(f"{name}:{wait.string.count(chr(10), 0, wait.start()) + 1} {wait[1]}")
            return f"if (KeepsWait<{len(places) - 1}>()) {{{wait[0]}}}"

        if re.fullmatch(r"(common|trainer|python|model_server)/.*\.(h|cc|cuh?)", name):
            text, count = WAIT.subn(switched, content.decode())
            content = (('#include "switch.h"\n' if count else "") + text).encode()
        write(folder / name, content)
        (folder / name).chmod((ROOT / name).stat().st_mode)
    write(folder / "switch.h", SWITCH.encode())
    return places


def write(file, content):
    file.parent.mkdir(parents=True, exist_ok=True)
    if not file.exists() or file.read_bytes() != content:
        file.write_bytes(content)


def list_tests(folder):
    def output(*line):
        return subprocess.check_output(["scripts/env", *line], cwd=folder, text=True)

    listed = json.loads(
        output("ctest", "--test-dir", "build", "-R", CPP_TESTS, "--show-only=json-v1")
    )
    names = output("pytest", "--collect-only", "-q", *PYTHON_TESTS).splitlines()
    return [each["command"] for each in listed["tests"]] + [
        ["pytest", "-q", name] for name in names if "::" in name
    ]


def passes(folder, test, seconds, **variables):
    quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    line, environment = ["scripts/env", *test], os.environ | variables
    with subprocess.Popen(
        line, cwd=folder, env=environment, start_new_session=True, **quiet
    ) as run:
        try:
            return run.wait(seconds) == 0
        except subprocess.TimeoutExpired:
            os.killpg(run.pid, signal.SIGKILL)
            return False


def main():
    folder, parts = Path(sys.argv[1]).resolve(), sys.argv[2:] or [""]
    os.environ["MQGNN_CUDA"] = "0"
    places = copy_with_switches(folder)
    subprocess.run(["scripts/build", "programs", "tests"], cwd=folder, check=True)

    def survey(numbered):
        log, began = folder / f"reached-{numbered[0]}", time.monotonic()
        log.write_text("")
        if not passes(folder, numbered[1], 600, MQGNN_WAIT_LOG=str(log)):
            sys.exit(f"with every wait in place, this fails: {' '.join(numbered[1])}")
        return time.monotonic() - began, numbered[1], set(map(int, log.read_text().split()))

    def is_missed(wait):
        tries = [each for each in tests if wait in each[2]]
        stride = len(tries) // 12 + 1  # So that each kind of test has an early turn.
        tries = [each for first in range(stride) for each in tries[first::stride]]
        removed = {"MQGNN_REMOVED_WAIT": str(wait)}
        missed = all(passes(folder, test, 30 + 10 * took, **removed) for took, test, _ in tries)
        print(f"MISSED by {len(tries)} tests" if missed else "caught", places[wait], flush=True)
        return missed

    with ThreadPoolExecutor(os.cpu_count() + 1) as pool:
        tests = sorted(pool.map(survey, enumerate(list_tests(folder))))
        chosen = [at for at, place in enumerate(places) if any(part in place for part in parts)]
        return 1 if any(list(pool.map(is_missed, chosen))) else 0


if __name__ == "__main__":
    sys.exit(main())
