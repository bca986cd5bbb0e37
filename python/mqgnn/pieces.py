"""Batches for evaluation, each with as many examples as fit the memory."""

from collections.abc import Iterator
from typing import Any

import torch

from mqgnn import _core, ranks
from mqgnn.assembly import Assembler
from mqgnn.batch import Batch
from mqgnn.nn.operations import gpu_for, has_kernels
from mqgnn.options import Settings

_MOST_BYTES = 4 << 30  # Larger pieces gain little.
_COPIES_OF_A_MESSAGE = 3
_BYTES_PER_FUSED_EDGE = 96
_BYTES_PER_GPU_EDGE = 384  # Nothing of a piece is freed before its end, and two may be there.
_MANY_PIECES = 64


def drawing_of(settings: Settings, hops: int, timed: bool) -> dict[str, Any]:
    """All neighbours or the `eval_fanout`, but none that training cannot draw."""
    asked = settings.numbers("eval_fanout") or [-1] * hops

    def within(trained: list[int]) -> list[int]:
        limits = [n if n == 0 or timed or settings["by_weight"] else -1 for n in trained]
        limits += limits[-1:] * len(asked)
        return [
            min(a, n) if min(a, n) >= 0 else max(a, n) for a, n in zip(asked, limits, strict=False)
        ]

    pairs = (each.rpartition("=") for each in (settings["edge_fanout"] or "").split(";") if each)
    by_type = {name: within([int(n) for n in text.split(",")]) for name, _, text in pairs}
    drawing = {"fanout": within(settings.numbers("fanout")), "edge_fanout": by_type or None}
    kept = ("by_weight", "seed", "sample_on", "history", "window")
    return drawing | {name: settings[name] for name in kept}


def fanouts_of(drawing: dict[str, Any]) -> list[int]:
    by_type = (drawing["edge_fanout"] or {}).values()
    return [*drawing["fanout"], *(count for each in by_type for count in each)]


class Pieces:
    """With a `size`, a batch has that many examples, whatever it takes."""

    def __init__(self, model: torch.nn.Module, assemble: Assembler, size: int | None) -> None:
        self._model, self.assemble, self._bounded = model, assemble, size is not None
        self._size = size or 1 << 20

    def _most_edges(self) -> int:
        """A layer holds a few rows for each edge, unless our kernels compute it."""
        graph, device = self.assemble.graph, self.assemble.device
        assert device
        tables = {id(m.weight) for m in self._model.modules() if isinstance(m, torch.nn.Embedding)}
        shaped = [each for each in self._model.parameters() if not torch.nn.parameter.is_lazy(each)]
        widths = [max(each.shape) for each in shaped if each.ndim == 2 and id(each) not in tables]
        widths += [each.columns["x"].width for each in graph.types if "x" in each.columns]
        per_row = 4 * _COPIES_OF_A_MESSAGE * max(widths, default=1)
        budget = min(graph.core.memory // 2, _MOST_BYTES)
        if device.type == "cuda":
            budget = min(budget, torch.cuda.mem_get_info(device)[0] // 2)
        gpu = gpu_for(*shaped)
        fused = self.assemble.form.rule is not None and (gpu or has_kernels(*shaped))
        if fused and graph.num_nodes * per_row < budget:
            return budget // (_BYTES_PER_GPU_EDGE if gpu else _BYTES_PER_FUSED_EDGE)
        return budget // per_row

    def _take(
        self, examples: _core.Examples, first: int, most_edges: int
    ) -> tuple[_core.Delivery, int]:
        """The longest that fits, and the number of its examples."""
        while True:
            count = min(self._size, examples.own - first)
            limit = most_edges if count > 1 and not self._bounded else None
            if (delivery := self.assemble.feed.piece(examples, first, count, limit)) is not None:
                return delivery, count
            self._size = count // 2

    def count_edges(self, examples: _core.Examples, total: int) -> int:
        """About how many the batches of so many such examples have. 0 if they are just one."""
        most_edges = self._most_edges()
        size = self._take(examples, 0, most_edges)[1] if examples.own > 0 else total
        return 0 if total <= size else total * most_edges // (2 * size)

    def batches(self, examples: _core.Examples) -> Iterator[Batch]:
        first, most_edges = 0, 0 if self._bounded else self._most_edges()
        while first < examples.own:
            delivery, count = self._take(examples, first, most_edges)
            far = len(delivery.edges_per_hop()) != 1
            if far and not self._bounded and examples.own > _MANY_PIECES * self._size:
                ranks.warn_once(
                    "with all neighbours, only a few examples fit the memory at once, so "
                    "evaluation is slow; name the model's layers, or pass eval_fanout"
                )
            first += count
            yield self.assemble(delivery)
            del delivery
        self.assemble.feed.free_idle_buffers()
