"""Runs clang-tidy on each unit of the build that has not passed with the same inputs before."""

import hashlib
import json
import os
import re
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory

ROOT = Path(__file__).resolve().parents[2]
EMULATION = ROOT / "tests/emulation/include"
GCC_ONLY = re.compile(r" -include \S+cmake_pch.hxx| -Wno-subobject-linkage")
PASSED = Path(os.environ["MQGNN_CACHE"]) / "tidy"


def quoted_includes(file: Path) -> list[str]:
    return re.findall(r'^#include "(.+)"', file.read_text(), re.MULTILINE)


def add_with_includes(file: Path, found: set[Path]) -> None:
    if file in found:
        return
    found.add(file)
    for name in quoted_includes(file):
        add_with_includes(ROOT / name.replace(".pb.h", ".proto"), found)
    for name in re.findall(r"^#include <(.+)>", file.read_text(), re.MULTILINE):
        if (EMULATION / name).exists():
            add_with_includes(EMULATION / name, found)


@dataclass
class Unit:
    """One source file, or several that CMake has joined."""

    directory: str
    file: str
    command: str

    def sources(self) -> set[Path]:
        """Our own: not the generated ones, nor nanobind's."""
        file = Path(self.file)
        names = quoted_includes(file) if file.parent.name == "Unity" else [file.name]
        files = {(ROOT if "/" in name else file.parent).joinpath(name).resolve() for name in names}
        return {
            each
            for each in files
            if each.is_relative_to(ROOT) and not each.is_relative_to(self.directory)
        }

    def digest(self) -> str:
        """Covers the checks and our own inputs. The compiler's path stands for the toolchain."""
        inputs = {ROOT / ".clang-tidy", ROOT / "environment-lint.yml"}
        for source in self.sources():
            add_with_includes(source, inputs)
        texts = [self.command.replace(str(ROOT), ""), *map(Path.read_text, sorted(inputs))]
        return hashlib.sha256("\0".join(texts).encode()).hexdigest()

    def check(self) -> bool:
        marker = PASSED / self.digest()
        if marker.exists():
            return True
        with TemporaryDirectory() as folder:
            Path(folder, "compile_commands.json").write_text(json.dumps([vars(self)]))
            command = ["clang-tidy", "--quiet", f"--config-file={ROOT}/.clang-tidy", "-p", folder]
            done = subprocess.run([*command, self.file], capture_output=True, text=True)
        if done.returncode == 0:
            marker.touch()
        else:
            print(done.stdout or done.stderr, flush=True)
        return done.returncode == 0


def units_of(build: str) -> list[Unit]:
    """Without the options that only g++ takes."""
    return [
        Unit(each["directory"], each["file"], GCC_ONLY.sub("", each["command"]))
        for commands in (ROOT / build).glob("compile_commands.json")
        for each in json.loads(commands.read_text())
    ]


def main() -> int:
    PASSED.mkdir(parents=True, exist_ok=True)
    units: list[Unit] = []
    covered: set[Path] = set()
    # The CPU build has the kernels too, as C++. The CUDA build adds what only it compiles.
    for unit in units_of("build") + units_of("build-cuda"):
        if unit.sources() - covered:
            units.append(unit)
            covered |= unit.sources()
    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        results = list(pool.map(Unit.check, units))
    print(f"clang-tidy: {sum(results)} of {len(units)} units are clean, with {len(covered)} files")
    return 0 if all(results) else 1


if __name__ == "__main__":
    sys.exit(main())
