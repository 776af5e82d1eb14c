"""Type stubs for the extension module that host/python defines."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, TypeAlias, final

import numpy as np
from numpy.typing import NDArray

from learnsim._signals import DeferredHandlers

_Keys: TypeAlias = dict[str, Any]
# A text column is a tuple of its distinct values and each row's index into them.
_Table: TypeAlias = dict[str, NDArray[Any] | tuple[list[str], NDArray[np.uint32]]]
_ProgressCallback: TypeAlias = Callable[[str, float, float], None]

VERSION: str
MAX_LIST_SIZE: int
MAX_THREAD_COUNT: int
STOP_SIGNALS: list[int]

@final
class Dataset:
    def __init__(
        self,
        name: str,
        arrays: list[tuple[str, str, list[int], bool, NDArray[np.uint8]]],
        is_table: bool,
        /,
    ) -> None: ...

@final
class Results:
    @property
    def partial(self) -> bool: ...
    def get_curves(self) -> _Table: ...
    def get_comparisons(self) -> _Table: ...
    def get_measures(self) -> _Table: ...
    def get_best(self) -> _Table: ...
    def format_markup_table(
        self,
        is_latex: bool,
        metrics: Sequence[str],
        variant_patterns: Sequence[str],
        step: int | None,
        is_paired: bool,
        shows_all_candidates: bool,
        /,
    ) -> str: ...
    def to_summary_json(self) -> str: ...
    def format_table(self) -> str: ...
    def to_html(self) -> str: ...
    def to_trials_npz(self) -> bytes: ...
    def get_figures(
        self, variant_patterns: Sequence[str], metric: str, has_diagnostics: bool, /
    ) -> list[dict[str, Any]]: ...
    def save(self, directory: Path | None, force: bool, checkpoint: bytes, /) -> Path: ...

@final
class Study:
    def __init__(
        self,
        experiment: bytes | _Keys | None,
        keywords: _Keys,
        datasets: list[Dataset],
        for_theory: bool,
        progress_callback: _ProgressCallback,
        handle_model_request: Callable[[bytes], bytes],
        /,
    ) -> None: ...
    def get_notes(self) -> list[str]: ...
    def compute_theory(self, progress_callback: _ProgressCallback, /) -> _Table: ...
    def run(
        self,
        device: str,
        threads: int,
        out: Path | None,
        force: bool,
        resume: bool,
        shard: str,
        progress_callback: _ProgressCallback,
        deferred_handlers: DeferredHandlers,
        /,
    ) -> tuple[Results | None, Path | None, bytes, BaseException | None]:
        """Returns the results, their directory, a checkpoint, and any exception from Python.

        The checkpoint is empty if `out` is given, because it is then stored in the directory.
        """

def load(directory: Path, /) -> Results: ...
def merge(
    directories: Sequence[Path],
    out: Path,
    force: bool,
    partial: bool,
    keywords: _Keys,
    datasets: list[Dataset],
    progress_callback: _ProgressCallback,
    /,
) -> Results: ...
def get_presets() -> dict[str, str]: ...
def format_progress(done: float, total: float, seconds: float, unit: str, /) -> str: ...
