"""Monte Carlo ensembles of learning rules, checked against exact theory.

>>> result = learnsim.run("adaptive-perturbation", outputs=30, trials=10_000)
>>> result.curves.where(variant="constant")["mean"]
>>> result.plot().savefig("curves.pdf")
"""

from learnsim import _core
from learnsim._columns import Columns, Theory
from learnsim._errors import ExperimentWarning, InputError, MachineError
from learnsim._result import Result
from learnsim._runs import load, merge, presets, run, theory
from learnsim._tracer import Model, when

__all__ = [
    "Columns",
    "ExperimentWarning",
    "InputError",
    "MachineError",
    "Model",
    "Result",
    "Theory",
    "load",
    "merge",
    "presets",
    "run",
    "theory",
    "when",
]
__version__: str = _core.VERSION
