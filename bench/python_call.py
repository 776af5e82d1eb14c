"""Measures the overhead of a small learnsim.run call: python -m bench.python_call"""

import statistics
import time
from collections.abc import Callable
from typing import Any

import learnsim

CALL_COUNT = 300
SMALL_RUN_OPTIONS: dict[str, Any] = {"trials": 64, "steps": 100, "device": "cpu"}
JOBS: dict[str, Callable[[], learnsim.Result]] = {
    "keywords, 2 records": lambda: learnsim.run(record_every=100, **SMALL_RUN_OPTIONS),
    "keywords, 101 records": lambda: learnsim.run(record_every=1, **SMALL_RUN_OPTIONS),
    "adaptive-perturbation": lambda: learnsim.run("adaptive-perturbation", **SMALL_RUN_OPTIONS),
}


def main() -> None:
    print(f"Medians of {CALL_COUNT} calls that read .curves, in ms\n")
    print(f"{'job':24}{'simulation':>12}{'overhead':>12}")
    for name, job in JOBS.items():
        simulation, overhead = [], []
        for _ in range(CALL_COUNT):
            start = time.perf_counter()
            result = job()
            result.curves["mean"]
            seconds = time.perf_counter() - start
            simulation.append(result.summary["seconds"])
            overhead.append(seconds - simulation[-1])
        medians = (1000 * statistics.median(times) for times in (simulation, overhead))
        print(f"{name:24}" + "".join(f"{median:12.2f}" for median in medians))


if __name__ == "__main__":
    main()
