"""The job file: what it may say, and how it is read."""

from spkdask.job.effects import NoiseSource
from spkdask.job.reading import JobSource, load_job, read_toml, validated
from spkdask.job.schema import Job

__all__ = ["Job", "JobSource", "NoiseSource", "load_job", "read_toml", "validated"]
