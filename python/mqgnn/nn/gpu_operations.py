"""The core's CUDA kernels under autograd. They take float32."""

from typing import Any

import torch
from torch import Tensor
from torch.autograd.function import once_differentiable

from mqgnn import _core
from mqgnn.gpus import Gpu, lent


def _product(gpu: Gpu, matrix: _core.Matrix, rows: Tensor, transposed: bool) -> Tensor:
    sums = gpu.empty(matrix.columns if transposed else matrix.rows, rows.shape[1])
    gpu.core.multiply(matrix, transposed, lent(rows), lent(sums))
    return sums


class Aggregate(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, gpu: Gpu, matrix: _core.Matrix, rows: Tensor) -> Tensor:
        context.gpu, context.matrix = gpu, matrix
        return _product(gpu, matrix, rows, False)

    @staticmethod
    @once_differentiable
    def backward(context: Any, above: Tensor) -> tuple[None, None, Tensor]:
        return None, None, _product(context.gpu, context.matrix, above, True)


class Activate(torch.autograd.Function):
    """ReLU, and then dropout."""

    @staticmethod
    def forward(
        context: Any, gpu: Gpu, matrix: _core.Matrix, rows: Tensor, rate: float, seed: int
    ) -> Tensor:
        output = gpu.empty(*rows.shape)
        gpu.core.activate(matrix, rate, seed, lent(rows), lent(output))
        context.gpu, context.rate = gpu, rate
        context.save_for_backward(output)
        return output

    @staticmethod
    @once_differentiable
    def backward(context: Any, above: Tensor) -> tuple[Tensor | None, ...]:
        (output,) = context.saved_tensors
        passed = context.gpu.empty(*output.shape)
        context.gpu.core.pass_gradient(context.rate, lent(output), lent(above), lent(passed))
        return None, None, passed, None, None


class Attend(torch.autograd.Function):
    """Of the queries, the keys and the values."""

    @staticmethod
    def forward(context: Any, gpu: Gpu, matrix: _core.Matrix, *given: Tensor) -> Tensor:
        queries, _, values = given
        output, logs = gpu.empty(len(queries), values.shape[1]), gpu.empty(*queries.shape)
        gpu.core.attend(matrix, tuple(map(lent, (*given, output, logs))), None)
        context.gpu, context.matrix = gpu, matrix
        context.save_for_backward(*given, output, logs)
        return output

    @staticmethod
    @once_differentiable
    def backward(context: Any, above: Tensor) -> tuple[Tensor | None, ...]:
        gpu, saved = context.gpu, context.saved_tensors
        gradients = [gpu.empty(*each.shape) for each in saved[:3]]
        written = (*gradients, above, gpu.empty(*saved[4].shape))
        gpu.core.attend(context.matrix, tuple(map(lent, saved)), tuple(map(lent, written)))
        return None, None, *gradients
