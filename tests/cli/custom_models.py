"""The source of the custom models that several test files run."""

from pathlib import Path

# x has the mean drift * t and the variance noise² * t, and `total` is the same in every trial.
RANDOM_WALK = """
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
"""

# Records one expression of the parameters `p`.
CONSTANT = """
import numpy as np

parameters = {parameters}

def init(state, p, rng):
    state.x = 0.0

def step(state, p, rng, t):
    pass

def record(state, p):
    return {{"value": {expression}}}
"""


def write_model(text=RANDOM_WALK, name="model.py"):
    path = Path(name)
    path.parent.mkdir(exist_ok=True)
    path.write_text(text)
    return path


def write_constant_model(parameters, expression):
    return write_model(CONSTANT.format(parameters=parameters, expression=expression))


def get_final_means(results, metric):
    """Maps each variant's name to the mean of `metric` at its last record."""
    return {row["variant"]: float(row["mean"]) for row in results.curves if row["metric"] == metric}
