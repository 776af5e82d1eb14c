"""Eigenvalues and singular values over the last two axes."""

import math
from typing import Any, NamedTuple

import numpy as np

from .control import run_loop
from .dispatch import DerivedArray, implements
from .elementwise import to_real, where
from .errors import TraceError, UnsupportedError
from .indexing import take_along_axis
from .jacobi import apply_fixed_sweeps, diagonalize, find_machine_epsilon, orthogonalize_columns
from .linear_algebra import factor_qr, mirror_triangle, to_square_matrices
from .sequences import argsort, sort
from .shapes import diagonal

# The spectral radius has a relative error of about 2**-SQUARING_COUNT.
SQUARING_COUNT = 40
TRACE_TOLERANCE = 1e-6  # allows for single precision


class EighResult(NamedTuple):
    eigenvalues: Any
    eigenvectors: Any


class SVDResult(NamedTuple):
    U: Any
    S: Any
    Vh: Any


def to_symmetric_matrices(a: Any, triangle: str) -> Any:
    if not isinstance(triangle, str):  # SciPy's second argument
        raise UnsupportedError("the generalized eigenproblem is not supported")
    return mirror_triangle(to_square_matrices(a), triangle.upper() == "L")


def reorder_columns(matrix: Any, order: Any) -> Any:
    return take_along_axis(matrix, order[..., None, :], -1)


@implements(np.linalg.eigvalsh, fold=True)
@implements("scipy.linalg.eigvalsh", evaluate=True)
def compute_eigenvalues(a: Any, UPLO: str = "L") -> Any:  # noqa: N803
    return sort(apply_fixed_sweeps(to_symmetric_matrices(a, UPLO)))


@implements(np.linalg.eigh, "scipy.linalg.eigh", evaluate=True)
def compute_eigenvectors(a: Any, UPLO: str = "L") -> Any:  # noqa: N803
    values, vectors = diagonalize(to_symmetric_matrices(a, UPLO))
    order = argsort(values)
    return EighResult(take_along_axis(values, order), reorder_columns(vectors, order))


def to_tall_matrices(a: Any) -> tuple[Any, bool]:
    """Returns `a`, transposed if it has more columns than rows, and whether it was transposed."""
    a = to_real(a)
    if a.ndim < 2:
        raise TraceError("the array must have at least 2 axes")
    return (a.mT, True) if a.shape[-2] < a.shape[-1] else (a, False)


@implements("scipy.linalg.svdvals", evaluate=True)
def compute_singular_values(a: Any) -> Any:
    return -sort(-orthogonalize_columns(to_tall_matrices(a)[0])[1])


if hasattr(np.linalg, "svdvals"):  # NumPy 2.0 and later
    implements(np.linalg.svdvals, evaluate=True)(compute_singular_values)


@implements(np.linalg.svd, "scipy.linalg.svd", evaluate=True)
def factor_svd(a: Any, full_matrices: bool = True, compute_uv: bool = True) -> Any:
    if not compute_uv:
        return compute_singular_values(a)
    tall, is_transposed = to_tall_matrices(a)
    columns, values, right = orthogonalize_columns(tall)
    order = argsort(-values)
    values, right = take_along_axis(values, order), reorder_columns(right, order)
    # QR replaces the columns of zeros with orthonormal ones.
    left, r = factor_qr(reorder_columns(columns, order), "complete" if full_matrices else "reduced")
    left[..., : tall.shape[-1]] *= where(diagonal(r, 0, -2, -1) < 0, -1, 1)[..., None, :]
    left, right = (right, left) if is_transposed else (left, right)
    return SVDResult(left, values, right.mT.copy())


def find_significant_values(values: Any, shape: tuple[int, ...], rtol: Any) -> Any:
    """Returns which singular values of a matrix of `shape` are more than rounding errors."""
    largest = values.max(-1, keepdims=True)
    epsilon = find_machine_epsilon(largest)
    rtol = max(shape[-2:]) * epsilon if rtol is None else to_real(rtol)[..., None]
    return ~(values <= np.maximum(rtol, epsilon) * largest)  # NaN must propagate


def invert_singular_values(a: Any, rtol: Any) -> tuple[Any, Any, Any]:
    """Returns the pseudo-inverse, the rank and the unsorted singular values."""
    tall, is_transposed = to_tall_matrices(a)
    columns, values, vectors = orthogonalize_columns(tall)
    is_significant = find_significant_values(values, tall.shape, rtol)
    inverse = (vectors * where(is_significant, 1 / values, 0)[..., None, :]) @ columns.mT
    return inverse.mT.copy() if is_transposed else inverse, is_significant.sum(-1), values


@implements(np.linalg.pinv, evaluate=True)
def compute_pseudoinverse(a: Any, rcond: Any = None, *, rtol: Any = None) -> Any:
    return invert_singular_values(a, rtol if rcond is None else rcond)[0]


@implements("scipy.linalg.pinv", evaluate=True)
def compute_scipy_pseudoinverse(a: Any, *, rtol: Any = None) -> Any:
    return compute_pseudoinverse(a, rtol)


@implements(np.linalg.lstsq, "scipy.linalg.lstsq", evaluate=True)
def solve_least_squares(a: Any, b: Any, rcond: Any = None) -> Any:
    a, b = to_real(a), to_real(b)
    if a.ndim != 2 or b.ndim not in (1, 2) or len(a) != len(b):
        raise TraceError("a must be a matrix, and b must have as many rows")
    inverse, rank, values = invert_singular_values(a, rcond)
    solution = inverse @ b
    residuals = ((a @ solution - b) ** 2).sum(0).reshape(-1)
    return solution, residuals if len(a) > a.shape[1] else residuals[:0], rank, -sort(-values)


@implements(np.polyfit, evaluate=True)
def fit_polynomial(x: Any, y: Any, deg: int) -> Any:
    powers = np.stack([to_real(x) ** k for k in range(deg, -1, -1)], axis=-1)
    scales = np.sqrt((powers**2).sum(0))
    return (solve_least_squares(powers / scales, y)[0].T / scales).T


@implements(np.linalg.matrix_rank, evaluate=True)
def compute_rank(A: Any, tol: Any = None, *, rtol: Any = None) -> Any:  # noqa: N803
    values = compute_singular_values(A)
    if tol is None:
        return find_significant_values(values, np.shape(A), rtol).sum(-1)
    return (values > to_real(tol)[..., None]).sum(-1)


@implements(np.linalg.cond, evaluate=True)
def compute_condition_number(x: Any) -> Any:
    values = compute_singular_values(x)
    return where(values.min(-1) == 0, math.inf, values.max(-1) / values.min(-1))


def compute_spectral_radius(a: Any) -> Any:
    """Applies Gelfand's formula, the limit of norm(A**k) ** (1 / k), with k a power of 2."""

    def square(index: Any, power: Any, log_radius: Any, weight: Any) -> Any:
        # Without this diagonal similarity, the diagonal of a triangular power can underflow.
        row_sums, column_sums = abs(power).sum(1), abs(power).sum(0)
        is_coupled = np.minimum(row_sums, column_sums) > 0
        scales = where(is_coupled, np.sqrt(row_sums) / np.sqrt(column_sums), 1)
        power = power / scales[:, None] * scales
        norm = abs(power).max()
        power = power / where(norm == 0, 1, norm)
        return power @ power, log_radius + weight * np.log(norm), weight / 2

    radius = np.exp(run_loop(SQUARING_COUNT + 1, square, a, 0.0, 1.0)[1])
    # The radius is at least the mean eigenvalue, unless a large Jordan block has underflowed.
    has_underflowed = abs(a.trace()) / len(a) > 2 * radius + TRACE_TOLERANCE * abs(a).max()
    return where(has_underflowed, math.nan, radius)


class Spectrum(DerivedArray):
    """The eigenvalues of a general matrix, or their moduli, of which only the largest is known."""

    def __init__(self, matrix: Any, is_modulus: bool = False) -> None:
        self._matrix, self._is_modulus = matrix, is_modulus
        self.shape = matrix.shape[:-1]

    def describe_limits(self) -> str:
        return (
            "eig and eigvals of a matrix that differs between trials support only the spectral "
            "radius, np.max(np.abs(eigenvalues)). For a symmetric matrix, use np.linalg.eigh."
        )

    __getattr__ = DerivedArray.reject

    def __abs__(self) -> "Spectrum":
        return Spectrum(self._matrix, is_modulus=True)

    def max(self, *args: Any, **kwargs: Any) -> Any:
        if args or kwargs or not self._is_modulus or self._matrix.ndim != 2:
            self.reject()
        return compute_spectral_radius(self._matrix)

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *args: Any, **kwargs: Any) -> Any:
        return abs(self) if ufunc is np.absolute and not kwargs else self.reject()

    def __array_function__(self, function: Any, types: Any, args: Any, kwargs: Any) -> Any:
        return self.max(*args[1:], **kwargs) if function in (np.max, np.amax) else self.reject()


@implements(np.linalg.eigvals, "scipy.linalg.eigvals", evaluate=True)
def make_spectrum(a: Any) -> Any:
    return Spectrum(to_square_matrices(a))


@implements(np.linalg.eig, "scipy.linalg.eig", evaluate=True)
def make_eigensystem(a: Any) -> Any:
    # Every use of a spectrum with two axes is rejected, as those of the eigenvectors must be.
    return EighResult(make_spectrum(a), make_spectrum(to_real(a)[None]))
