"""Find videos, and read lists and annotation files into records."""
