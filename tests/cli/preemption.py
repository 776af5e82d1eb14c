"""Kills a run of long trials repeatedly, resumes it, and compares it with a plain run.

Run this file for the full-length check. test_long_trials.py has the short ones.
"""

import argparse
import itertools
import signal
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from contextlib import chdir
from dataclasses import dataclass
from pathlib import Path

from program import EXIT_SUCCESS, ROOT, Program, Results, write_dots_dataset

MODELS = ("linear", "network", "custom")

CUSTOM_MODEL = """
import numpy as np

parameters = {"size": 3, "decay": 0.99}

def init(state, p, rng):
    state.x = rng.normal(size=p.size)
    state.visits = np.zeros(4)

def step(state, p, rng, t):
    state.x = p.decay * np.tanh(state.x) + 0.1 * rng.normal(size=p.size)
    state.visits[rng.integers(4)] += state.x[0]
    return {"activity": np.mean(state.x**2)}

def record(state, p):
    return {"visits": state.visits}
"""


@dataclass(frozen=True)
class LongExperiment:
    """Two paired variants of `model`, which save their final weights."""

    model: str
    size: int  # the width of a layer, or the length of the custom model's state
    trial_count: int

    def write_file(self, step_count: int) -> Path:
        if self.model == "network" and not Path("dots").exists():
            write_dots_dataset([1, 2, 3, 7])
        Path("model.py").write_text(CUSTOM_MODEL)
        phase_steps = max(step_count // 2, 1)
        model_keys = {
            "linear": f"""
                outputs = {self.size}
                inputs = {self.size}
                steps = {step_count}
                sweep.sigma = [0.01, 0.02]""",
            "network": f"""
                dataset = "./dots"
                hidden = {self.size}
                dropout = "rs"
                phase = [{{classes = [1, 2], steps = {phase_steps}}}, {{steps = {phase_steps}}}]
                sweep.rate = [0.01, 0.02]""",
            "custom": f"""
                source = "model.py"
                steps = {step_count}
                parameters.size = {self.size}
                sweep.parameters.decay = [0.9, 0.99]""",
        }
        path = Path("long.toml")
        path.write_text(
            f"""model = "{self.model}"
                trials = {self.trial_count}
                save_trials = {self.trial_count}
                save_weights = true
                record_every = {step_count // 7 + 1}
                {model_keys[self.model]}"""
        )
        return path

    def write_calibrated_file(self, program: Program, trial_seconds: float) -> Path:
        """Chooses the number of steps for which one trial takes about `trial_seconds`."""
        step_count = 64
        while True:
            results = program.run(self.write_file(step_count), "--trials", 1, "--threads", 1)
            seconds = results.summary["seconds"] / len(results.summary["variants"])
            # The first run may include a compilation.
            if step_count > 64 and seconds > min(trial_seconds / 6, 2):
                return self.write_file(round(step_count * trial_seconds / seconds))
            step_count = round(step_count * min(max(min(trial_seconds / 4, 3) / seconds, 1.5), 64))


def run_with_kills(
    program: Program,
    experiment: Path,
    wait_for_kill: Callable[[subprocess.Popen[str]], None],
    options: tuple[object, ...],
    max_kill_count: int,
) -> tuple[Results, int]:
    """Resumes the run, on one and two threads in turn, until it finishes before it is killed."""
    for kill_count in itertools.count():
        assert kill_count <= max_kill_count, "the run does not progress"
        arguments = ("--out", "killed", "--resume", "--threads", 1 + kill_count % 2, *options)
        with program.start(experiment, *arguments) as process:
            wait_for_kill(process)
            process.kill()
            _, message = process.communicate()
        assert "restart from step 0" not in message
        if process.returncode != -signal.SIGKILL:
            break
    assert process.returncode == EXIT_SUCCESS, message
    return Results(Path("killed")), kill_count


def main() -> int:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.ArgumentDefaultsHelpFormatter
    )
    parser.add_argument("--program", type=Path, default=ROOT / "build/learnsim", help="learnsim")
    parser.add_argument("--device", choices=("cpu", "cuda"), default="cpu", help="of both runs")
    parser.add_argument("--model", choices=MODELS, default="network", help="of the experiment")
    parser.add_argument("--trials", type=int, default=2, help="of each of two variants")
    parser.add_argument("--trial-seconds", type=float, default=600, help="the length of a trial")
    parser.add_argument("--kill-every", type=float, default=40, help="seconds between SIGKILLs")
    parser.add_argument("--checkpoint-every", type=float, default=30, help="seconds")
    arguments = parser.parse_args()
    program = Program(arguments.program.resolve(), arguments.device)

    def wait_for_kill(process: subprocess.Popen[str]) -> None:
        deadline = time.monotonic() + arguments.kill_every
        while process.poll() is None and time.monotonic() < deadline:
            time.sleep(0.05)

    with tempfile.TemporaryDirectory() as directory, chdir(directory):
        size = {"linear": 100, "network": 400, "custom": 1000}[arguments.model]
        experiment = LongExperiment(arguments.model, size, arguments.trials).write_calibrated_file(
            program, arguments.trial_seconds
        )
        start = time.monotonic()
        with program.start(experiment, "--out", "plain") as process:
            _, message = process.communicate()
        assert process.returncode == EXIT_SUCCESS, message
        plain = Results(Path("plain"))
        plain_seconds = time.monotonic() - start
        step_count = plain.curves[-1]["step"]
        print(f"plain: 2 x {arguments.trials} trials of {step_count} steps", end=" ")
        print(f"in {plain_seconds:.0f} s on {plain.summary['threads']} threads", flush=True)

        total_seconds = 2 * arguments.trials * arguments.trial_seconds
        killed, kill_count = run_with_kills(
            program,
            experiment,
            wait_for_kill,
            ("--checkpoint-every", arguments.checkpoint_every),
            max_kill_count=round(10 + 10 * total_seconds / arguments.kill_every),
        )
        is_identical = killed.tables == plain.tables
        print(f"killed {kill_count} times, in {time.monotonic() - start - plain_seconds:.0f} s")
        print(f"{', '.join(sorted(plain.tables))}: {'identical' if is_identical else 'DIFFERENT'}")
        return 0 if is_identical and kill_count > 0 else 1


if __name__ == "__main__":
    sys.exit(main())
