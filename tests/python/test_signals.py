"""A run with `out=` stores its finished trials before a signal takes effect."""

import signal
from pathlib import Path

import pytest
from helpers import HUGE_RUN, run_python

import learnsim

# The first periodic checkpoint is 30 s away, so only the signal can cause one.
SCRIPT = """
import os, resource, signal, sys, threading
from pathlib import Path
import learnsim

resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
signals = [{signal_number}]

def send_signal(done, total):
    if done > 2e7 and signals:
        os.kill(os.getpid(), signals.pop())

def run():
    learnsim.run(out="out", progress=send_signal, threads=1, **{keys})
"""


def run_script(signal_number: int, main_code: str, status: int) -> str:
    script = SCRIPT.format(signal_number=int(signal_number), keys=HUGE_RUN) + main_code
    return str(run_python(script, status=status).stdout)


@pytest.mark.parametrize(
    ("signal_number", "main_code"),
    [
        (signal.SIGTERM, "run()"),
        (signal.SIGUSR1, "run()"),
        (signal.SIGXCPU, "run()"),
        (signal.SIGTERM, "threading.Thread(target=run).start()"),
    ],
)
def test_checkpoint_is_saved_before_the_default_action(signal_number: int, main_code: str) -> None:
    run_script(signal_number, main_code, status=-signal_number)
    assert Path("out/checkpoint.bin").exists()
    assert learnsim.load("out").curves["trials"][0] > 0


def test_signal_stores_the_state_of_a_long_trial() -> None:
    main_code = """
timer = threading.Timer(1.2, os.kill, (os.getpid(), signal.SIGTERM))

def start_timer(done, total):
    if done > 0 and timer.ident is None:
        timer.start()

keys = dict(rule="weight", outputs=1024, inputs=1024, steps=100_000, trials=1)
learnsim.run(out="out", progress=start_timer, **keys)
"""
    run_script(signal.SIGTERM, main_code, status=-signal.SIGTERM)
    assert Path("out/checkpoint.bin").stat().st_size > 4 * 1024 * 1024


@pytest.mark.parametrize("exit_function", ["os._exit", "sys.exit"])
def test_checkpoint_is_saved_before_the_python_handler(exit_function: str) -> None:
    handler = f"lambda *_: {exit_function}(7 if Path('out/checkpoint.bin').exists() else 8)"
    run_script(signal.SIGTERM, f"signal.signal(signal.SIGTERM, {handler})\nrun()", status=7)


def test_run_continues_after_a_handler_returns() -> None:
    main_code = """
sizes = []
def handle(*_):
    sizes.append(Path("out/checkpoint.bin").stat().st_size)
    if len(sizes) == 2:
        raise KeyboardInterrupt
    signals.append(signal.SIGUSR1)

signal.signal(signal.SIGUSR1, handle)
try:
    run()
except KeyboardInterrupt as interrupt:
    is_restored = signal.getsignal(signal.SIGUSR1) is handle
    print(len(sizes), interrupt.result.partial, is_restored, flush=True)
signal.raise_signal(signal.SIGTERM)
"""
    assert run_script(signal.SIGUSR1, main_code, status=-signal.SIGTERM) == "2 True True\n"
