"""From a model's result to one row for each example, and from those to a loss."""

from collections.abc import Callable
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from mqgnn import ranks, reductions
from mqgnn.batch import Batch
from mqgnn.calling import Alter, Caller
from mqgnn.errors import InputError
from mqgnn.graph import CLASS, NUMBER
from mqgnn.tasks import Task

Loss = Callable[[Any, Any], Tensor]
Decoder = Callable[..., Tensor]

_OF_NUMBERS = ("mse", "l1", "smoothl1", "huber", "poissonnll")
_LARGE_LABEL = 1000


class Objective:
    def __init__(
        self, call: Caller, task: Task, loss: Loss | None, decoder: Decoder | None
    ) -> None:
        self.call, self.task, self._loss, self._decoder = call, task, loss, decoder
        self._types = [call.graph.types[index] for index in task.seed_types]
        self.kind = task.label_kind
        plain = getattr(loss, "func", loss)
        of_torch = getattr(plain, "__module__", "").startswith("torch.nn")
        name = getattr(plain, "__name__", type(plain).__name__) if of_torch else ""
        self._torch_loss = name.lower().replace("_", "").removesuffix("loss")
        self.width = 1  # Of an example's outputs.
        self.row_width = 0  # Of the nodes' rows that a pair's outputs are made of, if it has any.
        self._squashing: str | None = None
        self.untrained = False  # Whether the next loss is that of a run's first step.
        self._weighs_classes: bool | None = None  # Known from the first step on.
        if decoder is not None and (not task.pairs or call.scores_links):
            raise InputError(
                "a decoder is for task='link' or 'edge', and a model that gives rows of nodes"
            )
        if task.relations and not (decoder or call.takes_batch or call.takes("edge_label_type")):
            raise InputError(
                "the links have relations, which nothing would tell apart; pass a decoder(sources, "
                "targets, relations), or give the model an argument edge_label_type"
            )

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
        count, labels = batch.batch_size, self.task.name == "edge"
        scored = self.call.scores_links or (
            self.call.takes_batch and isinstance(result, Tensor) and result.shape[1:] in ((), (1,))
        )
        if not scored:
            ends = [
                self._rows(batch, result, about.name, int(index.max()) + 1).index_select(0, index)
                for about, index in zip(self._types, batch.edge_label_index, strict=True)
            ]
            self.row_width = ends[0][0].numel() if ends[0].shape == ends[1].shape else 0
            relations = [batch.edge_label_type] if self.task.relations else []
            decoder = self._decoder
            result = decoder(*ends, *relations) if decoder else (ends[0] * ends[1]).sum(-1)
        if isinstance(result, Tensor) and result.numel() == count:
            return result.reshape(-1)
        if labels and isinstance(result, Tensor) and result.ndim == 2 and len(result) == count:
            return result
        found = tuple(result.shape) if isinstance(result, Tensor) else type(result).__name__
        wanted = "a row" if labels else "one score"
        raise InputError(f"expected {wanted} for each of {count} links: {found}")

    @staticmethod
    def _pooled(batch: Batch, result: Any) -> Tensor:
        count = batch.batch_size
        if isinstance(result, Tensor) and count == 1 and result.ndim < 2:  # As after a squeeze.
            return result.reshape(1, -1).squeeze(1)
        if not isinstance(result, Tensor) or result.ndim == 0 or len(result) != count:
            found = tuple(result.shape) if isinstance(result, Tensor) else type(result).__name__
            raise InputError(
                f"the model must return a row for each of {count} graphs, and returned {found}; "
                "pool the nodes by its argument batch"
            )
        return result

    def outputs(
        self, batch: Batch, node_type: str | None = None, alter: Alter | None = None
    ) -> tuple[Tensor, tuple[Any, ...]]:
        """Those of the batch's examples, and whatever else the model returned in a tuple."""
        result = self.call(batch, alter)
        result, *rest = result if isinstance(result, tuple) else (result,)
        if "edge_label_index" in batch:
            return self._scores(batch, result), tuple(rest)
        if self.task.name == "graph":
            return self._pooled(batch, result), tuple(rest)
        name = self._types[0].name if node_type is None else node_type
        return self._rows(batch, result, name, batch.batch_size)[: batch.batch_size], tuple(rest)

    def wanted(self, batch: Batch) -> Tensor:
        seeds = batch[self._types[0].name] if self.call.typed and not self.task.pairs else batch
        labels: Tensor = seeds.edge_label if self.task.pairs else seeds.y[: batch.batch_size]
        return labels

    def settle(self, example: Batch) -> None:
        """Runs the model, to learn what its outputs are, and so what the labels are."""
        with torch.enable_grad():
            outputs = self.outputs(example)[0]
        self.width = outputs[0].numel()
        self._squashing = reductions.squashing_of(outputs)
        if self._torch_loss in ("bce", "binarycrossentropy"):
            self._squashing = self._squashing or "sigmoid"
        counts = self._torch_loss in _OF_NUMBERS
        self.kind = self.task.kind_for(self.width, counts, self._loss is not None)

    @property
    def scores_by_products(self) -> bool:
        return self.row_width > 0 and self._decoder is None

    @property
    def knows_units(self) -> bool:
        """Whether it is certain that `logits` gives logits."""
        return self._loss is None or bool(self._torch_loss or self._squashing)

    def logits(self, outputs: Tensor) -> Tensor:
        """Undoes a sigmoid or a softmax at the model's end."""
        if self._squashing is None or self.kind == NUMBER:
            return outputs
        by_class = self._squashing == "softmax" and self.kind == CLASS
        return outputs.clamp(1e-30).log() if by_class else outputs.logit(1e-7)

    def require_classes(self, labels: Tensor) -> None:
        if self.kind == CLASS and labels.is_floating_point() and labels.frac().any():
            raise InputError(f"the model has {self.width} outputs, and the labels need 1")

    def loss(self, batch: Batch) -> Tensor:
        """A collective: what, times this rank's share, is its term of the whole batch's loss."""
        value = self._own_loss(batch) if batch.batch_size > 0 else torch.zeros(())
        if batch.batch_size > 0 and not value.requires_grad:
            raise InputError("the loss does not depend on any weight that is trained")
        if ranks.world_size() == 1:
            return value
        own = reductions.total_weight(value)
        if self._weighs_classes is None:
            self._weighs_classes = any(ranks.gather(own is not None))
        if self._weighs_classes:
            total = sum(ranks.gather(own or 0.0))
            return value * (own / total / float(batch.share)) if own else torch.zeros(())
        if reductions.is_sum(value, batch.batch_size):
            return value / float(batch.share)
        reductions.require_mean(value.grad_fn, batch.batch_size)
        return value

    def _own_loss(self, batch: Batch) -> Tensor:
        if self.task.pairs and self.kind == CLASS:
            batch.edge_label = batch.edge_label.long()
        outputs, rest = self.outputs(batch)
        given = self._loss
        if given is None:
            logits = self.logits(outputs)
            if "edge_label_shift" in batch:
                logits = logits + batch.edge_label_shift
            return self._usual_loss(logits, self.wanted(batch))
        if self._torch_loss:
            value = given(outputs, _fitted(self.wanted(batch), outputs))
        else:
            value = given((outputs, *rest) if rest else outputs, batch)
        if not isinstance(value, Tensor):
            raise InputError(f"the loss must return a tensor, and returned {type(value).__name__}")
        return value if value.ndim == 0 else value.mean()

    def _usual_loss(self, outputs: Tensor, wanted: Tensor) -> Tensor:
        outputs, wanted = outputs.reshape(len(outputs), -1), wanted.reshape(len(wanted), -1)
        width, needed = outputs.shape[1], wanted.shape[1]
        self.require_classes(wanted)
        if self.kind != NUMBER and (most := int(wanted.nan_to_num().max())) >= max(width, 2):
            needed = most + 1
        elif self.kind == CLASS:
            return F.cross_entropy(outputs, wanted[:, 0].long())
        if needed != width:
            raise InputError(f"the model has {width} outputs, and the labels need {needed}")
        wanted = wanted.to(outputs.dtype)
        if self.kind == NUMBER:
            if self.untrained:
                _require_within_reach(outputs.detach(), wanted)
            return F.mse_loss(outputs, wanted)
        known = wanted.isnan().logical_not().to(outputs.dtype)
        return F.binary_cross_entropy_with_logits(outputs, wanted.nan_to_num(), known)


def _require_within_reach(outputs: Tensor, wanted: Tensor) -> None:
    """A run ends long before its steps have made the outputs so much larger."""
    if wanted.abs().mean() > max(_LARGE_LABEL, 100 * float(outputs.abs().mean())):
        mean, spread = float(wanted.mean()), float(wanted.std(correction=0))
        raise InputError(
            f"the labels are around {mean:.0f}, far beyond the model's outputs, and a Trainer does "
            f"not scale them; end the model with `out * {spread:.0f} + {mean:.0f}`, or pass "
            "loss=torch.nn.MSELoss() to train it as it is"
        )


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
    """Adam. Weights that were pretrained get small steps. Those and embeddings get no decay."""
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
    adam = torch.optim.Adam(groups, lr=lr, weight_decay=weight_decay)
    tables = [each for each in model.modules() if isinstance(each, torch.nn.Embedding)]
    if tables:
        _spare_from_decay(adam, {id(each.weight) for each in tables})
    return adam


def _spare_from_decay(adam: torch.optim.Optimizer, spared: set[int]) -> None:
    """A group of their own would change the layout of the optimiser's state in checkpoints."""
    decays: list[float] = []

    def decay_the_rest(*_: object) -> None:
        group = adam.param_groups[0]
        decays.append(group["weight_decay"])
        group["weight_decay"] = 0
        for weight in group["params"]:
            if weight.grad is not None and id(weight) not in spared:
                weight.grad = weight.grad.add(weight.detach(), alpha=decays[-1])

    adam.register_step_pre_hook(decay_the_rest)
    adam.register_step_post_hook(lambda *_: adam.param_groups[0].update(weight_decay=decays.pop()))
