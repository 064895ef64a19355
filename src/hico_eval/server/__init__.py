"""The HTTP API and the web page. Importing the room itself needs no FastAPI."""

from dataclasses import dataclass


@dataclass(frozen=True, kw_only=True)
class Limits:
    max_upload_mb: int = 2000
    """The largest video that may be sent."""
    max_minutes: float = 120.0
    """The longest video that may be sent."""
    max_embeds: int = 4
    """How many videos may be on their way in, or in the model, at once."""
