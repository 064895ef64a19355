"""One module for each protocol, each returning a `Result`."""
