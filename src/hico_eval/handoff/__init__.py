"""Bring features in from other tools, and hand them on to other localizers."""

from typing import Literal

Format = Literal["npy", "actionformer", "opentad", "bmn"]
