"""Matrix factorizations, over the last two axes.

Each factorization is one loop over columns. If the loop is unrolled, its index is an int, and
slices skip the finished part of the matrix. Otherwise they cover all of it, and masks apply.
"""

import functools
import math
import operator
from typing import Any, NamedTuple

import numpy as np

from .array import as_array
from .control import run_loop
from .creation import eye, full, make_iota, tril, triu, zeros_like
from .dispatch import implements
from .elementwise import to_real, where
from .errors import TraceError, UnsupportedError
from .joining import concatenate


class QRResult(NamedTuple):
    Q: Any
    R: Any


class SlogdetResult(NamedTuple):
    sign: Any
    logabsdet: Any


def to_square_matrices(a: Any) -> Any:
    a = to_real(a)
    if a.ndim < 2 or a.shape[-1] != a.shape[-2]:
        raise TraceError("the matrix must be square")
    return a


def split_at(index: Any) -> tuple[slice, slice, Any]:
    """Returns the slices before `index` and from it on, and its position in the latter."""
    if isinstance(index, int):
        return slice(index), slice(index, None), 0
    return slice(None), slice(None), index


def factor_cholesky(a: Any, tolerance: Any = None) -> Any:
    """Returns the lower factor, with NaN from the first pivot that is not positive.

    With a `tolerance`, a pivot within it of 0 gives a column of zeros instead.
    """
    size = a.shape[-1]

    def add_column(j: Any, factor: Any) -> Any:
        head, tail, position = split_at(j)
        column = a[..., tail, j]
        if not isinstance(j, int) or j > 0:
            column = column - (factor[..., tail, head] * factor[..., j, None, head]).sum(-1)
        pivot = column[..., position, None]
        scale = 1 / np.sqrt(where(pivot > 0, pivot, math.nan))
        if tolerance is not None:
            scale = where(abs(pivot) <= tolerance, 0, scale)
        column = column * scale
        factor[..., tail, j] = (
            column if isinstance(j, int) else where(make_iota(size) < j, 0, column)
        )
        return (factor,)

    return run_loop(size, add_column, zeros_like(a))[0]


@implements(np.linalg.cholesky, fold=True)
def compute_cholesky(a: Any, *, upper: bool = False) -> Any:
    a = to_square_matrices(a)
    return factor_cholesky(a.mT).mT.copy() if upper else factor_cholesky(a)


@implements("scipy.linalg.cholesky", fold=True)
def compute_scipy_cholesky(a: Any, lower: bool = False) -> Any:
    return compute_cholesky(a, upper=not lower)


def eliminate(matrix: Any) -> tuple[Any, Any]:
    """Applies Gauss-Jordan elimination with partial pivoting to [A | B].

    Returns inverse(A) B, and factors whose product is det(A).
    """
    size, width = matrix.shape[-2:]
    rows = make_iota(size)

    def eliminate_column(j: Any, matrix: Any, factors: Any) -> Any:
        position = split_at(j)[2]
        pivot_index = where(rows < j, -1, abs(matrix[..., position])).argmax(-1)
        is_pivot_row = (rows == pivot_index[..., None])[..., None]
        pivot_row = where(is_pivot_row, matrix, 0).sum(-2, keepdims=True)
        matrix = where(is_pivot_row, matrix[..., j, None, :], matrix)
        pivot = pivot_row[..., position, None]
        factors[..., j] = where(pivot_index == j, 1, -1) * pivot[..., 0, 0]
        pivot_row = pivot_row / where(pivot == 0, 1, pivot)
        matrix = where(
            rows[:, None] == j, pivot_row, matrix - matrix[..., position, None] * pivot_row
        )
        return matrix[..., 1:] if isinstance(j, int) else matrix, factors

    matrix, factors = run_loop(size, eliminate_column, matrix, zeros_like(matrix[..., 0]))
    return matrix[..., matrix.shape[-1] - (width - size) :], factors


@implements(np.linalg.solve, fold=True)
def solve(a: Any, b: Any) -> Any:
    a, b = to_square_matrices(a), to_real(b)
    columns = b[:, None] if b.ndim == 1 else b
    if columns.shape[-2:-1] != a.shape[-1:]:
        raise TraceError(f"b must have {a.shape[-1]} rows")
    batch_shape = np.broadcast_shapes(a.shape[:-2], columns.shape[:-2])
    parts = [full(batch_shape + part.shape[-2:], part) for part in (a, columns)]
    solution, factors = eliminate(concatenate(parts, -1))
    solution = where((factors == 0).any(-1)[..., None, None], math.nan, solution)
    return solution[..., 0] if b.ndim == 1 else solution


def mirror_triangle(a: Any, is_lower: bool) -> Any:
    """Returns the symmetric matrix that has the lower or the upper triangle of `a`."""
    lower = tril(a if is_lower else a.mT)
    return lower + tril(lower, -1).mT


@implements("scipy.linalg.solve", fold=True)
def solve_with_structure(a: Any, b: Any, *, assume_a: str | None = None) -> Any:
    if assume_a not in (None, "gen", "pos", "sym"):
        raise UnsupportedError("assume_a must be 'gen', 'pos' or 'sym'")
    is_symmetric = assume_a in ("pos", "sym")
    return solve(mirror_triangle(to_square_matrices(a), is_lower=False) if is_symmetric else a, b)


@implements("scipy.linalg.cho_factor", evaluate=True)
def factor_for_solving(a: Any, lower: bool = False) -> Any:
    return compute_scipy_cholesky(a, lower), lower


@implements("scipy.linalg.cho_solve", evaluate=True)
def solve_from_factor(c_and_lower: Any, b: Any) -> Any:
    factor, is_lower = c_and_lower
    lower = tril(to_square_matrices(factor) if is_lower else to_square_matrices(factor).mT)
    return solve(lower.mT, solve(lower, b))


@implements("scipy.linalg.solve_triangular", fold=True)
def solve_triangular(a: Any, b: Any, *, lower: bool = False) -> Any:
    return solve(tril(a) if lower else triu(a), b)


@implements(np.linalg.inv, "scipy.linalg.inv", fold=True)
def invert(a: Any) -> Any:
    return solve(a, eye(to_square_matrices(a).shape[-1]))


@implements(np.linalg.det, "scipy.linalg.det", fold=True)
def compute_determinant(a: Any) -> Any:
    return eliminate(to_square_matrices(a))[1].prod(-1)


@implements(np.linalg.slogdet, fold=True)
def compute_log_determinant(a: Any) -> Any:
    factors = eliminate(to_square_matrices(a))[1]
    return SlogdetResult(np.sign(factors).prod(-1), np.log(abs(factors)).sum(-1))


@implements(np.linalg.qr, fold=True)
def factor_qr(a: Any, mode: str = "reduced") -> Any:
    """Applies Householder reflections, with the signs that LAPACK chooses."""
    a = to_real(a)
    if a.ndim < 2 or mode not in ("reduced", "complete", "r"):
        raise UnsupportedError("a must be a matrix, and mode must be reduced, complete or r")
    row_count, rank = a.shape[-2], min(a.shape[-2:])
    rows = make_iota(row_count)

    def reflect(matrix: Any, vector: Any) -> Any:
        return matrix - vector[..., None] * (vector[..., None, :] @ matrix)

    def reduce_column(j: Any, matrix: Any, vectors: Any) -> Any:
        below, leading = where(rows > j, matrix[..., j], 0), matrix[..., j, j, None]
        below_square = (below**2).sum(-1, keepdims=True)
        norm = np.copysign(np.sqrt(below_square + leading**2), leading)
        vector = where(rows == j, leading + norm, below) / np.sqrt(norm * (leading + norm))
        vectors[..., j] = vector = where(below_square == 0, 0, vector)
        return reflect(matrix, vector), vectors

    def apply_reflection(k: Any, q: Any) -> Any:
        return (reflect(q, vectors[..., rank - 1 - k]),)

    r, vectors = run_loop(rank, reduce_column, a, zeros_like(a[..., :rank]))
    width = row_count if mode == "complete" else rank
    r = triu(r[..., :width, :])
    if mode == "r":
        return r
    identity = full((*a.shape[:-1], width), eye(row_count, width))
    return QRResult(run_loop(rank, apply_reflection, identity)[0], r)


@implements("scipy.linalg.qr", evaluate=True)
def factor_scipy_qr(a: Any, *, mode: str = "full") -> Any:
    if mode not in ("full", "economic"):
        raise UnsupportedError("mode must be full or economic")
    return tuple(factor_qr(a, "complete" if mode == "full" else "reduced"))


@implements(np.linalg.matrix_power, fold=True)
def raise_matrix(a: Any, n: int) -> Any:
    a, n = as_array(a), operator.index(n)
    size = to_square_matrices(a).shape[-1]
    if n < 0:
        return raise_matrix(invert(a), -n)
    if n <= 1:
        return a if n else full(a.shape, eye(size), a.dtype)
    root = raise_matrix(a @ a, n // 2)
    return root @ a if n % 2 else root


@implements(np.linalg.multi_dot, fold=True)
def multiply_chain(arrays: Any) -> Any:
    return functools.reduce(operator.matmul, map(as_array, arrays))
