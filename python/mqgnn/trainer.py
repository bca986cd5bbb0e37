"""Trains a model of PyTorch, on any number of ranks."""

from typing import Any

from mqgnn import _core, ranks
from mqgnn import options as names
from mqgnn.fitting import Fit
from mqgnn.learner import OPTIONS
from mqgnn.options import Settings, require_known
from mqgnn.predictor import Predictor

_OF_FIT = ("epochs", "steps", "patience", "eval_every", "no_eval", *names.CHECKPOINTS)


class Trainer(Predictor):
    """Trains `model`, which has `forward(x, edge_index)` or `forward(blocks, x)`.

    Every rank makes the same calls. `loss(output, batch)` gets a row for each example, and returns
    their mean or a value for each; those of `torch.nn` get the labels in place of the batch. With
    `output`, it keeps a run folder there. The options and their defaults are those of `mqgnn
    train`: docs/python.md lists them.
    """

    def fit(self, epochs: int | None = None, **options: Any) -> dict[str, Any]:
        """Trains, and ends with the best weights by validation. Returns the run's summary.

        It takes `steps`, `patience`, `eval_every`, `no_eval` and the options of checkpoints too. A
        further call trains on for that long.
        """
        require_known(options, _OF_FIT, "fit")
        given = {
            name: each for name, each in (options | {"epochs": epochs}).items() if each is not None
        }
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
