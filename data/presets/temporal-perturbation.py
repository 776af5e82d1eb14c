"""Weight and node perturbation on a task that extends in time (Züge, Klos and Memmesheimer 2023).

A linear network with M outputs should reproduce a target over T time bins, and the error is
|output - target|² / 2T. Each step perturbs the network, presents all T bins, and gets one reward.
The inputs span N_eff orthogonal traces. The simulation uses those traces as its basis, in the
inputs and in time, which is exact: weights outside it never affect the error.
"""

import numpy as np

parameters = {
    "rule": "weight",  # perturbs each weight once a step; "node" perturbs each output in each bin
    "outputs": 10,  # M
    "time_bins": 100,  # T
    "traces": 50,  # N_eff
    "strength": 2.0,  # the mean square of a trace, which the paper calls alpha²
    "sigma": 0.04,  # the root mean square change of an output that the perturbation causes
    "eta": 1 / 1004,  # the fastest rate is 1 / (strength * (outputs * traces + 2))
    "target_weight": 0.1,  # every weight starts at 0, and should reach this
}

experiment = {
    "title": "Perturbation learning in time",
    "description": "Weight perturbation and node perturbation learn equally fast when the inputs "
    "span fewer traces than there are time bins, and weight perturbation ends at the lower error. "
    "That reverses their order on tasks with one time bin.",
    "steps": 3000,
    "trials": 256,
    "lower_is_better": ["error"],
    "variant": [{"name": rule, "parameters.rule": rule} for rule in ("weight", "node")],
}


def init(state, p, rng):
    if p.rule not in ("weight", "node"):
        raise ValueError("parameters.rule must be weight or node")
    if not 1 <= p.traces <= p.time_bins:
        raise ValueError("parameters.traces must be from 1 to parameters.time_bins")
    state.mismatch = np.full((p.outputs, p.traces), -p.target_weight)  # weights minus targets


def step(state, p, rng, t):
    z = rng.normal(size=state.mismatch.shape)
    square = np.sum(z**2)
    # The perturbation changes the outputs as if the weights had changed by scale * z.
    if p.rule == "weight":
        scale = p.sigma / np.sqrt(p.strength * p.traces)
    else:
        scale = p.sigma / np.sqrt(p.strength * p.time_bins)
        if p.time_bins > p.traces:  # the part that no input can produce still adds to the error
            square += rng.chisquare(p.outputs * (p.time_bins - p.traces))
    # The change in the error, divided by scale.
    change = p.strength * (np.sum(state.mismatch * z) + scale * square / 2)
    state.mismatch -= p.eta * change * z


def record(state, p):
    return {"error": p.strength * np.sum(state.mismatch**2) / 2}


def theory(p, steps):
    """Each step multiplies the mean error by a, and adds b."""
    m, n, bins, gain = p.outputs, p.traces, p.time_bins, p.eta * p.strength
    a = 1 - 2 * gain + gain**2 * (m * n + 2)
    if p.rule == "weight":
        b = (p.sigma * gain) ** 2 / 8 * (m**3 * n**2 + 6 * m**2 * n + 8 * m)
    else:
        b = (p.sigma * gain) ** 2 / 8 * (m**3 * n * bins + 6 * m**2 * n + 8 * m * n / bins)
    initial_error = p.strength * m * n * p.target_weight**2 / 2
    if a == 1:
        return {"error": initial_error + b * steps}
    return {"error": initial_error * a**steps - b * np.expm1(steps * np.log(a)) / (1 - a)}
