"""Runs clang-tidy on each source file that has not passed with the same inputs before."""

import hashlib
import json
import os
import re
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
EMULATION = ROOT / "tests/emulation/include"
PASSED = Path(os.environ["MQGNN_CACHE"]) / "tidy"


def add_with_includes(file: Path, found: set[Path]) -> None:
    if file in found:
        return
    found.add(file)
    for name in re.findall(r'^#include "(.+)"', file.read_text(), re.MULTILINE):
        add_with_includes(ROOT / name.replace(".pb.h", ".proto"), found)
    for name in re.findall(r"^#include <(.+)>", file.read_text(), re.MULTILINE):
        if (EMULATION / name).exists():
            add_with_includes(EMULATION / name, found)


def digest(file: Path, command: str) -> str:
    """Covers the checks and our own inputs. The compiler's path stands for the whole toolchain."""
    inputs = set(ROOT.glob(".clang-tidy")) | set(ROOT.glob("tests/.clang-tidy"))
    add_with_includes(file, inputs)
    texts = [command.replace(str(ROOT), ""), *(path.read_text() for path in sorted(inputs))]
    return hashlib.sha256("\0".join(texts).encode()).hexdigest()


def check(entry: dict[str, str]) -> bool:
    marker = PASSED / digest(Path(entry["file"]), entry["command"])
    if marker.exists():
        return True
    command = ["clang-tidy", "--quiet", "-p", entry["directory"], entry["file"]]
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    if done.returncode == 0:
        marker.touch()
    else:
        print(done.stdout or done.stderr, flush=True)
    return done.returncode == 0


def main() -> int:
    PASSED.mkdir(parents=True, exist_ok=True)
    # The CPU build has the kernels too, as C++. The CUDA build adds what only it compiles.
    entries = {
        entry["file"]: entry
        for folder in ("build-cuda", "build")
        for commands in (ROOT / folder).glob("compile_commands.json")
        for entry in json.loads(commands.read_text())
    }
    foreign = (".pb.cc", ".cxx", ".cpp")  # Generated, joined, and nanobind's.
    ours = [entry for file, entry in entries.items() if not file.endswith(foreign)]
    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        results = list(pool.map(check, ours))
    print(f"clang-tidy: {sum(results)} of {len(results)} files are clean")
    return 0 if all(results) else 1


if __name__ == "__main__":
    sys.exit(main())
