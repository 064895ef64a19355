"""Extraction on Ray. Actors compute, and the process that the user started writes the store."""
