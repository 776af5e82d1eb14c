"""The result of indexing by a Boolean mask that differs between trials."""

import math
from typing import Any

import numpy as np

from .array import TracedArray, as_array, wrap_node
from .creation import make_iota
from .dispatch import DerivedArray, implements
from .elementwise import require_in_range
from .errors import UnsupportedError
from .node import INT, REAL

MASK_HINT = (
    "so indexing by it gives a shape that varies. Only elementwise operations, reductions, len, "
    "rng.choice and assignment through the same mask support that. Use np.where(mask, a, b)."
)
# The method that equals each function. Before NumPy 1.25, np.max is named amax.
METHOD_NAMES = {
    getattr(np, name): name
    for name in (
        "sum",
        "mean",
        "var",
        "std",
        "max",
        "min",
        "argmax",
        "argmin",
        "any",
        "all",
        "clip",
    )
} | {np.amax: "max", np.amin: "min"}


class MaskedSelection(DerivedArray):
    """`a[mask]`, held as all elements of `a`, of which only the masked ones count."""

    def __init__(
        self, values: Any, mask: TracedArray, axis: int | None, is_view: bool = False
    ) -> None:
        self.values = values
        self.mask = wrap_node(mask.node)  # it covers the leading axes of `values`
        self.axis = axis  # the selection's axis of variable length, or None if that is unknown
        self.is_view = is_view  # true for a slice such as [:t], which shares memory with `a`

    def describe_limits(self) -> str:
        return f"the mask or slice over {self.mask.shape} differs between trials, {MASK_HINT}"

    __getattr__ = DerivedArray.reject

    def unwrap_operand(self, operand: Any) -> Any:
        """Returns an array that broadcasts with `values` as `operand` does with the selection."""
        if isinstance(operand, MaskedSelection):
            if operand.mask.node is self.mask.node and operand.values.ndim == self.values.ndim:
                return operand.values
        elif as_array(operand).ndim <= self.values.ndim - self.mask.ndim:
            return as_array(operand)
        return self.reject()

    @property
    def size(self) -> Any:
        return self.mask.sum().item() * (self.values.size // max(self.mask.size, 1))

    @property
    def shape(self) -> tuple[Any, ...]:
        if self.axis is None:
            self.reject()
        shape = self.values.shape
        return (*shape[: self.axis], self.mask.sum().item(), *shape[self.mask.ndim :])

    @property
    def is_index_list(self) -> bool:
        """Whether this is np.flatnonzero(mask)."""
        return bool(self.values.node.op == "iota")

    def get_element(self, position: Any) -> Any:
        if self.mask.ndim != 1:
            self.reject()
        return self.values[(self.mask.cumsum() <= position[..., None]).sum(-1)]

    def __getitem__(self, key: Any) -> Any:
        if not isinstance(key, int | np.integer | TracedArray) or as_array(key).type != INT:
            self.reject()
        # For a position beyond the selection, get_element reports an index out of range.
        position = as_array(key) + np.where(as_array(key) < 0, self.shape[0], 0)
        return self.get_element(np.where(position < 0, self.mask.size, position))

    def clip(self, *args: Any, **kwargs: Any) -> Any:
        bounds = [bound if bound is None else self.unwrap_operand(bound) for bound in args]
        if kwargs:
            self.reject()
        return MaskedSelection(self.values.clip(*bounds), self.mask, self.axis)

    def select(self, selected: Any, other: Any) -> Any:
        mask = self.mask[(..., *[None] * (self.values.ndim - self.mask.ndim))]
        return np.where(mask, selected, other)

    def _reduce(self, function: Any, identity: Any, axis: int | None) -> Any:
        if axis is None:
            return function(self.select(self.values, identity), None)
        if self.axis is None or axis not in (self.axis, self.mask.ndim - self.values.ndim - 1):
            self.reject()
        axes = tuple(range(self.axis, self.mask.ndim))
        return function(self.select(self.values, identity), axes)

    def _require_elements(self) -> None:
        require_in_range((~self.mask.any()).astype(int), 1)

    def _find_extreme(self, function: Any, sign: int, axis: int | None) -> Any:
        if self.values.type == REAL:
            return self._reduce(function, -sign * math.inf, axis)
        self._require_elements()
        return self._reduce(function, self.values.min() if sign > 0 else self.values.max(), axis)

    def max(self, axis: int | None = None) -> Any:
        return self._find_extreme(np.max, 1, axis)

    def min(self, axis: int | None = None) -> Any:
        return self._find_extreme(np.min, -1, axis)

    def _find_first(self, value: Any) -> Any:
        """Returns the position in the selection of the first element that is `value` or NaN."""
        if self.values.ndim != 1:
            self.reject()
        self._require_elements()
        is_match = self.mask & ((self.values == value) | (self.values != self.values))
        return (self.mask & (make_iota(self.mask.size) < is_match.argmax())).sum()

    def argmax(self) -> Any:
        return self._find_first(self.max())

    def argmin(self) -> Any:
        return self._find_first(self.min())

    def any(self, axis: int | None = None) -> Any:
        return self._reduce(np.any, False, axis)

    def all(self, axis: int | None = None) -> Any:
        return self._reduce(np.all, True, axis)

    def sum(self, axis: int | None = None) -> Any:
        return self._reduce(np.sum, False, axis)

    def mean(self, axis: int | None = None) -> Any:
        ones = MaskedSelection(np.ones_like(self.values), self.mask, self.axis)
        return self.sum(axis) / ones.sum(axis)

    def var(self, axis: int | None = None, *, ddof: int = 0) -> Any:
        mean = self.mean(axis)
        if axis is not None and self.axis:
            mean = np.expand_dims(mean, tuple(range(self.axis, self.mask.ndim)))
        squares = MaskedSelection(np.square(self.values - mean), self.mask, self.axis)
        if not ddof:
            return squares.mean(axis)
        count = self.size if axis is None else self.mask.sum()
        return squares.sum(axis) / np.maximum(count - ddof, 0)

    def std(self, axis: int | None = None, *, ddof: int = 0) -> Any:
        return np.sqrt(self.var(axis, ddof=ddof))

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *args: Any, **kwargs: Any) -> Any:
        (output,) = kwargs.pop("out", [None])
        if method != "__call__" or kwargs or ufunc.signature:
            self.reject()
        operands = map(self.unwrap_operand, args)
        if output is None:
            return MaskedSelection(ufunc(*operands), self.mask, self.axis)
        if output is not self:
            self.reject()
        ufunc(
            *operands,
            out=self.values,
            **({"where": self.select(True, False)} if self.is_view else {}),
        )
        return self

    def __array_function__(self, function: Any, types: Any, args: Any, kwargs: Any) -> Any:
        if function not in METHOD_NAMES or not args or args[0] is not self:
            self.reject()
        return getattr(self, METHOD_NAMES[function])(*args[1:], **kwargs)


@implements(np.flatnonzero)
def find_flat_nonzero(a: Any) -> Any:
    mask = as_array(a).astype(bool).ravel()
    if mask.node.block is None:
        return as_array(np.flatnonzero(mask.concretize())).copy()
    return MaskedSelection(make_iota(mask.size), mask, axis=0)


@implements(np.nonzero)
def find_nonzero(a: Any) -> Any:
    if as_array(a).ndim != 1:
        raise UnsupportedError("it is not supported for a matrix. Use the mask itself.")
    return (find_flat_nonzero(a),)
