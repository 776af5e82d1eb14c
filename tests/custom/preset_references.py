"""The presets' models as their papers state them, with every weight simulated."""

import math

import numpy as np

erf = np.vectorize(math.erf)


def simulate_committee_weights(p, step_count, trial_count, rng):
    """Returns each trial's final error, for one task and the gradient rule."""
    n, heads = p.inputs, np.tile(p.initial_heads, (trial_count, 1)) * np.ones(p.student_units)
    teacher = np.eye(p.teacher_units, n)
    student = rng.normal(0, p.initial_norm / math.sqrt(n), (trial_count, p.student_units, n))
    for _ in range(step_count):
        x = rng.normal(size=(trial_count, n))
        fields, mask = np.einsum("tkn,tn->tk", student, x), rng.random(heads.shape) < p.keep
        outputs = mask * erf(fields / math.sqrt(2))
        error = erf(x @ teacher.T / math.sqrt(2)).sum(1) - (heads * outputs).sum(1)
        error = (error + p.noise * rng.normal(size=trial_count))[:, None]
        slopes = mask * math.sqrt(2 / math.pi) * np.exp(-(fields**2) / 2)
        student += p.eta / n * (heads * slopes * error)[..., None] * x[:, None]
        heads += p.head_eta / n * outputs * error
    weights = np.hstack([student, np.broadcast_to(teacher, (trial_count, *teacher.shape))])
    weights /= np.sqrt(1 + (weights**2).sum(2, keepdims=True))
    signs = np.hstack([-p.keep * heads, np.ones((trial_count, p.teacher_units))])
    angles = np.arcsin(weights @ weights.transpose(0, 2, 1))
    return np.einsum("tu,tuw,tw->t", signs, angles, signs) / math.pi


def simulate_temporal_weights(p, input_count, step_count, trial_count, rng):
    """Returns each trial's final error. The traces are mixed at random into the inputs."""
    mixing = np.linalg.qr(rng.normal(size=(input_count, p.traces)))[0]
    traces = np.linalg.qr(rng.normal(size=(p.time_bins, p.traces)))[0].T
    inputs = math.sqrt(p.strength * p.time_bins) * mixing @ traces
    target = np.full((p.outputs, p.traces), p.target_weight) @ mixing.T @ inputs
    w = np.zeros((trial_count, p.outputs, input_count))

    def compute_error(outputs):
        return ((outputs - target) ** 2).sum((1, 2), keepdims=True) / (2 * p.time_bins)

    for _ in range(step_count):
        outputs = w @ inputs
        if p.rule == "weight":
            sigma = p.sigma / math.sqrt(p.strength * p.traces)
            eligibility = rng.normal(0, sigma, w.shape)
            shift = eligibility @ inputs
        else:
            sigma, shift = p.sigma, rng.normal(0, p.sigma, outputs.shape)
            eligibility = shift @ inputs.T
        w -= (
            p.eta
            / sigma**2
            * (compute_error(outputs + shift) - compute_error(outputs))
            * eligibility
        )
    return compute_error(w @ inputs).ravel()


def simulate_changing_regression(p, step_count, rng):
    """Returns the loss of each step, for the ReLU student. It draws in the preset's order."""
    target_w, target_b, target_v, target_c = (
        2 * rng.integers(2, size=shape) - 1 for shape in ((100, 20), 100, 100, None)
    )
    thresholds = 0.7 * 21 - (20 - target_w.sum(1) + target_b) / 2
    w, b = math.sqrt(6 / 20) * rng.uniform(-1, 1, (5, 20)), np.zeros(5)
    v, c = math.sqrt(3 / 5) * rng.uniform(-1, 1, 5), 0.0
    values = rng.random(5) if p.method == "rs-dropout" else None
    counts, ages, means, utilities = np.zeros((4, 5))
    losses, replacements_due = [], 0.0
    for t in range(step_count):
        if t % p.period == 0:
            slow = rng.integers(2, size=15)
        x = np.r_[[int(bit) for bit in f"{rng.integers(32):05b}"[::-1]], slow]
        target = target_v @ (target_w @ x + target_b > thresholds) + target_c
        h, mask, scale = np.maximum(w @ x + b, 0), np.ones(5), 1
        if p.method == "rs-dropout":
            reference = sorted(values)[-math.ceil(p.rs_top * 5)]
            order = np.argsort(counts * (values - reference), kind="stable")
            mask[
                order[round(p.keep * 5) :] if p.rs_drop == "top" else order[: -round(p.keep * 5)]
            ] = 0
            counts += mask
            scale = counts / (t + 1)
            values += p.rs_alpha * (2 * mask * h - values)
        losses.append((v @ (scale * h) + c - target) ** 2)
        delta = 2 * (v @ (mask * h) + c - target)
        hidden_deltas = delta * v * mask * (h > 0)
        w, b = w - p.eta * np.outer(hidden_deltas, x), b - p.eta * hidden_deltas
        v, c = v - p.eta * delta * mask * h, c - p.eta * delta
        if p.method == "shrink-and-perturb":
            noise = p.perturbation * rng.normal(size=(5, 21))
            w, b = (1 - p.shrink) * w + noise[:, :20], (1 - p.shrink) * b + noise[:, 20]
            v = (1 - p.shrink) * v + p.perturbation * rng.normal(size=5)
            c = (1 - p.shrink) * c + p.perturbation * rng.normal()
        if p.method == "continual-backprop":
            ages += 1
            means, correction = 0.99 * means + 0.01 * h, 1 - 0.99**ages
            contributions = abs(v) * abs(h - means / correction) / abs(w).mean(1)
            utilities = 0.99 * utilities + 0.01 * contributions
            eligible = np.flatnonzero(ages > p.maturity)
            replacements_due += p.replacement_rate * len(eligible)
            if replacements_due >= 1 and len(eligible) > 0:
                unit = eligible[np.argmin((utilities / correction)[eligible])]
                c += v[unit] * means[unit] / correction[unit]
                w[unit] = math.sqrt(6 / 20) * rng.uniform(-1, 1, 20)
                b[unit] = v[unit] = ages[unit] = means[unit] = utilities[unit] = 0
                replacements_due -= 1
    return losses
