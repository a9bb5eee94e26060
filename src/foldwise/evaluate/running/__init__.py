"""Where work runs: in the calling process, on workers, or on an executor."""
