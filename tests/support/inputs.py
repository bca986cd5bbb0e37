"""Writes users' files, and partitions them."""

import csv
import io
import json

import numpy as np

from support.commands import mqgnn, mqgnn_json, refusal
from support.graphs import read_column, read_manifest, split_of_nodes, stored_edges


def save_safetensors(file, arrays):
    header, data = {}, b""
    for name, array in arrays.items():
        kind = "BOOL" if array.dtype == bool else f"{array.dtype.kind.upper()}{8 * array.itemsize}"
        offsets = [len(data), len(data) + array.nbytes]
        header[name] = {"dtype": kind, "shape": array.shape, "data_offsets": offsets}
        data += array.tobytes()
    text = json.dumps(header).encode()
    file.write_bytes(len(text).to_bytes(8, "little") + text + data)


def csv_of(columns, header=True, **dialect):
    """The text of a table that is given as lists by their headings."""
    text = io.StringIO()
    rows = zip(*columns.values(), strict=True)
    csv.writer(text, **dialect).writerows([*([columns] if header else []), *rows])
    return text.getvalue()


def ring(ids):
    """A table of edges through all those nodes."""
    return csv_of({"src": list(ids), "dst": [*ids[1:], ids[0]]})


class Folder:
    """Where a test keeps its inputs, and the dataset that it makes of them."""

    def __init__(self, path):
        self.path = path
        self.dataset = path / "dataset"

    def write(self, files):
        for name, content in files.items():
            file = self.path / name
            file.parent.mkdir(parents=True, exist_ok=True)
            if isinstance(content, np.ndarray):
                np.save(file, content)
            else:
                file.write_bytes(content if isinstance(content, bytes) else content.encode())
        return self

    def cut(self, *words, runner=mqgnn_json, **options):
        output = ["-o", self.dataset, "--overwrite"]
        return runner("partition", *words, *output, cwd=self.path, **options)

    def log(self, *words):
        return self.cut(*words, runner=mqgnn).stderr

    def refusal(self, *words, **options):
        return self.cut(*words, runner=refusal, **options)

    def column(self, name):
        return read_column(self.dataset, name)

    def edges(self, *columns):
        return stored_edges(self.dataset, *columns)

    def about(self, name):
        """What the manifest says of a column."""
        types = read_manifest(self.dataset)["node_types"]
        return next(each for kind in types for each in kind["columns"] if each["name"] == name)

    def features(self):
        """Each one's values, by its name."""
        values = np.array(self.column("features")).T.tolist()
        return dict(zip(self.about("features")["field_names"], values, strict=True))

    def labels(self):
        """Each node's class by its name, or None."""
        return [[*self.about("label")["categories"], None][each] for each in self.column("label")]

    def splits(self):
        return dict(zip(self.column("id"), split_of_nodes(self.dataset), strict=True))
