"""Which times of a video make a clip, and how its pictures are sized."""

from hico_eval.clips.spec import ClipSpec, Sampling

__all__ = ["ClipSpec", "Sampling"]
