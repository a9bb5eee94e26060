"""The one evaluation loop: plan, score one split, execute, collect."""
