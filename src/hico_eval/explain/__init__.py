"""Where a network looks, and which moments it takes to share a topic."""
