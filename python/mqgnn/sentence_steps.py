"""What the files of sentence-transformers say is done around a model's tokens."""

import json
import os
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

import safetensors.torch
import torch
import torch.nn.functional as F
from torch import Tensor

from mqgnn.errors import InputError, require


def _weighted_mean(tokens: Tensor, weights: Tensor) -> Tensor:
    return (tokens * weights).sum(1) / weights.sum(1).clamp(1)


# Each takes tokens that are padded on the right, and their mask.
_POOLINGS: dict[str, Callable[[Tensor, Tensor], Tensor]] = {
    "cls": lambda tokens, _: tokens[:, 0],
    "max": lambda tokens, mask: tokens.masked_fill(mask == 0, -1e9).amax(1),
    "mean": _weighted_mean,
    "mean_sqrt_len_tokens": lambda t, mask: (t * mask).sum(1) / mask.sum(1).clamp(1).sqrt(),
    "weightedmean": lambda tokens, mask: _weighted_mean(tokens, mask.cumsum(1) * mask),
    "lasttoken": lambda tokens, mask: tokens[torch.arange(len(tokens)), mask.sum((1, 2)) - 1],
}
# Older files have a flag for each, in the order of their vectors.
_FLAGS = dict(
    zip(
        (
            "cls_token",
            "max_tokens",
            "mean_tokens",
            "mean_sqrt_len_tokens",
            "weightedmean_tokens",
            "lasttoken",
        ),
        _POOLINGS,
        strict=True,
    )
)
_ACTIVATIONS = ("Identity", "Tanh", "ReLU", "GELU", "Sigmoid", "SiLU")


def _file_of(source: str, name: str) -> Path | None:
    hub = require("huggingface_hub", "encoders")
    with suppress(FileNotFoundError, hub.errors.EntryNotFoundError):
        file = Path(source, name) if os.path.isdir(source) else hub.hf_hub_download(source, name)
        return Path(file) if Path(file).is_file() else None
    return None


class _Normalize(torch.nn.Module):
    def forward(self, rows: Tensor) -> Tensor:
        return F.normalize(rows)


class SentenceSteps(torch.nn.Module):
    """Honours each of a model's modules, or refuses it. Without any, it takes the mean."""

    def __init__(self, source: str, pooling: str) -> None:
        super().__init__()
        self._source = source
        steps = self._read("modules.json")
        self.poolings, self.after = ["mean"], torch.nn.Sequential()
        text = self._read("sentence_bert_config.json") if steps else {}
        prompts = self._read("config_sentence_transformers.json") if steps else {}
        self.max_length: int | None = text.get("max_seq_length")
        self.lowers = bool(text.get("do_lower_case"))
        self.prompt: str = (prompts.get("prompts") or {}).get(
            prompts.get("default_prompt_name"), ""
        )
        for step in steps:
            self._add(step["type"].rpartition(".")[2], step.get("path", ""))
        if pooling != "auto":
            self.poolings = [pooling]

    def _read(self, name: str) -> Any:
        file = _file_of(self._source, name)
        return json.loads(file.read_bytes()) if file else {}

    def _refusal(self, what: str) -> InputError:
        return InputError(
            f"{self._source} has {what}, which mqgnn does not apply; make the vectors with "
            "sentence-transformers, and pass them to partition --features"
        )

    def _add(self, kind: str, folder: str) -> None:
        if kind == "Pooling":
            self._add_pooling(self._read(f"{folder}/config.json"))
        elif kind == "Dense":
            self._add_dense(folder, self._read(f"{folder}/config.json"))
        elif kind == "Normalize":
            self.after.append(_Normalize())
        elif kind not in ("Transformer", "CLIPModel", "Dropout") or (folder and kind != "Dropout"):
            raise self._refusal(f"the module {folder or kind}")

    def _add_pooling(self, config: dict[str, Any]) -> None:
        flagged = [mode for flag, mode in _FLAGS.items() if config.get(f"pooling_mode_{flag}")]
        stated = config.get("pooling_mode") or flagged or "mean"
        self.poolings = [stated] if isinstance(stated, str) else list(stated)
        if unknown := set(self.poolings) - set(_POOLINGS):
            raise self._refusal(f"the pooling {unknown.pop()}")
        if self.prompt and not config.get("include_prompt", True):
            raise self._refusal("a prompt that is left out of the pooling")

    def _add_dense(self, folder: str, config: dict[str, Any]) -> None:
        activation = config.get("activation_function", "Tanh").rpartition(".")[2]
        file = _file_of(self._source, f"{folder}/model.safetensors")
        plain = config.get("module_input_name", "sentence_embedding") == "sentence_embedding"
        if file is None:
            raise self._refusal(f"the module {folder} without safetensors weights")
        if activation not in _ACTIVATIONS or config.get("use_residual") or not plain:
            raise self._refusal(f"an unusual module {folder}")
        weights = safetensors.torch.load_file(file)
        outputs, inputs = weights["linear.weight"].shape
        linear = torch.nn.Linear(inputs, outputs, "linear.bias" in weights)
        linear.load_state_dict({name.removeprefix("linear."): w for name, w in weights.items()})
        self.after.extend([linear, getattr(torch.nn, activation)()])

    def text_of(self, item: str) -> str:
        text = self.prompt + (item or " ")
        return text.lower() if self.lowers else text

    def forward(self, tokens: Tensor, mask: Tensor) -> Tensor:
        pooled = [_POOLINGS[mode](tokens, mask[:, :, None]) for mode in self.poolings]
        rows: Tensor = self.after(torch.cat(pooled, 1))
        return rows
