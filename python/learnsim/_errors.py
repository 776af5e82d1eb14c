"""The package's exceptions and warnings."""


class InputError(ValueError):
    """The experiment, its data or an argument is invalid. The message suggests a fix."""

    key: str | None = None
    """The experiment key that the error is about, if there is one."""


class MachineError(OSError, RuntimeError):
    """A device, the disk or the network failed."""


class ExperimentWarning(UserWarning):
    """The experiment is valid and runs, but its settings may be unintended."""


for _error_class in (InputError, MachineError, ExperimentWarning):
    _error_class.__module__ = "learnsim"
