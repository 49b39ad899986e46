"""From samples to frames: levels, noise, speech detection and cepstra."""
