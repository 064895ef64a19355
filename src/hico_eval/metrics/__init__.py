"""Arrays to scores, with how far each can be trusted."""
