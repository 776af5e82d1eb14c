"""Products of arrays, as sums of elementwise products of views."""

import functools
import itertools
import math
import operator
import string
from collections.abc import Hashable, Sequence
from typing import Any, NamedTuple

import numpy as np

from .array import as_array, wrap_node
from .axes import select_axis
from .dispatch import IMPLEMENTATIONS, implements
from .elementwise import get_common_type
from .errors import TraceError, UnsupportedError
from .graph import get_graph
from .node import DTYPES
from .reductions import reduce_axes, sum_axes
from .shapes import diagonal, normalize_axes, ravel, reshape

Labels = Sequence[Hashable]


class Factor(NamedTuple):
    array: Any
    labels: Labels  # one for each axis


def multiply_factors(factors: list[Factor], output: Labels, extents: dict[Hashable, int]) -> Factor:
    """Multiplies all factors at once, and sums over the labels that are not in `output`."""
    labels = list(dict.fromkeys([*output, *(k for factor in factors for k in factor.labels)]))
    shape = tuple(extents[label] for label in labels)
    views = []
    for array, factor_labels in factors:
        pairs = zip(factor_labels, array.shape, strict=True)
        axes = tuple(select_axis(labels.index(k) if n > 1 else None, shape) for k, n in pairs)
        views.append(wrap_node(get_graph().index(array.node, axes, shape)))
    product = functools.reduce(operator.mul, views)
    total = reduce_axes("sum", product, range(len(output), len(labels)))
    return Factor(total.astype(product.dtype), output)


def contract(factors: list[Factor], output: Labels) -> Any:
    """Contracts two factors at a time, always the pair that takes the fewest multiplications."""
    extents: dict[Hashable, int] = {}
    for array, labels in factors:
        for label, extent in zip(labels, array.shape, strict=True):
            if extents.setdefault(label, extent) == 1:
                extents[label] = extent
            elif extent not in (1, extents[label]):
                raise TraceError(f"the sizes {extents[label]} and {extent} do not match")
    dtype = DTYPES[get_common_type(*(factor.array for factor in factors))]
    factors = [Factor(array.astype(dtype), labels) for array, labels in factors]

    def get_labels(indices: Any) -> list[Hashable]:
        return list(dict.fromkeys(label for k in indices for label in factors[k].labels))

    while len(factors) > 2:
        pairs = itertools.combinations(range(len(factors)), 2)
        pair = min(pairs, key=lambda pair: math.prod(extents[k] for k in get_labels(pair)))
        others = [k for k in range(len(factors)) if k not in pair]
        kept = [label for label in get_labels(pair) if label in [*output, *get_labels(others)]]
        product = multiply_factors([factors[k] for k in pair], kept, extents)
        factors = [*(factors[k] for k in others), product]
    return multiply_factors(factors, output, extents).array


@implements(np.einsum, fold=True)
def einsum(subscripts: Any, *operands: Any, optimize: Any = False) -> Any:
    if not isinstance(subscripts, str):
        raise UnsupportedError("the subscripts must be a string")
    inputs, arrow, output_text = subscripts.replace(" ", "").replace("...", "*").partition("->")
    if len(inputs.split(",")) != len(operands) or not set(inputs) <= {*string.ascii_letters, *",*"}:
        raise TraceError(f"'{subscripts}' does not describe {len(operands)} operands")

    def parse_labels(text: str, ndim: int) -> Labels:
        """Labels the axes of an ellipsis with negative integers."""
        before, ellipsis, after = text.partition("*")
        labels = [*before, *range(len(text) - 1 - ndim if ellipsis else 0, 0), *after]
        if len(labels) != ndim:
            raise TraceError(f"'{text.replace('*', '...')}' does not describe {ndim} axes")
        return labels

    arrays = zip(map(as_array, operands), inputs.split(","), strict=True)
    factors = [Factor(array, parse_labels(text, array.ndim)) for array, text in arrays]
    labels = {label for factor in factors for label in factor.labels}
    if not arrow:
        output_text = "*" + "".join(
            k for k in sorted(inputs) if k.isalpha() and inputs.count(k) == 1
        )
    ellipsis_ndim = sum(isinstance(label, int) for label in labels)
    output = parse_labels(output_text, len(output_text.replace("*", "")) + ellipsis_ndim)
    if not labels.issuperset(output) or len(set(output)) != len(output):
        raise TraceError(f"the output of '{subscripts}' has an unknown or repeated subscript")
    result = contract(factors, output)
    if len(factors) == 1 and labels == set(output):  # NumPy returns a view
        result.storage.add_possible_alias(factors[0].array.storage)
    return result


@implements("matmul", fold=True)
def matmul(x1: Any, x2: Any) -> Any:
    a, b = as_array(x1), as_array(x2)
    if not (a.ndim and b.ndim):
        raise TraceError("a scalar cannot be an operand of @. Use *.")
    a_labels = [*range(2 - a.ndim, 0), *"ik"[-a.ndim :]]
    b_labels = [*range(2 - b.ndim, 0), *"kj"[: b.ndim]]
    require_equal_sizes(a.shape[-1], b.shape[b_labels.index("k")])
    output = [*range(2 - max(a.ndim, b.ndim), 0), *"i" * (a.ndim > 1), *"j" * (b.ndim > 1)]
    return contract([Factor(a, a_labels), Factor(b, b_labels)], output)


def require_equal_sizes(a_size: int, b_size: int) -> None:
    if a_size != b_size:
        raise TraceError(f"the contracted axes have different sizes, {a_size} and {b_size}")


@implements(np.tensordot, fold=True)
def tensordot(a: Any, b: Any, axes: Any = 2) -> Any:
    a, b = as_array(a), as_array(b)
    a_axes, b_axes = (range(-axes, 0), range(axes)) if isinstance(axes, int) else axes
    a_axes, b_axes = normalize_axes(a_axes, a.ndim), normalize_axes(b_axes, b.ndim)
    b_labels = list(range(a.ndim, a.ndim + b.ndim))
    for a_axis, b_axis in zip(a_axes, b_axes, strict=True):
        require_equal_sizes(a.shape[a_axis], b.shape[b_axis])
        b_labels[b_axis] = a_axis
    output = [label for label in [*range(a.ndim), *b_labels] if label not in a_axes]
    return contract([Factor(a, range(a.ndim)), Factor(b, b_labels)], output)


@implements(np.dot, fold=True)
def dot(a: Any, b: Any) -> Any:
    a, b = as_array(a), as_array(b)
    return tensordot(a, b, (-1, -min(b.ndim, 2))) if a.ndim and b.ndim else np.multiply(a, b)


@implements(np.inner, fold=True)
def inner(a: Any, b: Any) -> Any:
    a, b = as_array(a), as_array(b)
    return tensordot(a, b, (-1, -1)) if a.ndim and b.ndim else np.multiply(a, b)


@implements(np.vdot)
def vdot(a: Any, b: Any) -> Any:
    return dot(ravel(a), ravel(b))


@implements("vecdot")
def vecdot(x1: Any, x2: Any) -> Any:
    require_equal_sizes(as_array(x1).shape[-1], as_array(x2).shape[-1])
    return einsum("...k,...k", x1, x2)


@implements(np.outer)
def outer(a: Any, b: Any) -> Any:
    return ravel(a)[:, None] * ravel(b)


def apply_outer(name: str, a: Any, b: Any) -> Any:
    b = as_array(b)
    return IMPLEMENTATIONS[name](as_array(a)[(..., *[None] * b.ndim)], b)


for _name in ("add", "subtract", "multiply", "maximum", "minimum", "equal", "less", "greater"):
    IMPLEMENTATIONS[f"{_name}.outer"] = functools.partial(apply_outer, _name)


@implements(np.trace)
def compute_trace(a: Any, offset: int = 0, axis1: int = 0, axis2: int = 1) -> Any:
    return sum_axes(diagonal(a, offset, axis1, axis2), -1)


@implements(np.kron)
def compute_kronecker_product(a: Any, b: Any) -> Any:
    a, b = as_array(a), as_array(b)
    pairs = list(itertools.zip_longest(a.shape[::-1], b.shape[::-1], fillvalue=1))[::-1]
    left = reshape(a, [extent for m, _ in pairs for extent in (m, 1)])
    right = reshape(b, [extent for _, n in pairs for extent in (1, n)])
    return reshape(left * right, [m * n for m, n in pairs])


@implements(np.cross)
def compute_cross_product(a: Any, b: Any) -> Any:
    a, b = as_array(a), as_array(b)
    if a.shape[-1:] != (3,) or b.shape[-1:] != (3,):
        raise UnsupportedError("the last axes must have size 3")
    pairs = ((1, 2), (2, 0), (0, 1))
    return np.stack([a[..., i] * b[..., j] - a[..., j] * b[..., i] for i, j in pairs], axis=-1)
