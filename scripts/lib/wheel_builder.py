"""Builds the distributions, for scripts/wheel. Usage: wheel_builder.py FOLDER PYTHON...

A wheel that pip builds uses the toolchain's libraries where they lie. This copies those into it,
and replaces its one libmqgnn_compute by two for each version of PyTorch: with CUDA, and without.
"""

import io
import json
import os
import re
import shutil
import struct
import subprocess
import sys
import tempfile
from pathlib import Path

from auditwheel.wheel_abi import analyze_wheel_abi
from elftools.elf.elffile import ELFFile

TORCH_VERSIONS = ("2.11", "2.16")  # As in the extras of pyproject.toml.
OLDEST_NCCL = "nvidia-nccl-cu13==2.28.9"  # Of those versions.
PLATFORM = "manylinux_2_28_x86_64"
MOST_BYTES = 50 << 20
COMPUTE = "libmqgnn_compute.so"
# What the user's other packages bring, and what python/_mqgnn_command finds.
BORROWED = ("libtorch", "libc10", "libnccl", "libarrow", "libparquet", COMPUTE)
COMPILED_IN = (
    "cli11",
    "cppzmq",
    "cuda-cccl_linux-64",
    "cuda-cudart-static_linux-64",
    "nanobind",
    "nlohmann_json",
    "tomlplusplus",
)
OF_THE_SYSTEM = re.compile(r"ld-linux|lib(c|m|dl|rt|util|resolv|pthread|gcc_s)\.so")
# It keeps its name, so that PyTorch and we load the same one, whichever comes first.
OPENMP = "libgomp.so.1"
OURS = "-mqgnn.so"  # In the name of every other copy.

BUILD = Path(os.environ["MQGNN_BUILD"])
TOOLCHAIN = Path(sys.prefix)


def run(*words: object) -> None:
    subprocess.run([str(word) for word in words], check=True, stdout=sys.stderr)


def torch_folder(version: str) -> Path:
    """Only its headers and the names in its libraries are used, so none of its needs is fetched."""
    folder = Path(os.environ["MQGNN_CACHE"]) / f"torch-{version}"
    if not folder.exists():
        partial = folder.with_name(f"{folder.name}.partial")
        shutil.rmtree(partial, ignore_errors=True)
        options = ["--quiet", "--no-deps", "--no-compile", "--no-cache-dir", "--target", partial]
        run(sys.executable, "-m", "pip", "install", *options, f"torch=={version}.0", OLDEST_NCCL)
        partial.rename(folder)
    return folder / "torch"


def build_plain_wheel(python: str, into: Path) -> Path:
    definitions = {
        "MQGNN_CUDA": "ON",
        "MQGNN_TORCH_WHEEL": torch_folder(TORCH_VERSIONS[0]),
        "CMAKE_CXX_STANDARD_LIBRARIES": "-lgcc",  # Old systems' libgcc_s cannot convert float16.
        "CMAKE_CXX_COMPILER_LAUNCHER": "ccache",
        "CMAKE_CUDA_COMPILER_LAUNCHER": "ccache",
    }
    settings = [f"-Ccmake.define.{name}={value}" for name, value in definitions.items()]
    settings += [f"-Cbuild-dir={BUILD}", f"-Cbuild.tool-args=-j{len(os.sched_getaffinity(0))}"]
    run(
        python,
        "-m",
        "pip",
        "wheel",
        "--no-build-isolation",
        "--no-deps",
        *settings,
        "-w",
        into,
        ".",
    )
    return next(into.glob("*.whl"))


def add_compute_libraries(folder: Path) -> None:
    """From the folder of the last build."""
    (folder / COMPUTE).unlink()
    for version in TORCH_VERSIONS:
        run("cmake", "--log-level=ERROR", f"-DMQGNN_TORCH_WHEEL={torch_folder(version)}", BUILD)
        run("cmake", "--build", BUILD, "--target", "mqgnn_compute", "mqgnn_compute_cpu")
        for device, built in (("cuda", BUILD / "trainer"), ("cpu", BUILD / "trainer/cpu")):
            (place := folder / f"torch-{version}/{device}").mkdir(parents=True)
            shutil.copy(built / COMPUTE, place)


def keep_symbols_apart(library: Path) -> None:
    """Makes its unique symbols weak ones.

    The loader shares a unique symbol among all libraries of a process. The system's C++ library
    would then take the numbers of our copy's locale facets for its own, and its streams would fail.
    """
    unique, weak, place_of_binding = 10, 2, 4
    data = bytearray(library.read_bytes())
    table = ELFFile(io.BytesIO(data)).get_section_by_name(".dynsym")
    first = table["sh_offset"] + place_of_binding
    for at in range(first, first + table["sh_size"], table["sh_entsize"]):
        if data[at] >> 4 == unique:
            data[at] = weak << 4 | data[at] & 0xF
    library.write_bytes(data)


def blank_locales(library: Path) -> None:
    """Zeroes what ICU's data has besides encodings and normal forms: a fifth of the wheel."""
    data = bytearray(library.read_bytes())
    elf = ELFFile(io.BytesIO(data))
    (symbol,) = (s for s in elf.get_section_by_name(".dynsym").iter_symbols() if "icudt" in s.name)
    (start,) = elf.address_offsets(symbol["st_value"])
    # After a header come a count, and each item's name and place, as offsets from that count.
    table = start + struct.unpack_from("<H", data, start)[0]
    (count,) = struct.unpack_from("<I", data, table)
    offsets = [table + each for each in struct.unpack_from(f"<{2 * count}I", data, table + 4)]
    for name, begin, end in zip(offsets[::2], offsets[1::2], offsets[3::2], strict=False):
        if data[name : data.index(0, name)].endswith((b".res", b".brk", b".dict")):
            data[begin:end] = bytes(end - begin)
    library.write_bytes(data)


def bundle_libraries(package: Path) -> set[str]:
    """Returns their names. The copies get others, so that no other package's can take their place.

    auditwheel would leave out the C++ library, which is newer than that of most systems.
    """
    folder = package / "lib"
    names = set()
    waiting = {*package.glob("bin/*"), *package.rglob("*.so")}
    while waiting:
        file = waiting.pop()
        changes = ["--set-rpath", f"$ORIGIN/{os.path.relpath(folder, file.parent)}"]
        for name in subprocess.check_output(
            ["patchelf", "--print-needed", file], text=True
        ).split():
            # Highway needs a new one for float16. Exceptions still go through the system's.
            own = name.startswith("libgcc_s") and file.name.startswith("libhwy")
            if name.startswith(BORROWED) or (OF_THE_SYSTEM.match(name) and not own):
                continue
            copy = folder / (name if name == OPENMP else name.replace(".so", OURS, 1))
            changes += ["--replace-needed", name, copy.name]
            if not copy.exists():
                run("x86_64-conda-linux-gnu-strip", "-o", copy, TOOLCHAIN / "lib" / name)
                keep_symbols_apart(copy)
                if name.startswith("libicudata"):
                    blank_locales(copy)
                run("patchelf", "--set-soname", copy.name, copy)
                waiting.add(copy)
                names.add(name)
        if file.name == COMPUTE:
            run("x86_64-conda-linux-gnu-strip", file)
        run("patchelf", *changes, file)
    return names


def add_licenses(libraries: set[str], folder: Path) -> None:
    """Those of the toolchain's packages whose code is in the wheel, and where each came from."""
    files = {f"lib/{name}" for name in libraries}
    lines = []
    for record in sorted(TOOLCHAIN.glob("conda-meta/*.json")):
        package = json.loads(record.read_text())
        if package["name"] in COMPILED_IN or files.intersection(package["files"]):
            lines.append("{name} {version}: {license}, from {url}\n".format_map(package))
            if (texts := Path(package["extracted_package_dir"]) / "info/licenses").exists():
                shutil.copytree(texts, folder / package["name"])
    (folder / "README").write_text("".join(lines))


def audit(wheel: Path) -> None:
    """By auditwheel's policy. Its command takes our copy of the C++ library for the system's."""
    borrowed = frozenset(f"{name}*" for name in BORROWED)
    found = analyze_wheel_abi(
        None, None, wheel, borrowed, disable_isa_ext_check=False, allow_graft=False
    )
    if missing := found.external_refs[PLATFORM].libs:
        sys.exit(f"error: the wheel needs {', '.join(missing)}, which {PLATFORM} lacks")
    needs = {name: each for name, each in found.versioned_symbols.items() if OURS not in name}
    oldest = min(found.policies.versioned_symbols_policy(needs), found.machine_policy)
    if oldest < found.policies.get_policy_by_name(PLATFORM):
        sys.exit(f"error: the wheel runs only on {oldest.name}, with its needs {needs}")
    if (size := wheel.stat().st_size) > MOST_BYTES:
        sys.exit(f"error: the wheel has {size / 2**20:.1f} MiB, and may have {MOST_BYTES >> 20}")


def build_wheel(python: str, folder: Path) -> None:
    with tempfile.TemporaryDirectory() as name:
        scratch = Path(name)
        run("wheel", "unpack", "-d", scratch / "tree", build_plain_wheel(python, scratch / "plain"))
        (tree,) = (scratch / "tree").iterdir()
        add_compute_libraries(tree / "mqgnn/lib")
        add_licenses(bundle_libraries(tree / "mqgnn"), tree / "mqgnn/lib/licenses")
        run("wheel", "pack", "-d", scratch, tree)
        (wheel,) = scratch.glob("*.whl")
        audit(wheel)
        run("wheel", "tags", "--remove", "--platform-tag", PLATFORM, wheel)
        print(shutil.copy(next(scratch.glob("*.whl")), folder))


def main() -> None:
    folder, *pythons = sys.argv[1:]
    run(sys.executable, "-m", "build", "--sdist", "--no-isolation", "-x", "-o", folder)
    for python in pythons:
        build_wheel(python, Path(folder))


main()
