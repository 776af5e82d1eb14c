# A student with K hidden units learns a teacher with M, from one Gaussian input of N numbers a
# step. Each unit applies g(x) = erf(x / √2) to its field x, the product of its weights and the
# input. `learnsim run` simulates the overlaps of the weight vectors, which are an exact Markov
# chain at any N, so the cost of a step does not depend on N. `theory` integrates the equations of
# Saad and Solla (1995), which hold as N → ∞ at a fixed alpha = steps / N.

import math

import numpy as np

parameters = {
    "inputs": 1000,  # N
    "student_units": 2,  # K
    "teacher_units": 2,  # M, for each task; their weight vectors are orthonormal
    "eta": 1.5,  # the first layer's rate is eta / N
    "noise": 0.0,  # the standard deviation of the noise on the teacher's output
    "keep": 1.0,  # the probability that dropout keeps a student unit
    "initial_norm": 0.5,  # of a student's weight vector, as a root mean square
    "initial_overlap": 0.0,  # the cosine between student unit i and teacher unit i mod M
    # The second layer, or head. The teacher's is all ones.
    "initial_heads": [[1.0]],  # broadcast to a row for each task and a column for each unit
    "head_eta": 0.0,  # the second layer's rate is head_eta / N
    "rule": "gradient",  # or "feedback-alignment" or "node", for the first layer
    "feedback_seed": 0,  # selects the normal feedback vector, which all trials share
    # Node perturbation. It has a theory only for perturbed outputs without dropout.
    "perturbed": "outputs",  # of the hidden units, or their "fields"
    "sigma": 0.1,  # the initial standard deviation of the perturbation
    "decay_alpha": math.inf,  # its variance falls as exp(-alpha / decay_alpha)
    "adapt_rate": True,  # if false, the effective rate falls with that variance
    "reward_noise": 0.0,  # the standard deviation of the noise on the measured change in loss
    # A second task has its own teacher and head, and shares the first layer.
    "tasks": 1,
    "switch_alpha": 200.0,  # when the second task replaces the first
    "teacher_overlap": 0.0,  # the cosine between corresponding units of the two teachers
}

METRICS = ["error", "second_error"]  # one for each task

erf = np.vectorize(math.erf)


def check_parameters(p):
    unit_count = p.student_units + p.tasks * p.teacher_units
    requirements = {
        "student_units must be from 1 to 16": 1 <= p.student_units <= 16,
        "teacher_units must be from 1 to 16": 1 <= p.teacher_units <= 16,
        "tasks must be 1 or 2": p.tasks in (1, 2),
        f"inputs must exceed the {unit_count} units of student and teachers": p.inputs > unit_count,
        "keep must be from 0 to 1": 0 <= p.keep <= 1,
        "initial_overlap must be from -1 to 1": abs(p.initial_overlap) <= 1,
        "teacher_overlap must be from -1 to 1": abs(p.teacher_overlap) <= 1,
        "sigma must be positive": p.sigma > 0,
        "decay_alpha must be positive": p.decay_alpha > 0,
        "perturbed must be outputs or fields": p.perturbed in ("outputs", "fields"),
        "rule must be gradient, feedback-alignment or node": p.rule
        in ("gradient", "feedback-alignment", "node"),
        "initial_heads must have 1 or `tasks` rows, of 1 or `student_units` numbers": (
            np.atleast_2d(p.initial_heads).shape[:-1] in ((1,), (p.tasks,))
            and np.shape(p.initial_heads)[-1] in (1, p.student_units)
        ),
    }
    for message, is_met in requirements.items():
        if not is_met:
            raise ValueError(f"parameters.{message}")


def make_teachers(p):
    """Returns the teachers' weight vectors, in an orthonormal basis of the space that they span."""
    mixing = np.array([[1, 0], [p.teacher_overlap, np.sqrt(1 - p.teacher_overlap**2)]])
    return np.kron(mixing[: p.tasks, : p.tasks], np.eye(p.teacher_units))


def make_initial_means(p, offset=0.0):
    """Returns the mean of each student vector in that basis, and its root mean square deviation."""
    directions = make_teachers(p)[np.arange(p.student_units) % p.teacher_units]
    deviation = p.initial_norm * np.sqrt(1 - p.initial_overlap**2)
    return (p.initial_norm * p.initial_overlap + offset) * directions, deviation


def make_initial_heads(p):
    return np.zeros((p.tasks, p.student_units)) + np.array(p.initial_heads)


def select_task(p, alpha):
    """Returns 1 for the current task and 0 for the other."""
    return np.ones(1) if p.tasks == 1 else 1.0 * (np.arange(2) == (alpha >= p.switch_alpha))


def get_feedback(p, head):
    if p.rule != "feedback-alignment":
        return head
    return np.random.default_rng(p.feedback_seed).normal(size=p.student_units)


def compute_schedule(p, alpha):
    """Returns the size of the perturbation, and the first layer's effective rate."""
    if p.rule != "node":
        return 0.0, p.eta
    decay = np.exp(-alpha / (2 * p.decay_alpha))
    return p.sigma * decay, p.eta if p.adapt_rate else p.eta * decay**2


def compute_errors(p, overlaps, heads):
    """Returns half the mean squared difference between student and teacher, for each task."""
    scale = np.sqrt(1 + np.diag(overlaps))
    i2 = 2 / np.pi * np.arcsin(overlaps / np.outer(scale, scale))
    signs = np.hstack([-p.keep * heads, np.repeat(np.eye(p.tasks), p.teacher_units, axis=1)])
    # The terms cancel at convergence, which leaves a rounding error of about 1e-16.
    errors = np.maximum(np.sum(signs @ i2 * signs, 1) / 2, 0)
    return dict(zip(METRICS, errors, strict=False))


# The simulation. A student vector has the coordinates `parallel` in the teachers' space, and
# `perpendicular` holds the dot products of what remains of the vectors outside that space.


def factor_semidefinite(matrix):
    """Returns a Cholesky factor. The matrix is singular at a zero start and at convergence."""
    factor = np.zeros_like(matrix)
    for j in range(len(matrix)):
        column = matrix[j:, j] - factor[j:, :j] @ factor[j, :j] if j > 0 else matrix[:, 0]
        is_regular = column[0] > 1e-14 * np.abs(matrix[j, j])
        factor[j:, j] = column * (is_regular / np.sqrt(np.where(is_regular, column[0], 1)))
    return factor


def init(state, p, rng):
    check_parameters(p)
    means, deviation = make_initial_means(p)
    count, scale = p.student_units, deviation / np.sqrt(p.inputs)
    state.parallel = means + scale * rng.normal(size=means.shape)
    # Bartlett's decomposition gives the dot products of Gaussian vectors without the vectors.
    lengths = np.sqrt(rng.chisquare(p.inputs - means.shape[1] - np.arange(count)))
    factor = scale * (np.tril(rng.normal(size=(count, count)), -1) + np.diag(lengths))
    state.perpendicular = factor @ factor.T
    state.heads = make_initial_heads(p)


def estimate_by_perturbation(p, rng, sigma, fields, slopes, head, mask, error):
    """Returns an estimate of minus the gradient of error² / 2 with respect to the fields."""
    z = rng.normal(size=p.student_units)
    if p.perturbed == "outputs":
        shift, direction = (mask * head) @ z, slopes * z
    else:
        sigma = np.maximum(sigma, 1e-6)  # a smaller difference would be lost to rounding
        change = erf((fields + sigma * z) / np.sqrt(2)) - erf(fields / np.sqrt(2))
        shift, direction = (mask * head) @ change / sigma, mask * z
    # The output moves by sigma * shift. This is the fall in the loss, divided by sigma.
    reward = shift * (error - sigma * shift / 2)
    if p.reward_noise > 0:
        reward = reward + p.reward_noise / sigma * rng.normal()
    return reward * direction


def step(state, p, rng, t):
    count, teachers = p.student_units, make_teachers(p)
    # The input's coordinates in the teachers' space, and in the rest of the students' space.
    coordinates = rng.normal(size=len(teachers) + count)
    inside, outside = coordinates[: len(teachers)], coordinates[len(teachers) :]
    outside_square = outside @ outside + rng.chisquare(p.inputs - len(coordinates))
    outside_fields = factor_semidefinite(state.perpendicular) @ outside
    fields = state.parallel @ inside + outside_fields

    task = select_task(p, t / p.inputs)
    head = task @ state.heads
    mask = 1.0 * (rng.random(count) < p.keep) if p.keep < 1 else 1.0
    activities = mask * erf(fields / np.sqrt(2))
    slopes = mask * np.sqrt(2 / np.pi) * np.exp(-(fields**2) / 2)
    target = np.repeat(task, p.teacher_units) @ erf(teachers @ inside / np.sqrt(2))
    error = target - head @ activities
    if p.noise > 0:
        error = error + p.noise * rng.normal()

    # Each student vector moves by delta times the input.
    sigma, eta = compute_schedule(p, t / p.inputs)
    if p.rule == "node":
        delta = estimate_by_perturbation(p, rng, sigma, fields, slopes, head, mask, error)
    else:
        delta = get_feedback(p, head) * slopes * error
    delta = eta / p.inputs * delta
    state.parallel += np.outer(delta, inside)
    cross = np.outer(delta, outside_fields + outside_square / 2 * delta)
    state.perpendicular += cross + cross.T
    if p.head_eta != 0:
        state.heads += p.head_eta / p.inputs * error * np.outer(task, activities)


def make_overlaps(p, parallel, perpendicular):
    """Returns [[Q, R], [Rᵀ, T]], the dot products of the students' and the teachers' vectors."""
    vectors = np.vstack([parallel, make_teachers(p)])
    return vectors @ vectors.T + np.pad(perpendicular, (0, vectors.shape[1]))


def record(state, p):
    return compute_errors(p, make_overlaps(p, state.parallel, state.perpendicular), state.heads)


# The theory. The indices i and k run over the student's units, and u and w over all units.


def compute_keep_probability(p, *indices):
    """Returns the probability that dropout keeps all of these units."""
    probability = 1.0
    for position, index in enumerate(indices):
        is_new = index < p.student_units
        for earlier in indices[:position]:
            is_new = is_new & (index != earlier)
        probability = probability * np.where(is_new, p.keep, 1.0)
    return probability


def make_equations(p, is_symmetric=False):
    """Returns a function for the derivatives of the overlaps and the heads in alpha."""
    count, size = p.student_units, p.student_units + p.tasks * p.teacher_units
    i, k, u, w = np.ix_(range(count), range(count), range(size), range(size))
    keep_iu = compute_keep_probability(p, i, u)[:, 0, :, 0]
    keep_ik = compute_keep_probability(p, i, k)[:, :, 0, 0]
    keep_ikuw = compute_keep_probability(p, i, k, u, w)

    def compute_derivatives(alpha, c, heads, task):
        head = task @ heads
        signs = np.concatenate([-head, np.repeat(task, p.teacher_units)])
        d = 1 + np.diag(c)
        # I2(i, u), and the sum over u of I3(i, w, u), are the means of the updates.
        i2 = 2 / np.pi * np.arcsin(c[:count] / np.sqrt(d[:count, None] * d))
        determinants = d[:count, None] * d - c[:count] ** 2
        weights = 2 / np.pi * keep_iu * signs / np.sqrt(determinants)
        drift = weights @ c - c[:count] * ((weights * c[:count]).sum(1) / d[:count])[:, None]
        # J2(i, k) and I4(i, k, u, w) give their second moments.
        j2 = 2 / np.pi / np.sqrt(determinants[:, :count])
        f = determinants[i, k] * c - c[k, u] * c[k, w] * d[i] - c[i, u] * c[i, w] * d[k]
        f += c[i, k] * (c[i, u] * c[k, w] + c[i, w] * c[k, u])
        norms = np.sqrt(np.diagonal(f, axis1=2, axis2=3) + determinants[:, :count, None])
        angles = np.arcsin(f / (norms[..., None] * norms[..., None, :]))
        moments = j2 * (2 / np.pi * (keep_ikuw * angles) @ signs @ signs + keep_ik * p.noise**2)

        sigma, eta = compute_schedule(p, alpha)
        feedback = get_feedback(p, head)
        diffusion = np.outer(feedback, feedback) * moments
        if p.rule == "node":
            square, outer, identity = head @ head, np.outer(head, head), np.eye(count)
            floor = 0.75 * sigma**2 * square * (square * identity + 4 * outer)
            if p.reward_noise > 0:
                floor += (p.reward_noise / sigma) ** 2 * identity
            diffusion = (square * identity + 2 * outer) * moments + floor * j2
        change = np.zeros_like(c)
        change[:count] = eta * feedback[:, None] * drift
        if is_symmetric:
            # A teacher's units are then interchangeable, and rounding must not tell them apart.
            by_task = change[:count, count:].reshape(count, p.tasks, -1).mean(2)
            change[:count, count:] = np.repeat(by_task, p.teacher_units, axis=1)
        change[:count, :count] += eta**2 * diffusion / 2
        return change + change.T, p.head_eta * np.outer(task, (keep_iu * i2) @ signs)

    return compute_derivatives


DORMAND_PRINCE_STAGES = [
    [1 / 5],
    [3 / 40, 9 / 40],
    [44 / 45, -56 / 15, 32 / 9],
    [19372 / 6561, -25360 / 2187, 64448 / 6561, -212 / 729],
    [9017 / 3168, -355 / 33, 46732 / 5247, 49 / 176, -5103 / 18656],
    [35 / 384, 0, 500 / 1113, 125 / 192, -2187 / 6784, 11 / 84],
]
DORMAND_PRINCE_ERROR = [71 / 57600, 0, -71 / 16695, 71 / 1920, -17253 / 339200, 22 / 525, -1 / 40]


def integrate(compute_slope, y, start, end):
    """Returns y at `end`, by an adaptive Runge-Kutta method, or NaN if it diverges."""
    time, size, slope = start, end - start, compute_slope(start, y)
    while time < end:
        size, slopes = min(size, end - time), [slope]
        for weights in DORMAND_PRINCE_STAGES:
            following = y + size * np.dot(weights, slopes)
            slopes.append(compute_slope(time + size * sum(weights), following))
        tolerance = 1e-15 + 1e-9 * np.maximum(abs(y), abs(following))
        error = np.max(abs(size * np.dot(DORMAND_PRINCE_ERROR, slopes)) / tolerance)
        if error <= 1:
            time, y, slope = end if size == end - time else time + size, following, slopes[-1]
        elif size < 1e-6 * min(1, end - start):
            return np.full_like(y, np.nan)
        size *= np.clip(0.9 * np.nan_to_num(error, nan=np.inf) ** -0.2, 0.1, 5)
    return y


def solve_equations(p, steps, offset=0.0):
    """Yields the overlaps and the heads at each of `steps`. `offset` adds to the initial means."""
    means, deviation = make_initial_means(p, offset)
    overlaps = make_overlaps(p, means, deviation**2 * np.eye(p.student_units))
    heads = make_initial_heads(p)
    compute_derivatives = make_equations(p, is_symmetric=p.initial_overlap == offset == 0)

    def pack(*arrays):
        return np.concatenate(arrays, axis=None)

    def unpack(y):
        return y[: overlaps.size].reshape(overlaps.shape), y[overlaps.size :].reshape(heads.shape)

    def advance(y, start, end):
        if p.tasks == 2 and start < p.switch_alpha < end:
            return advance(advance(y, start, p.switch_alpha), p.switch_alpha, end)
        task = select_task(p, start)
        return integrate(
            lambda a, y: pack(*compute_derivatives(a, *unpack(y), task)), y, start, end
        )

    y, start = pack(overlaps, heads), 0.0
    for alpha in steps / p.inputs:
        y, start = advance(y, start, alpha), alpha
        yield unpack(y)


def compute_specialization(p, overlaps):
    """Returns the largest difference between a student unit's overlaps with one teacher's units."""
    count = p.student_units
    return np.ptp(overlaps[:count, count:].reshape(count, p.tasks, -1), axis=2).max()


def solve_until_escape(p, steps):
    """Yields the solution until a network with N inputs would have left it.

    The plateau is a saddle point, which amplifies chance overlaps of order 1/√N. So this ends once
    a second solution, which starts with such overlaps, has specialized far more than the first.
    """
    solution, chance_overlap = solve_equations(p, steps), 0.5 / np.sqrt(p.inputs)
    has_equal_heads = not np.ptp(make_initial_heads(p), axis=1).any()
    stays_equal = p.initial_norm == 0 and p.keep == 1 and p.rule == "gradient" and has_equal_heads
    is_specialized = abs(p.initial_norm * p.initial_overlap) >= chance_overlap
    if p.teacher_units == 1 or stays_equal or is_specialized:
        yield from solution
        return
    perturbed_solution = solve_equations(p, steps, chance_overlap)
    for (overlaps, heads), (perturbed, _) in zip(solution, perturbed_solution, strict=True):
        if compute_specialization(p, perturbed) > compute_specialization(p, overlaps) + 0.5:
            return
        yield overlaps, heads


def theory(p, steps):
    if p.rule == "node" and (p.perturbed == "fields" or p.keep < 1):
        return {}
    errors = {name: np.full(len(steps), np.nan) for name in METRICS[: p.tasks]}
    with np.errstate(all="ignore"):  # a step that is too long is rejected, even if it gives NaN
        for index, (overlaps, heads) in enumerate(solve_until_escape(p, steps)):
            for name, error in compute_errors(p, overlaps, heads).items():
                errors[name][index] = error
    return errors
