"""Between an `edge_index` and the transposed sparse matrix that PyTorch Geometric calls `adj_t`."""

import warnings
from typing import Any

import torch
from torch import Tensor


def edges_of(adj_t: Any) -> tuple[Tensor, Tensor | None]:
    """Its `edge_index`, and any values. It is a sparse tensor of PyTorch or of torch-sparse."""
    if not isinstance(adj_t, Tensor):
        targets, sources, values = adj_t.coo()
        return torch.stack([sources, targets]), values
    listed = adj_t.to_sparse_coo().coalesce()
    return listed.indices().flip(0), listed.values()


def matrix_of(
    edge_index: Tensor, values: Tensor | None, targets: int, sources: int, like: Any = None
) -> Any:
    """An `adj_t` of the kind that `like` is, or else PyTorch's CSR. Parallel edges stay apart."""
    if like is not None and not isinstance(like, Tensor):
        ends = {"row": edge_index[1], "col": edge_index[0]}
        return type(like)(**ends, value=values, sparse_sizes=(targets, sources))
    if values is None:
        values = torch.ones(edge_index.size(1), device=edge_index.device)
    size = (targets, sources, *values.shape[1:])
    if like is not None and like.layout != torch.sparse_csr:
        listed = torch.sparse_coo_tensor(edge_index.flip(0), values, size).coalesce()
        return listed.to_sparse(layout=like.layout)
    order = (edge_index[1] * sources + edge_index[0]).argsort(stable=True)
    starts = torch.nn.functional.pad(edge_index[1].bincount(minlength=targets).cumsum(0), (1, 0))
    with warnings.catch_warnings(action="ignore"):  # That sparse tensors are in beta.
        return torch.sparse_csr_tensor(starts, edge_index[0, order], values[order], size)
