"""Jacobi's method for the eigenvalues and singular values of matrices in the last two axes."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from .array import as_array
from .control import run_loop, when
from .creation import eye, full
from .elementwise import where
from .errors import TraceError
from .shapes import diagonal

MAX_MATRIX_SIZE = 512
MAX_SWEEP_COUNT = 64  # a graded matrix of the largest size takes about 40
EXTRA_SWEEP_COUNT = 8  # the fixed count is this plus about log2(size)
ROUNDING_TOLERANCE = 16  # in units of the machine epsilon

# Maps a matrix, indices p and q, and the machine epsilon to three values for a symmetric 2 x 2
# block: its off-diagonal element, half the difference of its diagonal, and the former's tolerance.
BlockReader = Callable[[Any, Any, Any, Any], tuple[Any, Any, Any]]


def find_machine_epsilon(value: Any) -> Any:
    """Returns the epsilon of the run's precision, given a per-trial `value` that is not 0.

    Both precisions share one IR, and in single precision the factor below rounds to 1.
    """
    return where(value * (1 + 2.0**-40) == value, 2.0**-23, 2.0**-52)


def compute_rotation(coupling: Any, gap: Any) -> tuple[Any, Any]:
    """Returns the cosine and the tangent of the smaller angle that diagonalizes a block."""
    tangent = coupling / (gap + np.copysign(np.hypot(gap, coupling), gap))
    tangent = where(coupling == 0, 0, tangent)
    return 1 / np.sqrt(1 + tangent**2), tangent


def read_block(matrix: Any, p: Any, q: Any) -> tuple[Any, Any]:
    return matrix[..., p, q, None], (matrix[..., q, q, None] - matrix[..., p, p, None]) / 2


def apply_fixed_sweeps(symmetric: Any) -> Any:
    """Returns the unsorted eigenvalues. Checkpoints of earlier releases depend on this IR.

    It is too inaccurate for eigenvectors, whose error is about the square root of the eigenvalues'.
    """
    size = symmetric.shape[-1]

    def rotate(k: Any, matrix: Any) -> Any:
        # Each row is paired with those up to size // 2 after it, which covers all pairs.
        p = k % size
        q = (p + 1 + k // size % (size // 2)) % size
        cosine, tangent = compute_rotation(*read_block(matrix, p, q))
        for view in (matrix.mT, matrix):
            first, second = view[..., p, :].copy(), view[..., q, :].copy()
            view[..., p, :] = cosine * (first - tangent * second)
            view[..., q, :] = cosine * (second + tangent * first)
        return (matrix,)

    rotation_count = (size.bit_length() + EXTRA_SWEEP_COUNT) * size * (size // 2)
    return diagonal(run_loop(rotation_count, rotate, symmetric)[0], 0, -2, -1)


def rotate_until_converged(a: Any, read: BlockReader, is_two_sided: bool) -> tuple[Any, Any, Any]:
    """Rotates pairs of rows, and columns if `is_two_sided`, until every block is diagonal.

    Returns the rotated a / scale, the product of the rotations, and scale, which is the largest
    magnitude in `a`. The results are NaN if the sweeps do not converge.
    """
    size = a.shape[-2]
    if size > MAX_MATRIX_SIZE:
        raise TraceError(f"both sides of the matrix exceed the limit of {MAX_MATRIX_SIZE}")
    pairs = [as_array(indices) for indices in np.triu_indices(size, 1)]

    def sweep(index: Any, matrix: Any, vectors: Any, is_active: Any) -> Any:
        def rotate_all_pairs() -> None:
            nonlocal matrix, vectors, is_active
            epsilon = find_machine_epsilon(abs(matrix).max())

            def rotate(k: Any, matrix: Any, vectors: Any, is_active: Any) -> Any:
                p, q = pairs[0][k], pairs[1][k]
                coupling, gap, tolerance = read(matrix, p, q, epsilon)
                is_active = is_active | (abs(coupling) > tolerance).any()
                cosine, tangent = compute_rotation(coupling, gap)
                # A further quarter turn puts the larger value first. For graded or repeated values,
                # that divides the number of sweeps by up to 8.
                c = where(gap > 0, cosine * tangent, cosine)
                s = where(gap > 0, cosine, -cosine * tangent)
                for view in (matrix.mT, matrix, vectors) if is_two_sided else (matrix, vectors):
                    first, second = view[..., p, :].copy(), view[..., q, :].copy()
                    view[..., p, :] = c * first + s * second
                    view[..., q, :] = c * second - s * first
                return matrix, vectors, is_active

            matrix, vectors, is_active = run_loop(len(pairs[0]), rotate, matrix, vectors, False)

        when(is_active, rotate_all_pairs)
        return matrix, vectors, is_active

    scale = abs(a).max((-2, -1))[..., None]
    scaled = a / where(scale == 0, 1, scale)[..., None]
    identity = full((*a.shape[:-2], size, size), eye(size))
    matrix, vectors, is_active = run_loop(MAX_SWEEP_COUNT, sweep, scaled, identity, True)
    is_invalid = (is_active | ~np.isfinite(scale))[..., None]
    return where(is_invalid, math.nan, matrix), where(is_invalid, math.nan, vectors), scale


def diagonalize(symmetric: Any) -> tuple[Any, Any]:
    """Returns the unsorted eigenvalues, and the eigenvectors as columns."""

    def read(matrix: Any, p: Any, q: Any, epsilon: Any) -> tuple[Any, Any, Any]:
        # No eigenvalue of the scaled matrix exceeds its size.
        return *read_block(matrix, p, q), (ROUNDING_TOLERANCE + matrix.shape[-1]) * epsilon

    matrix, vectors, scale = rotate_until_converged(symmetric, read, is_two_sided=True)
    return diagonal(matrix, 0, -2, -1) * scale, vectors.mT


def orthogonalize_columns(tall: Any) -> tuple[Any, Any, Any]:
    """Returns U, S and V of the decomposition U S Vᵀ, unsorted (Hestenes, 1958).

    U has a column of zeros for each singular value below the rounding errors.
    """

    def read(matrix: Any, p: Any, q: Any, epsilon: Any) -> tuple[Any, Any, Any]:
        first, second = matrix[..., p, :], matrix[..., q, :]
        products = first * second, first * first, second * second
        coupling, a, b = (product.sum(-1, keepdims=True) for product in products)
        tolerance = (ROUNDING_TOLERANCE + matrix.shape[-1]) * epsilon * np.sqrt(a * b)
        return coupling, (b - a) / 2, where(np.minimum(a, b) > epsilon**2, tolerance, math.inf)

    rows, vectors, scale = rotate_until_converged(tall.mT, read, is_two_sided=False)
    norms = np.sqrt((rows**2).sum(-1))
    factors = where(norms <= find_machine_epsilon(norms.max()), 0, 1 / norms)
    return (rows * factors[..., None]).mT, norms * scale, vectors.mT
