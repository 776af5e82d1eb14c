"""Errors in a model, and their locations in the user's source."""

import difflib
import sys
import traceback
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from types import FrameType
from typing import Any

LIBRARY_PACKAGES = {"numpy", "scipy", "learnsim", __name__.partition(".")[0]}
LIBRARY_PACKAGES |= sys.stdlib_module_names


class ModelError(Exception):
    """The model is invalid. The message starts with the user's file and line."""


class TraceError(BaseException):
    """A ModelError whose location may be missing. A model's `except Exception` cannot hide it."""

    def __init__(self, message: str, site: str | None = None) -> None:
        super().__init__(message)
        self.site = site


class UnsupportedError(TraceError):
    """The arguments of a call are valid in NumPy, but the call cannot be traced."""


def get_package_name(namespace: dict[str, Any]) -> str:
    return str(namespace.get("__name__")).partition(".")[0]


def is_user_namespace(namespace: dict[str, Any]) -> bool:
    """Returns whether the module with these globals is the user's code rather than a library's."""
    return get_package_name(namespace) not in LIBRARY_PACKAGES


def is_installed(namespace: dict[str, Any]) -> bool:
    return "-packages" in str(namespace.get("__file__"))


def format_site(filename: str, line: int | None) -> str:
    path = Path(filename)
    if path.is_absolute() and path.is_relative_to(Path.cwd()):
        filename = str(path.relative_to(Path.cwd()))
    return f"{filename}:{line or 1}"


def get_current_site() -> str:
    """Returns the file and line of the innermost user frame."""
    frame: FrameType = sys._getframe(1)
    while frame.f_back and not is_user_namespace(frame.f_globals):
        frame = frame.f_back
    return format_site(frame.f_code.co_filename, frame.f_lineno)


def get_definition_site(function: Any) -> str | None:
    code = getattr(getattr(function, "func", function), "__code__", None)
    return format_site(code.co_filename, code.co_firstlineno) if code else None


def suggest_name(name: str, candidates: Iterable[str]) -> str:
    """Returns a sentence with the candidate nearest to `name`, or else with all candidates."""
    names = list(candidates)
    if matches := difflib.get_close_matches(name, names, n=1):
        return f"Did you mean '{matches[0]}'?"
    return f"The defined names are: {', '.join(names)}." if names else "None is defined."


@contextmanager
def locate_errors(default_site: str) -> Iterator[None]:
    """Converts any error to a ModelError at its innermost user frame, or at `default_site`."""
    try:
        yield
    except ModelError:
        raise
    except (Exception, TraceError, SystemExit) as error:
        site = default_site
        for frame, line in traceback.walk_tb(error.__traceback__):
            if is_user_namespace(frame.f_globals):
                site = format_site(frame.f_code.co_filename, line)
        # NumPy replaces the error of a failed conversion to a number with its own.
        cause = error.__cause__ if isinstance(error.__cause__, TraceError) else error
        if isinstance(cause, TraceError):
            site, message = cause.site or site, str(cause)
        elif isinstance(error, SyntaxError) and error.filename:
            site = format_site(error.filename, error.lineno)
            message = f"{type(error).__name__}: {error.msg}"
        else:
            message = f"{type(error).__name__}: {error}"
        raise ModelError(f"{site}: {message.strip()}") from error
