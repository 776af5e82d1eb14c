"""A Kalman filter that tracks a target in the plane."""

import numpy as np

parameters = {
    "dt": 0.1,
    "process_noise": 0.3,
    "sensor_covariance": np.array([[1, 0.3], [0.3, 0.5]]),
}
H = np.eye(2, 4)


def init(state, p, rng):
    state.covariance = np.diag([4.0, 4.0, 1.0, 1.0])
    state.x = rng.multivariate_normal(np.zeros(4), state.covariance)
    state.estimate = np.zeros(4)


def step(state, p, rng, t):
    f = np.block([[np.eye(2), p.dt * np.eye(2)], [np.zeros((2, 2)), np.eye(2)]])
    q = p.process_noise * np.kron([[p.dt**3 / 3, p.dt**2 / 2], [p.dt**2 / 2, p.dt]], np.eye(2))
    state.x = f @ state.x + np.linalg.cholesky(q) @ rng.normal(size=4)
    observation = rng.multivariate_normal(H @ state.x, p.sensor_covariance)

    estimate, covariance = f @ state.estimate, f @ state.covariance @ f.T + q
    innovation, s = observation - H @ estimate, H @ covariance @ H.T + p.sensor_covariance
    gain = covariance @ H.T @ np.linalg.inv(s)
    state.estimate = estimate + gain @ innovation
    state.covariance = (np.identity(4) - gain @ H) @ covariance
    mahalanobis = innovation @ np.linalg.solve(s, innovation)
    return {"log_likelihood": -0.5 * (mahalanobis + np.log(np.linalg.det(2 * np.pi * s)))}


def record(state, p):
    return {"error": np.sum((state.x - state.estimate) ** 2), "trace": np.trace(state.covariance)}
