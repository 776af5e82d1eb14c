"""Renders user-supplied names as literal text in matplotlib."""

import re
import textwrap
from typing import Any

from matplotlib import rcParams
from matplotlib.axes import Axes
from matplotlib.text import Text

POINTS_PER_INCH = 72
# Text options that disable math and TeX parsing, because user-supplied names may contain dollar
# signs and underscores. For text that the caller may replace later, such as an axis label, use
# set_plain_text instead.
LITERAL_TEXT_OPTIONS: dict[str, Any] = {"parse_math": False, "usetex": False}
MAX_LABEL_LENGTH = 70


def shorten_label(text: str) -> str:
    return text if len(text) <= MAX_LABEL_LENGTH else text[: MAX_LABEL_LENGTH - 1] + "…"


def escape_math(text: str) -> str:
    return text.replace("$", r"\$") if rcParams["text.parse_math"] else text


def disable_tex_if_unsafe(artist: Text) -> None:
    if not re.fullmatch(r"[A-Za-z0-9 .,:;()=+*/-]*", artist.get_text()):
        artist.set_usetex(False)


def set_plain_text(artist: Text, text: str) -> None:
    """Shows `text` literally, and leaves math parsing on for any text that replaces it."""
    artist.set_text(escape_math(text))
    disable_tex_if_unsafe(artist)


def wrap_label(text: str, axes: Axes, axis_name: str) -> str:
    length = axes.bbox.width if axis_name == "x" else axes.bbox.height
    font_size = axes.xaxis.label.get_fontproperties().get_size_in_points()
    character_count = length / axes.figure.dpi * POINTS_PER_INCH / (0.45 * font_size)
    return textwrap.fill(shorten_label(text), max(16, int(character_count)))
