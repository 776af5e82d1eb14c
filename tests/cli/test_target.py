"""Choosing the number of trials by target_rel_sem does not bias the mean."""

import statistics

import pytest
from program import Program, write_experiment


@pytest.mark.slow
def test_stopping_bias_is_below_a_tenth_of_target_rel_sem(learnsim: Program) -> None:
    target, seed_count = 0.04, 4000
    experiment = write_experiment(
        outputs=3,
        inputs=2,
        input_spectrum=[1, 0.5],
        steps=20,
        record_every=10,
        trials=20_000,
        target_rel_sem=target,
    )
    errors = []
    for seed in range(seed_count):
        final = learnsim.run(experiment, "--seed", seed, "--force", out="out").curves[-1]
        errors.append(float(final["mean"]) / float(final["theory"]) - 1)
    assert sum(abs(error) < 2 * target for error in errors) > 0.9 * seed_count
    # The errors are heavy-tailed, so even their mean over all seeds has a standard error of about
    # target / 30.
    assert abs(statistics.mean(errors)) < target / 10
