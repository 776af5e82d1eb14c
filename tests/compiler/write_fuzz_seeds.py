"""Writes the IR of several models into the directory given as the argument."""

import sys
from pathlib import Path

import numpy as np

ROOT = Path(__file__).resolve().parents[2]
sys.path.insert(0, str(ROOT / "python/learnsim"))

from _tracer import Model, Tracer, load_model, when  # noqa: E402


def init(state, p, rng):
    state.matrix = rng.uniform(size=(9, 9))
    state.counts = np.zeros(9, int)
    state.flag = np.False_


def step(state, p, rng, t):
    """Uses the ops that the benchmark's models lack."""

    def reset():
        state.matrix = np.linalg.cholesky(state.matrix @ state.matrix.T + np.eye(9))

    when(t % 7 == 0, reset)
    indices = rng.integers(9, size=3)
    state.counts[indices] += t // 2
    state.matrix[1:, ::2] = state.matrix[:-1, ::-2] * p.scale
    state.flag = ~state.flag & (state.counts.max() > 3)
    return {"chosen": np.sum(np.where(state.flag, state.matrix[indices, 0], p.table[indices]))}


def record(state, p):
    return {"products": np.prod(state.matrix, axis=0), "both": np.stack([state.counts] * 2)}


models = {path.stem: load_model(path) for path in ROOT.glob("bench/custom/models/*.py")}
models["indexing"] = Model(init, step, record, {"scale": 0.5, "table": np.arange(9.0)})
for name, model in models.items():
    Path(sys.argv[1], name).write_text(Tracer(model).trace(model.parameters).program)
