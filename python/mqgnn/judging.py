"""A fit's scores, beside those of a rule that learns next to nothing."""

import json
import math
from typing import Any

import numpy as np

from mqgnn import _core, ranks
from mqgnn.graph import CLASS, NUMBER
from mqgnn.learner import Learner


def _baseline_score(trainer: Learner, split: str) -> float:
    """A collective."""
    if trainer.task.name == "link":
        return trainer.task.link_baseline(split, trainer.metric)
    kind, training = trainer.objective.kind, trainer.task.own_labels("train")
    if kind == CLASS:
        counts = np.bincount(training.astype(np.int64).ravel(), minlength=trainer.objective.width)
        row = np.log1p(ranks.sum_over_ranks(counts))
    else:
        sums = ranks.sum_over_ranks(np.nansum(training, 0, np.float64))
        row = sums / np.maximum(ranks.sum_over_ranks((training == training).sum(0)), 1)
        row -= 0 if kind == NUMBER else 0.5
    labels = trainer.task.own_labels(split)
    rows = np.tile(row.astype(np.float32), (len(labels), 1))
    rows = rows.reshape(-1, 1) if kind == NUMBER else rows
    return _core.score(trainer.metric, kind, rows, labels.ravel())[0]


def judge(
    trainer: Learner, run: _core.Run, scores: dict[str, float | None], figures: dict[str, Any]
) -> dict[str, Any]:
    """A collective: writes and returns the summary. `scores` has the splits that were evaluated."""

    def of(split: str) -> tuple[float, float, int]:
        if split not in scores:
            return math.nan, math.nan, 0
        score, total = scores[split], trainer.examples(split).total
        return math.nan if score is None else score, _baseline_score(trainer, split), total

    name = "the mean" if trainer.objective.kind == NUMBER else "the commonest class"
    if trainer.task.name == "link":
        name = trainer.task.link_baseline_name
    summary = run.summarize((trainer.metric, name), (of("valid"), of("test")), json.dumps(figures))
    return dict(json.loads(summary))
