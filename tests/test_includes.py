"""The layering of docs/architecture.md, checked on what each file includes, declares or imports."""

import ast
import graphlib
import re
from pathlib import Path

ROOT = Path(__file__).parent.parent
COMMON = [
    "base",
    "graph",
    "tables",
    "store",
    "sampling",
    "kernels",
    "device",
    "rpc",
    "comm",
    "daemon",
]
TRAINER = ["job", "data", "model", "parallel", "run", "infer", "explain", "embed", "commands"]
PARTITION = ["readers", "download", "draft", "layouts", "prepare", "methods"]
PROGRAMS = ["partition", "graph_server", "trainer", "model_server", "launcher", "reader"]
WRAPPERS = {
    r"ATen/|c10/|torch/": r"trainer/model/runner/((ops|autograd)\.h|\w+\.cc)",
    r"nccl\.h": r"common/comm/nccl_(communicator|loader)\.cc",
    r"cuda|cub/|common/kernels/cuda/": r"common/(kernels/cuda/|device/cuda_device\.cc)",
    r"zmq": r"common/rpc/socket\.cc",
    r"google/protobuf/|proto/": r"\w+/(rpc/codec|store/manifest|run/report/event_file)\.cc",
    r"sodium": r"common/rpc/keys\.cc|partition/download/unpack\.cc",
    r"arrow/|parquet/": r"common/tables/arrow_table\.cc|trainer/infer/results/parquet_file\.cc",
    r"zip\.h": r"partition/readers/zip_file\.cc",
    r"zlib\.h": r"common/base/input_stream\.cc",
    r"unicode/": r"common/base/text_decoder\.cc",
    r"curl/": r"partition/download/transfer\.cc",
    r"yaml-cpp/": r"partition/layouts/dgl_folder\.cc",
    r"microhttpd": r"common/daemon/http_server\.cc",
    r"prometheus/": r"common/daemon/metrics_page\.cc",
    r"faiss/": r"trainer/infer/target_index\.cc",
    r"metis\.h": r"partition/methods/metis_method\.cc",
    r"trainer/model/runner/(ops|autograd|forward|input_encoder|link_head)\.h": (
        r"trainer/model/runner/((autograd|forward|input_encoder|link_head)\.h|\w+\.cc)"
    ),
    r"nanobind/": r"python/binding/",
}


def sources():
    return {
        file.relative_to(ROOT).as_posix(): file.read_text()
        for folder in ["common", "python", *PROGRAMS]
        for file in (ROOT / folder).rglob("*")
        if file.suffix in (".h", ".cc", ".cuh", ".cu")
    }


def includes():
    """A class that is only declared counts as its header."""
    texts = sources()
    homes = {
        name: file
        for file, text in texts.items()
        if file.endswith(".h")
        for name in re.findall(r"^(?:class|struct) (\w+)[^;\n]*\{$", text, re.MULTILINE)
    }
    found = []
    for file, text in texts.items():
        declared = re.findall(r"^(?:class|struct) (\w+);", text, re.MULTILINE)
        headers = re.findall(r'^#include ["<](.+)[">]', text, re.MULTILINE)
        found += [(file, each) for each in headers + [homes[n] for n in declared if n in homes]]
    assert ("trainer/run/run_folder.h", "trainer/run/report/run_report.h") in found
    return found


def test_common_depends_only_downward_and_programs_only_on_common():
    for file, header in includes():
        owner, target = file.split("/"), header.split("/")
        if target[0] in PROGRAMS:
            users = ("python", "model_server") if target[0] == "trainer" else ()
            assert owner[0] in (target[0], *users), (file, header)
        assert target[0] != "python" or owner[0] == "python", (file, header)
        if owner[0] == target[0] == "common":
            assert COMMON.index(target[1]) <= COMMON.index(owner[1]), (file, header)


def test_the_folders_of_a_program_depend_only_downward():
    for file, header in includes():
        owner, target = file.split("/"), header.split("/")
        order = {"trainer": TRAINER, "partition": PARTITION}.get(owner[0])
        if order and owner[0] == target[0] and min(len(owner), len(target)) > 2:
            assert order.index(target[1]) <= order.index(owner[1]), (file, header)


def test_no_strategy_includes_another():
    for file, header in includes():
        owner, target = (
            re.match(r"trainer/parallel/strategies/(\w+)/", path) for path in (file, header)
        )
        assert not (owner and target) or owner[1] == target[1], (file, header)


def test_large_libraries_appear_only_in_their_wrappers():
    for file, header in includes():
        for library, wrappers in WRAPPERS.items():
            assert not re.match(library, header) or re.match(wrappers, file), (file, header)


def test_no_modules_of_the_package_import_each_other():
    package, needs = ROOT / "python/mqgnn", {}
    for file in package.rglob("*.py"):
        name = ".".join(file.relative_to(package.parent).with_suffix("").parts)
        imports = [
            n for n in ast.walk(ast.parse(file.read_text())) if isinstance(n, ast.ImportFrom)
        ]
        needs[name] = {n.module for n in imports} | {
            f"{n.module}.{each.name}" for n in imports for each in n.names
        }
    assert "mqgnn.fitting" in needs["mqgnn.trainer"]
    graphlib.TopologicalSorter(needs).prepare()
