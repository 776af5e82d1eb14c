"""Loss of plasticity on a slowly changing regression problem (Dohare et al. 2024).

A small network learns a much larger one online. Most input bits change rarely, so the student must
keep learning new functions of the few that change at every step.
"""

import numpy as np

import learnsim

parameters = {
    "activation": "relu",  # or "tanh" or "linear"
    "eta": 0.01,
    "method": "sgd",  # or "shrink-and-perturb", "continual-backprop" or "rs-dropout"
    "hidden_units": 5,
    "fast_inputs": 5,  # drawn at every step
    "slow_inputs": 15,  # drawn once a period
    "period": 10_000,
    "target_units": 100,
    "target_threshold": 0.7,
    # Shrink-and-perturb. Each is per step, and is applied in total once in perturb_every steps.
    "shrink": 1e-5,
    "perturbation": 1e-3,  # a standard deviation
    "perturb_every": 100,
    # Continual backprop.
    "replacement_rate": 1e-4,  # per step and eligible unit
    "maturity": 100,  # a unit is eligible once it is older than this
    "utility_decay": 0.99,
    # RS-Dropout (Ozawa, Kohno and Takahashi). The names are those of the network model's keys.
    "keep": 0.8,
    "rs_top": 0.5,
    "rs_alpha": 0.1,
    "rs_drop": "top",  # or "bottom"
    "rs_dropped_value": "decay",  # or "hold" or "observe"
    "eval_scale": "usage",  # or "keep"; or "gate", which predicts with the units that are trained
}

METHODS = ("sgd", "shrink-and-perturb", "continual-backprop", "rs-dropout")

experiment = {
    "title": "Slowly changing regression",
    "description": "The squared error of each prediction before it is learnt, averaged over bins "
    "of 20,000 steps. Under plain SGD it rises, as the student's units die.",
    "steps": 1_000_000,
    "record_every": 20_000,
    "trials": 100,
    "precision": "single",
    "lower_is_better": ["online_loss", "dead_units"],
    "variant": [{"name": method, "parameters.method": method} for method in METHODS],
}

# Each has the function, its derivative in terms of its output, and the gain of the initial weights.
ACTIVATIONS = {
    "relu": (lambda x: np.maximum(x, 0), lambda h: h > 0, 2**0.5),
    "tanh": (np.tanh, lambda h: 1 - h**2, 5 / 3),
    "linear": (lambda x: x, lambda h: 1, 1),
}


def check_parameters(p):
    choices = {
        "activation": tuple(ACTIVATIONS),
        "method": METHODS,
        "rs_drop": ("top", "bottom"),
        "rs_dropped_value": ("decay", "hold", "observe"),
        "eval_scale": ("usage", "keep", "gate"),
    }
    for name, values in choices.items():
        if getattr(p, name) not in values:
            raise ValueError(f"parameters.{name} must be one of {', '.join(values)}")
    for name in ("hidden_units", "slow_inputs", "period", "target_units", "perturb_every"):
        if getattr(p, name) < 1:
            raise ValueError(f"parameters.{name} must be at least 1")
    if not 1 <= p.fast_inputs <= 10:
        raise ValueError("parameters.fast_inputs must be from 1 to 10")
    if not (0 < p.keep <= 1 and 0 < p.rs_top <= 1):
        raise ValueError("parameters.keep and parameters.rs_top must be above 0 and at most 1")


def draw_weights(rng, gain, shape):
    """Kaiming's uniform distribution. The last axis is the fan-in."""
    return gain * np.sqrt(3 / shape[-1]) * rng.uniform(-1, 1, shape)


def draw_signs(rng, shape):
    return 2.0 * rng.integers(2, size=shape) - 1


def list_patterns(p):
    """Returns a row for each combination of the fast bits."""
    return 1.0 * (np.arange(2**p.fast_inputs)[:, None] >> np.arange(p.fast_inputs) & 1)


# Within a period, the slow inputs and the bias add a constant offset to each unit's field, and SGD
# moves their weights along one direction. So a step updates only that offset, which is exact and
# three times as fast. These two functions convert to and from the full matrix, whose columns are
# for the fast inputs, the slow inputs and the bias.


def get_weights(state):
    change = (state.offset - state.initial_offset) / state.slow_square
    return np.hstack([state.fast_w, state.initial_slow_w + np.outer(change, state.slow)])


def set_weights(state, p, w):
    state.fast_w, state.initial_slow_w = w[:, : p.fast_inputs].copy(), w[:, p.fast_inputs :].copy()
    state.offset = state.initial_slow_w @ state.slow
    state.initial_offset, state.slow_square = state.offset.copy(), state.slow @ state.slow


def draw_hidden_weights(p, rng, unit_count):
    shape = (unit_count, p.fast_inputs + p.slow_inputs)
    return np.pad(draw_weights(rng, ACTIVATIONS[p.activation][2], shape), ((0, 0), (0, 1)))


def init(state, p, rng):
    check_parameters(p)
    inputs, units = p.fast_inputs + p.slow_inputs, p.hidden_units
    state.target_w = draw_signs(rng, (p.target_units, inputs))
    state.target_b = draw_signs(rng, p.target_units)
    state.target_v = draw_signs(rng, p.target_units)
    state.target_c = draw_signs(rng, None)
    state.slow = np.ones(p.slow_inputs + 1)  # the last is the input of the bias
    state.targets = np.zeros(2**p.fast_inputs)  # for each pattern, in this period

    set_weights(state, p, draw_hidden_weights(p, rng, units))
    state.v = draw_weights(rng, 1, (units,))
    state.c = 0.0
    if p.method == "continual-backprop":
        state.age = np.zeros(units)
        state.averages = np.zeros((3, units))
        state.replacements_due = 0.0
    if p.method == "rs-dropout":
        state.values = rng.random(units)
        state.counts = np.zeros(units, int)  # a single-precision count would stop at 2**24


def start_period(state, p, rng):
    weights = get_weights(state)
    state.slow[:-1] = slow = 1.0 * rng.integers(2, size=p.slow_inputs)
    set_weights(state, p, weights)
    w, b, inputs = state.target_w, state.target_b, p.fast_inputs + p.slow_inputs
    thresholds = p.target_threshold * (inputs + 1) - (inputs - w.sum(1) + b) / 2
    fields = list_patterns(p) @ w[:, : p.fast_inputs].T + (w[:, p.fast_inputs :] @ slow + b)
    state.targets = (fields > thresholds) @ state.target_v + state.target_c


def shrink_and_perturb(state, p, rng):
    factor, stddev = (1 - p.shrink) ** p.perturb_every, p.perturbation * np.sqrt(p.perturb_every)
    w = get_weights(state)
    set_weights(state, p, factor * w + stddev * rng.normal(size=w.shape))
    state.v = factor * state.v + stddev * rng.normal(size=state.v.shape)
    state.c = factor * state.c + stddev * rng.normal()


def replace_units(state, p, rng, h):
    """Continual backprop: at a small rate, redraws the mature unit that is least useful."""
    # Running means start at 0, so dividing by the running mean of 1 corrects their bias.
    weight, output, utility = state.averages
    weight += (1 - p.utility_decay) * (1 - weight)
    output += (1 - p.utility_decay) * (h - output)
    magnitude = np.abs(get_weights(state)[:, :-1]).mean(1)
    contribution = np.abs(state.v) * np.abs(h - output / weight) / magnitude
    utility += (1 - p.utility_decay) * (contribution - utility)
    state.age += 1
    is_eligible = state.age > p.maturity
    state.replacements_due += p.replacement_rate * np.sum(1.0 * is_eligible)

    def replace():
        unit = np.argmin(np.where(is_eligible, utility / weight, np.inf))
        state.c += state.v[unit] * output[unit] / weight[unit]
        w = get_weights(state)
        w[unit] = draw_hidden_weights(p, rng, 1)[0]
        set_weights(state, p, w)
        state.v[unit] = state.age[unit] = state.averages[:, unit] = 0
        state.replacements_due -= 1

    learnsim.when((state.replacements_due >= 1) & is_eligible.any(), replace)


def compute_ranks(x):
    """Returns the position of each element in rising order, with ties by index."""
    is_earlier = np.tri(len(x), k=-1, dtype=bool)
    return np.sum(1.0 * np.where(is_earlier, x <= x[:, None], x < x[:, None]), axis=1)


def choose_units(state, p, t):
    """RS-Dropout: returns 1 for each unit to train, and each unit's weight in the prediction."""
    units, kept_count = p.hidden_units, int(p.keep * p.hidden_units + 0.5)
    is_reference = compute_ranks(state.values) == units - int(np.ceil(p.rs_top * units))
    ranks = compute_ranks(state.counts * (state.values - state.values @ is_reference))
    is_kept = ranks < kept_count if p.rs_drop == "top" else ranks >= units - kept_count
    state.counts += is_kept
    mask = 1.0 * is_kept
    return mask, {"usage": state.counts / (t + 1), "keep": p.keep, "gate": mask}[p.eval_scale]


def update_values(state, p, h, mask):
    """With one output, |delta * h| over the distance from the target is 2 |h|."""
    change = 2 * np.abs(h if p.rs_dropped_value == "observe" else mask * h) - state.values
    state.values += p.rs_alpha * (mask * change if p.rs_dropped_value == "hold" else change)


def step(state, p, rng, t):
    learnsim.when(t % p.period == 0, lambda: start_period(state, p, rng))
    pattern = rng.integers(2**p.fast_inputs)
    x = 1.0 * (pattern & 1 << np.arange(p.fast_inputs) != 0)
    target = state.targets[pattern]

    activate, differentiate, _ = ACTIVATIONS[p.activation]
    h = activate(state.fast_w @ x + state.offset)
    mask, scale = choose_units(state, p, t) if p.method == "rs-dropout" else (1, 1)
    loss = (state.v @ (scale * h) + state.c - target) ** 2

    # The loss is the squared error, with no factor of ½.
    delta = 2 * p.eta * (state.v @ (mask * h) + state.c - target)
    hidden_deltas = delta * mask * state.v * differentiate(h)
    state.v -= delta * mask * h
    state.c -= delta
    state.fast_w -= np.outer(hidden_deltas, x)
    state.offset -= state.slow_square * hidden_deltas

    if p.method == "shrink-and-perturb":
        learnsim.when((t + 1) % p.perturb_every == 0, lambda: shrink_and_perturb(state, p, rng))
    if p.method == "continual-backprop":
        replace_units(state, p, rng, h)
    if p.method == "rs-dropout":
        update_values(state, p, h, mask)
    return {"online_loss": loss}


def record(state, p):
    """A unit is dead if its output is the same, to within 0.01, for every input of this period."""
    h = ACTIVATIONS[p.activation][0](list_patterns(p) @ state.fast_w.T + state.offset)
    return {"dead_units": np.mean(np.ptp(h, axis=0) < 0.01)}
