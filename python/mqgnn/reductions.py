"""What the last operations behind a tensor tell of it."""

from typing import Any

from torch import Tensor

from mqgnn.errors import InputError

_MEAN, _SUM = 1, 2  # As PyTorch's losses record their reduction.
_IGNORES_NONE = (-100, (1 << 64) - 100)  # The default, which PyTorch may give without its sign.
_RESHAPING = ("Slice", "View", "Reshape", "Squeeze", "Unsqueeze", "Select", "Index", "Alias")
_COPYING = ("Clone", "ToCopy", "UnsafeView")
_ARITHMETIC = ("AddB", "SubB", "NegB", "MulB", "DivB")


def _name(node: Any) -> str:
    return type(node).__name__


def squashing_of(outputs: Tensor) -> str | None:
    """`sigmoid` or `softmax`, if that has made these outputs, and so they are probabilities."""
    node: Any = outputs.grad_fn
    while _name(node).startswith(_RESHAPING + _COPYING):
        node = node.next_functions[0][0]
    return next((f for f in ("sigmoid", "softmax") if _name(node).lower().startswith(f)), None)


def _divides_by_weights(node: Any) -> bool:
    if not _name(node).startswith("NllLoss") or node._saved_reduction != _MEAN:
        return False
    try:
        return node._saved_weight is not None or node._saved_ignore_index not in _IGNORES_NONE
    except RuntimeError:  # The backward pass has freed the weights, so there were some.
        return True


def _sums(node: Any, examples: int | None) -> bool:
    """Where the number of examples is unknown, any sum counts but one of stacked losses."""
    if _name(node) != "SumBackward0":
        return getattr(node, "_saved_reduction", None) == _SUM
    rows = node._saved_self_sym_sizes[:1]
    if examples is None:
        return bool(rows) and not _name(node.next_functions[0][0]).startswith("Stack")
    return bool(rows == (examples,))


def _hides_one(node: Any, examples: int | None, scaled: bool = False) -> bool:
    if _name(node).startswith(_ARITHMETIC):
        scaled = scaled or _name(node).startswith(("Mul", "Div"))
        return any(_hides_one(each, examples, scaled) for each, _ in node.next_functions)
    return _divides_by_weights(node) or (not scaled and _sums(node, examples))


def _last(loss: Tensor) -> Any:
    node: Any = loss.grad_fn
    while _name(node).startswith("NegB"):
        node = node.next_functions[0][0]
    return node


def total_weight(loss: Tensor) -> float | None:
    """What a mean with class weights has been divided by. None for any other loss."""
    return float(_last(loss)._saved_total_weight) if _divides_by_weights(_last(loss)) else None


def is_sum(loss: Tensor, examples: int) -> bool:
    return _sums(_last(loss), examples)


def require_mean(operation: Any, examples: int | None = None) -> None:
    """For a rank among several, with the `grad_fn` of its loss."""
    if _hides_one(operation, examples):
        raise InputError(
            "the loss has a sum, or a mean with class weights, over this rank's examples, so the "
            "ranks' gradients would not add up to the batch's; take a value for each example, "
            "with reduction='none', and then their plain mean"
        )
