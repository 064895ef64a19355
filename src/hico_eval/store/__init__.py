"""Features in HDF5: one file, or a folder of files that are never changed once written."""

NPZ = "application/x-npz"
"""The media type of one video's features and times."""
