"""Temporal localization with BMN on stored features. Importing the room itself needs no torch."""
