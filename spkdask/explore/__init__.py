"""Look inside a finished run."""

from spkdask.explore.run import Run, open_results, open_run

__all__ = ["Run", "open_results", "open_run"]
