"""Turn videos into stored features."""
