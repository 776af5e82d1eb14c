"""SGD with momentum on a quadratic loss of one variable, with a noisy gradient."""

parameters = {"eta": 0.01, "beta": 0.9, "noise": 0.5}


def init(state, p, rng):
    state.x = rng.normal()
    state.velocity = 0.0


def step(state, p, rng, t):
    gradient = state.x + p.noise * rng.normal()
    state.velocity = p.beta * state.velocity - p.eta * gradient
    state.x += state.velocity
    return {"online_loss": 0.5 * state.x**2}


def record(state, p):
    return {"loss": 0.5 * state.x**2}
