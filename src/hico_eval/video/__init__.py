"""The one video reader: upright RGB pictures at given times."""

from typing import Literal, NamedTuple

DecoderName = Literal["pyav", "decord"]

TIME_TOLERANCE_S = 1e-3
"""A frame counts as on screen this long before its time, since containers round times to milliseconds."""


class Crop(NamedTuple):
    """Scale the upright picture's short side to `resize`, then cut out its centre.

    A side of None is kept whole.
    """

    resize: int
    height: int | None = None
    width: int | None = None
