"""The conditions of a set of results: as one flat list, as axes, and by their honest names."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import product
from typing import Any

import numpy as np
import xarray as xr

from spkdask.arrays import Array
from spkdask.errors import InputError

AXES = ("channel", "noise", "snr", "test_seconds", "enrol_seconds", "seed")
HEARD = AXES[:3]
DURATIONS = {"test_seconds": "test", "enrol_seconds": "enrolment"}
NONE = "none"
CLEAN, NOISY_MEAN, CHANNEL_MEAN = "clean", "noisy mean", "channel mean"
MEANS = {NOISY_MEAN: "noisy_eer", CHANNEL_MEAN: "channel_eer"}
SIMULATED, SEEN = "simulated", "kind seen in training"


@dataclass(frozen=True)
class ConditionLabel:
    """A condition's place on each axis of the results. None stands for an axis that they lack."""

    noise: str = NONE
    snr: float = np.inf
    noise_origin: str = NONE
    channel: str = NONE
    test_seconds: float | None = None
    enrol_seconds: float | None = None
    seed: int | None = None

    @property
    def is_clean(self) -> bool:
        return self.snr == np.inf and self.channel == NONE

    @property
    def mean(self) -> str | None:
        """The mean that this condition is part of. A channel with added noise is part of none."""
        if self.channel == NONE:
            return None if self.snr == np.inf else NOISY_MEAN
        return CHANNEL_MEAN if self.snr == np.inf else None

    @property
    def name(self) -> str:
        """The heading in a table, which all seeds share."""
        parts = [] if self.snr == np.inf else [f"{self.noise} {self.snr:g} dB"]
        if self.channel != NONE:
            is_ambiguous = self.channel in (CLEAN, *MEANS) or self.channel.endswith(" dB")
            parts.insert(0, f"{self.channel} channel" if is_ambiguous else self.channel)
        return ", ".join([*(parts or [CLEAN]), *self.durations])

    @property
    def mean_name(self) -> str | None:
        return self.mean and ", ".join([self.mean, *self.durations])

    @property
    def name_with_seed(self) -> str:
        return self.name if self.seed is None else f"{self.name}, seed {self.seed}"

    @property
    def durations(self) -> list[str]:
        return [
            f"whole {role}" if seconds == np.inf else f"{seconds:g} s {role}"
            for axis, role in DURATIONS.items()
            if (seconds := getattr(self, axis)) is not None
        ]

    def remark(self, *, any_trained: bool) -> str:
        """What a reader must know about the noise's origin, as text to put after its name."""
        is_unsaid = self.noise_origin == SIMULATED and SIMULATED not in self.noise
        facts = [SIMULATED] if is_unsaid else []
        if any_trained and self.noise_origin in ("generated", SIMULATED):
            facts.append(SEEN)
        return f" ({', '.join(facts)})" if facts else ""

    def of(self, values: xr.DataArray) -> xr.DataArray:
        place = {axis: getattr(self, axis) for axis in AXES if axis in values.dims}
        if self.snr == np.inf and "noise" in place:  # the same under every noise
            place["noise"] = values.noise.values[0]
        return values.sel(place)


def axes_of(results: xr.Dataset) -> dict[str, list]:
    """The values along each axis that the results have, or that a selection left one of."""
    return {
        axis: np.atleast_1d(results[axis].values).tolist()
        for axis in AXES
        if axis in results.coords
    }


def conditions(results: xr.Dataset) -> list[ConditionLabel]:
    """Each condition once. Within a channel, no noise comes first, then each noise at each SNR."""
    axes = axes_of(results)
    noises, snrs = axes.pop("noise"), axes.pop("snr")
    axes["channel"] = axes.pop("channel", [NONE])  # last, to keep each length together
    origins = results.coords.get("noise_origin", [""] * len(noises))
    added = [ConditionLabel()] * (np.inf in snrs) + [
        ConditionLabel(noise, snr, origin)
        for noise, origin in zip(noises, np.atleast_1d(origins).tolist(), strict=True)
        for snr in snrs
        if snr != np.inf
    ]
    return [
        replace(label, **dict(zip(axes, place, strict=True)))
        for place in product(*axes.values())
        for label in added
    ]


def flatten(values: xr.DataArray, labels: Sequence[ConditionLabel]) -> Array:
    """A variable of the results as (system, condition, ...)."""
    return np.stack([label.of(values).transpose("system", ...).values for label in labels], axis=1)


def grid(labels: Sequence[ConditionLabel], axes: Mapping[str, list]) -> Array:
    """For each point of the axes, the place in `labels` of the condition that is shown there."""
    places = {tuple(getattr(label, axis) for axis in axes): i for i, label in enumerate(labels)}
    found = []
    for values in product(*axes.values()):
        point = dict(zip(axes, values, strict=True))
        if point["snr"] == np.inf:
            point["noise"] = NONE
        if (place := places.get(tuple(point.values()))) is None:
            raise InputError(f"the conditions lack {point}: give every combination")
        found.append(place)
    return np.reshape(found, [len(values) for values in axes.values()])


def headings(labels: Sequence[ConditionLabel]) -> dict[str, list[str]]:
    """A table's headings, each with the conditions that it averages: the means come last."""
    members: dict[str, list[str]] = {label.name: [label.name] for label in labels}
    for mean in MEANS:
        for label in {label.name: label for label in labels if label.mean == mean}.values():
            members.setdefault(label.mean_name or mean, []).append(label.name)
    return members


def by_seed(values: Array, labels: Sequence[ConditionLabel], names: Iterable[str]) -> Array:
    """From (system, condition, ...) to (seed, system, ...): the mean of the named conditions."""
    places = [[i for i, label in enumerate(labels) if label.name == name] for name in names]
    return np.moveaxis(values[:, places].mean(axis=1), 1, 0)


def find_condition(
    results: xr.Dataset, noise: str | None = None, snr: float = np.inf, **others: Any
) -> ConditionLabel:
    """The condition that a user asked for. An axis may be left out, or None, where it is plain."""
    axes = axes_of(results)
    asked = {"noise": noise, "snr": snr, **others}
    place = {axis: value for axis, value in asked.items() if value is not None}
    for axis, value in place.items():
        implied = {"channel": NONE, "seed": results.attrs["seed"]}.get(axis)
        if axis not in axes and value != implied:
            raise InputError(f"the results have no {axis} axis: leave it out")
        if value not in axes.get(axis, [value]) and (axis, value, snr) != ("noise", NONE, np.inf):
            kind, shown = ("SNR", f"{snr:g}") if axis == "snr" else (axis, repr(value))
            raise InputError(f"no {kind} {shown}: choose from {_choices(axes[axis])}")
    if snr == np.inf:
        place["noise"] = NONE
    if NONE in axes.get("channel", ()):
        place.setdefault("channel", NONE)
    for axis, values in axes.items():
        if axis not in place and len(values) > 1:
            raise InputError(f"which {axis}? Choose from {_choices(values)}")
    return next(
        label
        for label in conditions(results)
        if all(getattr(label, axis) == place[axis] for axis in place if axis in axes)
    )


def require_known(kind: str, asked: Iterable[str], known: Iterable[str]) -> None:
    choices = dict.fromkeys(known)
    if unknown := [name for name in asked if name not in choices]:
        listed = _choices(list(choices))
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


def _choices(values: Sequence[object]) -> str:
    shown = [f"{value:g}" if isinstance(value, float) else str(value) for value in values[:30]]
    return ", ".join(shown) + (", ..." if len(values) > 30 else "")
