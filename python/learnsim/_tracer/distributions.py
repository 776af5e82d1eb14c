"""The distributions of scipy.stats."""

import functools
import inspect
import math
from collections.abc import Callable
from typing import Any

import numpy as np

from . import dispatch
from .dispatch import IMPLEMENTATIONS, implements
from .elementwise import compute_log_gamma, to_real, where
from .errors import TraceError, UnsupportedError
from .generator import TracedGenerator
from .linear_algebra import factor_cholesky, solve
from .special_functions import (
    compute_log_beta,
    compute_normal_cdf,
    compute_normal_log_cdf,
    compute_normal_log_pdf,
    compute_normal_quantile,
)

multiply_by_log = IMPLEMENTATIONS["xlogy"]


def restrict(is_supported: Any, is_valid: Any, log_density: Any) -> Any:
    """Returns -inf outside the support, and NaN where a shape parameter is invalid."""
    return where(is_valid, where(is_supported, log_density, -math.inf), math.nan)


def is_count(k: Any) -> Any:
    return (k >= 0) & (k == np.floor(k))


def compute_binomial_log_pmf(k: Any, n: Any, p: Any) -> Any:
    log_coefficient = -np.log1p(n) - compute_log_beta(k + 1, n - k + 1)
    value = log_coefficient + multiply_by_log(k, p) + multiply_by_log(n - k, 1 - p)
    return restrict(is_count(k) & (k <= n), is_count(n) & (p >= 0) & (p <= 1), value)


# Functions of the standardized value, and of the shape parameters by SciPy's names.
LOG_DENSITIES: dict[str, Callable[..., Any]] = {
    "beta": lambda z, a, b: restrict(
        (z >= 0) & (z <= 1),
        (a > 0) & (b > 0),
        multiply_by_log(a - 1, z) + multiply_by_log(b - 1, 1 - z) - compute_log_beta(a, b),
    ),
    "expon": lambda z: restrict(z >= 0, True, -z),
    "gamma": lambda z, a: restrict(
        z >= 0, a > 0, multiply_by_log(a - 1, z) - z - compute_log_gamma(a)
    ),
    "norm": compute_normal_log_pdf,
    "t": lambda z, df: (
        -(df + 1) / 2 * np.log1p(z * z / df)
        - np.log(df) / 2
        - compute_log_beta(df / 2, to_real(0.5))
    ),
}
LOG_PROBABILITIES: dict[str, Callable[..., Any]] = {
    "bernoulli": lambda k, p: restrict(
        (k == 0) | (k == 1), (p >= 0) & (p <= 1), np.log(where(k == 1, p, 1 - p))
    ),
    "binom": compute_binomial_log_pmf,
    "poisson": lambda k, mu: restrict(
        is_count(k), mu >= 0, multiply_by_log(k, mu) - mu - compute_log_gamma(k + 1)
    ),
}
# The distribution functions of scipy.stats.norm, for a standardized value.
NORMAL_METHODS: dict[str, Callable[..., Any]] = {
    "cdf": compute_normal_cdf,
    "logcdf": compute_normal_log_cdf,
    "sf": lambda z: compute_normal_cdf(-z),
}


def standardize(x: Any, loc: Any, scale: Any) -> Any:
    return (to_real(x) - loc) / where(to_real(scale) > 0, scale, math.nan)


def apply_normal_method(method: Any, x: Any, loc: Any = 0.0, scale: Any = 1.0) -> Any:
    return method(standardize(x, loc, scale))


def compute_log_density(formula: Any, x: Any, /, *args: Any, **kwargs: Any) -> Any:
    """Takes the shape parameters of `formula`, then loc and scale, by position or by name."""
    names = [*list(inspect.signature(formula).parameters)[1:], "loc", "scale"]
    values = {"loc": 0.0, "scale": 1.0} | dict(zip(names, args, strict=False)) | kwargs
    if len(args) > len(names) or values.keys() != set(names):
        raise UnsupportedError(f"the arguments must be the value and {', '.join(names)}")
    *shape_parameters, loc, scale = (to_real(values[name]) for name in names)
    z = standardize(x, loc, scale)
    return where(z != z, z, formula(z, *shape_parameters) - np.log(scale))


def exponentiate(function: Any, *args: Any, **kwargs: Any) -> Any:
    return np.exp(function(*args, **kwargs))


for _name, _formula in NORMAL_METHODS.items():
    implements(f"scipy.stats.norm.{_name}")(functools.partial(apply_normal_method, _formula))
for _method, _formulas in (("pdf", LOG_DENSITIES), ("pmf", LOG_PROBABILITIES)):
    for _name, _formula in _formulas.items():
        _logarithm = functools.partial(compute_log_density, _formula)
        implements(f"scipy.stats.{_name}.log{_method}")(_logarithm)
        implements(f"scipy.stats.{_name}.{_method}")(functools.partial(exponentiate, _logarithm))


@implements("scipy.stats.norm.ppf")
def compute_scaled_quantile(q: Any, loc: Any = 0.0, scale: Any = 1.0) -> Any:
    return compute_normal_quantile(to_real(q)) * where(to_real(scale) > 0, scale, math.nan) + loc


@implements("scipy.stats.multivariate_normal.logpdf")
def compute_multivariate_log_pdf(x: Any, mean: Any, cov: Any = 1.0) -> Any:
    x, mean, cov = to_real(x), to_real(mean).ravel(), to_real(cov)
    x = x[..., None] if mean.size == 1 and x.ndim < 2 else x
    if cov.ndim < 2:
        cov = np.diag(np.broadcast_to(cov, mean.shape))
    factor = factor_cholesky(cov)
    z = solve(factor, (x - mean).reshape(-1, mean.size).T)
    result = (compute_normal_log_pdf(z) - np.log(factor.diagonal())[:, None]).sum(0)
    return result.reshape(x.shape[:-1]).squeeze()[()]


implements("scipy.stats.multivariate_normal.pdf")(
    functools.partial(exponentiate, compute_multivariate_log_pdf)
)


@implements("scipy.stats.entropy", evaluate=True)
def compute_entropy(pk: Any, qk: Any = None, base: Any = None, axis: Any = 0) -> Any:
    arrays = [to_real(x) for x in (pk, qk) if x is not None]
    shape = np.broadcast_shapes(*(x.shape for x in arrays))
    arrays = [x / np.broadcast_to(x, shape).sum(axis, keepdims=True) for x in arrays]
    result = IMPLEMENTATIONS["entr" if qk is None else "rel_entr"](*arrays).sum(axis)
    return result if base is None else result / np.log(base)


def is_distribution(value: Any) -> bool:
    return str(type(value).__module__).startswith("scipy.stats") and hasattr(value, "rvs")


class DistributionProxy:
    """A distribution such as scipy.stats.norm, and the parameters that it is frozen with."""

    def __init__(self, distribution: Any, /, *args: Any, **kwargs: Any) -> None:
        self._distribution, self._args, self._kwargs = distribution, args, kwargs
        class_name = type(getattr(distribution, "dist", distribution)).__name__
        self._name = f"scipy.stats.{class_name.rpartition('_')[0]}"  # without _gen or _frozen
        if hasattr(distribution, "dist"):
            self._args, self._kwargs = distribution.args, distribution.kwds
        elif class_name == "multivariate_normal_frozen":
            self._args = distribution.mean, distribution.cov

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        if dispatch.are_static(*args, *kwargs.values()):
            return DistributionProxy(self._distribution(*args, **kwargs))
        return DistributionProxy(self._distribution, *args, **kwargs)

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        value = getattr(self._distribution, name)
        is_method = callable(value) and not is_distribution(value)
        return functools.partial(self._call_method, name) if is_method else value

    def _call_method(self, name: str, /, *args: Any, **kwargs: Any) -> Any:
        if name == "rvs":
            source = kwargs.get("random_state", self._distribution.random_state)
            is_global = source is None or source is np.random.random.__self__  # type: ignore[attr-defined]
            if is_global or isinstance(source, TracedGenerator):
                raise TraceError(f"{self._name}.rvs is not supported. Use the methods of rng.")
        if dispatch.are_static(*args, *self._args, *(kwargs | self._kwargs).values()):
            return getattr(self._distribution, name)(*args, **kwargs)
        implementation = IMPLEMENTATIONS.get(f"{self._name}.{name}")
        try:
            return dispatch.call_implementation(
                implementation, (*args, *self._args), kwargs | self._kwargs
            )
        except UnsupportedError as error:
            raise TraceError(f"{self._name}.{name}: {error}") from None
