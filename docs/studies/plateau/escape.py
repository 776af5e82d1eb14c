"""Adds the time at which a trial leaves the plateau to the preset committee-machine.

It needs that preset beside it: learnsim presets committee-machine > committee.py
"""

import committee
import numpy as np

import learnsim

# Without specialization the error cannot fall much below the plateau's 0.0116.
THRESHOLD = 0.005

parameters = committee.parameters | {"inputs": 100, "rule": "node"}
experiment = {"steps": 60_000, "record_every": 60_000, "lower_is_better": ["escape_alpha", "error"]}


def init(state, p, rng):
    committee.init(state, p, rng)
    state.has_escaped = False
    state.escape_alpha = 0.0  # stops at the end of the trial, if the trial has not escaped


def step(state, p, rng, t):
    def check_error():
        state.escape_alpha += np.where(state.has_escaped, 0, 1)
        state.has_escaped |= committee.record(state, p)["error"] < THRESHOLD

    committee.step(state, p, rng, t)
    learnsim.when((t + 1) % p.inputs == 0, check_error)


def record(state, p):
    escape = {"escape_alpha": state.escape_alpha, "escaped": state.has_escaped}
    return escape | committee.record(state, p)
