"""The distinct conditions of a set of results, and their honest names."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
import xarray as xr

from spkdask.errors import InputError

NOISY_MEAN = "noisy mean"
SYNTHETIC = "synthetic voices"


@dataclass(frozen=True)
class Condition:
    noise: str
    snr: float
    name: str

    @property
    def is_clean(self) -> bool:
        return self.snr == np.inf

    def of(self, values: xr.DataArray) -> xr.DataArray:
        return values.sel(noise=self.noise, snr=self.snr)


def conditions(results: xr.Dataset) -> list[Condition]:
    """Clean speech once, then each noise at each SNR."""
    marks, snrs = noise_marks(results), results.snr.values.tolist()
    clean = [Condition(next(iter(marks)), np.inf, "clean")] if np.inf in snrs else []
    return clean + [
        Condition(noise, snr, f"{noise} {snr:g} dB{mark}")
        for noise, mark in marks.items()
        for snr in snrs
        if snr != np.inf
    ]


def find_condition(results: xr.Dataset, noise: str | None, snr: float) -> Condition:
    """The condition that a user asked for. The noise may be left out where it is plain."""
    noises, snrs = results.noise.values.tolist(), results.snr.values.tolist()
    if noise is not None:
        require_known("noise", [noise], noises)
    if snr not in snrs:
        raise InputError(f"no SNR {snr:g}: choose from {', '.join(f'{s:g}' for s in snrs)}")
    if noise is None and snr != np.inf and len(noises) > 1:
        raise InputError(f"which noise at {snr:g} dB? Choose from {', '.join(noises)}")
    return next(
        condition
        for condition in conditions(results)
        if condition.snr == snr and (condition.is_clean or noise in (None, condition.noise))
    )


def noise_marks(results: xr.Dataset) -> dict[str, str]:
    """What a reader must know about each noise's origin, as text to put after its name."""
    noises = results.noise.values.tolist()
    if "noise_origin" not in results.coords:
        return dict.fromkeys(noises, "")
    any_trained = "noise_trained" in results.coords and bool(results.noise_trained.any())
    marks = {}
    for noise, origin in zip(noises, results.noise_origin.values.tolist(), strict=True):
        facts = ["simulated"] if origin == "simulated" and "simulated" not in noise else []
        if any_trained and origin in ("generated", "simulated"):
            facts.append("kind seen in training")
        marks[noise] = f" ({', '.join(facts)})" if facts else ""
    return marks


def titled(results: xr.Dataset, title: str) -> str:
    """The title of a table or plot, which says so when the voices were generated."""
    return f"{title}, {SYNTHETIC}" if results.attrs.get("synthetic") else title


def require_known(kind: str, asked: Iterable[str], known: Iterable[str]) -> None:
    choices = dict.fromkeys(known)
    if unknown := [name for name in asked if name not in choices]:
        listed = ", ".join(list(choices)[:30]) + (", ..." if len(choices) > 30 else "")
        raise InputError(*(f"no {kind} {name!r}: choose from {listed}" for name in unknown))


def require_systems(results: xr.Dataset, systems: Iterable[str]) -> None:
    require_known("system", systems, results.system.values.tolist())


def require_labels(results: xr.Dataset) -> None:
    """Check that the results can be tabulated or plotted."""
    if lost := [axis for axis in ("system", "noise", "snr") if axis not in results.dims]:
        raise InputError(f"the results have no {lost[0]} axis: select with sel({lost[0]}=[...])")
    if "target" not in results.coords:
        raise InputError(
            "these trials have no labels, so they have scores but no metrics: "
            "add a target|nontarget column to the trial list and run the job again"
        )
