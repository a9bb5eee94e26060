"""Steps, a file a family."""
