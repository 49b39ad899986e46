"""One restartable driver: plan what the store lacks, have it computed, and write the results."""

import hashlib
import json
from collections import Counter
from importlib.metadata import version

import numpy as np
import pandas as pd
import xarray as xr

from spkdask import __version__
from spkdask.arrays import Floats
from spkdask.errors import RunError
from spkdask.evaluation import build_results
from spkdask.hashing import digest
from spkdask.pipeline.inputs import Inputs
from spkdask.pipeline.plan import Plan
from spkdask.pipeline.recipes import Recipes
from spkdask.pipeline.scoring_stage import ScoringStage
from spkdask.pipeline.speech_stages import plan_utterances
from spkdask.pipeline.workers import Workers
from spkdask.store import DamagedBatchError, RunFolder
from spkdask.store.batches import discard_batch
from spkdask.store.catalog import Catalog, catalogued_batches, write_catalog
from spkdask.store.cleaning import record_planned
from spkdask.store.folder import FORMAT_VERSION
from spkdask.store.results import finish_replacing, whole_results, write_results

REPAIRS_PER_BATCH = 2
LIBRARIES = ["spkdask", "numpy", "scipy", "numba", "librosa", "soundfile", "scikit-learn"]
LIBRARIES += ["dask", "distributed", "zarr", "xarray"]
SNR_DEFINITIONS = {
    "p56": "ITU-T P.56 active speech level over the RMS of the noise added, unweighted",
    "whole-file": "RMS of the whole test over the RMS of the noise added, unweighted",
}


def drive(inputs: Inputs, folder: RunFolder, workers: Workers, *, keep: bool = True) -> xr.Dataset:
    """Run a job to its end. With `keep`, its results replace those in the folder."""
    finish_replacing(folder)
    repairs: Counter[str] = Counter()
    while True:
        try:
            return _attempt(inputs, folder, workers, keep)
        except DamagedBatchError as damage:
            repairs[damage.batch] += 1
            if repairs[damage.batch] > REPAIRS_PER_BATCH:
                raise RunError(
                    f"{folder.url}/{damage.batch}: is damaged each time it is written; "
                    "check the disk, and that every machine sees the same files"
                ) from damage
            discard_batch(folder, damage.batch)


def _attempt(inputs: Inputs, folder: RunFolder, workers: Workers, keep: bool) -> xr.Dataset:
    plan = Plan(folder)
    recipes = {name: Recipes(inputs.job.systems[name], cast) for name, cast in inputs.casts.items()}
    plan_utterances(plan, list(recipes.values()), inputs.roster.tests, inputs.conditions)
    stages = {label: ScoringStage(plan, recipes[label], inputs) for label in recipes}
    key = _results_key(inputs, [stage.key for stage in stages.values()])
    batches = [] if plan.tasks else catalogued_batches(folder, key)
    if batches and plan.batches.issubset(batches):  # every item is where the catalog says
        earlier = whole_results(folder)
        if earlier is not None and earlier.attrs["key"] == key:
            record_planned(folder, batches)
            return earlier
    for stage in stages.values():
        stage.plan()
    record_planned(folder, plan.batches)
    workers.run(plan.tasks, audio=inputs.audio_to_reach)
    scores = {label: stage.gather() for label, stage in stages.items()} | inputs.outside
    results = _label(inputs, scores).assign_attrs(key=key)
    catalog = Catalog.model_construct(
        systems={label: stage.entries for label, stage in stages.items()},
        noisy=inputs.noisy,
        training_babble=inputs.roster.training_babble,
        clips=inputs.roster.clips,
        batches=sorted(plan.batches),
    )
    workers.monitor.check()
    write_catalog(folder, key, catalog)
    if keep:
        write_results(folder, results)
    return results


def _results_key(inputs: Inputs, system_keys: list[str]) -> str:
    lists = hashlib.sha256(pd.util.hash_pandas_object(inputs.trials, index=False).to_numpy().data)
    for scores in inputs.outside.values():
        lists.update(scores.data)
    speech = [voice.key for voice in inputs.roster.claims.values()]
    speech += [clip.key for clip in inputs.roster.tests]
    paths = [clip.path for clips in inputs.roster.clips.values() for clip in clips]
    return digest(__version__, inputs.job.to_json(), lists.hexdigest(), speech, paths, system_keys)


def _label(inputs: Inputs, scores: dict[str, Floats]) -> xr.Dataset:
    """From scores (conditions, trials) by system to the results, with clean under every noise."""
    job, table = inputs.job, inputs.job.settings.noise
    noises = {each.noise.name: each.noise.origin for each in inputs.noisy} or {"none": "none"}
    snrs = table.snr if table else []
    conditions = np.arange(1, 1 + len(inputs.noisy)).reshape(len(noises), len(snrs))
    grid = np.insert(conditions, 0, 0, axis=1)
    results = build_results(
        np.stack([by_condition[grid] for by_condition in scores.values()]),
        inputs.trials,
        systems=list(scores),
        noises=list(noises),
        snrs=[np.inf, *snrs],
        cost=job.settings.cost,
        seed=job.settings.seed,
    )
    trained = [label in job.systems and job.systems[label].augment > 0 for label in scores]
    return results.assign_coords(
        noise_origin=("noise", np.array(list(noises.values()), object)),
        noise_trained=("system", trained),
    ).assign_attrs(
        format_version=FORMAT_VERSION,
        job=job.to_json(),
        libraries=json.dumps({name: version(name) for name in LIBRARIES}),
        snr_definition=SNR_DEFINITIONS[table.definition if table else "p56"],
        synthetic=int(inputs.corpus.is_synthetic),
    )
