"""The recommended system: cleaned spectra, sparse codes, pooled residuals, one product."""

from spkdask.systems.robust.system import Robust

__all__ = ["Robust"]
