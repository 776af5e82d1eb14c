"""Fourier transforms, recursive filters, and convolutions over several axes."""

import functools
import importlib
from collections.abc import Callable
from typing import Any

import numpy as np

from .array import as_array
from .complex_array import ComplexArray, get_parts, is_complex
from .contraction import tensordot
from .dispatch import concretize_argument, implements
from .elementwise import to_real
from .errors import TraceError, UnsupportedError
from .joining import pad
from .node import REAL
from .shapes import flip, move_axis, normalize_axis, view_windows

MAX_OPERATOR_SIZE = 2048
# The mode of np.pad for each boundary condition of scipy.ndimage and of scipy.signal.convolve2d.
PAD_MODES = {"constant": "constant", "mirror": "reflect", "nearest": "edge", "wrap": "wrap"}
PAD_MODES |= {"reflect": "symmetric", "fill": "constant", "symm": "symmetric"}


def apply_linear_operator(function: Callable[[Any], Any], x: Any, axis: int) -> Any:
    """Applies `function`, which is linear over the reals along its first axis, as a matrix."""
    real, imag = get_parts(x)
    axis = normalize_axis(axis, real.ndim)
    if real.shape[axis] > MAX_OPERATOR_SIZE:
        raise TraceError(f"axis {axis} has more than {MAX_OPERATOR_SIZE} elements")

    def multiply(matrix: Any, part: Any) -> Any:
        if np.iscomplexobj(matrix):
            return ComplexArray(multiply(matrix.real, part), multiply(matrix.imag, part))
        return move_axis(tensordot(matrix, part, (1, axis)), 0, axis).copy()

    identity = np.eye(real.shape[axis])
    result = multiply(function(identity), real)
    return result + multiply(function(1j * identity), imag) if is_complex(x) else result


def transform(name: str, a: Any, n: Any = None, axis: int = -1, norm: Any = None) -> Any:
    if (n := concretize_argument(n)) is not None and n > MAX_OPERATOR_SIZE:
        raise TraceError(f"n is {n}, and the limit is {MAX_OPERATOR_SIZE}")
    function = functools.partial(getattr(np.fft, name), n=n, axis=0, norm=norm)
    return apply_linear_operator(function, a, axis)


def transform_two_axes(name: str, a: Any, *, norm: Any = None) -> Any:
    return transform(name, transform(name, a, norm=norm), axis=-2, norm=norm)


for _name in ("fft", "ifft", "rfft", "irfft"):
    implements(f"numpy.fft.{_name}", evaluate=True)(functools.partial(transform, _name))
for _name in ("fft", "ifft"):
    implements(f"numpy.fft.{_name}2", evaluate=True)(functools.partial(transform_two_axes, _name))


@implements("scipy.signal.lfilter", evaluate=True)
def apply_recursive_filter(b: Any, a: Any, x: Any, axis: int = -1) -> Any:
    lfilter = importlib.import_module("scipy.signal").lfilter
    return apply_linear_operator(
        functools.partial(lfilter, *concretize_argument((b, a)), axis=0), x, axis
    )


@implements("scipy.ndimage.gaussian_filter1d", evaluate=True)
def smooth_axis(input: Any, sigma: Any, axis: int = -1, *, mode: str = "reflect") -> Any:
    if as_array(input).type != REAL:
        raise UnsupportedError("the input must hold floats")
    smooth = importlib.import_module("scipy.ndimage").gaussian_filter1d
    options = {"sigma": concretize_argument(sigma), "axis": 0, "mode": mode}
    return apply_linear_operator(functools.partial(smooth, **options), input, axis)


@implements(np.gradient, evaluate=True)
def compute_gradient(f: Any, spacing: Any = 1.0, *, axis: int | None = None) -> Any:
    f, spacing = to_real(f), to_real(spacing)
    if spacing.ndim:
        raise UnsupportedError("the spacing must be a scalar")
    if axis is None and f.ndim > 1:
        return tuple(compute_gradient(f, spacing, axis=k) for k in range(f.ndim))
    rows = move_axis(f, axis or 0, 0)
    parts = [rows[1:2] - rows[:1], (rows[2:] - rows[:-2]) / 2, rows[-1:] - rows[-2:-1]]
    return move_axis(np.concatenate(parts), 0, axis or 0) / spacing


def correlate_padded(x: Any, kernel: Any, widths: Any, boundary: str, fill_value: Any) -> Any:
    if x.ndim != kernel.ndim or boundary not in PAD_MODES:
        raise UnsupportedError(
            "the arrays must have the same number of axes, and the boundary must be one of "
            + ", ".join(PAD_MODES)
        )
    padded = pad(x, widths, PAD_MODES[boundary], constant_values=fill_value)
    return tensordot(view_windows(padded, kernel.shape), kernel, kernel.ndim)


def center_kernel(kernel: Any, is_even_shifted: bool) -> list[tuple[int, ...]]:
    """Returns the padding that keeps the shape. The center of an even kernel is a convention."""
    return [(n // 2, (n - 1) // 2)[:: -1 if is_even_shifted else 1] for n in kernel.shape]


def filter_signal(
    is_flipped: bool,
    in1: Any,
    in2: Any,
    mode: str = "full",
    boundary: str = "fill",
    fillvalue: Any = 0,
) -> Any:
    x, kernel = as_array(in1), flip(in2) if is_flipped else as_array(in2)
    same_widths = center_kernel(kernel, not is_flipped)
    widths = {"full": [(n - 1, n - 1) for n in kernel.shape], "same": same_widths, "valid": 0}
    if mode not in widths:
        raise TraceError("mode must be full, same or valid")
    x = x.astype(np.result_type(x.dtype, kernel.dtype))
    return correlate_padded(x, kernel, widths[mode], boundary, fillvalue)


def filter_image(
    is_flipped: bool, input: Any, weights: Any, *, mode: str = "reflect", cval: Any = 0.0
) -> Any:
    x, kernel = as_array(input), to_real(flip(weights) if is_flipped else weights)
    widths = center_kernel(kernel, is_flipped)
    return correlate_padded(to_real(x), kernel, widths, mode, cval).astype(x.dtype)


for _name in ("convolve", "correlate"):
    for _key, _filter in ((f"signal.{_name}2d", filter_signal), (f"ndimage.{_name}", filter_image)):
        implements(f"scipy.{_key}", evaluate=True)(functools.partial(_filter, _name == "convolve"))
