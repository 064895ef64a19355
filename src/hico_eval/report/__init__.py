"""One HTML file that says which features are better, and why."""
