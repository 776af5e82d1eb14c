"""Conversion of Python values to experiment keys, and error messages in Python syntax."""

from collections import UserList, UserString, deque
from collections.abc import Callable
from decimal import Decimal
from pathlib import Path
from typing import Any

import numpy as np
import pytest
from helpers import NETWORK_RUN, SMALL_RUN, assert_columns_equal, make_dataset, write_idx

import learnsim


class UnregisteredSequence:
    def __init__(self, items: list[Any]) -> None:
        self._items = items

    def __len__(self) -> int:
        return len(self._items)

    def __getitem__(self, index: int) -> Any:
        return self._items[index]


CONTAINERS = [
    tuple,
    UserList,
    deque,
    np.array,
    UnregisteredSequence,
    lambda items: dict(enumerate(items)).values(),
]


@pytest.mark.parametrize("convert", CONTAINERS)
def test_sequence_types_are_converted_to_lists(convert: Callable[[list[Any]], Any]) -> None:
    names = [f"./{write_idx(Path(f'data{seed}'), make_dataset(seed=seed))}" for seed in (1, 2)]

    def run(wrap: Callable[[list[Any]], Any]) -> learnsim.Result:
        sweep = {"dataset": wrap(names), "rate": wrap([0.1, 0.2])}
        variant = wrap([{"name": "a"}, {"name": "b", "classes": wrap([1, 2])}])
        return learnsim.run(sweep=sweep, variant=variant, **NETWORK_RUN | {"hidden": wrap([8])})

    assert_columns_equal(run(convert).curves, run(list).curves)


@pytest.mark.parametrize("convert", [str, UserString, Decimal, np.str_])
def test_numeric_strings_are_parsed_as_numbers(convert: Callable[[str], Any]) -> None:
    def run(wrap: Callable[[str], Any]) -> learnsim.Result:
        keys = {"rate": wrap("1e-3"), "trials": wrap("1e2"), "threads": wrap("1")}
        sweep = {"sigma": [wrap("1e-2"), wrap(".5")]}
        return learnsim.run(sweep=sweep, record_steps=[wrap("1e1")], **SMALL_RUN | keys)

    assert_columns_equal(run(convert).curves, run(float).curves)


def test_oversized_containers_are_rejected() -> None:
    cycle: list[object] = []
    cycle.append(cycle)
    for value in (cycle, range(10**30), [[[0] * 1000] * 1000] * 1000, range(200_000)):
        with pytest.raises(learnsim.InputError, match="record_steps"):
            learnsim.theory(record_steps=value)


def test_error_formats_options_as_keywords_and_leaves_paths_unchanged() -> None:
    out = "a --force b"
    learnsim.run(out=out, shard="1/2", **SMALL_RUN)
    with pytest.raises(learnsim.InputError) as exception_info:
        learnsim.run(out=out, resume=True, shard="2/2", **SMALL_RUN)
    assert str(exception_info.value).startswith(f"resume=True: {out} holds shard 1/2")
    assert 'shard="1/2"' in str(exception_info.value)
    assert exception_info.value.key is None


def test_input_error_has_key_attribute() -> None:
    with pytest.raises(learnsim.InputError) as exception_info:
        learnsim.theory(sigma=-1)
    assert exception_info.value.key == "sigma"
