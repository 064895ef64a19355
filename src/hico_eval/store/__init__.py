"""Features in HDF5: one file, or a folder of files that are never changed once written."""
