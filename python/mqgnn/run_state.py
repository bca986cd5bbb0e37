"""How far a Trainer has come, and the run folder that keeps it."""

import os
from dataclasses import dataclass, field
from typing import Any

import torch

from mqgnn import _core, ranks, stored
from mqgnn.errors import InputError
from mqgnn.programs import PathLike


@dataclass
class RunState:
    step: int = 0
    best_step: int = 0
    best_score: list[float] | None = None  # The metric and the loss.
    since_best: int = 0
    control: list[int] | None = None  # That of RaCoM.
    best: dict[str, Any] = field(default_factory=dict)
    latest: dict[str, Any] = field(
        default_factory=dict
    )  # Where the model was before it took those.

    def go_on(self, model: torch.nn.Module) -> None:
        """For a further fit: from the last step, unless the user has changed the weights since."""
        now = stored.snapshot(model)
        tensors = [name for name, each in now.items() if isinstance(each, torch.Tensor)]
        same = now.keys() == self.best.keys() and all(now[k].equal(self.best[k]) for k in tensors)
        if not all(ranks.gather(same)):
            self.best, self.best_step, self.best_score = {}, 0, None
        elif self.latest:
            stored.restore(model, self.latest)
        self.since_best, self.latest = 0, {}


class Run:
    """A run folder, of which only the first rank has the files. Without `output`, none has.

    `fixed` are the settings that a resumed run must share with its checkpoint.
    """

    def __init__(
        self, output: PathLike | None, fixed: dict[str, Any], *, resume: bool, overwrite: bool
    ) -> None:
        self.output, self._fixed, self._overwrite = output, fixed, overwrite
        self.kept = ranks.gather(output is not None)[0]
        self.folder: _core.RunFolder | None = None
        self._replace = resume or overwrite
        self._end: tuple[int, int] | None = None  # Its steps, and the bytes of their metrics.

    def open(self, config: str) -> None:
        """A collective: locks the folder, to begin the run or to go on with it."""
        self.folder = ranks.on_ranks(
            ranks.rank() == 0 and self.kept,
            lambda: _core.RunFolder(os.fspath(self.output or ""), self._replace, config),
        )
        if self.folder and self._end:
            self.folder.continue_from(*self._end)

    def close(self, step: int, logged: bool) -> None:
        if self.folder and logged:
            self._end, self._replace = (step, self.folder.sync_metrics()), True
        self.folder = None

    def write_model(self, state: RunState) -> None:
        if self.folder:
            self.folder.write_model(stored.encode("model", {"step": state.best_step}, state.best))

    def checkpoint(
        self, state: RunState, model: torch.nn.Module, parts: dict[str, Any]
    ) -> stored.Content:
        """`parts` are the optimiser and any scheduler, by name."""
        if not self.folder:
            return "", []
        progress = {
            name: value for name, value in vars(state).items() if name not in ("best", "latest")
        }
        about = {"run": progress, "fixed": self._fixed, "metrics_bytes": self.folder.sync_metrics()}
        tensors = {
            "model": stored.snapshot(model),
            "best": state.best,
            **{name: part.state_dict() for name, part in parts.items()},
        }
        return stored.encode("checkpoint", about, tensors)

    def _newest(self) -> tuple[str, dict[str, Any], dict[str, Any]] | None:
        assert self.folder
        if file := self.folder.newest_checkpoint():
            return file, *stored.load("checkpoint", file)
        self.folder.resume_from_start(self._overwrite)
        return None

    def resume(self, model: torch.nn.Module, parts: dict[str, Any]) -> RunState:
        """A collective: loads the newest whole checkpoint, if there is one."""
        newest = stored.broadcast(ranks.on_ranks(self.folder is not None, self._newest))
        if newest is None:
            return RunState()
        file, about, tensors = newest
        for name, value in self._fixed.items():
            if (was := about["fixed"].get(name)) != value:
                raise InputError(f"{file} has the {name} {was}, and this job {value}")
        stored.restore(model, tensors["model"], file)
        for name, part in parts.items():
            try:
                part.load_state_dict(tensors[name])
            except (ValueError, KeyError) as error:
                raise InputError(f"{file} is of another {name}: {error}") from error
        state = RunState(**about["run"], best=tensors["best"])
        _core.log(f"resuming after step {state.step}")
        if self.folder:
            self._end = state.step, about["metrics_bytes"]
            self.folder.continue_from(*self._end)
        if state.best:  # The earlier job may have saved another model after its last checkpoint.
            self.write_model(state)
        return state
