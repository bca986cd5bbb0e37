"""Writes a model's outputs as `mqgnn predict` does."""

import json
import os
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from importlib import import_module

import numpy as np
from torch import Tensor

from _mqgnn_command import PROGRAM
from mqgnn import _core, ranks
from mqgnn.backends import to_numpy
from mqgnn.examples import Listing
from mqgnn.graph import Graph
from mqgnn.meaning import Meaning
from mqgnn.programs import PathLike


@dataclass
class Destination:
    output: PathLike
    overwrite: bool
    probabilities: bool
    exact_text: bool


class ResultTable:
    """All calls are collectives, and the first rank writes. With a `vector_type`, the rows are the
    vectors of nodes of that type."""

    def __init__(
        self, graph: Graph, meaning: Meaning, relations: list[str], vector_type: int | None
    ) -> None:
        self._graph, self._meaning, self._relations = graph, meaning, relations
        self._type = None if vector_type is None else graph.types[vector_type].name

    def write(
        self, to: Destination, whole: Listing, pieces: Iterator[tuple[Listing, Tensor]]
    ) -> None:
        first = ranks.rank() == 0
        table = ranks.on_ranks(first, lambda: self._open(to, whole))
        try:
            for listing, outputs in pieces:
                ranks.on_ranks(first, partial(self._append, table, listing, outputs))
            ranks.on_ranks(first, lambda: table.finish() if table else None)
        finally:
            if table:
                table.close()
        _core.log(f"wrote {len(whole):,} rows to {to.output}")

    def _open(self, to: Destination, whole: Listing) -> _core.Table:
        _core.find_modules_in(os.fsencode(os.path.dirname(os.path.realpath(PROGRAM))))
        if os.fspath(to.output).lower().endswith(".parquet"):
            with suppress(ImportError):  # It loads the libraries that the wheel's module needs.
                import_module("pyarrow.parquet")
        numeric = not self._graph.column(0, self._id_column(whole)).ragged
        wishes = to.overwrite, to.probabilities, to.exact_text
        model = json.dumps(self._meaning.described)
        vectors = None if self._type is None else len(self._graph.types) > 1
        return _core.Table(model, os.fsencode(to.output), (len(whole), numeric, vectors), wishes)

    @staticmethod
    def _id_column(listing: Listing) -> str:
        return "graph" if len(listing.ends) else "id"

    def _append(self, table: _core.Table | None, listing: Listing, outputs: Tensor) -> None:
        assert table
        ids = self._graph.core.ids(self._id_column(listing), listing.naming_nodes().ravel())
        texts = [np.array(ids, object).reshape(len(listing), -1)]
        if listing.relations.size:
            texts.append(np.array(self._relations, object)[listing.relations, None])
        if self._type is not None and len(self._graph.types) > 1:
            texts.append(np.full((len(listing), 1), self._type, object))
        rows = self._meaning.rows(outputs) if self._type is None else to_numpy(outputs.float())
        table.append(np.hstack(texts).ravel().tolist(), np.ascontiguousarray(rows))
