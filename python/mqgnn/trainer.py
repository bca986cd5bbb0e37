"""Trains a model of PyTorch, on any number of ranks."""

from typing import Any

from mqgnn import _core, ranks
from mqgnn import options as names
from mqgnn.fitting import Fit
from mqgnn.learner import OPTIONS, require_folder
from mqgnn.options import Settings, require_known
from mqgnn.predictor import Predictor

_OF_FIT = ("epochs", "steps", "patience", "eval_every", "no_eval", *names.CHECKPOINTS)


class Trainer(Predictor):
    """Trains a model of PyTorch Geometric or DGL on a `Graph`, a dataset, servers or a `Data`.

    Every rank makes the same calls, and starts from the first rank's weights. The model's `forward`
    says what it gets, unless `form` does:

    - `(x, edge_index)` or `(data)`: one subgraph, with the seeds first. With types, dictionaries,
      as a model from `to_hetero` takes them.
    - `(x, adj_t)`: the same, as a sparse CSR tensor with the edges' weights.
    - `(blocks, x)`: a block for each layer. They are DGL's, or ours if the model has layers of
      PyTorch Geometric or `mqgnn.nn`.
    - `(g, x)`: one subgraph, as a `DGLGraph`.
    - Further arguments: the batch's attributes of those names, such as `edge_weight`, `edge_type`,
      `n_id`, `edge_label_index` or a column.

    Edges name rows of the batch, so a model with a row for each node of the graph must pick them by
    `n_id`. Nodes without features have those numbers as `x`. Stock `GraphSAGE`, `GAT` and `GIN`
    without normalisation compute only the rows that the seeds need. A model from `torch.compile` is
    compiled once for all training batches, and evaluated without the compiler.

    The arguments:

    - `optimizer`: any of `torch.optim` that needs no closure. The default is Adam with `lr` and
      `weight_decay`, which spares embeddings.
    - `scheduler`: one of `torch.optim.lr_scheduler`, stepped by `schedule_by`, which is `"epoch"`
      or `"step"`. `ReduceLROnPlateau` gets the validation loss, or with `mode="max"` the score.
    - `loss(output, batch)`: gets a row for each of this rank's examples, and returns their mean or
      a value for each. `batch.y` then has only the seeds. A loss of `torch.nn` gets the labels in
      place of the batch. The default follows the labels: cross entropy, binary cross entropy or
      squared error. Labels are not scaled, so it refuses those in the thousands unless the model's
      first outputs are that large too.
    - `decoder(sources, targets)`: scores pairs from their ends' rows, with `relations` as a third
      argument if the links have any. Without it, a link's score is the product of the rows, unless
      the model takes `edge_label_index`.
    - `layers`: the modules that read edges, for evaluation layer by layer, unless they are in a
      list called `convs`.
    - `callbacks`: each is a `Callback`, or a function like its `on_epoch`.
    - `output`, `overwrite`, `resume`: a run folder, with checkpoints and the report. Without it
      nothing is written. A resumed run keeps the options that you leave out, but for its length.
    - `device`: by default the rank's GPU if there is one, also for a model on the first GPU. It
      becomes PyTorch's current one.
    - `columns`: columns of text, or `id`, that the loss needs.
    - `in_place`: for a model whose `x` goes straight into a `SAGEConv` or `GCNConv` of `mqgnn.nn`.
      Features are then not copied, and a batch has node data only for its seeds.
    - `keep_memory`: on the CPU, `fit` has `malloc` keep what tensors free, while the graph's
      `memory` has room. That saves page faults, and can double both the speed and the memory. Any
      `MALLOC_` variable turns it off.
    - `local_batch_norm`: on several ranks, batch normalisation would see only one rank's rows, and
      is refused without this. Buffers are averaged before each validation and checkpoint.

    These options are those of `mqgnn train`: `task`, `target_type`, `metric`,
    `negatives`, `eval_negatives`, `fanout`, `edge_fanout`, `sampler` (`neighbor`, `labor` or
    `gns`), `by_weight`, `gns_share`, `history`, `window`, `batch_size`, `seed`, `lr`,
    `weight_decay`, `clip`, `epochs`, `steps`, `patience`, `eval_every`, `eval_fanout`, `no_eval`,
    `sync`, `staleness`, `sync_period`, `lockstep_start`, `collectives`, `queue_depth`, `cache`,
    `server_sums`, `device_cache`, `sample_on`, and with an `output`, `checkpoint_every`,
    `checkpoint_seconds` and `trace`. They keep their plain defaults for any task and graph, where
    the command adapts some to times or whole graphs. The default `seed` is that of
    `torch.manual_seed`, and the default fan-out has as many hops as the model is found to read.

    Outputs are scored as logits, or as probabilities if the model ends in a sigmoid or softmax, or
    the loss is `BCELoss`. With several outputs the labels are classes; with one output and a loss
    such as `MSELoss` they are numbers. Validation uses the metric and never your loss, so where
    that learns something else, pass `no_eval=True`.

    On several ranks, a loss that is a mean, a sum, or a mean with class weights gives the gradient
    of the whole batch. One that adds terms to the last two is refused: return a value for each
    example instead. A lazy layer that is never used, and an embedding with `max_norm`, are refused.
    With `sync="lockstep"`, a model of blocks has the same losses on any ranks if its dropout is
    that of `mqgnn.nn`. PyTorch's dropout differs by rank, and in a subgraph a node's neighbours
    depend on the hop that first reaches it.
    """

    def fit(self, epochs: int | None = None, **options: Any) -> dict[str, Any]:
        """Trains, and ends with the best weights by validation. Returns the run's summary.

        It takes `steps`, `patience`, `eval_every`, `no_eval` and the options of checkpoints too. A
        further call goes on from the last step, unless you have changed the weights.
        """
        require_known(options, _OF_FIT, "fit")
        given = {
            name: each for name, each in (options | {"epochs": epochs}).items() if each is not None
        }
        require_folder(self.output, given)
        settings = Settings(self._options | given)
        self._agree("fit", settings)
        self.graph.require_current()
        steps = settings.core.total_steps(self.steps_per_epoch)
        first = self._state.step
        self._run.open(self._config(settings))
        try:
            if self._resume:
                self._state, self._resume = self._run.resume(self.trained, self.steppers), False
                steps, first = steps - self._state.step, self._state.step
            else:
                self._state.go_on(self.trained)
            count = ranks.world_size()
            _core.log(
                f"training {type(self.model).__name__} on {self.task.description} with {count} "
                f"rank{'s' * (count > 1)}, on {self.device}"
            )
            fit = Fit(self, settings, self._run, self._state, first + steps, self._callbacks)
            return fit.run()
        finally:
            self._run.close(self._state.step, self._state.step > first)

    def _config(self, settings: Settings) -> str:
        title = f"# By mqgnn.Trainer, with a {type(self.model).__name__}.\n"
        own_updates = ("lr", "weight_decay") if self._own_optimizer else ()
        of_graph = self.graph.settings.toml(("graph", *names.GRAPH))
        return title + of_graph + settings.toml(name for name in OPTIONS if name not in own_updates)
