"""What a model's outputs mean, for the files of `mqgnn predict` and for the service."""

import numpy as np
from torch import Tensor

from mqgnn.backends import Array, to_numpy
from mqgnn.errors import InputError
from mqgnn.graph import CLASS, NUMBER, SEVERAL
from mqgnn.objective import Objective

NO_HEAD, DOT, MLP, MEAN_POOL, SUM_POOL, PAIR, COMPLEX, DISTMULT = range(8)  # The core's heads.


class Meaning:
    def __init__(self, objective: Objective, layers: int) -> None:
        self._objective = objective
        task, kind, width = objective.task, objective.kind, objective.width
        if kind == NUMBER and width > 1:
            raise InputError(f"a table or an answer has one number, and the model predicts {width}")
        self._of_two = task.name != "link" and kind == SEVERAL and task.label_kind == CLASS
        kind, width = (CLASS, 2) if self._of_two else (kind, width)
        names = task.classes if task.stored_as_places else []
        names = [*names, *map(str, range(len(names), width))][:width]
        head = MEAN_POOL if task.name == "graph" else PAIR if task.pairs else NO_HEAD
        if task.name == "link" and not task.graph.info.timed and objective.scores_by_products:
            head = DOT
        spec = {
            "name": "sage",
            "layers": layers,
            "classes": width,
            "hidden": objective.row_width,
            "head": DISTMULT if task.relations else head,
            "label_kind": kind,
            "timed": task.graph.info.timed,
            "labels_edges": task.name == "edge",
            "link_relations": task.relations,
        }
        self.described = {
            "spec": spec,
            "label_names": [] if task.name == "link" or kind == NUMBER else names,
            "target_types": [task.graph.types[each].name for each in task.seed_types],
        }

    def rows(self, outputs: Tensor) -> Array:
        """As the core takes them: logits or numbers, with one for each of two classes."""
        rows = to_numpy(self._objective.logits(outputs)).reshape(len(outputs), -1)
        rows = np.pad(rows, [(0, 0), (1, 0)]) if self._of_two else rows
        return np.ascontiguousarray(rows, np.float32)
