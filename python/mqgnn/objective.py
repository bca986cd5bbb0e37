"""From a model's result to one row for each example, and from those to a loss."""

from collections.abc import Callable
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from mqgnn.batch import Batch
from mqgnn.calling import Caller
from mqgnn.errors import InputError
from mqgnn.graph import CLASS, NUMBER, SEVERAL

Loss = Callable[[Any, Any], Tensor]
Decoder = Callable[[Tensor, Tensor], Tensor]


class Objective:
    """`seed_types` are the type of the seeds, or those of a link's two ends."""

    def __init__(
        self, call: Caller, seed_types: list[int], loss: Loss | None, decoder: Decoder | None
    ) -> None:
        self.call, self._loss, self._decoder = call, loss, decoder
        self._types = [call.graph.types[index] for index in seed_types]
        self.links = len(seed_types) == 2
        labels = self._types[0].labels
        self._kind = SEVERAL if self.links or labels is None else labels.label_kind
        plain = getattr(loss, "func", loss)
        of_torch = getattr(plain, "__module__", "").startswith("torch.nn")
        self._torch_loss = getattr(plain, "__name__", type(plain).__name__) if of_torch else ""
        self.gives_probabilities = self._torch_loss in ("BCELoss", "binary_cross_entropy")
        if decoder is not None and (not self.links or call.scores_links):
            raise InputError("a decoder is for task='link', and a model that gives rows of nodes")

    def _rows(self, batch: Batch, result: Any, name: str, needed: int) -> Tensor:
        """Those of one type of node."""
        rows = result.get(name) if isinstance(result, dict) else result
        if not isinstance(rows, Tensor) or rows.ndim == 0 or len(rows) < needed:
            found = (
                f"shape {tuple(rows.shape)}" if isinstance(rows, Tensor) else type(rows).__name__
            )
            raise InputError(
                f"the model must return a row for each of the {needed} {name or 'seed'} nodes, and "
                f"returned {found}"
            )
        nodes = (batch[name] if name else batch).num_nodes
        if len(rows) > nodes and not self.call.form.in_place:
            raise InputError(
                f"the model returned {len(rows)} rows for a batch of {nodes} nodes; if it has a "
                "row for each node of the graph, pick the batch's with its argument n_id"
            )
        return rows

    def _scores(self, batch: Batch, result: Any) -> Tensor:
        scored = self.call.scores_links or (
            self.call.takes_batch and isinstance(result, Tensor) and result.shape[1:] in ((), (1,))
        )
        if not scored:
            ends = [
                self._rows(batch, result, about.name, int(index.max()) + 1).index_select(0, index)
                for about, index in zip(self._types, batch.edge_label_index, strict=True)
            ]
            result = self._decoder(*ends) if self._decoder else (ends[0] * ends[1]).sum(-1)
        if not isinstance(result, Tensor) or result.numel() != batch.batch_size:
            found = tuple(result.shape) if isinstance(result, Tensor) else type(result).__name__
            raise InputError(f"expected one score for each of {batch.batch_size} links: {found}")
        return result.reshape(-1)

    def outputs(self, batch: Batch, node_type: str | None = None) -> tuple[Tensor, tuple[Any, ...]]:
        """Those of the batch's examples, and whatever else the model returned in a tuple."""
        result = self.call(batch)
        result, *rest = result if isinstance(result, tuple) else (result,)
        if "edge_label_index" in batch:
            return self._scores(batch, result), tuple(rest)
        name = self._types[0].name if node_type is None else node_type
        return self._rows(batch, result, name, batch.batch_size)[: batch.batch_size], tuple(rest)

    def wanted(self, batch: Batch) -> Tensor:
        seeds = batch[self._types[0].name] if self.call.typed and not self.links else batch
        labels: Tensor = seeds.edge_label if self.links else seeds.y[: batch.batch_size]
        return labels

    def kind(self, width: int) -> int:
        """That of the labels, for so many outputs. One output for two classes is a logit."""
        return SEVERAL if self._kind == CLASS and width == 1 else self._kind

    def loss(self, batch: Batch) -> Tensor:
        """The mean over this rank's examples."""
        outputs, rest = self.outputs(batch)
        given = self._loss
        if given is None:
            return self._usual_loss(outputs, self.wanted(batch))
        if self._torch_loss:
            value = given(outputs, _fitted(self.wanted(batch), outputs))
        else:
            value = given((outputs, *rest) if rest else outputs, batch)
        if not isinstance(value, Tensor):
            raise InputError(f"the loss must return a tensor, and returned {type(value).__name__}")
        return value / len(outputs) if getattr(given, "reduction", "") == "sum" else value.mean()

    def _usual_loss(self, outputs: Tensor, wanted: Tensor) -> Tensor:
        outputs, wanted = outputs.reshape(len(outputs), -1), wanted.reshape(len(wanted), -1)
        kind, width = self.kind(outputs.shape[1]), outputs.shape[1]
        needed = wanted.shape[1]
        if self._kind == CLASS and (most := int(wanted.max())) >= max(width, 2):
            needed = most + 1
        elif kind == CLASS:
            return F.cross_entropy(outputs, wanted[:, 0].long())
        if needed != width:
            raise InputError(f"the model has {width} outputs, and the labels need {needed}")
        if kind == NUMBER:
            return F.mse_loss(outputs, wanted.to(outputs.dtype))
        return F.binary_cross_entropy_with_logits(outputs, wanted.to(outputs.dtype))


def _fitted(wanted: Tensor, outputs: Tensor) -> Tensor:
    """Labels as the losses of PyTorch take them, which would otherwise broadcast."""
    if wanted.numel() == outputs.numel():
        return wanted.reshape(outputs.shape).to(outputs.dtype)
    if wanted.numel() == len(outputs) and not (wanted.is_floating_point() and wanted.frac().any()):
        return wanted.reshape(-1).long()
    raise InputError(
        f"outputs of shape {tuple(outputs.shape)} do not fit labels of {tuple(wanted.shape)}"
    )


def default_optimizer(
    model: torch.nn.Module, lr: float, weight_decay: float
) -> torch.optim.Optimizer:
    """Adam. Weights that were pretrained get small steps, and no decay."""
    pretrained = {
        id(weight): (weight, each.fine_tuning_rate)
        for each in model.modules()
        if hasattr(each, "fine_tuning_rate")
        for weight in each.parameters()
    }
    groups: list[dict[str, Any]] = [
        {"params": [each for each in model.parameters() if id(each) not in pretrained]}
    ]
    for rate in dict.fromkeys(rate for _, rate in pretrained.values()):
        weights = [weight for weight, own in pretrained.values() if own == rate]
        groups.append({"params": weights, "lr": rate, "weight_decay": 0})
    return torch.optim.Adam(groups, lr=lr, weight_decay=weight_decay)
