"""Sets a model of PyTorch up for a graph and a task."""

import tomllib
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import torch

from mqgnn import _core, ranks
from mqgnn import options as names
from mqgnn.assembly import Assembler
from mqgnn.callbacks import Callback, EpochFunction
from mqgnn.calling import Caller, in_mode
from mqgnn.errors import InputError
from mqgnn.evaluation import Evaluator
from mqgnn.given_links import GivenLinks, LinkSplits, are_link_splits
from mqgnn.gpus import make_current
from mqgnn.graph import NUMBER
from mqgnn.loader import as_graph, fanout_options
from mqgnn.objective import Decoder, Loss, Objective, default_optimizer
from mqgnn.options import Settings, require_known, text_of
from mqgnn.programs import PathLike
from mqgnn.racom import equalize
from mqgnn.run_state import Run, RunState
from mqgnn.survey import Survey
from mqgnn.tasks import Task

OPTIONS = [name for name in names.NAMES if name not in names.GRAPH]
_EACH_RANKS_OWN = ("queue_depth", "cache", "server_sums", "checkpoint_seconds", *names.GPU_USE)


def choose_device(model: torch.nn.Module, given: Any, local_rank: int) -> torch.device:
    """Unless one is given: where the model is, or the rank's GPU if there is one.

    That also goes for a model on the first GPU, where `.cuda()` puts it on every rank. The chosen
    GPU becomes PyTorch's current one.
    """
    here = next((each.device for each in model.parameters()), torch.device("cpu"))
    if given in (None, "auto"):
        movable = here in (torch.device("cpu"), torch.device("cuda", 0))
        given = "cuda" if movable and torch.cuda.is_available() else here
    return make_current(given, local_rank)


class Learner:
    """A model with its graph, task and optimiser: what training and inference share."""

    def __init__(
        self,
        model: torch.nn.Module,
        graph: Any,
        *,
        optimizer: torch.optim.Optimizer | None = None,
        scheduler: torch.optim.lr_scheduler.LRScheduler | None = None,
        schedule_by: str = "epoch",
        loss: Loss | None = None,
        decoder: Decoder | None = None,
        layers: Sequence[torch.nn.Module] = (),
        callbacks: Sequence[Callback | EpochFunction] = (),
        output: PathLike | None = None,
        resume: bool = False,
        overwrite: bool = False,
        device: str | torch.device | None = None,
        form: str | None = None,
        columns: Sequence[str] = (),
        in_place: bool | None = None,
        keep_memory: bool = True,
        local_batch_norm: bool = False,
        **options: Any,
    ) -> None:
        require_known(options, OPTIONS, "Trainer")
        _check_arguments(model, optimizer, output, resume, options)
        if schedule_by not in ("epoch", "step"):
            raise InputError(f"schedule_by is {schedule_by!r}; expected epoch or step")
        splits = LinkSplits(graph) if are_link_splits(graph) else None
        self.model, self.graph = model, splits.graphs[0] if splits else as_graph(graph)
        self.output, self.local_batch_norm, self._layers = output, local_batch_norm, list(layers)
        self._settle_options(options, output if resume else None)
        given = self._settings, loss is not None
        self.task = GivenLinks(splits, *given) if splits else Task(self.graph, *given)
        graphs = self.task.name == "graph"
        call = Caller(
            model, self.graph, form=form, columns=columns, in_place=in_place, graphs=graphs
        )
        self.objective = Objective(call, self.task, loss, decoder)
        parts = _with_weights({"decoder": decoder, "loss": loss})
        self.trained = torch.nn.ModuleDict({"model": model, **parts}) if parts else model
        self._place(device, (self.trained, loss, decoder))
        self.examples("train")
        self._evaluators: dict[tuple[int, ...], Evaluator] = {}
        self._fit_to_model()
        self.equalize()
        self._take_optimizer(optimizer, parts)
        if scheduler is not None and scheduler.optimizer is not self.optimizer:
            raise InputError("the scheduler is of another optimiser; pass that one as optimizer")
        self.scheduler, self.schedule_by = scheduler, schedule_by
        self._callbacks = list(callbacks) if isinstance(callbacks, Sequence) else [callbacks]
        self.keeps_memory = keep_memory and self.device.type == "cpu"
        self._run = Run(output, self._fixed_settings(), resume=resume, overwrite=overwrite)
        self._state, self._resume = RunState(), resume

    def _settle_options(self, options: dict[str, Any], resumed: PathLike | None) -> None:
        """A collective."""
        options = {name: each for name, each in options.items() if each is not None}
        usual = {"seed": torch.initial_seed() % (1 << 63)}
        ranks.agree("Trainer")
        options = ranks.gather(usual | _settings_of_run(resumed, options))[0] | options
        if options.get("task") == "graph":
            options = _for_whole_graphs(options, self.graph.num_nodes)
        self._has_fanout = "fanout" in options
        self._options = options | fanout_options(self.graph, options.get("fanout"))
        if not self._has_fanout and "eval_fanout" in options:
            self._use_hops(len(text_of(options["eval_fanout"]).split(",")))
        self._settings = Settings(self._options)
        self._agree("Trainer", self._settings)

    def _use_hops(self, hops: int) -> None:
        usual = Settings({}).numbers("fanout")
        self._options["fanout"], self._has_fanout = (usual + usual[-1:] * hops)[:hops], True
        self._settings = Settings(self._options)

    def _survey(self, seed_types: list[int]) -> Survey:
        return Survey(self.trained, self.objective, seed_types, self.device)

    def _fit_to_model(self) -> None:
        """A collective: runs the model, for the default fan-out and for what its outputs are."""
        types = self.task.seed_types
        survey = self._survey(types)
        if not self._has_fanout and (depth := ranks.gather(survey.depth("pass fanout"))[0]):
            self._use_hops(depth)
        with in_mode(self.trained, False):
            self.objective.settle(survey.example(self.hops))
        form = self.objective.call.form
        self.assemble = Assembler(self.graph, self._settings, form, types, device=self.device)
        self.metric: str = self.task.metric
        if self._settings["metric"] == "auto" and (self.objective.kind == NUMBER) != (
            self.metric == "rmse"
        ):
            self.metric = "rmse" if self.objective.kind == NUMBER else "accuracy"
        self.task.require_metric(self.metric, self.objective.kind)

    def _place(self, device: str | torch.device | None, modules: Sequence[object]) -> None:
        self.device = choose_device(self.model, device, self.graph.core.local_rank)
        for module in modules:
            if isinstance(module, torch.nn.Module):
                module.to(self.device)
        if ranks.world_size() > 1 or "threads" in self.graph.settings.given:
            torch.set_num_threads(self.graph.core.threads)

    def _take_optimizer(
        self, given: torch.optim.Optimizer | None, parts: dict[str, torch.nn.Module]
    ) -> None:
        """Lazy weights must have their shapes by now."""
        self._own_optimizer = given is not None
        self.optimizer = given or default_optimizer(
            self.trained, self._settings["lr"], self._settings["weight_decay"]
        )
        stepped = {id(each) for group in self.optimizer.param_groups for each in group["params"]}
        for name, part in ({"model": self.model} | parts).items():
            own = {id(each) for each in part.parameters() if each.requires_grad}
            if own and not own & stepped and (name == "decoder" or not parts):
                raise InputError(f"the optimizer has none of the {name}'s weights")

    def _fixed_settings(self) -> dict[str, Any]:
        """What a resumed run must have in common with its checkpoint."""
        fixed = {name: self._settings[name] for name in ("batch_size", "seed", "task")}
        fixed |= {"dataset": self.graph.info.identity + self.task.digest, "metric": self.metric}
        return fixed | {"optimiser": type(self.optimizer).__name__}

    @staticmethod
    def _agree(call: str, settings: Settings) -> None:
        ranks.agree(call, {name: settings[name] for name in OPTIONS if name not in _EACH_RANKS_OWN})

    def equalize(self) -> None:
        """Gives all ranks the first one's weights and buffers."""
        is_lazy = torch.nn.parameter.is_lazy
        if ranks.world_size() > 1:
            tensors = dict(self.trained.named_parameters()) | dict(self.trained.named_buffers())
            shaped = {name: each for name, each in tensors.items() if not is_lazy(each)}
            equalize(shaped, ranks.rank() == 0)

    @property
    def steps_per_epoch(self) -> int:
        training = self.examples("train")
        return -(-training.total // training.per_step)

    @property
    def hops(self) -> int:
        return len(self._settings.numbers("fanout"))

    def examples(self, split: str) -> _core.Examples:
        """A collective the first time."""
        return self.task.examples(split)

    def evaluator(self, seed_types: list[int] | None = None, split: str = "test") -> Evaluator:
        """On that split's graph. A collective the first time."""
        graph, types = self.task.graph_of(split), seed_types or self.task.seed_types
        graph.require_current()
        if (key := (id(graph), *types)) not in self._evaluators:
            self._evaluators[key] = Evaluator(
                self.trained,
                self.objective,
                self._settings,
                (graph, types),
                self.device,
                self._reach(types),
            )
        return self._evaluators[key]

    def _reach(self, seed_types: list[int]) -> tuple[int, list[torch.nn.Module]]:
        """A collective: the hops that evaluation takes, and any layers that it can take in turn."""
        call = self.objective.call
        sampled = self._settings["eval_fanout"] or self.graph.info.timed
        surveyed = not (call.form.layered or call.form.graphs or sampled)
        hops = max(ranks.gather(self._survey(seed_types).reach())) if surveyed else self.hops
        layers, named = [], self._layers or call.usual_layers
        if surveyed and named and call.form.name == "subgraph" and len(self.graph.types) == 1:
            layers = self._survey(seed_types).layers_in_turn(named)
        if not all(ranks.gather(bool(layers))) and self._layers:
            raise InputError(
                "the model's outputs differ when its layers are run one at a time; name every "
                "module that reads edges, each of which must look one hop far and return a tensor. "
                "It is for forward(x, edge_index) on one type of node, without times or eval_fanout"
            )
        return hops, layers if all(ranks.gather(bool(layers))) else []

    @property
    def steppers(self) -> dict[str, Any]:
        """What a checkpoint holds beside the weights."""
        return {"optimizer": self.optimizer} | (
            {"scheduler": self.scheduler} if self.scheduler else {}
        )


def _for_whole_graphs(options: dict[str, Any], nodes: int) -> dict[str, Any]:
    """Sets of graphs are often small, and need more steps than batches of 1,024 give them."""
    if options.get("eval_fanout") or text_of(options.get("fanout", -1)) != "-1":
        raise InputError("a model of whole graphs sees all their edges, and so takes no fan-out")
    size = 1 << max((nodes // 4096).bit_length() - 1, 0)
    return {"batch_size": min(max(size, 32), 1024)} | options | {"fanout": [-1]}


def _settings_of_run(output: PathLike | None, given: dict[str, Any]) -> dict[str, Any]:
    """Those of the run that is resumed, but for how long it is and what `given` says anew."""
    config = Path(output or "") / "config.toml"
    if output is None or ranks.rank() != 0 or not config.is_file():
        return {}
    try:
        saved = {
            k.replace("-", "_"): v for k, v in tomllib.loads(config.read_text("utf-8")).items()
        }
    except ValueError as error:
        raise InputError(f"{config} is damaged: {error}") from error
    anew = {
        "epochs",
        "steps",
        *_EACH_RANKS_OWN,
        *(names.SHARING if given.keys() & names.SHARING else ()),
    }
    return {name: saved[name] for name in OPTIONS if name in saved and name not in anew}


def _with_weights(candidates: dict[str, object]) -> dict[str, torch.nn.Module]:
    return {
        name: each
        for name, each in candidates.items()
        if isinstance(each, torch.nn.Module) and list(each.parameters())
    }


def _check_arguments(
    model: object, optimizer: object, output: object, resume: bool, options: dict[str, Any]
) -> None:
    if not isinstance(model, torch.nn.Module):
        raise InputError(f"the model must be a torch.nn.Module, and is {type(model).__name__}")
    if optimizer is not None and not isinstance(optimizer, torch.optim.Optimizer):
        raise InputError(f"the optimizer must be one of torch.optim, and is {optimizer!r}")
    if optimizer is not None and options.keys() & {"lr", "weight_decay"}:
        raise InputError("lr and weight_decay are for the default optimiser; give them to yours")
    require_folder(output, options, resume)


def require_folder(output: object, options: dict[str, Any], resume: bool = False) -> None:
    if output is None and (resume or options.keys() & set(names.CHECKPOINTS)):
        raise InputError("checkpoints need a run folder; pass output")
