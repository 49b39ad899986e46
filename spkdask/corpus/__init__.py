"""Speech corpora: their lists, their audio, and the checks that come before a job.

Each name is imported when it is first used, so that reading audio does not load pandas.
"""

from typing import TYPE_CHECKING

from spkdask.lazy import lazy_names

if TYPE_CHECKING:
    from spkdask.corpus.audio import as_samples, read_audio, read_utterance
    from spkdask.corpus.inspection import AudioFile, inspect_audio
    from spkdask.corpus.librispeech import prepare_librispeech
    from spkdask.corpus.load import Corpus, load_corpus
    from spkdask.corpus.paths import AUDIO_SUFFIXES, audio_files, file_stamps, resolve_path
    from spkdask.corpus.protocol import Protocol
    from spkdask.corpus.scanning import read_genders, scan
    from spkdask.corpus.scores import read_scores, score_warnings
    from spkdask.corpus.spec import CorpusSpec
    from spkdask.corpus.synth import synthesize
    from spkdask.corpus.trials import read_trials

__all__ = [
    "AUDIO_SUFFIXES",
    "AudioFile",
    "Corpus",
    "CorpusSpec",
    "Protocol",
    "as_samples",
    "audio_files",
    "file_stamps",
    "inspect_audio",
    "load_corpus",
    "prepare_librispeech",
    "read_audio",
    "read_genders",
    "read_scores",
    "read_trials",
    "read_utterance",
    "resolve_path",
    "scan",
    "score_warnings",
    "synthesize",
]

_HOMES = {
    "audio": ("as_samples", "read_audio", "read_utterance"),
    "inspection": ("AudioFile", "inspect_audio"),
    "librispeech": ("prepare_librispeech",),
    "load": ("Corpus", "load_corpus"),
    "paths": ("AUDIO_SUFFIXES", "audio_files", "file_stamps", "resolve_path"),
    "protocol": ("Protocol",),
    "scanning": ("read_genders", "scan"),
    "scores": ("read_scores", "score_warnings"),
    "spec": ("CorpusSpec",),
    "synth": ("synthesize",),
    "trials": ("read_trials",),
}

__getattr__ = lazy_names(__name__, _HOMES)
