"""An evolution strategy with covariance adaptation, on Rosenbrock's valley."""

import numpy as np

parameters = {"dimension": 10, "population": 17, "elite_fraction": 0.3, "rate": 0.2}


def compute_rosenbrock(x):
    return np.sum(100 * (x[..., 1:] - x[..., :-1] ** 2) ** 2 + (1 - x[..., :-1]) ** 2, axis=-1)


def init(state, p, rng):
    state.mean = rng.uniform(-1, 1, size=p.dimension)
    state.covariance = 0.1 * np.eye(p.dimension)
    state.best = 1e30


def step(state, p, rng, t):
    elite_count = int(p.elite_fraction * p.population)
    weights = np.log(elite_count + 0.5) - np.log(np.arange(1, elite_count + 1))
    weights /= sum(weights)
    noise = rng.normal(size=(p.population, p.dimension)) @ np.linalg.cholesky(state.covariance).T
    costs = compute_rosenbrock(state.mean + noise)
    elite = noise[np.argsort(costs)[:elite_count]]
    state.mean = state.mean + weights @ elite
    state.covariance *= 1 - p.rate
    state.covariance += p.rate * np.einsum("k,ki,kj->ij", weights, elite, elite)
    state.best = min(state.best, costs.min())
    return {"best": state.best}


def record(state, p):
    return {"cost": compute_rosenbrock(state.mean), "spread": np.diag(state.covariance) ** 0.5}
