"""Pretrained models that turn a text or an image into a vector."""

import io
import os
from abc import ABC, abstractmethod
from collections.abc import Sequence
from functools import cached_property
from pathlib import Path
from typing import Any, Self

import torch
from torch import Tensor
from torch.utils.checkpoint import checkpoint

from mqgnn.errors import InputError, require
from mqgnn.graph import Graph
from mqgnn.programs import PathLike
from mqgnn.sentence_steps import SentenceSteps

_LONGEST_TEXT = 512  # In tokens, for a model that states no limit.


class UnreadableError(InputError):
    def __init__(self, position: int, cause: str) -> None:
        super().__init__(f"item {position}: {cause}")
        self.position, self.cause = position, cause


def _pretrained(kind: str, source: str, **options: Any) -> Any:
    """Neither code nor pickles of the model's are run."""
    transformers = require("transformers", "encoders")
    try:
        return getattr(transformers, kind).from_pretrained(
            source, trust_remote_code=False, **options
        )
    except (OSError, ValueError, ImportError) as error:
        raise InputError(f"cannot load the model {source}: {error}") from error


def _projected(result: Any) -> Tensor:
    vectors: Tensor = getattr(result, "pooler_output", result)
    return vectors


class Encoder(torch.nn.Module, ABC):
    """Maps a list of items to a row for each, `batch_size` at a time.

    `source` is a model's name on Hugging Face, or a folder. With `recompute`, the backward pass
    encodes each group again, so that only one group's activations are held. A Trainer's default
    optimiser gives its weights the rate `lr`.
    """

    def __init__(self, source: PathLike, batch_size: int, recompute: bool, lr: float) -> None:
        super().__init__()
        if batch_size < 1:
            raise InputError(f"the batch size is {batch_size}; expected at least 1")
        self.source = os.fspath(source)
        self.model = _pretrained("AutoModel", self.source, use_safetensors=True).float()
        self.batch_size, self.recompute, self.fine_tuning_rate = batch_size, recompute, lr
        self.further_settings: list[str] = []  # What is unusual about how it makes a vector.

    @abstractmethod
    def column_in(self, columns: Sequence[str]) -> str | None:
        """The one of some nodes' columns that it reads."""

    @abstractmethod
    def _prepare(self, items: Sequence[Any], positions: Sequence[int]) -> dict[str, Tensor]: ...

    @abstractmethod
    def _vectors(self, inputs: dict[str, Tensor]) -> Tensor: ...

    @abstractmethod
    def _sample(self) -> Any: ...

    @cached_property
    def width(self) -> int:
        with torch.no_grad():
            return self.forward([self._sample()]).shape[1]

    def forward(self, items: Sequence[Any]) -> Tensor:
        if len(items) == 0:
            return torch.zeros(0, self.width, device=self.model.device)
        # Texts of like length need little padding.
        order = sorted(range(len(items)), key=lambda i: len(items[i]))
        rows = []
        for first in range(0, len(order), self.batch_size):
            group = order[first : first + self.batch_size]
            prepared = self._prepare([items[i] for i in group], group)
            inputs = {name: each.to(self.model.device) for name, each in prepared.items()}
            if self.recompute and torch.is_grad_enabled():
                rows.append(checkpoint(self._vectors, inputs, use_reentrant=False))
            else:
                rows.append(self._vectors(inputs))
        return torch.cat(rows)[torch.tensor(order).argsort()]

    def of_nodes(self, items: Sequence[Any], graph: Graph, node_type: str, numbers: Any) -> Tensor:
        """The same, with errors that name the node."""
        try:
            vectors: Tensor = self(items)
        except UnreadableError as error:
            (name,) = graph.read("id", [int(numbers[error.position])], node_type or None)
            raise InputError(f'{node_type or "node"} "{name}": {error.cause}') from error
        return vectors


class TextEncoder(Encoder):
    """For BERT, ERNIE, sentence-transformers, the text half of CLIP, and their like.

    `source` is a name on Hugging Face or a folder, with safetensors weights; none of its own code
    is run. `pooling` is `mean`, `cls`, or `auto`: what the model's own files say, and else the
    mean. The pooling, dense and normalising modules of sentence-transformers are applied, and any
    other is refused.

    When it is trained, `recompute` encodes each node again in the backward pass, to hold the
    activations of only `batch_size` nodes at a time. The default optimiser gives it its own `lr`.
    """

    def __init__(
        self,
        source: PathLike,
        *,
        pooling: str = "auto",
        max_length: int | None = None,
        batch_size: int = 32,
        recompute: bool = False,
        lr: float = 2e-5,
    ) -> None:
        if pooling not in ("auto", "mean", "cls"):
            raise InputError(f"the pooling is {pooling!r}; expected auto, mean or cls")
        super().__init__(source, batch_size, recompute, lr)
        if self.model.main_input_name != "input_ids":
            raise InputError(f"{self.source} is no model of text")
        self.tokenizer = _pretrained("AutoTokenizer", self.source)
        self.tokenizer.padding_side = "right"
        if self.tokenizer.pad_token is None:
            self.tokenizer.pad_token = self.tokenizer.eos_token
        self.steps = steps = SentenceSteps(self.source, pooling)
        self.first_token = steps.poolings == ["cls"]
        if steps.poolings not in (["mean"], ["cls"]) or steps.prompt or steps.lowers:
            self.further_settings = [*steps.poolings, steps.text_of("A")]
        config = getattr(self.model.config, "text_config", self.model.config)
        most = min(
            self.tokenizer.model_max_length,
            getattr(config, "max_position_embeddings", _LONGEST_TEXT),
        )
        self.max_length = min(most, max_length or steps.max_length or most)

    def column_in(self, columns: Sequence[str]) -> str | None:
        return "text" if "text" in columns else None

    def _sample(self) -> str:
        return "a"

    def _prepare(self, items: Sequence[Any], positions: Sequence[int]) -> dict[str, Tensor]:
        # SigLIP reads the last position, and was trained with full padding.
        padding = "max_length" if "siglip" in self.model.config.model_type else True
        options = {"truncation": True, "max_length": self.max_length, "return_tensors": "pt"}
        return dict(self.tokenizer([*map(self.steps.text_of, items)], padding=padding, **options))

    def _vectors(self, inputs: dict[str, Tensor]) -> Tensor:
        if hasattr(self.model, "get_text_features"):
            return _projected(self.model.get_text_features(**inputs))
        tower = self.model.get_encoder() if self.model.config.is_encoder_decoder else self.model
        tokens = tower(**inputs).last_hidden_state
        mask = inputs.get("attention_mask", torch.ones_like(inputs["input_ids"]))
        rows: Tensor = self.steps(tokens, mask)
        return rows


class ImageEncoder(Encoder):
    """For ResNet, Swin, ViT, the image half of CLIP, and their like.

    An item is the bytes of a file, or its path below `root`. The vector is the mean over the image,
    ViT's first token, or CLIP's projection. The other arguments are as for `TextEncoder`.
    """

    def __init__(
        self,
        source: PathLike,
        *,
        root: PathLike = ".",
        batch_size: int = 32,
        recompute: bool = False,
        lr: float = 2e-5,
    ) -> None:
        super().__init__(source, batch_size, recompute, lr)
        self.root = Path(root)
        self.processor = _pretrained("AutoImageProcessor", self.source)
        # The first token stands for the image only where it is no patch, and was trained to.
        has_one = any("cls_token" in name for name, _ in self.model.named_parameters())
        self._takes_first = has_one and not getattr(self.model.config, "use_mean_pooling", False)

    def train(self, mode: bool = True) -> Self:
        """Batch normalisation keeps its statistics, so a vector depends on its own image alone."""
        super().train(mode)
        for each in self.modules():
            if isinstance(each, torch.nn.modules.batchnorm._BatchNorm):
                each.eval()
        return self

    def column_in(self, columns: Sequence[str]) -> str | None:
        return next((name for name in ("file", "path") if name in columns), None)

    def _sample(self) -> bytes:
        file = io.BytesIO()
        require("PIL.Image", "encoders").new("RGB", (64, 64)).save(file, "PNG")
        return file.getvalue()

    def _open(self, item: str | bytes, position: int) -> Any:
        images, operations = require("PIL.Image", "encoders"), require("PIL.ImageOps", "encoders")
        if len(item) == 0:
            raise UnreadableError(position, "it has no image")
        try:
            with images.open(
                io.BytesIO(item) if isinstance(item, bytes) else self.root / item
            ) as file:
                return operations.exif_transpose(file).convert("RGB")
        except (OSError, ValueError, SyntaxError, images.DecompressionBombError) as error:
            what = "its stored image" if isinstance(item, bytes) else str(self.root / item)
            unknown = isinstance(error, images.UnidentifiedImageError)
            cause = (
                "it is no image of a known format"
                if unknown
                else getattr(error, "strerror", None) or error
            )
            raise UnreadableError(position, f"cannot read {what}: {cause}") from error

    def _prepare(self, items: Sequence[Any], positions: Sequence[int]) -> dict[str, Tensor]:
        images = [self._open(*each) for each in zip(items, positions, strict=True)]
        return dict(self.processor(images=images, return_tensors="pt"))

    def _vectors(self, inputs: dict[str, Tensor]) -> Tensor:
        if hasattr(self.model, "get_image_features"):
            return _projected(self.model.get_image_features(**inputs))
        result = self.model(**inputs)
        states: Tensor = result.last_hidden_state
        if states.ndim == 4 or self._takes_first:
            return states.mean((2, 3)) if states.ndim == 4 else states[:, 0]
        pooled: Tensor | None = getattr(result, "pooler_output", None)
        return states.mean(1) if pooled is None else pooled
