"""Runs a model on a few nodes, to learn which batches it needs."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import partial
from typing import Any

import numpy as np
import torch
from torch import Tensor

from mqgnn.assembly import Assembler
from mqgnn.backends import Array
from mqgnn.batch import Batch
from mqgnn.calling import in_mode
from mqgnn.errors import InputError
from mqgnn.examples import Listing
from mqgnn.layerwise import KeptLayers, calls_of
from mqgnn.miniature import Miniature
from mqgnn.objective import Objective
from mqgnn.options import Settings

_MOST_HOPS = 32
_MOST_BLOCKS = 12
_HOPS_FOR_DEGREES = 2  # A layer may count the edges that lead to a node, or those that leave it.


def _agree(one: Tensor, other: Tensor, tolerance: float) -> bool:
    tolerance = max(tolerance, 8 * torch.finfo(one.dtype).eps) if one.is_floating_point() else 0
    bound = tolerance * float(one.nan_to_num().abs().max())
    return bool(torch.allclose(one, other, rtol=0, atol=bound, equal_nan=True))


def _scrambled(x: Tensor, chosen: Tensor) -> Tensor:
    other = x.roll(1, 0)
    if x.is_floating_point() and x.numel() > 0:
        other = 10 * (1 + x.abs().max()) * torch.randn_like(x)
    return torch.where(chosen.to(x.device).view(-1, *[1] * (x.ndim - 1)), other, x)


class Survey:
    """No call is a collective, and none changes the model or PyTorch's generators."""

    def __init__(
        self, model: torch.nn.Module, objective: Objective, seed_types: list[int], device: Any
    ) -> None:
        self._model, self._objective, self._device = model, objective, device
        self._call, self._types = objective.call, seed_types
        self._assemble = self._assembler([1])
        self._tree = Miniature(self._call.graph, seed_types, self._assemble.column_names)
        self._tree.own_features = objective.task.own_features

    def _assembler(self, fanout: list[int]) -> Assembler:
        call, settings = self._call, Settings({"fanout": fanout})
        return Assembler(call.graph, settings, call.form, self._types)

    def example(self, hops: int) -> Batch:
        """A small batch from the pipeline, the same on every rank."""
        task, roots = self._objective.task, np.array(self._tree.roots)
        fanout, listing = [2] * min(hops, 2) + [1] * (hops - 2), Listing(roots)
        if len(self._types) == 2:
            features, relations = np.zeros((1, task.own_features)), np.zeros(1)
            listing = Listing(roots[None], features=features, relations=relations)
        elif task.name == "graph":
            fanout, listing = [0], Listing(roots, np.arange(1, len(roots) + 1))
        assemble, examples = self._assembler(fanout), listing.open(self._call.graph, shared=False)
        delivery = assemble.feed.piece(examples, 0, examples.own, None)
        assert delivery
        return assemble(delivery).to(self._device)

    def _outputs(self, delivery: Any, beyond: float | None = None) -> Tensor:
        """With other inputs for the rows past the level `beyond`."""
        graph, alter = self._call.graph, None
        if beyond is not None:
            far = np.array(self._tree.levels)[delivery.rows] > beyond
            types = graph.type_of(delivery.ordinals())

            def alter(x: Tensor, type_index: int) -> Tensor:
                return _scrambled(x, torch.from_numpy(far[types == type_index]))

        batch = self._assemble(delivery).to(self._device)
        return self._objective.outputs(batch, graph.types[self._types[0]].name, alter)[0]

    @contextmanager
    def _probing(self) -> Iterator[None]:
        """Weights that start as zeros would hide what lies behind them."""
        gpus = [self._device] if self._device.type == "cuda" else []
        with in_mode(self._model, False):
            self._outputs(self._whole())  # Lazy weights get their shapes.
            shaped = [w for w in self._model.parameters() if not torch.nn.parameter.is_lazy(w)]
            zeros = [w for w in shaped if w.is_floating_point() and not w.any()]
            with torch.random.fork_rng(gpus):
                torch.default_generator.manual_seed(0)
                try:
                    for weight in zeros:
                        weight.uniform_(0.01, 0.1)
                    yield
                finally:
                    for weight in zeros:
                        weight.zero_()

    def _whole(self) -> Any:
        return self._tree.around(list(range(len(self._tree.roots))))

    def depth(self, remedy: str) -> int | None:
        """How many hops away the model reads nodes' inputs. None if the graph cannot tell."""
        if self._call.form.layered:
            return self._count_blocks()
        self._tree.grow(2)
        with self._probing():
            return self._depth(remedy) or None

    def _count_blocks(self) -> int | None:
        """The most with which the model runs, and ends with the seeds' rows."""
        found = None
        for hops in range(1, _MOST_BLOCKS + 1):
            batch, fits = self.example(hops), False
            with in_mode(self._model, False), suppress(Exception):
                result = self._call(batch)
                result = result[0] if isinstance(result, tuple) else result
                rows = sum(map(len, result.values())) if isinstance(result, dict) else len(result)
                fits = rows <= max(batch.delivery.layers()[-1].offsets().size - 1, 1)
            if found and not fits:
                return found
            found = hops if fits else None
        return None

    def _depth(self, remedy: str) -> int:
        tree, whole = self._tree, self._whole()
        plain = self._outputs(whole)
        if not _agree(plain, self._outputs(whole), 1e-6):
            raise InputError(
                "the model's outputs are random even in evaluation, so its depth cannot be found; "
                f"give its dropout training=self.training, or {remedy}"
            )
        if not _agree(plain, self._outputs(whole, _MOST_HOPS), 1e-6):
            raise InputError(
                "a node's output depends on all nodes of its batch, as after a normalisation over "
                f"the whole graph; normalise each node by itself, or {remedy}"
            )
        for depth in range(_MOST_HOPS):
            tree.grow(depth + 2)
            whole = self._whole()
            if _agree(self._outputs(whole), self._outputs(whole, depth), 1e-6):
                return depth
        raise InputError(f"the model looks over {_MOST_HOPS} hops far; {remedy}")

    def reach(self) -> int:
        """With how many hops of all neighbours a node gets its output on the whole graph."""
        remedy, tree = "pass eval_fanout to evaluate on samples", self._tree
        tree.grow(2)
        with self._probing():
            depth = self._depth(remedy)
            for hops in range(depth, max(depth, 2) + _HOPS_FOR_DEGREES + 2):
                tree.grow(hops + 4)
                pairs = [(tree.around(s), tree.around(s, hops)) for s in tree.seed_sets()]
                if all(_agree(self._outputs(a), self._outputs(b), 1e-4) for a, b in pairs):
                    # Where paths end sooner, the check has not seen the model's far end.
                    return max(hops, 1) if tree.depth > hops else _MOST_HOPS
        raise InputError(
            "a node's output depends on edges that leave it, and a batch has only those that lead "
            f"to its nodes; add the reverse edges, as a type of their own, or {remedy}"
        )

    def layers_in_turn(self, named: Sequence[torch.nn.Module]) -> list[torch.nn.Module]:
        """The calls of those, if running them one at a time gives the model's outputs."""
        tree = self._tree

        def for_all_rows(kept: KeptLayers) -> Array:
            rows, found = list(range(len(tree.ordinals))), dict[int, Array]()
            for seeds in (rows[::2], rows[1::2]):
                piece = tree.around(seeds, 1)
                run = partial(self._call.on_nodes, self._assemble(piece).to(self._device))
                found |= dict(zip(seeds, kept.next_rows(piece.rows, len(seeds), run), strict=True))
            return np.stack([found[row] for row in rows])

        with self._probing(), suppress(Exception):
            calls = calls_of(named, lambda: self._outputs(self._whole()))
            tree.grow(len(calls) + 2)
            near = tree.around(list(range(len(tree.roots))), 1)
            with KeptLayers(calls, for_all_rows).in_use(near.rows):
                outputs = self._outputs(near)
            return calls if _agree(self._outputs(self._whole()), outputs, 1e-4) else []
        return []
