
import numpy as np

parameters = {"drift": 0.5, "noise": 1.0, "size": 3, "weights": np.array([1.0, 2.0])}
experiment = {"steps": 20, "record_every": 10, "trials": 300}

def init(state, p, rng):
    state.x = np.zeros(p.size)
    state.total = 0.0

def step(state, p, rng, t):
    increment = p.drift + p.noise * rng.normal(size=p.size)
    state.x += increment
    state.total += np.sum(p.weights) + p.size
    return {"increment": increment[0]}

def record(state, p):
    return {"x": state.x, "total": state.total}

def theory(p, steps):
    return {
        "x": np.outer(p.drift * steps, np.ones(p.size)),
        "total": (np.sum(p.weights) + p.size) * steps,
    }
