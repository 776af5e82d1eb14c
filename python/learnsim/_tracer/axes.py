"""The algebra of the index maps of `index` and `scatter`.

The step along an axis of extent 1 is always 0, so that equal maps compare equal.
"""

import math

from .node import Affine, Axes, Node, Shape


def select_axis(position: int | None, shape: Shape, offset: int = 0, step: int = 1) -> Affine:
    """Returns offset + step * i[position] for indices i of `shape`, or just offset for None."""
    steps = (step if k == position and extent > 1 else 0 for k, extent in enumerate(shape))
    return Affine(offset, tuple(steps))


def get_identity_axes(shape: Shape) -> Axes:
    return tuple(select_axis(position, shape) for position in range(len(shape)))


def compose_axes(inner: Axes, outer: Axes, shape: Shape) -> Axes | None:
    """Returns i -> inner(outer(i)) for indices i of `shape`, or None if no single map does it."""
    composed: list[Affine | Node] = []
    for axis in inner:
        if isinstance(axis, Node):
            if axis.shape:
                return None
            composed.append(axis)
            continue
        terms = [(step, term) for step, term in zip(axis.steps, outer, strict=True) if step]
        if len(terms) == 1 and terms[0][0] == 1 and axis.offset == 0:
            composed.append(terms[0][1])
            continue
        offset, steps = axis.offset, [0] * len(shape)
        for step, term in terms:
            if isinstance(term, Node):
                return None
            offset += step * term.offset
            steps = [total + step * k for total, k in zip(steps, term.steps, strict=True)]
        composed.append(Affine(offset, tuple(steps)))
    return tuple(composed)


def invert_axes(axes: Axes, base_shape: Shape, shape: Shape) -> Axes | None:
    """Returns the inverse map if `axes` only transposes or reverses the axes of `base_shape`."""
    if math.prod(shape) != math.prod(base_shape):
        return None
    inverse = [select_axis(None, base_shape)] * len(shape)
    for position, (axis, extent) in enumerate(zip(axes, base_shape, strict=True)):
        if extent == 1:
            continue
        if isinstance(axis, Node) or sum(map(abs, axis.steps)) != 1:
            return None
        source = [abs(step) for step in axis.steps].index(1)
        if shape[source] != extent or any(inverse[source].steps):
            return None
        inverse[source] = select_axis(position, base_shape, axis.offset, axis.steps[source])
    return tuple(inverse)


def find_unit_reshape_axes(old_shape: Shape, shape: Shape) -> Axes | None:
    """Returns the map of a reshape that only adds or drops axes of extent 1, or else None."""
    if [n for n in old_shape if n != 1] != [n for n in shape if n != 1]:
        return None
    positions = (position for position, extent in enumerate(shape) if extent != 1)
    return tuple(select_axis(None if n == 1 else next(positions), shape) for n in old_shape)
