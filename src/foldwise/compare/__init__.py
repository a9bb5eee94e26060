"""Which workflow is better, and how sure that is."""
