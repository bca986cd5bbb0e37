"""A model's outputs for many examples, in pieces that fit the memory, and their scores."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import torch

from mqgnn import _core, ranks
from mqgnn.assembly import Assembler
from mqgnn.backends import Array, to_numpy
from mqgnn.batch import Batch
from mqgnn.calling import in_mode
from mqgnn.errors import InputError
from mqgnn.graph import NUMBER, SEVERAL
from mqgnn.nn.operations import gpu_for, has_kernels
from mqgnn.objective import Objective
from mqgnn.options import Settings

_MOST_BYTES = 4 << 30  # Larger pieces gain little.
_COPIES_OF_A_MESSAGE = 3
_BYTES_PER_FUSED_EDGE = 96
_BYTES_PER_GPU_EDGE = 384  # Nothing of a piece is freed before its end, and two may be there.
_MANY_PIECES = 64
_WIDE_SPREAD = 0.5  # Logits that vary so much are not all between 0 and 1.
_AT_A_THRESHOLD = ("accuracy", "micro-f1", "macro-f1")


def joined(pieces: list[Array]) -> Array:
    """Of which those of ranks without examples have any shape."""
    filled = [each for each in pieces if len(each) > 0]
    return np.concatenate(filled) if filled else np.zeros(0, np.float32)


def _drawing(settings: Settings, hops: int, timed: bool) -> dict[str, Any]:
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


class Evaluator:
    """With all neighbours for so many `hops`, unless the settings have an `eval_fanout`."""

    def __init__(
        self,
        model: torch.nn.Module,
        objective: Objective,
        settings: Settings,
        seed_types: list[int],
        device: torch.device,
        hops: int,
    ) -> None:
        call = objective.call
        self._model, self._objective, self._device = model, objective, device
        self._node_type = call.graph.types[seed_types[0]].name
        drawing = _drawing(settings, hops, call.graph.info.timed)
        own, fanout = Settings(drawing), drawing["fanout"]
        fanout = fanout + [n for each in (drawing["edge_fanout"] or {}).values() for n in each]
        self._assemble = Assembler(call.graph, own, call.form, seed_types, device=device)
        self._bounded = min(fanout) >= 0
        self._piece = settings["batch_size"] if self._bounded else 1 << 20

    def _most_edges(self) -> int:
        """A layer holds a few rows for each edge, unless our kernels compute it."""
        graph = self._assemble.graph
        tables = {id(m.weight) for m in self._model.modules() if isinstance(m, torch.nn.Embedding)}
        shaped = [each for each in self._model.parameters() if not torch.nn.parameter.is_lazy(each)]
        widths = [max(each.shape) for each in shaped if each.ndim == 2 and id(each) not in tables]
        widths += [each.columns["x"].width for each in graph.types if "x" in each.columns]
        per_row = 4 * _COPIES_OF_A_MESSAGE * max(widths, default=1)
        budget = min(graph.core.memory // 2, _MOST_BYTES)
        if self._device.type == "cuda":
            budget = min(budget, torch.cuda.mem_get_info(self._device)[0] // 2)
        gpu = gpu_for(*shaped)
        fused = self._assemble.form.rule is not None and (gpu or has_kernels(*shaped))
        if fused and graph.num_nodes * per_row < budget:
            return budget // (_BYTES_PER_GPU_EDGE if gpu else _BYTES_PER_FUSED_EDGE)
        return budget // per_row

    def batches(self, examples: _core.Examples) -> Iterator[Batch]:
        most_edges = None if self._bounded else self._most_edges()
        first = 0
        while first < examples.own:
            count = min(self._piece, examples.own - first)
            limit = most_edges if count > 1 else None
            if (delivery := self._assemble.feed.piece(examples, first, count, limit)) is None:
                self._piece = count // 2
                continue
            if not self._bounded and examples.own > _MANY_PIECES * self._piece:
                ranks.warn_once(
                    "with all neighbours, only a few examples fit the memory at once, so "
                    "evaluation is slow; pass eval_fanout to sample them"
                )
            first += count
            yield self._assemble(delivery)
            del delivery

    def _outputs(self, examples: _core.Examples, labelled: bool) -> tuple[Array, Array]:
        """This rank's, with their labels or else their indices."""
        outputs, others = [], []
        with in_mode(self._model, False):
            for batch in self.batches(examples):
                outputs.append(to_numpy(self._objective.outputs(batch, self._node_type)[0]).copy())
                others.append(
                    to_numpy(self._objective.wanted(batch) if labelled else batch.input_id)
                )
                del batch
        self._assemble.feed.free_idle_buffers()
        return joined(outputs), joined(others)

    def predict(self, examples: _core.Examples) -> torch.Tensor:
        """A collective: the outputs of all ranks' examples, in their order."""
        outputs, indices = (joined(ranks.gather_arrays(a)) for a in self._outputs(examples, False))
        return torch.from_numpy(outputs[np.argsort(indices)])

    def score(self, examples: _core.Examples, metrics: list[str]) -> list[tuple[float, float]]:
        """A collective: each metric's value, and the usual loss."""
        outputs, labels = (each.astype(np.float32) for each in self._outputs(examples, True))
        objective = self._objective
        kind, width = objective.kind, objective.width
        doubted = (
            kind == SEVERAL and not objective.knows_units and set(metrics) & {*_AT_A_THRESHOLD}
        )
        if doubted:
            lows, highs = np.array(
                ranks.gather([float(f(outputs, initial=0.5)) for f in (np.min, np.max)])
            ).T
            if lows.min() >= 0 and highs.max() <= 1 and highs.max() - lows.min() > _WIDE_SPREAD:
                raise InputError(
                    "the outputs lie in [0, 1], and could be logits or probabilities; end the "
                    "model with its logits or with a sigmoid, or pass metric='auc'"
                )
        outputs = objective.logits(torch.from_numpy(outputs)).numpy()
        objective.require_classes(torch.from_numpy(labels))
        rows = outputs.reshape(-1, 1 if kind == NUMBER else width)
        return [_core.score(metric, kind, rows, labels.reshape(-1)) for metric in metrics]
