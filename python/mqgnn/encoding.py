"""Turns every node's text or image into a column, once and for all."""

import json
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import torch

from mqgnn import _core, ranks
from mqgnn.backends import Array, to_numpy
from mqgnn.calling import in_mode
from mqgnn.encoders import Encoder
from mqgnn.errors import Error, InputError
from mqgnn.graph import RESERVED_COLUMNS, Graph, NodeType
from mqgnn.learner import choose_device
from mqgnn.loader import as_graph
from mqgnn.programs import PathLike, run_partition
from mqgnn.vector_file import VectorFile, is_result

_GROUPS_PER_ROUND = 8  # On each rank. After a round, the first rank stores all rows.
_SECONDS_BETWEEN_LINES = 5


def _nodes_to_encode(graph: Graph, encoder: Encoder, node_type: str | None) -> tuple[NodeType, str]:
    types = graph.types if node_type is None else [graph.types[graph.type_index(node_type)]]
    found = [(each, name) for each in types if (name := encoder.column_in(list(each.columns)))]
    if not found:
        raise InputError(
            "the nodes have nothing for this model to encode; partition with --text or "
            "--text-column for text, and with --path-column for images"
        )
    if len(found) > 1:
        raise InputError(f"pick a node type: {', '.join(each.name for each, _ in found)}")
    return found[0]


def _check_output(graph: Graph, output: Path, column: str, overwrite: bool) -> None:
    if output.suffix != ".npy" and not (Path(graph.source) / "manifest.json").is_file():
        raise InputError("a new dataset is made from the folder; from servers, write a .npy file")
    if not (column.isascii() and column.isidentifier()) or column in RESERVED_COLUMNS:
        raise InputError(f"a column cannot be called {column!r}")
    taken = output.exists() and (not output.is_dir() or any(output.iterdir()))
    if taken and not overwrite:
        raise InputError(f"{output} exists; choose another name, or pass --overwrite")
    if taken and output.suffix != ".npy" and not (output / "manifest.json").is_file():
        raise InputError(f"{output} is not a dataset, so it is not replaced")
    if taken and output.suffix == ".npy" and not is_result(output):
        raise InputError(f"{output} is no result of mqgnn; choose another name, or remove it")


@contextmanager
def _file_errors() -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise Error(f"cannot write {error.filename or 'the vectors'}: {error.strerror}") from error


class _Encoding:
    def __init__(self, graph: Graph, encoder: Encoder, node_type: str | None, joins: bool) -> None:
        self.graph, self.encoder = graph, encoder
        self.nodes, self.source = _nodes_to_encode(graph, encoder, node_type)
        own = self.nodes.columns.get("x")
        self.kept = own.width if joins and own and own.name.endswith("features") else 0
        # Hashed categories are too wide for the file, so the partitioner keeps those rows.
        self.copied = 0 if own and own.name in graph.info.hashed else self.kept
        self.width = self.copied + encoder.width

    def settings(self) -> dict[str, Any]:
        """What the rows depend on."""
        weights = [float(each.detach().double().sum()) for each in self.encoder.parameters()]
        options = ("max_length", "first_token", "root")
        return {
            "dataset": self.graph.info.fingerprint,
            "column": [self.nodes.name, self.source, self.kept],
            "model": _core.checksum(np.array(weights, np.float16).tobytes()),
            "options": [str(getattr(self.encoder, name, "")) for name in options]
            + self.encoder.further_settings,
        }

    def rows(self, numbers: Array) -> Array:
        name = self.nodes.name
        items = self.graph.read(self.source, numbers, name or None)
        rows = to_numpy(self.encoder.of_nodes(items, self.graph, name, numbers).float())
        if self.copied > 0:
            rows = np.hstack(
                [self.graph.read("x", numbers, name or None).reshape(-1, self.kept), rows]
            )
        return rows

    def fill(self, file: VectorFile | None, done: int) -> None:
        """A collective."""
        count, size, first = self.nodes.count, ranks.world_size(), done
        began = shown = time.monotonic()
        while done < count:
            end = min(count, done + size * _GROUPS_PER_ROUND * self.encoder.batch_size)
            own = self.rows(np.array_split(np.arange(done, end), size)[ranks.rank()])
            rows = ranks.join_arrays(own)
            if file:
                file.append(rows)
            done = end
            if time.monotonic() - shown > _SECONDS_BETWEEN_LINES or done == count:
                shown = time.monotonic()
                rate = (done - first) / (shown - began)
                _core.log(f"encoded {done:,} of {count:,} nodes, {rate:.1f} a second")

    def deliver(self, file: VectorFile | None, output: Path, column: str) -> None:
        assert file
        if output.suffix == ".npy":
            file.move_to(output)
        else:
            np.save(parts := file.folder / "parts.npy", self.graph.core.parts())
            name = f"{self.nodes.name}.{column}" if len(self.graph.types) > 1 else column
            if "," in str(file.path):
                raise InputError(f"{output} has a comma in its path; choose another")
            options: dict[str, object] = {
                "assignment": parts,
                "columns": {name: file.path},
                "overwrite": True,
            }
            if column == "features":
                settings = self.settings()
                how = [settings["model"], *settings["options"][:2], *settings["options"][3:]]
                digest = _core.checksum(json.dumps(how).encode())
                options["encoded_by"] = f"{self.kept},{digest},{Path(self.encoder.source).name}"
            run_partition(self.graph.source, "", output=output, **options)
        file.remove()


def encode(
    graph: Any,
    encoder: Encoder,
    output: PathLike,
    *,
    column: str = "features",
    replace: bool = False,
    node_type: str | None = None,
    device: str | None = None,
    overwrite: bool = False,
) -> dict[str, Any]:
    """Writes the graph's dataset anew, with each node's vector in `column`; or a `.npy` file.

    Vectors follow any features that the nodes have, unless they `replace` them. The ranks share the
    work. After a break, the same call goes on where it was, on any number of ranks.
    """
    graph, output = as_graph(graph), Path(output)
    ranks.agree("encode", {"column": column, "batch size": encoder.batch_size})
    encoder.to(choose_device(encoder, device, graph.core.local_rank))
    torch.set_num_threads(graph.core.threads)
    joins = column == "features" and not replace and output.suffix != ".npy"
    with in_mode(encoder, False), _file_errors():
        job = _Encoding(graph, encoder, node_type, joins)

        def claim() -> VectorFile:
            _check_output(graph, output, column, overwrite)
            return VectorFile(output, (job.nodes.count, job.width), job.settings(), overwrite)

        file = ranks.on_ranks(ranks.rank() == 0, claim)
        try:
            done = ranks.gather(file.rows if file else 0)[0]
            if done > 0:
                _core.log(f"resuming after {done:,} nodes")
            job.fill(file, done)
            ranks.on_ranks(file is not None, lambda: job.deliver(file, output, column))
        finally:
            if file:
                file.close()
    _core.log(f"wrote {output}")
    summary = {"nodes": job.nodes.count, "width": encoder.width, "resumed_after": done}
    return summary | {"ranks": ranks.world_size()}
