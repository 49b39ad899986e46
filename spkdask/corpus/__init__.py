"""Speech corpora: their lists, their audio, and the checks that come before a job."""

from spkdask.corpus.audio import conform, read_audio, read_utterance
from spkdask.corpus.inspection import AudioFile, inspect_audio
from spkdask.corpus.librispeech import prepare_librispeech
from spkdask.corpus.load import Corpus, load_corpus
from spkdask.corpus.paths import AUDIO_SUFFIXES, audio_files, file_stamps, resolve_path
from spkdask.corpus.protocol import Protocol
from spkdask.corpus.scanning import read_genders, scan
from spkdask.corpus.scores import read_scores
from spkdask.corpus.spec import CorpusSpec
from spkdask.corpus.synth import synthesize
from spkdask.corpus.trials import read_trials

__all__ = [
    "AUDIO_SUFFIXES",
    "AudioFile",
    "Corpus",
    "CorpusSpec",
    "Protocol",
    "audio_files",
    "conform",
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
    "synthesize",
]
