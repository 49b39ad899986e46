"""The commands in a wav.scp, read for the file and channel that they name. None is ever run.

Only options that cannot change what is heard are accepted: the container, a lossless coding and
the output's rate. A trim, a codec, a change of speed or a filter is refused, never ignored.
"""

import posixpath
import re
import shlex
from collections.abc import Callable
from typing import NamedTuple

from spkdask.corpus.rows import NO_CHANNEL

REMEDY = "commands in lists are never run, so write its output to a file and list that"
CHANNELS_HINT = "which changes the sound (to test a codec or a line, see the job's [channels])"

LOSSLESS = re.compile(
    "wav|wavpcm|flac|sph|nist|aiff?|w64|16|24|32|64|si(gned(-integer)?)?|fl(oat(ing-point)?)?"
    "|pcm_[sf](16|24|32|64)[lb]e|s16|s32|flt|dbl"
)
"""The containers, codings and sample sizes that may be written."""


class Recording(NamedTuple):
    path: str
    channel: int = NO_CHANNEL
    rate: int = 0
    """The lowest that it is resampled to, if it is."""


def parse_recording(text: str) -> Recording:
    """Read what follows the id on a line of wav.scp: a path, or a command that ends in `|`."""
    if not text.endswith("|"):
        if re.search(r"\.ark:\d+$", text):
            raise ValueError(f"{text!r} is inside a Kaldi archive; list audio files instead")
        return Recording(text.strip('"'))
    lexer = shlex.shlex(text, posix=True, punctuation_chars=True)
    lexer.whitespace_split, lexer.commenters = True, ""
    stages: list[list[str]] = [[]]
    for word in lexer:
        if word == "|":
            stages.append([])
        elif set(word) <= set("();<>|&") or "$" in word or "`" in word:
            raise ValueError(f"the pipe {text[:80]!r} needs a shell for {word!r}; {REMEDY}")
        else:
            stages[-1].append(word)
    if not stages[:-1] or not all(stages[:-1]):
        raise ValueError(f"the pipe {text[:80]!r} has an empty command; give a path")
    first, *later = map(_parse_command, stages[:-1])
    channels = [stage.channel for stage in (first, *later) if stage.channel != NO_CHANNEL]
    if first.path == "-" or any(stage.path != "-" for stage in later) or any(channels[1:]):
        raise ValueError(f"the pipe {text[:80]!r} does not read one channel of one file; {REMEDY}")
    rate = min((stage.rate for stage in (first, *later) if stage.rate), default=0)
    return Recording(first.path, channels[0] if channels else NO_CHANNEL, rate)


def _parse_command(words: list[str]) -> Recording:
    program = posixpath.basename(words[0]).removesuffix(".exe")
    if program not in _PROGRAMS:
        raise ValueError(f"the pipe runs {program!r}, not one of {', '.join(_PROGRAMS)}; {REMEDY}")
    try:
        return _PROGRAMS[program](words[1:])
    except ValueError as error:
        raise ValueError(f"the {program} pipe {error}; {REMEDY}") from None


def _split_options(
    words: list[str], *, flags: str, valued: str
) -> tuple[dict[str, str], list[str]]:
    """Separate options from operands. `flags` and `valued` are patterns for those allowed."""
    options, operands = {}, []
    rest = iter(words)
    for word in rest:
        if re.fullmatch(valued, word):
            options[word] = next(rest, "")
        elif word == "-" or not word.startswith("-"):
            operands.append(word)
        elif not re.fullmatch(flags, word):
            raise ValueError(f"has the option {word!r}, which may change the audio")
    return options, operands


def _only_file(operands: list[str]) -> str:
    if len(operands) != 1:
        raise ValueError(f"has {' '.join(operands)!r} where one file is expected")
    return operands[0]


def _channel(text: str | None, pattern: str, *, first: int) -> int:
    """The channel that `pattern` captures from an option's value, where `first` is channel 0."""
    if text is None:
        return NO_CHANNEL
    if not (found := re.fullmatch(pattern, text)) or int(found[1]) < first:
        raise ValueError(f"has {text!r}, which does more than pick one channel")
    return int(found[1]) - first


def _require_lossless(options: dict[str, str], *names: str) -> None:
    for name in names:
        if name in options and not LOSSLESS.fullmatch(options[name].lower()):
            raise ValueError(f"writes {f'{name} {options[name]}'!r}, {CHANNELS_HINT}")


def _forbid_on_input(options: dict[str, str], container: str, *names: str) -> None:
    """Stating the input's rate or coding overrides its header, which changes its speed or sound."""
    raw = re.fullmatch(
        r"raw|[suf]\d+([lb]e)?|[su][bwl]|[ua]l|(mu|a)law", options.get(container, "")
    )
    for name in (*names, container) if raw else names:
        if name in options:
            raise ValueError(f"reads its input as {f'{name} {options[name]}'!r}, {CHANNELS_HINT}")


def _lowest_rate(*texts: str | None) -> int:
    rates = []
    for text in filter(None, texts):
        if not (found := re.fullmatch(r"(\d{1,6}(?:\.\d*)?)(k?)", text)):
            raise ValueError(f"has {text!r} where a sample rate is expected")
        rates.append(round(float(found[1]) * (1000 if found[2] else 1)))
    return min(rates, default=0)


def _sph2pipe(words: list[str]) -> Recording:
    options, operands = _split_options(words, flags="-[pua]", valued="-[fc]")
    if companded := {"-u", "-a"} & set(words):
        raise ValueError(f"has {companded.pop()!r} in place of -p, {CHANNELS_HINT}")
    return Recording(_only_file(operands), _channel(options.get("-c"), r"(\d)", first=1))


def _flac(words: list[str]) -> Recording:
    flags = "-[cdsf]+|--(decode|stdout|silent|totally-silent|force)"
    return Recording(_only_file(_split_options(words, flags=flags, valued="(?!)")[1]))


def _sox(words: list[str]) -> Recording:
    short = [part for word in words for part in _sox_option(word)]
    allowed = {"flags": r"-[qDGRLB]|-V\d?|--no-dither", "valued": "-[trbec]|--endian"}
    _, operands = _split_options(short, **allowed)
    if operands[1:2] != ["-"]:
        raise ValueError("does not copy one file to its output")
    source = short.index(operands[0]) + 1
    reading, writing = (
        _split_options(part, **allowed)[0] for part in (short[:source], short[source:])
    )
    _forbid_on_input(reading, "-t", "-r", "-b", "-e", "-c")
    _require_lossless(writing, "-t", "-b", "-e")
    effects = " ".join(operands[2:])
    rate = _lowest_rate(writing.get("-r"), *re.findall(r"\brate ([\d.]+k?)", effects))
    effects = re.sub(r"\b(rate [\d.]+k?|channels 1|dither)", "", effects).strip()
    return Recording(operands[0], _channel(effects or None, r"remix (\d+)", first=1), rate)


def _sox_option(word: str) -> list[str]:
    """Spell `--rate=8k`, `--rate` and `-r8k` as `-r`, with any value as the next word."""
    found = re.fullmatch(r"--(?=([trbec]))(?:type|rate|bits|encoding|channels)(?:=(.+))?", word)
    if found := found or re.fullmatch(r"-([trbec])(.+)", word):
        return [f"-{found[1]}", *filter(None, [found[2]])]
    return [word]


def _ffmpeg(words: list[str]) -> Recording:
    allowed = {
        "flags": "-(y|vn|nostdin|nostats|hide_banner|bitexact)",
        "valued": "-(i|v|loglevel|f|ar|ac|ab|b:a|acodec|c:a|sample_fmt|threads|map_channel|af)",
    }
    options, operands = _split_options(words, **allowed)
    if (
        words.count("-i") != 1
        or "-i" not in options
        or _only_file(operands) not in ("-", "pipe:", "pipe:1")
    ):
        raise ValueError("does not copy one file to its output")
    source = words.index("-i")
    reading, writing = (
        _split_options(part, **allowed)[0] for part in (words[:source], words[source:])
    )
    _forbid_on_input(reading, "-f", "-ar", "-ac", "-acodec", "-c:a")
    _require_lossless(writing, "-f", "-acodec", "-c:a", "-sample_fmt")
    mapped = _channel(options.get("-map_channel"), r"0\.0\.(\d+)", first=0)
    panned = _channel(options.get("-af"), r"pan=(?:mono|1c)\|c0=c(\d+)", first=0)
    path = "-" if options["-i"] in ("pipe:", "pipe:0") else options["-i"]
    return Recording(path, max(mapped, panned), _lowest_rate(writing.get("-ar")))


_PROGRAMS: dict[str, Callable[[list[str]], Recording]] = {
    "sph2pipe": _sph2pipe,
    "flac": _flac,
    "sox": _sox,
    "ffmpeg": _ffmpeg,
    "cat": lambda words: Recording(_only_file(words)),
}
