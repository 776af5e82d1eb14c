"""A bootstrap filter for stochastic volatility, with systematic resampling when it degenerates."""

from math import sqrt

import numpy as np

from learnsim import when

parameters = {"particles": 70, "phi": 0.9, "sigma": 0.5, "threshold": 0.7}


def init(state, p, rng):
    deviation = p.sigma / sqrt(1 - p.phi**2)
    state.x = rng.normal(0, deviation)
    state.particles = rng.normal(scale=deviation, size=p.particles)
    state.weights = np.full(p.particles, 1 / p.particles)


def step(state, p, rng, t):
    state.x = p.phi * state.x + p.sigma * rng.normal()
    y = np.exp(state.x / 2) * rng.normal()
    particles = rng.normal(p.phi * state.particles, p.sigma)
    state.weights *= np.exp(-0.5 * (y**2 * np.exp(-particles) + particles))
    state.weights /= state.weights.sum()
    effective_size = 1 / np.sum(np.square(state.weights))

    def resample():
        nonlocal particles
        positions = (rng.random() + np.arange(p.particles)) / p.particles
        particles = particles[np.searchsorted(np.cumsum(state.weights), positions)]
        state.weights.fill(1 / p.particles)

    when(effective_size < p.threshold * p.particles, resample)
    state.particles = particles
    return {"effective_size": effective_size}


def record(state, p):
    estimate = np.average(state.particles, weights=state.weights)
    return {"error": (estimate - state.x) ** 2, "median": np.median(state.particles)}
