"""The loop of one call to `Trainer.fit`."""

import json
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import torch

from mqgnn import _core, ranks, stored
from mqgnn.callbacks import Callback, EpochFunction
from mqgnn.calling import in_mode, single_rows_allowed
from mqgnn.errors import Error, InputError
from mqgnn.heap import Heap
from mqgnn.judging import judge
from mqgnn.options import SHARING, Settings
from mqgnn.predictor import Predictor
from mqgnn.racom import RaCoM
from mqgnn.run_state import Run, RunState
from mqgnn.sharing import Losses
from mqgnn.signals import SignalWatch


class Fit:
    """Takes the steps after `state.step`, up to `last`."""

    def __init__(
        self,
        trainer: Predictor,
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
        if isinstance(trainer.scheduler, torch.optim.lr_scheduler.ReduceLROnPlateau) and (
            trainer.schedule_by == "step" or not self._validates
        ):
            raise InputError("ReduceLROnPlateau needs validations, and schedule_by='epoch'")
        self._is_watched = any(ranks.gather(len(callbacks) > 0 or bool(trainer.scheduler)))
        self._racom = self._start_racom()
        hops, gpu = len(settings.numbers("fanout")), self._racom.gpu
        self._meter = _core.Meter(hops, run.folder, settings["trace"], gpu.core if gpu else None)
        plan = last, self._per_epoch, trainer.metric, self._validates
        best = (state.best_score[0], state.best_score[1]) if state.best_score else None
        position = state.step, state.best_step, best, state.since_best
        self._core = _core.Run(trainer.graph.core, settings.core, plan, run.folder, position)
        self._signals = SignalWatch(run.kept)
        self._epoch_losses: list[float] = []
        self._wants_stop = False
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
        racom.watch.close()  # The objective makes any loss add up, or refuses it.
        racom.steps = state.step
        if racom.core and state.step > 0:
            racom.core.restore(state.step, tuple(state.control or racom.core.control))
        return racom

    def run(self) -> dict[str, Any]:
        """Returns the summary, and leaves the model with the best weights."""
        trainer, state = self._trainer, self._state
        gpus = [trainer.device] if trainer.device.type == "cuda" else []
        if self._core.goes_on:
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
        self._core.begin()
        try:
            with Heap(self._trainer.keeps_memory, self._trainer.graph.core.memory) as heap:
                while self._step(stream):
                    heap.after_step()
        finally:
            self._core.end()

    def _seed_dropout(self) -> None:
        seed = hash((self._settings["seed"], self._state.step, ranks.rank())) % (1 << 63)
        torch.default_generator.manual_seed(seed)
        if (device := self._trainer.device).type == "cuda":
            torch.cuda.default_generators[device.index or 0].manual_seed(seed)

    def _step(self, stream: _core.Stream) -> bool:
        """False after the last."""
        trainer, state = self._trainer, self._state
        state.step += 1
        self._seed_dropout()
        self._meter.mark(0)
        delivery = stream.next()
        batch = trainer.assemble(delivery)
        self._meter.mark(1)
        self._model.zero_grad()
        self._racom.zero_grad()
        trainer.objective.untrained = state.step == 1
        loss = trainer.objective.loss(batch)
        if loss.requires_grad:
            loss.backward()
        self._meter.mark(2)
        asked, self._signals.wants_checkpoint = self._signals.wants_checkpoint, False
        self._racom.request(
            self._core.wants_checkpoint() or asked, self._wants_stop or self._signals.terminated
        )
        self._observe(self._racom.step(loss.detach(), batch.share))
        if trainer.scheduler and trainer.schedule_by == "step":
            trainer.scheduler.step()
        checkpoint, stop = self._racom.take_requests()
        drained = self._racom.core is None or self._racom.core.pending == 0
        pause, review = self._core.advance(checkpoint, stop, drained)
        ends_epoch = state.step % self._per_epoch == 0
        if pause := pause or (ends_epoch and self._is_watched):
            self._observe(self._racom.drain())
        self._meter.add(state.step, delivery, stream, self._racom.core)
        del batch, delivery, loss
        return not pause or self._pause(review, ends_epoch)

    def _pause(self, review: bool, ends_epoch: bool) -> bool:
        """What is done while all ranks have the same weights. False to stop."""
        step = self._state.step
        scores = self._review() if review else {}
        if ends_epoch:
            losses, self._epoch_losses = self._epoch_losses, []
            mean = {"loss": sum(losses) / len(losses)}
            self._schedule(scores)
            for callback in self._callbacks:
                tell = callback.on_epoch if isinstance(callback, Callback) else callback
                self._wants_stop |= (
                    tell(self._trainer, step // self._per_epoch, mean | scores) is True
                )
        wishes = ranks.gather((self._wants_stop, self._signals.terminated, self._racom.outdated))
        stop, terminated, outdated = (any(each) for each in zip(*wishes, strict=True))
        self._meter.share()
        if outdated:
            self._racom = self._start_racom()
        if stop and not review:
            self._review()
        if stop or terminated or self._core.checkpoint_due:
            self._save()
        if terminated:
            self._core.stop()
            self._signals.terminated = True
        return self._core.goes_on and not (stop or terminated)

    def _schedule(self, scores: dict[str, float]) -> None:
        scheduler = self._trainer.scheduler
        if isinstance(scheduler, torch.optim.lr_scheduler.ReduceLROnPlateau):
            if scores and scheduler.mode == "max":
                scheduler.step(self._sign * scores["valid"])
            elif scores:
                scheduler.step(scores["valid_loss"])
        elif scheduler and self._trainer.schedule_by == "epoch":
            scheduler.step()

    @contextmanager
    def _keeping_the_best(self) -> Iterator[None]:
        """Where the run finds that it has diverged."""
        try:
            yield
        except Error:
            if self._state.best:
                stored.restore(self._model, self._state.best)
            raise

    def _observe(self, losses: Losses) -> None:
        for step, loss in losses:
            with self._keeping_the_best():
                self._core.log_loss(step, loss)
            if self._is_watched:
                self._epoch_losses.append(loss)
            else:
                self._epoch_losses = [loss]
            for callback in self._callbacks:
                if isinstance(callback, Callback):
                    self._wants_stop |= callback.on_step(self._trainer, step, loss) is True

    def _require_finite_weights(self) -> None:
        shaped = [each for each in self._model.parameters() if not torch.nn.parameter.is_lazy(each)]
        if not all(each.isfinite().all() for each in shaped if each.requires_grad):
            with self._keeping_the_best():
                self._core.diverged("the weights are not finite after")

    def _review(self) -> dict[str, float]:
        state, trainer, score = self._state, self._trainer, None
        self._require_finite_weights()
        if self._validates:
            evaluator = trainer.evaluator(split="valid")
            (score,) = evaluator.score(trainer.examples("valid"), [trainer.metric])
        with self._keeping_the_best():
            is_best = self._core.review(score)
        state.since_best = self._core.since_best
        if is_best:
            state.best_score = list(score) if score else None
            state.best, state.best_step = stored.snapshot(self._model), state.step
            self._run.write_model(state)
        return {"valid": score[0], "valid_loss": score[1]} if score else {}

    def _save(self) -> None:
        self._require_finite_weights()
        self._state.control = list(self._racom.core.control) if self._racom.core else None
        content = self._run.checkpoint(self._state, self._model, self._trainer.steppers)
        self._core.write_checkpoint(content)

    def _summary(self) -> dict[str, Any]:
        trainer, state, core = self._trainer, self._state, self._racom.core
        tests = not self._settings["no_eval"] and trainer.examples("test").total > 0
        figures = {
            "threads": torch.get_num_threads(),
            "device": trainer.device.type,
            "strategy": "data",
            "collectives": ("nccl" if core.over_nccl else ranks.collectives) if core else None,
            "max_staleness": core.max_staleness if core else 0,
            "sync_period": core.control[1] if core else 0,
        } | json.loads(self._meter.report())
        scores: dict[str, float | None] = {"valid": state.best_score[0]} if state.best_score else {}
        scores |= {"test": trainer.evaluate("test")[trainer.metric]} if tests else {}
        return judge(trainer, self._core, scores, figures)
