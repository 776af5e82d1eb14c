"""Runs the examples in the README and docs/. A page's examples share a directory and globals.

`<!-- not run -->` on the line before a block skips it. A block whose first line is `# NAME.toml` or
`# NAME.py` is saved under that name.
"""

import os
import re
import shlex
import sys
from pathlib import Path

import downscale_examples
import numpy as np
import pytest
from helpers import PROGRAM, ROOT, make_dataset, run_process, write_idx
from matplotlib import pyplot

import learnsim

BLOCK = re.compile(r"^(<!-- not run -->\n+)?( *)```(\w*)\n(.*?)^\2```$", re.MULTILINE | re.DOTALL)
LEARNSIM = re.compile(r"(?<![\w/.-])(?:build/|scripts/)?learnsim(?= )")
# Commands that install, run tests or need a cluster are skipped.
OTHER_TOOL = re.compile(r"^\s*(scripts/(?!learnsim )|(pip|cmake|mpirun|sbatch|srun|python)\b)")


def find_examples(page):
    """Yields the line number, language and code of each runnable block."""
    text = page.read_text()
    for block in BLOCK.finditer(text):
        skipped, indent, language, code = block.groups()
        code = re.sub(f"(?m)^{indent}", "", code)
        if language == "sh":
            lines = code.replace("\\\n", " ").splitlines()
            code = "\n".join(line for line in lines if not OTHER_TOOL.match(line))
            skipped = skipped or code.startswith("#!") or not LEARNSIM.search(code)
        if language in ("python", "sh", "toml") and not skipped:
            yield text.count("\n", 0, block.start(4)), language, code


PAGES = [
    page for page in [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))] if [*find_examples(page)]
]


@pytest.fixture(autouse=True)
def tiny_data(monkeypatch):
    """Writes a tiny dataset, including under the file names that the examples use."""
    data = (x_train, y_train), (x_test, y_test) = make_dataset(side=28)
    monkeypatch.setenv("TINY_DATA", str(write_idx(Path.cwd() / "tiny", data)))
    monkeypatch.setenv("LEARNSIM_PROGRAM", str(PROGRAM))
    np.savez("mnist.npz", x_train=x_train, y_train=y_train, x_test=x_test, y_test=y_test)
    for name, (x, y) in zip(("train", "test"), data, strict=True):
        rows = np.c_[y, x.reshape(len(x), -1)]
        np.savetxt(f"mnist_{name}.csv", rows, "%d", ",", header="label,pixels", comments="")


@pytest.fixture(autouse=True)
def downscale_package_runs(monkeypatch):
    run = learnsim.run

    def run_downscaled(experiment=None, **keys):
        description = repr([experiment, keys])
        if isinstance(experiment, str | os.PathLike):
            description += learnsim.presets().get(experiment) or Path(experiment).read_text()
        overrides = downscale_examples.get_downscale_overrides(description)
        if keys.get("dataset", "mnist") not in ("mnist", "fashion-mnist"):
            del overrides["dataset"]
        return run(experiment, **keys | overrides)

    monkeypatch.setattr(learnsim, "run", run_downscaled)
    yield
    pyplot.close("all")


def run_shell(code):
    command = shlex.join([sys.executable, "-I", "-S", downscale_examples.__file__])
    run_process("bash", "-euo", "pipefail", "-c", LEARNSIM.sub(lambda _: command, code))


def test_examples_are_found():
    assert {"README.md", "tutorial.md", "python.md", "experiments.md"} <= {p.name for p in PAGES}


def test_readme_quotes_its_example():
    step = next(code for _, _, code in find_examples(ROOT / "README.md") if "def step" in code)
    assert step in (ROOT / "examples/sign_rule.py").read_text()


@pytest.mark.filterwarnings("ignore::learnsim.ExperimentWarning")
@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_examples_run(page):
    Path("examples").symlink_to(ROOT / "examples")
    namespace = {}
    for line, language, code in find_examples(page):
        print(f"{page}:{line}")
        name_match = re.match(r"# (\S+\.(?:toml|py))\n", code)
        if language == "python" and name_match:
            Path(name_match[1]).write_text(code)
        elif language == "python":
            exec(compile("\n" * line + code, page, "exec"), namespace)
        elif language == "sh":
            run_shell(code)
        else:
            file = name_match[1] if name_match else "example.toml"
            Path(file).write_text(code)
            run_shell(f"learnsim run {file}")
