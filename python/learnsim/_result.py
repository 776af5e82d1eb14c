"""The Result class, which `run`, `load` and `merge` return."""

import html
import io
import json
import numbers
from collections.abc import Iterable
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

import numpy as np
from numpy.typing import NDArray

from learnsim import _core
from learnsim._columns import Columns
from learnsim._errors import InputError
from learnsim._keys import PathLike, to_directory_path

if TYPE_CHECKING:
    import pandas
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

TABLE_NAMES = ("curves", "comparisons", "measures", "best")
CHECKPOINT_FILE_NAME = "checkpoint.bin"
EXTRAPOLATION_COLUMN_TYPES: dict[str, type] = {
    "variant": str,
    "time": float,
    "metric": str,
    **dict.fromkeys(("mean", "sem", "truncation_error", "theory", "z"), float),
    "judged": bool,
}


def _to_name_list(names: object, keyword: str) -> list[str]:
    if names is None:
        return []
    items = list(names) if isinstance(names, Iterable) and not isinstance(names, str) else [names]
    if not items or not all(isinstance(item, str) for item in items):
        raise InputError(f"{keyword}: {names!r} is not a name or a list of one or more names")
    return list(map(str, items))


def _to_step(step: object) -> int | None:
    if step is None:
        return None
    if isinstance(step, numbers.Real) and 0 <= float(step) < 2**53 and float(step).is_integer():
        return int(float(step))
    raise InputError(f"step: {step!r} is not a recorded step")


class Result:
    """The results of `run`, `load` or `merge`. Each table is computed on first access."""

    def __init__(
        self, results: _core.Results, folder: Path | None, checkpoint: bytes = b""
    ) -> None:
        self._results = results
        self._checkpoint = checkpoint
        # Read the checkpoint now, because another run may replace it before `save` is called.
        if not checkpoint and folder is not None and (folder / CHECKPOINT_FILE_NAME).is_file():
            self._checkpoint = (folder / CHECKPOINT_FILE_NAME).read_bytes()
        self.folder = folder
        """The directory that holds the results, or None if they are only in memory."""

    @cached_property
    def curves(self) -> Columns:
        """The columns of curves.csv, with a row for each variant, step and metric."""
        return Columns._from_core(self._results.get_curves())

    @cached_property
    def comparisons(self) -> Columns:
        """The columns of comparisons.csv: each variant against the baseline, paired by trial."""
        return Columns._from_core(self._results.get_comparisons())

    @cached_property
    def measures(self) -> Columns:
        """The columns of measures.csv: scalars that are computed once per trial."""
        return Columns._from_core(self._results.get_measures())

    @cached_property
    def extrapolations(self) -> Columns:
        """The limits of a sweep over the size that `asymptotic_in` names, by time and metric."""
        groups = self.summary.get("extrapolations", [])
        tables = [
            {"variant": [g["name"]] * len(g["records"]["time"])} | g["records"] for g in groups
        ]
        return Columns(
            (name, np.array([cell for table in tables for cell in table[name]], cell_type))
            for name, cell_type in EXTRAPOLATION_COLUMN_TYPES.items()
        )

    @cached_property
    def best(self) -> Columns:
        """The columns of best.csv: the variants with the best values of the keys in `select`."""
        return Columns._from_core(self._results.get_best())

    @cached_property
    def trials(self) -> dict[str, dict[str, NDArray[Any]]]:
        """The `save_trials` arrays by variant and name, as in `trials["default"]["error"]`."""
        saved: dict[str, dict[str, NDArray[Any]]] = {}
        if archive := self._results.to_trials_npz():
            names = [variant["name"] for variant in self.summary["variants"]]
            for key, array in np.load(io.BytesIO(archive)).items():
                variant, _, name = key.partition("/")
                saved.setdefault(names[int(variant)], {})[name] = array
        return saved

    @cached_property
    def summary(self) -> dict[str, Any]:
        """The contents of summary.json, without its file list."""
        summary: dict[str, Any] = json.loads(self._results.to_summary_json())
        del summary["files"]
        return summary

    @property
    def partial(self) -> bool:
        """Whether the run was stopped before all its trials finished."""
        return self._results.partial

    @property
    def figures(self) -> dict[str, str]:
        """The caption of each figure that `plot` can draw, by name."""
        figures = self._results.get_figures([], "", True)
        return {figure["name"]: figure["caption"] for figure in figures}

    def table(
        self,
        format: Literal["markdown", "latex"] = "markdown",
        *,
        metric: str | Iterable[str] | None = None,
        variants: str | Iterable[str] | None = None,
        step: int | None = None,
        paired: bool = False,
        all_values: bool = False,
    ) -> str:
        """Returns the text of `learnsim table`: a row for each variant, with 95% intervals.

        Args:
            metric: The metrics or measures to show. By default, those of `select` and `threshold`,
                or else the main metric.
            variants: Names of variants, or parts of names such as "hidden=100".
            step: The step of the metrics. By default, the last.
            paired: Shows the paired differences from the baseline.
            all_values: Shows every value of the keys in `select`, not only the best.
        """
        if str(format).lower() not in ("markdown", "latex"):
            raise InputError(f'format: {format!r} is not "markdown" or "latex"')
        return self._results.format_markup_table(
            format.lower() == "latex",
            _to_name_list(metric, "metric"),
            _to_name_list(variants, "variants"),
            _to_step(step),
            bool(paired),
            bool(all_values),
        )

    def to_pandas(
        self, table: Literal["curves", "comparisons", "measures", "best"] = "curves"
    ) -> "pandas.DataFrame":
        if table not in TABLE_NAMES:
            raise InputError(f"no table is named {table!r}; choose from {', '.join(TABLE_NAMES)}")
        columns: Columns = getattr(self, table)
        return columns.to_pandas()

    def plot(
        self,
        name: str | None = None,
        *,
        ax: "Axes | None" = None,
        variants: str | Iterable[str] | None = None,
        metric: str | None = None,
        diagnostics: bool = True,
    ) -> "Figure":
        """Draws one of `figures`, by default the first, with matplotlib.

        If `ax` is given, only the figure's first panel is drawn, into `ax`. Those axes keep their
        title, existing data and fixed limits, and `ax.legend()` lists the drawn series.

        Args:
            variants: Names of variants, or parts of names such as "hidden=100".
            metric: A metric, whose curves are drawn, or a measure.
            diagnostics: False leaves out the residuals and the notes, as for a paper.
        """
        from learnsim._plot import draw_figure

        if not isinstance(metric, str | None):
            raise InputError(f"metric: {metric!r} is not a name; a figure shows one metric")
        request = (_to_name_list(variants, "variants"), metric or "", bool(diagnostics))
        figures = {figure["name"]: figure for figure in self._results.get_figures(*request)}
        if not figures:
            raise InputError("these results have no figures")
        if name is not None and name not in figures:
            raise InputError(f"no figure is named {name!r}; choose from {', '.join(figures)}")
        return draw_figure(figures[name or next(iter(figures))], ax)

    def save(self, folder: PathLike | None = None, *, force: bool = False) -> Path:
        """Writes the same files as the command line to `folder`, and returns that directory.

        The default is a new directory under results/. Replacing earlier results requires `force`.
        """
        path = None if folder is None else to_directory_path(folder)
        return self._results.save(path, bool(force), self._checkpoint)

    def __reduce__(self) -> tuple[Any, ...]:
        # `folder` is restored as state, so that the constructor does not read a checkpoint from it.
        return Result, (self._results, None, self._checkpoint), {"folder": self.folder}

    def __repr__(self) -> str:
        experiment = self.summary["experiment"]
        trials = "partial" if self.partial else f"{experiment['trials']:,} trials"
        title = f"{experiment['title']}, {trials} on {self.summary['device']}"
        return f"<learnsim.Result: {title}>\n{self._results.format_table().rstrip()}"

    def _repr_html_(self) -> str:
        # The iframe isolates the report's CSS from the notebook's.
        page = html.escape(self._results.to_html())
        return (
            f'<iframe sandbox title="learnsim report" srcdoc="{page}" '
            'style="width: 100%; height: 48em; border: 0; background: white; resize: vertical">'
            "</iframe>"
        )
