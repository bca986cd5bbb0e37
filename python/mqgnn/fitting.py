"""The loop of one call to `Trainer.fit`."""

from __future__ import annotations

import json
import math
import time
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

import torch

from mqgnn import _core, ranks, stored
from mqgnn.calling import in_mode, single_rows_allowed
from mqgnn.errors import Error
from mqgnn.heap import Heap
from mqgnn.judging import judge
from mqgnn.options import SHARING, Settings
from mqgnn.racom import RaCoM
from mqgnn.run_state import Run, RunState
from mqgnn.sharing import Losses
from mqgnn.signals import SignalWatch

if TYPE_CHECKING:
    from mqgnn.trainer import Trainer


class Callback:
    """Is told how training goes, on each rank that has it. Returning True ends the training."""

    def on_step(self, trainer: Trainer, step: int, loss: float) -> bool | None:
        """With the loss of the whole batch, once its sum has arrived. Steps count from 1."""
        return None

    def on_epoch(self, trainer: Trainer, epoch: int, scores: dict[str, float]) -> bool | None:
        """With the epoch's mean `loss`, and after a validation `valid` and `valid_loss`.

        All ranks have the same weights meanwhile.
        """
        return None


EpochFunction = Callable[["Trainer", int, dict[str, float]], bool | None]


class Fit:
    """Takes the steps after `state.step`, up to `last`."""

    def __init__(
        self,
        trainer: Trainer,
        settings: Settings,
        run: Run,
        state: RunState,
        last: int,
        callbacks: Sequence[Callback | EpochFunction],
    ) -> None:
        self._trainer, self._settings, self._run, self._state = trainer, settings, run, state
        self._first, self._last, self._callbacks = state.step, last, callbacks
        self._model, self._per_epoch = trainer.trained, trainer.steps_per_epoch
        self._validates = not settings["no_eval"] and trainer.examples("valid").total > 0
        self._is_watched = any(ranks.gather(len(callbacks) > 0 or bool(trainer.scheduler)))
        self._racom = self._start_racom()
        self._meter = _core.Meter(len(settings.numbers("fanout")), run.folder, settings["trace"])
        self._progress: _core.Progress | None = None  # On the first rank, while it takes steps.
        self._signals = SignalWatch(run.kept)
        self._epoch_losses: list[float] = []
        self._saved_at = time.monotonic()
        self._wants_stop = self._checkpoint_due = False
        self._sign = -1 if trainer.metric == "rmse" else 1  # Of a better score.
        if not settings["no_eval"]:
            trainer.evaluator()  # It may refuse the model.
        if not self._validates and not settings["no_eval"]:
            _core.warn("the graph has nothing to validate on, so the last model is kept")

    def _start_racom(self) -> RaCoM:
        settings, state = self._settings, self._state
        sharing: dict[str, Any] = {name: settings.given.get(name) for name in SHARING}
        sharing |= {"clip": settings["clip"], "local_batch_norm": self._trainer.local_batch_norm}
        racom = RaCoM(self._trainer.optimizer, self._model, **sharing)
        racom.steps = state.step
        if racom.core and state.step > 0:
            racom.core.restore(state.step, tuple(state.control or racom.core.control))
        return racom

    def run(self) -> dict[str, Any]:
        """Returns the summary, and leaves the model with the best weights."""
        trainer, state = self._trainer, self._state
        gpus = [trainer.device] if trainer.device.type == "cuda" else []
        if state.step < self._last and not self._exhausted():
            with (
                self._signals,
                torch.random.fork_rng(gpus),
                in_mode(self._model, True),
                single_rows_allowed(self._model),
            ):
                self._take_steps()
        if state.best_step == 0:
            self._review()
        state.latest = stored.snapshot(self._model) if state.best_step < state.step else {}
        stored.restore(self._model, state.best)
        trainer.equalize()  # A forward pass may have changed weights.
        return self._summary()

    def _take_steps(self) -> None:
        feed, examples = self._trainer.assemble.feed, self._trainer.examples("train")
        feed.fill_cache(examples, self._first, self._last)
        stream = feed.stream(examples, self._first, self._last, True, True)
        if ranks.rank() == 0:
            self._progress = _core.Progress(self._first, self._last, self._per_epoch)
        try:
            with Heap(self._trainer.keeps_memory, self._trainer.graph.core.memory) as heap:
                while self._step(stream):
                    heap.after_step()
            if self._progress:
                self._progress.finish()
        finally:
            self._progress = None  # It clears its line.

    def _epoch(self, step: int) -> int:
        return -(-step // self._per_epoch)

    def _exhausted(self) -> bool:
        return bool(0 < self._settings["patience"] <= self._state.since_best)

    def _seed_dropout(self) -> None:
        seed = hash((self._settings["seed"], self._state.step, ranks.rank())) % (1 << 63)
        torch.default_generator.manual_seed(seed)
        if (device := self._trainer.device).type == "cuda":
            torch.cuda.default_generators[device.index or 0].manual_seed(seed)

    def _step(self, stream: _core.Stream) -> bool:
        """False after the last."""
        trainer, state, settings = self._trainer, self._state, self._settings
        state.step += 1
        self._seed_dropout()
        self._meter.mark(0)
        delivery = stream.next()
        batch = trainer.assemble(delivery).to(trainer.device)
        self._meter.mark(1)
        self._model.zero_grad()
        self._racom.zero_grad()
        loss = trainer.objective.loss(batch)
        if loss.requires_grad:
            loss.backward()
        self._meter.mark(2)
        self._racom.request(self._wants_checkpoint(), self._wants_stop or self._signals.terminated)
        self._observe(self._racom.step(loss.detach(), batch.share))
        if trainer.scheduler and trainer.schedule_by == "step":
            trainer.scheduler.step()
        checkpoint, stop = self._racom.take_requests()
        self._checkpoint_due |= checkpoint
        every = settings["checkpoint_every"]
        counted = every > 0 and state.step % every == 0
        ends_epoch = state.step % self._per_epoch == 0
        last = stop or state.step == self._last
        due = ends_epoch and self._epoch(state.step) % settings["eval_every"] == 0
        review = state.step == self._last or (self._validates and due)
        drained = self._racom.core is None or self._racom.core.pending == 0
        pause = last or review or counted or (ends_epoch and self._is_watched)
        if pause := pause or (self._checkpoint_due and drained):
            self._observe(self._racom.drain())
        self._meter.add(state.step, delivery, stream, self._racom.core)
        del batch, delivery, loss
        return not pause or self._pause(review, ends_epoch, counted, last)

    def _pause(self, review: bool, ends_epoch: bool, counted: bool, last: bool) -> bool:
        """What is done while all ranks have the same weights. False to stop."""
        step = self._state.step
        scores = self._review() if review else {}
        if ends_epoch:
            losses, self._epoch_losses = self._epoch_losses, []
            mean = {"loss": sum(losses) / len(losses)}
            self._schedule(scores)
            for callback in self._callbacks:
                tell = callback.on_epoch if isinstance(callback, Callback) else callback
                self._wants_stop |= tell(self._trainer, self._epoch(step), mean | scores) is True
        wishes = ranks.gather((self._wants_stop, self._signals.terminated, self._racom.outdated))
        stop, terminated, outdated = (any(each) for each in zip(*wishes, strict=True))
        self._meter.share()
        if outdated:
            self._racom = self._start_racom()
        if stop and not review:
            self._review()
        last = last or stop or terminated or self._exhausted()
        if last or counted or self._checkpoint_due:
            self._save()
        if terminated:
            _core.warn(f"stopped by SIGTERM after step {step}; go on with resume=True")
            ranks.agree("end")  # The first rank to end takes the others with it.
            self._signals.terminated = True
        return not last

    def _schedule(self, scores: dict[str, float]) -> None:
        scheduler = self._trainer.scheduler
        if isinstance(scheduler, torch.optim.lr_scheduler.ReduceLROnPlateau):
            if scores and scheduler.mode == "max":
                scheduler.step(self._sign * scores["valid"])
            elif scores:
                scheduler.step(scores["valid_loss"])
        elif scheduler and self._trainer.schedule_by == "epoch":
            scheduler.step()

    def _wants_checkpoint(self) -> bool:
        limit = self._settings["checkpoint_seconds"]
        late = self._run.folder is not None and 0 < limit < time.monotonic() - self._saved_at
        if late:
            self._saved_at = time.monotonic()
        asked, self._signals.wants_checkpoint = self._signals.wants_checkpoint, False
        return bool(late or asked)

    def _observe(self, losses: Losses) -> None:
        for step, loss in losses:
            if not math.isfinite(loss):
                raise self._diverged(f"the loss is not finite at step {step}")
            if self._is_watched:
                self._epoch_losses.append(loss)
            else:
                self._epoch_losses = [loss]
            if self._run.folder:
                self._run.folder.log_step(step, self._epoch(step), loss)
            if self._progress:
                self._progress.on_step(step, loss)
            for callback in self._callbacks:
                if isinstance(callback, Callback):
                    self._wants_stop |= callback.on_step(self._trainer, step, loss) is True

    def _diverged(self, what: str) -> Error:
        """Every rank sees the same numbers, so all of them stop together."""
        state = self._state
        if state.best:
            stored.restore(self._model, state.best)
        kept = f" (the best model, from step {state.best_step}, is kept)" if state.best else ""
        return Error(f"{what}; lower the learning rate, or scale the features{kept}")

    def _require_finite_weights(self) -> None:
        shaped = [each for each in self._model.parameters() if not torch.nn.parameter.is_lazy(each)]
        if not all(each.isfinite().all() for each in shaped if each.requires_grad):
            raise self._diverged(f"the weights are not finite after step {self._state.step}")

    def _review(self) -> dict[str, float]:
        """Keeps the weights if they are the best so far, or if nothing can tell."""
        state, trainer, scores = self._state, self._trainer, {}
        self._require_finite_weights()
        if self._validates:
            ((value, loss),) = trainer.evaluator().score(
                trainer.examples("valid"), [trainer.metric]
            )
            if not math.isfinite(loss):
                raise self._diverged(f"the validation loss is not finite after step {state.step}")
            if self._run.folder:
                self._run.folder.log_evaluation(state.step, self._epoch(state.step), value, loss)
            if self._progress:
                self._progress.on_evaluation(value)
            scores = {"valid": value, "valid_loss": loss}
            best = state.best_score
            gain = self._sign * (value - best[0]) if best and not math.isnan(value) else 0
            if best and (gain, -loss) <= (0, -best[1]):
                state.since_best += 1
                return scores
            state.best_score, state.since_best = [value, loss], 0
        else:
            state.best_score = None
        state.best, state.best_step = stored.snapshot(self._model), state.step
        self._run.write_model(state)
        return scores

    def _save(self) -> None:
        self._checkpoint_due = False
        self._require_finite_weights()
        self._state.control = list(self._racom.core.control) if self._racom.core else None
        self._run.write_checkpoint(self._state, self._model, self._trainer.steppers)
        self._saved_at = time.monotonic()

    def _summary(self) -> dict[str, Any]:
        trainer, state, core = self._trainer, self._state, self._racom.core
        tests = not self._settings["no_eval"] and trainer.examples("test").total > 0
        figures, where_time_went = self._meter.report()
        scores: dict[str, float | None] = {"valid": state.best_score[0]} if state.best_score else {}
        scores |= {"test": trainer.evaluate("test")[trainer.metric]} if tests else {}
        at_once = 0 < state.best_step <= self._per_epoch * self._settings["eval_every"]
        outcome, line = judge(trainer, scores, state.since_best if at_once else 0)
        summary: dict[str, Any] = (
            json.loads(figures)
            | outcome
            | {
                "steps": state.step,
                "epochs": self._epoch(state.step),
                "best_step": state.best_step,
                "stopped_early": state.step < self._last,
                "strategy": "data",
                "threads": torch.get_num_threads(),
                "device": trainer.device.type,
                "collectives": "mpi" if core else None,
                "max_staleness": core.max_staleness if core else 0,
                "sync_period": core.control[1] if core else 0,
            }
        )
        if state.step > self._first or not (self._run.folder and self._run.folder.finished):
            self._run.write_summary(summary)
        if summary["verdict"]:
            _core.warn(summary["verdict"])
        if where_time_went:
            _core.log(where_time_went)
        place = f"saved in {self._run.output}" if self._run.kept else "kept"
        _core.log(f"{line}model of step {state.best_step} {place}")
        return summary
