"""Networks and their weight files. Importing the room itself needs no torch."""

from typing import Literal, get_args

BackboneName = Literal["s3dg", "r2plus1d10", "r3d18", "r2d3d18", "c3d"]
BACKBONES: tuple[BackboneName, ...] = get_args(BackboneName)
