"""Sparse coding and dictionary learning on plain arrays. Frames and atoms are rows."""

from spkdask.sparse.coder import Coder, lasso, omp
from spkdask.sparse.cohort import pooled_codes, residual_energy
from spkdask.sparse.learning import learn_dictionary

__all__ = ["Coder", "lasso", "learn_dictionary", "omp", "pooled_codes", "residual_energy"]
