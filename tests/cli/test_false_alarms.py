"""False-positive rates of verdicts, and coverage of confidence intervals, over many seeds.

In these cases, the heaviness of the distribution's tails must be estimated from the sample.
"""

import itertools
from collections import Counter
from pathlib import Path

import pytest
from program import read_csv

pytestmark = pytest.mark.slow

SHAPES = [(1, 1), (2, 2), (5, 3), (17, 10)]  # (outputs, inputs)
RATES = [0.3, 1, 1.8, 2.3]  # multiples of the optimal rate; above 2 is unstable
SEED_COUNT = 50


def make_variant_toml(rule, outputs, inputs, rate, record_count):
    # About 20 time constants of the error's decay at the optimal rate, capped to keep this fast.
    steps = min(20 * (inputs + 2) * (1 if rule == "gradient" else outputs + 2), 1000)
    # With any input_spectrum, even a flat one, the theory gives no variance.
    spectrum = [2 / (1 + j / inputs) for j in range(inputs)]
    return f"""
        [[variant]]
        name = "{rule} {outputs}x{inputs} at {rate}"
        rule = "{rule}"
        outputs = {outputs}
        inputs = {inputs}
        input_spectrum = {spectrum}
        rate = "{rate}*optimal"
        steps = {steps}
        record_every = {steps // record_count}
    """


@pytest.mark.parametrize("record_count", [20, 2])
def test_heavy_tails_rarely_cause_false_disagreement(learnsim, record_count):
    # The hardest case: typical trials reach the noise floor while rare trials dominate the mean.
    common_keys = "trials = 1024\nsigma = 1e-4\nteacher_noise = 0.003\n"
    cases = itertools.product(["node", "weight", "gradient"], SHAPES, RATES)
    experiment = Path("experiment.toml")
    experiment.write_text(
        common_keys
        + "".join(
            make_variant_toml(rule, *shape, rate, record_count) for rule, shape, rate in cases
        )
    )
    verdicts = Counter()
    for seed in range(SEED_COUNT):
        verdicts.update(learnsim.run(experiment, "--seed", seed, "--force", out="out").verdicts)
    print(dict(verdicts))
    # At a false-positive rate of 0.1%, the probability that more than 9 of the 2,400 verdicts are
    # "disagrees" is 2 in 10,000.
    assert verdicts["disagrees"] <= 9
    assert verdicts["agrees"] > verdicts.total() / 5


@pytest.mark.parametrize("trials", [30, 300, 3000])
def test_intervals_keep_their_coverage(learnsim, trials):
    is_covered = []
    for rule, (outputs, inputs) in itertools.product(["node", "weight", "gradient"], SHAPES):
        Path("experiment.toml").write_text(
            f'rule = "{rule}"\noutputs = {outputs}\ninputs = {inputs}\ntrials = {trials}\n'
            'steps = 300\nrecord_log = 4\nsweep.rate = ["0.5*optimal", "optimal", "1.5*optimal"]'
        )
        for seed in range(10):
            results = learnsim.run("experiment.toml", "--seed", seed, "--force", out="out")
            is_covered += [
                float(row["ci_low"]) <= float(row["theory"]) <= float(row["ci_high"])
                for row in read_csv((results.directory / "comparisons.csv").read_text())
                if row["ci_low"] and row["step"] != "0"
            ]
    print(len(is_covered), sum(is_covered))
    assert len(is_covered) >= trials // 100 * 10
    assert sum(is_covered) >= 0.9 * len(is_covered)
