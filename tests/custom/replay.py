"""A plain NumPy `rng` that reproduces the engine's draws.

It follows docs/compiler.md and kernels/random/stream.h, and shares only the naming of streams
(independent random sequences) with the tracer, which converts a model to the compiler's IR.
"""

import math
import sys

import numpy as np

WORD_MASK = 0xFFFFFFFF


def compute_philox(counter, key):
    """Philox4x32-10 of Salmon et al. (2011), for four arrays of counter words."""
    a, b, c, d = (word.astype(np.uint64) for word in np.broadcast_arrays(*counter))
    mask, shift = np.uint64(WORD_MASK), np.uint64(32)
    for round_index in range(10):
        key_0 = np.uint64((key[0] + 0x9E3779B9 * round_index) & WORD_MASK)
        key_1 = np.uint64((key[1] + 0xBB67AE85 * round_index) & WORD_MASK)
        first, second = a * np.uint64(0xD2511F53), c * np.uint64(0xCD9E8D57)
        a, b, c, d = (
            (second >> shift) ^ b ^ key_0,
            second & mask,
            (first >> shift) ^ d ^ key_1,
            first & mask,
        )
    return np.stack([a, b, c, d], axis=-1).astype(np.int64)


def convert_to_normals(words):
    a, b = words.astype(np.uint32).view(np.int32).reshape(-1, 2).T
    u, angle = (a + 0.5) / 2**31, math.pi / 2 * b / 2**31
    radius = np.sign(u) * np.sqrt(-2 * np.log(abs(u)))
    return np.column_stack([radius * np.cos(angle), radius * np.sin(angle)]).ravel()


def get_shape(size, *parameters):
    return np.broadcast_shapes(*map(np.shape, parameters)) if size is None else np.empty(size).shape


class ReplayGenerator:
    """The `rng` of one call of init or step."""

    def __init__(self, streams, seed, trial, step):
        self.streams, self.seed, self.trial, self.step = streams, seed, trial, step

    def draw(self, distribution, shape):
        frame = sys._getframe()
        while frame.f_back.f_globals is globals():
            frame = frame.f_back
        stream = self.streams.allocate_stream(frame)
        count = math.prod(shape)
        step, position = divmod(self.step, 4 // count) if count in (1, 2) else (self.step, 0)
        counter = np.arange(-(-count // 4)), self.trial, stream, step
        numbers = compute_philox(counter, (self.seed & WORD_MASK, self.seed >> 32)).ravel()
        if distribution != "bits":
            numbers = (
                convert_to_normals(numbers) if distribution == "normal" else (numbers + 0.5) / 2**32
            )
        return numbers[position * count :][:count].reshape(shape)[()]

    def normal(self, loc=0.0, scale=1.0, size=None):
        return loc + scale * self.draw("normal", get_shape(size, loc, scale))

    def standard_normal(self, size=None):
        return self.normal(size=size)

    def multivariate_normal(self, mean, cov, size=None):
        normals = self.draw("normal", (*get_shape(size), len(mean)))
        return mean + normals @ np.linalg.cholesky(cov).T

    def uniform(self, low=0.0, high=1.0, size=None):
        return low + (high - low) * self.draw("uniform", get_shape(size, low, high))

    def random(self, size=None):
        return self.uniform(size=size)

    def exponential(self, scale=1.0, size=None):
        return -scale * np.log(self.random(get_shape(size, scale)))

    def integers(self, low, high=None, size=None):
        low, high = (0, low) if high is None else (low, high)
        shape = get_shape(size, low, high)
        words = [np.asarray(self.draw("bits", shape)).astype(object) for _ in range(2)]
        offset = (words[0] * 2**32 + words[1]) * np.asarray(high - low).astype(object) // 2**64
        return low + np.asarray(offset, np.int64)[()]

    def binomial(self, n, p, size=None):
        return np.sum(self.random((*get_shape(size, p), n)) < np.expand_dims(p, -1), axis=-1)

    def poisson(self, lam, size=None):
        assert np.all(lam < 10)
        k = np.arange(50)
        log_factorials = np.array([math.lgamma(value + 1) for value in k])
        mean = np.expand_dims(lam, -1)
        distribution = np.cumsum(mean**k * np.exp(-mean - log_factorials), axis=-1)
        return np.sum(distribution < np.expand_dims(self.random(get_shape(size, lam)), -1), axis=-1)

    def gamma(self, shape, scale=1.0, size=None):
        size = get_shape(size, shape, scale)
        first = [np.expand_dims(self.draw(name, size), -1) for name in ("normal", "uniform")]
        retries = [self.draw(name, (*size, 11)) for name in ("normal", "uniform")]
        normals, uniforms = np.concatenate([first, retries], axis=-1)
        factors, values = np.asarray(self.random(size)), np.empty(size)
        for index, a in np.ndenumerate(np.broadcast_to(shape, size)):
            d = a + (a < 1) - 1 / 3
            for z, u in zip(normals[index], uniforms[index], strict=True):
                v = (1 + z / math.sqrt(9 * d)) ** 3
                if v > 0 and math.log(u) < z * z / 2 + d - d * v + d * math.log(v):
                    break
            values[index] = d * v * (factors[index] ** (1 / a) if a < 1 else 1)
        return scale * values[()]

    def chisquare(self, df, size=None):
        return self.gamma(df / 2, 2.0, size)

    def beta(self, a, b, size=None):
        first, second = (self.gamma(shape, size=get_shape(size, a, b)) for shape in (a, b))
        return first / (first + second)

    def choice(self, a, size=None, replace=True, p=None):
        items = np.asarray(a) if np.ndim(a) else np.arange(a)
        if p is not None:
            assert replace
            return items[np.searchsorted(np.cumsum(p)[:-1], self.random(size), side="right")]
        if replace:
            return items[self.integers(len(items), size=size)]
        order = list(range(len(items)))
        for i, j in enumerate(self.integers(np.arange(size), len(items))):
            order[i], order[j] = order[j], order[i]
        return items[order[:size]]

    def permutation(self, x):
        return self.choice(x, len(x) if np.ndim(x) else x, replace=False)
