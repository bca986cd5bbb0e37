"""Scores a model, and applies it."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
import torch

from mqgnn import ranks
from mqgnn.backends import to_numpy
from mqgnn.errors import InputError
from mqgnn.examples import SPLITS, Listing, node_examples, node_listing, split_index, whole_listing
from mqgnn.learner import Learner
from mqgnn.meaning import Meaning
from mqgnn.programs import PathLike
from mqgnn.result_table import Destination, ResultTable


class Predictor(Learner):
    """All of a Trainer but its loop."""

    def evaluate(
        self, split: Any = "test", metric: str | Sequence[str] | None = None
    ) -> dict[str, float | None]:
        """The score on a split, or on some labelled nodes, by the metric's name, on every rank.

        A score is None if those examples do not define it. Links have only the metrics on drawn
        pairs, and your own split of links only `auc` and `ap`.

        Each node gets its output on the whole graph. The trainer finds how many hops that takes by
        running the model on a few nodes, and checks them against a wider neighbourhood. It refuses
        a model that normalises over all nodes, or that reads outgoing edges without a reverse. With
        `eval_fanout` it samples instead, and refuses none.

        Where the examples' neighbourhoods have more edges than the graph, it goes layer by layer:
        the ranks divide each layer's nodes, and compute each once. Every rank keeps a layer's rows
        for all nodes, in a file in `TMPDIR` if they exceed a quarter of `memory`. That needs one
        type of node, no times, and `convs` or `layers` that each look one hop far. Any other model
        goes by batches, which is slow on a large graph.
        """
        task, named = self.task, isinstance(split, str)
        metrics = [metric] if isinstance(metric, str) else list(metric or [self.metric])
        ranks.agree("evaluate", {"split": split if named else "", "metric": metrics})
        for name in metrics:
            task.require_metric(name, self.objective.kind)
        if task.name == "link" and not (named and split_index(split) > 0):
            raise InputError("links are evaluated on the split valid or test")
        if self.graph.info.timed and not named:
            raise InputError("on a graph with times, evaluate a split, whose examples have theirs")
        if task.name != "node" and not named:
            raise InputError(f"{task.name}s are evaluated by a split's name")
        types = task.seed_types
        examples = self.examples(split) if named else node_examples(self.graph, split, types[0], 1)
        if examples.total == 0:
            raise InputError(f"there is nothing to evaluate in {split}")
        score = self.evaluator(split=split if named else "test").score
        if task.name == "link":
            scores = [score(task.held_out_links(split, name), [name])[0] for name in metrics]
        else:
            scores = score(examples, metrics)
        values = [None if math.isnan(value) else value for value, _ in scores]
        return dict(zip(metrics, values, strict=True))

    def predict(
        self,
        nodes: Any = None,
        *,
        node_type: str | None = None,
        links: Any = None,
        relations: Any = None,
        time: Any = None,
        output: PathLike | None = None,
        overwrite: bool = False,
        probabilities: bool = False,
        exact_text: bool = False,
    ) -> torch.Tensor | None:
        """The model's outputs on every rank, with a column for each of `graph.classes`.

        The rows are those of all nodes or graphs, or of a split, a mask or some numbers; or those
        of `links`, which are 2 x E, with any `relations`. A split has the order that your script
        gave it; that of a dataset has its labelled examples, in the order of the input. On a graph
        with times, a split's examples are seen as of their own, and all else as of `time`. Without
        it, a model of nodes sees each as of its own, and a model of pairs sees all events.

        With `output`, it writes the table of `mqgnn predict` instead, with your ids and label
        names, and holds only 65,536 rows at a time. For the nodes of a model of links, it writes
        their vectors.
        """
        ranks.agree("predict")
        task, split = self.task, nodes if isinstance(nodes, str) else "test"
        if output is None and (overwrite or probabilities or exact_text):
            raise InputError("overwrite, probabilities and exact_text describe an output")
        if links is None and relations is not None:
            raise InputError("relations go with links")
        if links is None:
            listing, types = self._listed(nodes, node_type, time)
        else:
            listing, types = self._listed_links(links, relations, time), task.seed_types
        listing.require_same_on_all_ranks("list of nodes")
        evaluator = self.evaluator(types, split)
        if output is None:
            return evaluator.predict(listing)
        vectors = task.pairs and len(types) == 1
        if not vectors and types != task.seed_types:
            raise InputError("the model labels another type of node")
        meaning = Meaning(self.objective, self.hops)
        if probabilities and (vectors or not meaning.described["label_names"]):
            raise InputError("probabilities adds a column for each class, and there are none")
        graph = task.graph_of(split)
        table = ResultTable(graph, meaning, task.relations, types[0] if vectors else None)
        wishes = Destination(output, overwrite, probabilities, exact_text)
        table.write(wishes, listing, evaluator.stream(listing))
        return None

    def _listed(self, nodes: Any, node_type: str | None, time: Any) -> tuple[Listing, list[int]]:
        """With the types of their seeds."""
        task = self.task
        index = task.seed_types[0] if node_type is None else self.graph.type_index(node_type)
        if isinstance(nodes, str) and not (task.pairs or self.graph.info.timed):
            nodes = self._as_given(nodes, index)
        if isinstance(nodes, str) and task.name in ("edge", "graph") and time is None:
            listing = whole_listing(task.graph_of(nodes), self.examples(nodes), task.pairs)
            return listing, task.seed_types
        if task.pairs and (isinstance(nodes, str) or self.objective.row_width == 0):
            raise InputError("this model scores links; pass them as links=")
        if isinstance(nodes, str):
            examples = node_examples(self.graph, nodes, index, 1, time)
            return whole_listing(self.graph, examples), [index]
        if task.name != "graph":
            return node_listing(self.graph, nodes, index, time), [index]
        graphs = task.all_graphs()
        try:
            chosen = np.arange(len(graphs))[slice(None) if nodes is None else to_numpy(nodes)]
        except IndexError as error:
            raise InputError(f"expected the numbers of some of {len(graphs)} graphs") from error
        return graphs.pick(chosen), [index]

    def _as_given(self, split: str, type_index: int) -> Any:
        """The split as the script listed it, if it did. A dataset sorts it, and drops the examples
        without a label."""
        about = self.graph.types[type_index]
        given = about.splits.get(SPLITS[split_index(split)])
        if given is None:
            return split
        if given.dtype == np.uint8 and len(given) == about.count:
            given = given.astype(bool)
        if self.task.name != "graph":
            return given
        return np.isin(
            self.task.all_graphs().naming_nodes(), self.graph.ordinals(given, type_index)
        )

    def _listed_links(self, links: Any, relations: Any, time: Any) -> Listing:
        task, pairs = self.task, to_numpy(links)
        if not task.pairs or pairs.ndim != 2 or len(pairs) != 2:
            raise InputError("links are 2 x E numbers of nodes, for task='link' or 'edge'")
        if task.own_features > 0:
            raise InputError("an edge to label needs features; predict a split, or use mqgnn.serve")
        ends = [self.graph.ordinals(*each) for each in zip(pairs, task.seed_types, strict=True)]
        listing = Listing(np.stack(ends, 1), times=self.graph.times(time, pairs.shape[1]))
        if bool(task.relations) != (relations is not None):
            raise InputError("pass relations for links that have them, and for no others")
        if relations is not None:
            listing.relations = numbers = to_numpy(relations)
            known = np.isin(numbers, range(len(task.relations))).all()
            if numbers.shape != (len(listing),) or not known:
                raise InputError(f"each link needs one of {len(task.relations)} relations' numbers")
        return listing
