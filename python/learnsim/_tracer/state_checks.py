"""Rejects changes between steps that the variables of the program cannot represent."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from .array import TracedArray
from .containers import LeafSnapshot, get_containers, get_leaves, is_user_object
from .control import expose_variables, format_path
from .errors import TraceError
from .storage import Storage


def find_outer_leaves(root: Any) -> dict[str, Any]:
    """Returns the leaves outside the state that `root`, or a function in it, refers to."""
    with expose_variables(root) as variables:
        return {k: leaf for k, leaf in get_leaves(variables).items() if not k.startswith("state.")}


class HiddenStateSnapshot:
    """Detects a change that `step` makes to a closure, a slot or a class, which would be lost."""

    def __init__(self, state: Any, sites: dict[str, str | None]) -> None:
        self._state, self._sites = state, sites
        leaves, containers = get_leaves(state), get_containers(state)
        self._classes = {k: type(x) for k, x in containers.items() if is_user_object(x)}
        self._closures = {k: (x, find_outer_leaves(x)) for k, x in leaves.items() if callable(x)}
        values = [(k, x) for k, x in containers.items() if is_user_object(x)]
        values += [(k, x) for k, (_, outer) in self._closures.items() for x in outer.values()]
        self._snapshots = [(path, value, LeafSnapshot(value)) for path, value in values]

    def find_function_using(self, storage: Storage) -> str | None:
        """Returns the path of a function that refers to an array in `storage`, if any."""
        for path, (_, leaves) in self._closures.items():
            if any(isinstance(x, TracedArray) and x.storage is storage for x in leaves.values()):
                return path
        return None

    def _find_changes(self) -> Iterator[tuple[str, str]]:
        for path, container in get_containers(self._state).items():
            if self._classes.get(path, type(container)) is not type(container):
                yield path, "the class"
        for path, (function, old_leaves) in self._closures.items():
            new_leaves = find_outer_leaves(function)
            for name in old_leaves | new_leaves:
                if new_leaves.get(name) is not old_leaves.get(name):
                    yield path, f"the variable {format_path(name)}"
        for path, value, snapshot in self._snapshots:
            if isinstance(value, Iterator):
                yield path, "an iterator"
            elif snapshot.has_changed():
                yield path, "an untraced attribute or array"

    def check_unchanged(self) -> None:
        for path, subject in self._find_changes():
            raise TraceError(
                f"step changes {subject} of state.{path}, which is not kept between steps. Hold "
                "numbers that change in lists, dicts or plain attributes of state.",
                self._sites.get(path.partition(".")[0]),
            )


@contextmanager
def protect_list_parameters(p: Any, state: Any) -> Iterator[None]:
    """Rejects a change to a list in `p`, unless the list is also part of the state."""
    state_ids = set(map(id, get_containers(state).values()))
    lists = {k: x for k, x in vars(p).items() if isinstance(x, list) and id(x) not in state_ids}
    texts = {name: repr(value) for name, value in lists.items()}
    yield
    for name, value in lists.items():
        if repr(value) != texts[name]:
            raise TraceError(f"step changes p.{name}, which is read-only. Copy it to state.")
