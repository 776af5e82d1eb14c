"""Maps the attributes of `state` to the variables of the program."""

import copy
import itertools
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from enum import Enum
from typing import Any

import numpy as np

from .array import TracedArray, as_array
from .containers import (
    State,
    get_children,
    get_containers,
    get_leaves,
    is_numeric,
    map_leaves,
    replace_children,
)
from .dispatch import DerivedArray
from .errors import TraceError
from .generator import TracedGenerator
from .graph import MAX_STATE_SIZE, get_graph, remove_broadcast
from .node import BOOL, DTYPES, Node, Variable, promote_types
from .parameters import Parameters
from .state_checks import HiddenStateSnapshot
from .storage import Storage, are_views_disjoint

# The leaves of the state, apart from numbers and functions. They are the same at every step.
CONSTANT_TYPES = (type(None), str, Enum, range, slice, np.dtype, Parameters, TracedGenerator)


@dataclass(frozen=True)
class Traits:
    """What holds for an attribute at the start of every step."""

    type: str
    is_scalar: bool
    may_be_array: bool
    is_python: bool
    is_row_major: bool

    @staticmethod
    def describe(array: TracedArray) -> "Traits":
        return Traits(
            array.type,
            array.is_scalar,
            array.may_be_array,
            array.is_python,
            array.has_row_major_order,
        )

    def merge(self, other: "Traits") -> "Traits":
        return Traits(
            promote_types(self.type, other.type),
            self.is_scalar or other.is_scalar,
            self.may_be_array or other.may_be_array,
            self.is_python and other.is_python,
            self.is_row_major and other.is_row_major,
        )


def may_share_memory(a: Storage, b: Storage) -> bool:
    return a is b or b in a.possible_aliases


def may_overlap(a: TracedArray, b: TracedArray) -> bool:
    if a.storage is b.storage:
        return not are_views_disjoint(a.storage, a.view, b.view)
    return may_share_memory(a.storage, b.storage)


class StateLayout:
    """The state that `init` defines.

    `traits` is shared between traces. If `step` widens it, such as from int to real, then
    `is_stale` is set, and the model must be traced again.

    With `changed_paths`, which is also shared, any other scalar that `init` sets to a static value
    stays static, and any other attribute that holds the same array as an earlier one stays its
    alias. If `step` ends either, the path is added, and `is_stale` is set.
    """

    def __init__(
        self, state: State, traits: dict[str, Traits], changed_paths: set[str] | None
    ) -> None:
        self.traits = traits
        self._changed_paths = set() if changed_paths is None else changed_paths
        self.is_stale = False
        self.variables: dict[str, Variable] = {}
        self._template = state
        self._initial_sites = dict(state.__sites__)
        self._leaves = get_leaves(state, is_tree=True)
        self._initial_arrays = self._collect_arrays(state)
        self._loaded: dict[str, TracedArray] = {}
        for path, array in self._initial_arrays.items():
            value = remove_broadcast(array.storage.value)
            if value.op == "constant" and not np.isfinite(value.data):
                raise TraceError(
                    f"state.{path} starts at {value.data}, but a trial whose state is not finite "
                    "counts as diverged. Use a finite value, such as 1e30.",
                    get_site(state, path),
                )
            self._merge_traits(path, array)
            self.variables[path] = Variable(traits[path].type, array.shape, path)
        self.is_stale = False
        if (size := sum(array.size for array in self._initial_arrays.values())) > MAX_STATE_SIZE:
            raise TraceError(f"the state has {size} numbers, and the limit is {MAX_STATE_SIZE}")
        self._store_arrays(state, self._initial_arrays)
        self._static_values: dict[str, Node] = {}
        self._alias_targets: dict[str, str] = {}
        first_paths: dict[int, str] = {}
        for path, array in self._initial_arrays.items():
            first_path = first_paths.setdefault(id(array), path)
            if changed_paths is None or path in changed_paths:
                continue
            if array.is_scalar and array.node.block is None:
                self._static_values[path] = array.node
            elif first_path != path and not array.is_scalar:
                self._alias_targets[path] = first_path

    def _collect_arrays(self, state: State) -> dict[str, TracedArray]:
        leaves = get_leaves(state, is_tree=True)
        for path, leaf in leaves.items():
            if isinstance(leaf, DerivedArray):
                raise TraceError(f"state.{path}: {leaf.describe_limits()}", get_site(state, path))
            if not (is_numeric(leaf) or isinstance(leaf, CONSTANT_TYPES) or callable(leaf)):
                raise TraceError(
                    f"state.{path} is a {type(leaf).__name__}. The state can hold numbers, arrays, "
                    "and lists, tuples, deques, dicts and objects (without __slots__) of them.",
                    get_site(state, path),
                )
        arrays = {path: as_array(leaf) for path, leaf in leaves.items() if is_numeric(leaf)}
        # The state takes over any array that untraced code has created.
        untraced_paths = [path for path, leaf in leaves.items() if isinstance(leaf, np.ndarray)]
        for path in untraced_paths:
            arrays[path].storage.read_only_name = None
        for a, b in itertools.combinations(untraced_paths, 2):
            if np.may_share_memory(leaves[a], leaves[b]):
                arrays[a].storage.add_possible_alias(arrays[b].storage)
        return arrays

    def _merge_traits(self, path: str, array: TracedArray) -> None:
        traits = Traits.describe(array)
        merged = self.traits.get(path, traits).merge(traits)
        self.is_stale |= merged != self.traits.get(path)
        self.traits[path] = merged

    def _store_arrays(self, state: State, arrays: dict[str, TracedArray]) -> None:
        for path, array in arrays.items():
            try:
                get_graph().store(self.variables[path], array.node)
            except TraceError as error:
                raise TraceError(f"state.{path}: {error}", get_site(state, path)) from None

    @contextmanager
    def load_state(self, is_writable: bool) -> Iterator[State]:
        """Yields a `state` that holds the values of the variables, as the graph's state."""
        graph = get_graph()
        variables = self.variables if is_writable else {}
        graph.state_variables = {f"state.{path}": value for path, value in variables.items()}

        def load_leaf(path: str, leaf: Any) -> Any:
            if path not in self.variables:
                return leaf
            if path in self._alias_targets:
                return self._loaded[self._alias_targets[path]]
            traits = self.traits[path]
            read_only_name = None if is_writable else f"in record, state.{path}"
            value = self._static_values.get(path) or graph.load(self.variables[path])
            storage = Storage(value, read_only_name)
            storage.variable, storage.is_row_major = variables.get(path), traits.is_row_major
            storage.may_be_array = traits.may_be_array
            array = self._loaded[path] = TracedArray(storage, is_scalar=traits.is_scalar)
            array.is_python = traits.is_python
            return array

        # A closure or a bound method in the state refers to the containers that init created.
        is_copy = not any(map(callable, self._leaves.values()))
        all_children = map(get_children, get_containers(self._template).values())
        originals = [(children, copy.copy(children)) for children in all_children if not is_copy]
        try:
            graph.state = map_leaves(self._template, load_leaf, is_copy)
            graph.state.__sites__.clear()
            self._hidden_state = HiddenStateSnapshot(graph.state, self._initial_sites)
            yield graph.state
        finally:
            for children, items in originals:
                replace_children(children, items)

    def check_unchanged(self, state: State) -> None:
        aliases = {path: self._loaded[target] for path, target in self._alias_targets.items()}
        expected_leaves, leaves = self._leaves | self._loaded | aliases, get_leaves(state)
        for path in expected_leaves | leaves:
            if leaves.get(path) is not expected_leaves.get(path):
                raise TraceError(f"record must not change state.{path}", get_site(state, path))

    def store_state(self, state: State) -> None:
        """Checks the state at the end of `step`, and stores what changed."""
        leaves, arrays = get_leaves(state), self._collect_arrays(state)
        for path in leaves | self._leaves:
            old, new = self._leaves.get(path), leaves.get(path)
            if path not in self._leaves:
                problem = "is not set by init, which must set all attributes and their shapes"
                if path.rpartition(".")[2].isdigit():
                    problem += ". A list cannot grow, so write to an array at index t % capacity."
            elif path not in leaves:
                problem = "is set by init, but is missing after step"
            elif path in arrays and path in self.variables:
                shapes = self.variables[path].shape, arrays[path].shape
                problem = "changes shape from {} to {}".format(*shapes) * (shapes[0] != shapes[1])
            else:
                is_same = old is new or (
                    isinstance(old, str) and isinstance(new, str) and old == new
                )
                problem = (
                    "" if is_same else f"changes from {old!r} to {new!r}, but only numbers can"
                )
                if problem and old is None:
                    problem += ". In init, give it zeros of that shape instead of None."
            if problem:
                raise TraceError(f"state.{path} {problem}", get_site(state, path))
        self._hidden_state.check_unchanged()
        for path, array in arrays.items():
            self._merge_traits(path, array)
            is_changed = path in self._static_values and array.node is not self._static_values[path]
            if is_changed or array is not arrays[self._alias_targets.get(path, path)]:
                self._changed_paths.add(path)
                self.is_stale = True
        if not self.is_stale:
            self._check_aliases(arrays)
            self._check_boolean_uses(arrays)
            self._store_arrays(
                state, {k: arrays[k] for k in arrays if k not in self._static_values}
            )

    def _check_boolean_uses(self, final_arrays: dict[str, TracedArray]) -> None:
        """Rejects a use of a numeric attribute that differs once `step` has made it Boolean."""
        paths = {path for path, x in final_arrays.items() if x.type == BOOL and not x.is_python}
        for variables, site in get_graph().non_boolean_uses:
            if all(variable.name in paths for variable in variables):
                raise TraceError(
                    f"state.{variables[0].name} changes from {DTYPES[variables[0].type]} to bool, "
                    "which changes the meaning of this line. Use one dtype in init and step.",
                    site,
                )

    def _check_aliases(self, final_arrays: dict[str, TracedArray]) -> None:
        """Rejects an in-place update that NumPy would also apply to another attribute."""
        # Each attribute's memory may be that of these attributes at the start of the step.
        origins = {
            path: [
                origin
                for origin, loaded in self._loaded.items()
                if array.may_be_array and may_share_memory(array.storage, loaded.storage)
            ]
            for path, array in final_arrays.items()
        }
        # The name of some other array that each attribute may share memory with.
        partners: dict[str, str] = {}
        for arrays in (self._initial_arrays, final_arrays):
            mutable = {k: arrays[k] for k in self._loaded if arrays[k].may_be_array}
            for (a, a_array), (b, b_array) in itertools.permutations(mutable.items(), 2):
                if may_overlap(a_array, b_array):
                    partners[a] = f"state.{b}"
            names = {k: array.storage.read_only_name for k, array in mutable.items()}
            partners |= {k: name for k, name in names.items() if name}
        for path, array in self._initial_arrays.items():
            function_path = self._hidden_state.find_function_using(array.storage)
            if function_path and array.may_be_array:
                partners[path] = f"a variable of state.{function_path}"
        pending = list(partners)
        for origin in pending:
            for path in final_arrays:
                if origin in origins[path] and path not in partners:
                    partners[path] = partners[origin]
                    pending.append(path)
        for path, loaded in self._loaded.items():
            site = loaded.storage.write_site or loaded.storage.invalidation_site
            if site and path in partners:
                raise TraceError(
                    f"state.{path} is updated in place, but it shares memory with "
                    f"{partners[path]}. Use .copy() where one is assigned from the other.",
                    site,
                )
            initial = self._initial_arrays[path]
            if site and not loaded.is_scalar and initial.type != loaded.type:
                raise TraceError(
                    f"state.{path} is updated in place, but its dtype changes from {initial.dtype} "
                    f"to {loaded.dtype}. Create it as {loaded.dtype} in init.",
                    site,
                )


def get_site(state: State, path: str) -> str | None:
    return state.__sites__.get(path.partition(".")[0])  # type: ignore[no-any-return]
