"""Each limit of docs/data.md is refused by name, by a process that may not allocate much."""

import gzip
import io
import zipfile

import numpy as np
import pyarrow as pa
import pyarrow.parquet
import pytest

from support.commands import capped

MIB = 1 << 20


def npy_header(shape):
    file = io.BytesIO()
    np.lib.format.write_array_header_1_0(
        file, {"descr": "<i8", "fortran_order": False, "shape": shape}
    )
    return file.getvalue()


def zipped(name, pieces):
    file = io.BytesIO()
    with (
        zipfile.ZipFile(file, "w", zipfile.ZIP_DEFLATED) as archive,
        archive.open(name, "w") as entry,
    ):
        entry.writelines(pieces)
    return file.getvalue()


def safetensors(header):
    return len(header).to_bytes(8, "little") + header


def parquet_with_a_cell_of(size):
    file = io.BytesIO()
    table = pa.table({"src": ["x" * size], "dst": ["y"]})
    pyarrow.parquet.write_table(table, file, compression="zstd", write_statistics=False)
    return file.getvalue()


MATRIX = b"%%MatrixMarket matrix coordinate pattern general\n"
EDGES = {
    "line length": (lambda: b"src,dst\n1," + b"2" * 20 * MIB, "over the limit of 16"),
    "an open quote": (lambda: b'src,dst\n1,"' + b"2\n" * 10 * MIB, "a quote is never closed"),
    "columns": (lambda: b"1," * 200_000 + b"\n", "over the limit of 100,000 columns"),
    "gzip": (lambda: gzip.compress(b"1,2\n" + b"\n" * MIB) * 400, "raise --max-expansion"),
    "zip": (lambda: zipped("e.npy", [bytes(MIB)] * 300), "raise --max-expansion"),
    "Parquet size": (lambda: parquet_with_a_cell_of(300 * MIB), "raise --max-expansion"),
    "Parquet page": (lambda: parquet_with_a_cell_of(200 * MIB), "too large for the memory"),
    "npy shape": (lambda: npy_header((2, 1 << 40)), "promises shape"),
    "npy overflow": (lambda: npy_header((1 << 62, 1 << 62)), "promises shape"),
    "npy header": (lambda: b"\x93NUMPY\x02\x00\xff\xff\xff\x7f", "header over the limit"),
    "npz shape": (lambda: zipped("e.npy", [npy_header((2, 1 << 40))]), "promises shape"),
    "safetensors header": (lambda: b"\xff\xff\xff\x7f\0\0\0\0{", "header over the limit"),
    "safetensors nesting": (lambda: safetensors(b'{"a":' + b"[" * MIB), "nested over the limit"),
    "safetensors shape": (
        lambda: safetensors(b'{"e":{"dtype":"I64","shape":[2,999999999],"data_offsets":[0,8]}}'),
        "promises shape",
    ),
    "matrix size": (lambda: MATRIX + b"4000000000 4000000000 0\n", "raise --memory"),
    "matrix entries": (lambda: MATRIX + b"2 2 999999999999\n", "promises 999,999,999,999"),
}
FEATURES = {
    "JSON nesting": (lambda: b'{"0":' + b"[" * MIB, "nested no deeper"),
    "JSON index": (lambda: b'{"0": [99999999999]}', "from 0 to 1048575"),
    "JSON key": (lambda: b'{"' + b"0" * 20 * MIB, "over the limit of 16"),
    "width": (lambda: MATRIX + b"2 99999999 0\n", "over the limit of 1,048,576 features"),
}
SETTINGS = {
    "TOML nesting": (lambda: b"a = " + b"[" * 100_000, "nested"),
    "TOML keys": (lambda: b"a." * 100_000 + b"a = 1", "nested over the limit"),
    "TOML size": (lambda: b"#" * 2 * MIB, "over the limit of 1"),
}
ROLES = [
    (EDGES, ["--edges", "file"]),
    (FEATURES, ["--edges", "e.csv", "--features", "file"]),
    (SETTINGS, ["--schema", "file"]),
    (SETTINGS, ["--config", "file"]),
]


@pytest.mark.parametrize(
    ("content", "message", "words"),
    [pytest.param(*case, words, id=name) for cases, words in ROLES for name, case in cases.items()],
)
def test_a_file_over_a_limit_is_refused(folder, content, message, words):
    folder.write({"file": content(), "e.csv": "0,1\n"})
    assert message in folder.refusal(*words, "--memory", "256M", "--threads", 2, **capped(256))
    assert not folder.dataset.exists()


def test_deep_yaml_is_refused(folder):
    folder.write({"in/meta.yaml": "[" * 100_000})
    assert "in/meta.yaml" in folder.refusal("in", **capped(256))


def test_features_that_would_take_days_are_refused_at_once(folder):
    folder.write({"x": MATRIX + b"9000000 1000000 0\n", "e.csv": "0,1\n"})
    message = folder.refusal("--edges", "e.csv", "--features", "x", "--memory", "1G")
    assert "the most is 10^12 values" in message
