"""Engines: what fits each model, a file a family."""
