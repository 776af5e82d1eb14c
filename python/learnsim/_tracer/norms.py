"""Norms and distances."""

import math
from typing import Any

import numpy as np

from .dispatch import are_static, implements
from .elementwise import to_real
from .errors import TraceError, UnsupportedError
from .reductions import reduce_axes
from .shapes import expand_dims, move_axis, normalize_axes
from .spectral import compute_eigenvalues, compute_singular_values


def compute_matrix_norm(x: Any, order: Any) -> Any:
    if order == 2:
        return np.sqrt(
            compute_eigenvalues(x.mT @ x if x.shape[-1] < x.shape[-2] else x @ x.mT)[..., -1]
        )
    if order in ("nuc", -2) and not are_static(x):
        values = compute_singular_values(x)
        return values.sum(-1) if order == "nuc" else values.min(-1)
    if order not in (1, -1, math.inf, -math.inf):
        raise UnsupportedError(f"ord={order!r} is not supported for a matrix")
    return reduce_axes("max" if order > 0 else "min", abs(x).sum(-2 if abs(order) == 1 else -1), -1)


@implements(np.linalg.norm, "scipy.linalg.norm", fold=True)
def compute_norm(x: Any, ord: Any = None, axis: Any = None, keepdims: bool = False) -> Any:
    x = to_real(x)
    axes = normalize_axes(axis, x.ndim)
    if len(axes) not in (1, 2) and (ord is not None or axis is not None):
        raise TraceError("a norm must be over 1 or 2 axes")
    if ord is None or (ord == 2 if len(axes) == 1 else isinstance(ord, str) and ord == "fro"):
        result = np.sqrt((x * x).sum(axes))
    elif len(axes) == 2:
        result = compute_matrix_norm(move_axis(x, axes, (-2, -1)), ord)
    elif abs(ord) == math.inf:
        result = reduce_axes("max" if ord > 0 else "min", abs(x), axes)
    elif ord == 0:
        result = to_real((x != 0).sum(axes))
    else:
        result = (abs(x) ** ord).sum(axes) ** (1 / ord)
    return expand_dims(result, axes) if keepdims else result


@implements("scipy.spatial.cdist", evaluate=True)
def compute_distances(XA: Any, XB: Any, metric: str = "euclidean") -> Any:  # noqa: N803
    a, b = to_real(XA), to_real(XB)
    if a.ndim != 2 or b.ndim != 2 or a.shape[1] != b.shape[1]:
        raise TraceError("both arrays must be matrices with the same number of columns")
    if metric == "cosine":
        return 1 - a @ b.T / (compute_norm(a, axis=1)[:, None] * compute_norm(b, axis=1))
    if metric == "sqeuclidean":
        return ((a[:, None] - b) ** 2).sum(-1)
    if metric not in ("euclidean", "cityblock"):
        raise UnsupportedError("metric must be euclidean, sqeuclidean, cityblock or cosine")
    return compute_norm(a[:, None] - b, 1 if metric == "cityblock" else 2, axis=-1)


@implements("scipy.spatial.pdist", evaluate=True)
def compute_pairwise_distances(X: Any, metric: str = "euclidean") -> Any:  # noqa: N803
    return compute_distances(X, X, metric)[np.triu_indices(len(X), 1)]
