"""The core's kernels under autograd. They take float32, on the CPU or on a GPU; for other tensors,
each has a plain form in PyTorch's own operations."""

from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor
from torch.autograd.function import once_differentiable
from torch.utils.dlpack import from_dlpack

from mqgnn import _core
from mqgnn.batch import GpuRows
from mqgnn.gpus import Gpu, gpu_of, lent
from mqgnn.nn import gpu_operations

Rows = Tensor | _core.Rows | GpuRows


def _are_usual(tensors: list[Tensor]) -> bool:
    return all(each.dtype == torch.float32 and each.numel() > 0 for each in tensors)


def gpu_for(*given: Tensor) -> Gpu | None:
    """That whose kernels take them."""
    together = len({each.device for each in given}) == 1
    return gpu_of(given[0].device) if together and _are_usual(list(given)) else None


def has_kernels(*given: Rows) -> bool:
    """On the CPU."""
    tensors = [each for each in given if isinstance(each, Tensor)]
    here = all(each.is_cpu and not gpu_of(each.device) for each in tensors)
    return here and _are_usual(tensors) and not any(isinstance(each, GpuRows) for each in given)


def _lent(tensor: Tensor) -> Tensor:
    _core.use_threads(torch.get_num_threads())
    return tensor.detach().contiguous()


def _rows(rows: Rows) -> _core.Rows:
    assert not isinstance(rows, GpuRows)
    return _core.rows_of_array(_lent(rows)) if isinstance(rows, Tensor) else rows


def _product(matrix: _core.Matrix, rows: Rows, transposed: bool = False) -> Tensor:
    return from_dlpack(matrix.multiply(transposed, _rows(rows)))


def _side_by_side(matrix: _core.Matrix, terms: Tensor) -> Tensor:
    return terms.view(len(terms) // matrix.terms, matrix.terms * terms.shape[1])


def _entries(matrix: _core.Matrix, like: Tensor) -> tuple[int, Tensor, Tensor, Tensor]:
    """The number of rows, and each entry's row, column and weight."""
    offsets, columns, weights = (from_dlpack(each).to(like.device) for each in matrix.entries())
    return (
        len(offsets) - 1,
        torch.repeat_interleave(offsets.diff()),
        columns,
        weights.to(like.dtype),
    )


class _Aggregate(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, rows: Tensor, matrix: _core.Matrix) -> Tensor:
        context.matrix, context.width = matrix, rows.shape[1]
        return _side_by_side(matrix, _product(matrix, rows))

    @staticmethod
    @once_differentiable
    def backward(context: Any, above: Tensor) -> tuple[Tensor, None]:
        return _product(context.matrix, above.reshape(-1, context.width), True), None


def aggregate(matrix: _core.Matrix, rows: Rows) -> Tensor:
    """A row for each destination, with the matrix's terms side by side."""
    if isinstance(rows, GpuRows):
        sums = rows.gpu.empty(matrix.rows, rows.width)
        rows.gpu.core.multiply_in_place(matrix, rows.delivery, lent(sums))
        return _side_by_side(matrix, sums)
    if not isinstance(rows, Tensor):
        return _side_by_side(matrix, _product(matrix, rows))
    if gpu := gpu_for(rows):
        return _side_by_side(matrix, gpu_operations.Aggregate.apply(gpu, matrix, rows))
    if has_kernels(rows):
        result: Tensor = _Aggregate.apply(rows, matrix)
        return result
    count, targets, sources, weights = _entries(matrix, rows)
    terms = rows.index_select(0, sources) * weights[:, None]
    return _side_by_side(matrix, rows.new_zeros(count, rows.shape[1]).index_add(0, targets, terms))


def _seed_for(dropout: float) -> int:
    return int(torch.randint(1 << 62, (), device="cpu")) if dropout > 0 else 0


def _activate(matrix: _core.Matrix, rows: Tensor, rate: float) -> Tensor:
    """ReLU and dropout. The plain form drops the same values, by the hash of Activation::Drops."""
    if rate < 1 and (gpu := gpu_for(rows)):
        result: Tensor = gpu_operations.Activate.apply(gpu, matrix, rows, rate, _seed_for(rate))
        return result
    rows = rows.relu()
    if rate in (0, 1):
        return F.dropout(rows, rate)

    def shifted(words: Tensor, bits: int) -> Tensor:
        return (words >> bits) & ((1 << 32 - bits) - 1)  # As if they were unsigned.

    threshold, keys = matrix.dropout_keys(rate, _seed_for(rate))
    low, high = from_dlpack(keys).to(rows.device).split(1, 1)
    x = low + torch.arange(rows.shape[1], dtype=torch.int32, device=rows.device)
    x = (x ^ shifted(x, 16)) * 0x7FEB352D ^ high
    x = (x ^ shifted(x, 15)) * (0x846CA68B - (1 << 32))
    return rows.masked_fill(shifted(x, 1) < threshold, 0) / (1 - rate)


class _Hidden(torch.autograd.Function):
    """`sums` are the aggregated rows if those need a gradient. If not, the kernel sums `fixed`."""

    @staticmethod
    def forward(
        context: Any,
        sums: Tensor | None,
        weight: Tensor,
        bias: Tensor,
        fixed: Rows,
        matrices: tuple[_core.Matrix, _core.Matrix | None],
        dropout: float,
    ) -> Tensor:
        matrix, context.following = matrices
        rows = _rows(fixed if sums is None else sums)
        context.save_for_backward(sums, weight)  # So that autograd notices if they change.
        context.done = _core.HiddenPass(
            matrix, rows, sums is not None, _lent(weight), _lent(bias), dropout, _seed_for(dropout)
        )
        output = from_dlpack(context.done.take_output())
        if context.following is None:
            return output
        return _side_by_side(context.following, _product(context.following, output))

    @staticmethod
    @once_differentiable
    def backward(context: Any, above: Tensor) -> tuple[Tensor | None, ...]:
        given, _ = context.saved_tensors
        weight, bias, sums = map(
            from_dlpack, context.done.backward(_lent(above), context.following)
        )
        return None if given is None else sums, weight, bias, None, None, None


def hidden_layer(
    matrix: _core.Matrix,
    rows: Rows,
    summed: bool,
    parameters: tuple[Tensor, Tensor],
    dropout: float,
    following: _core.Matrix | None,
) -> Tensor:
    """dropout(relu(linear(sums))), aggregated by any `following` matrix.

    `rows` are those of the sources, or with `summed` their aggregation.
    """
    fused = has_kernels(rows, *parameters) and dropout < 1
    if not summed and not (fused and not (isinstance(rows, Tensor) and rows.requires_grad)):
        rows, summed = aggregate(matrix, rows), True
    if fused:
        sums = rows if summed else None
        result: Tensor = _Hidden.apply(sums, *parameters, rows, (matrix, following), dropout)
        return result
    assert isinstance(rows, Tensor)
    output = _activate(matrix, F.linear(rows.to(parameters[0]), *parameters), dropout)
    return output if following is None else aggregate(following, output)


class _Attend(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, matrix: _core.Matrix, *given: Tensor) -> Tensor:
        context.done = _core.AttentionPass(matrix, *map(_lent, given))
        output = from_dlpack(context.done.output()).view(len(given[0]), -1)
        context.save_for_backward(*given)
        return output.clone()  # The backward pass reads it, and a caller may change it in place.

    @staticmethod
    @once_differentiable
    def backward(context: Any, above: Tensor) -> tuple[Tensor | None, ...]:
        gradients = zip(context.done.backward(_lent(above)), context.saved_tensors, strict=True)
        return None, *(from_dlpack(each).view(like.shape) for each, like in gradients)


def attend(matrix: _core.Matrix, queries: Tensor, keys: Tensor, values: Tensor) -> Tensor:
    """GAT's weighted means. Queries and keys have a number for each head."""
    result: Tensor
    if gpu := gpu_for(queries, keys, values):
        result = gpu_operations.Attend.apply(gpu, matrix, queries, keys, values)
        return result
    if has_kernels(queries, keys, values):
        result = _Attend.apply(matrix, queries, keys, values)
        return result
    count, targets, sources, weights = _entries(matrix, values)
    heads = keys.shape[1]
    scores = F.leaky_relu(queries[targets] + keys[sources], 0.2)
    places = targets[:, None].expand(-1, heads)
    most = torch.zeros_like(queries).scatter_reduce(0, places, scores, "amax", include_self=False)
    shares = (scores - most.detach()[targets]).exp() * weights[:, None]
    shares = shares / torch.zeros_like(queries).index_add(0, targets, shares)[targets]
    terms = values.unflatten(1, (heads, -1))[sources] * shares[:, :, None]
    return values.new_zeros(count, values.shape[1]).index_add(0, targets, terms.flatten(1))
