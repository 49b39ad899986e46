"""The commands in a wav.scp, read for the file and channel that they name. None is ever run.

Only options that cannot change what is heard are accepted: the container, the coding and the
sample rate. A trim, a change of speed or a filter is refused, never ignored.
"""

import posixpath
import re
import shlex
from collections.abc import Callable
from typing import NamedTuple

from spkdask.corpus.rows import NO_CHANNEL

REMEDY = "commands in lists are never run, so write its output to a file and list that"


class Recording(NamedTuple):
    path: str
    channel: int = NO_CHANNEL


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
    return Recording(first.path, *channels[:1])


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


def _sph2pipe(words: list[str]) -> Recording:
    options, operands = _split_options(words, flags="-[pua]", valued="-[fc]")
    return Recording(_only_file(operands), _channel(options.get("-c"), r"(\d)", first=1))


def _flac(words: list[str]) -> Recording:
    flags = "-[cdsf]+|--(decode|stdout|silent|totally-silent|force)"
    return Recording(_only_file(_split_options(words, flags=flags, valued="(?!)")[1]))


def _sox(words: list[str]) -> Recording:
    _, operands = _split_options(
        words,
        flags=r"-[qDGRLB]|-V\d?|-[trbc]\w+|--(no-dither|(type|rate|bits|encoding|channels)=.+)",
        valued="-[trbec]|--(type|rate|bits|encoding|channels|endian)",
    )
    if operands[1:2] != ["-"]:
        raise ValueError("does not copy one file to its output")
    effects = re.sub(r"\b(rate [\d.]+k?|channels 1|dither)", "", " ".join(operands[2:])).strip()
    return Recording(operands[0], _channel(effects or None, r"remix (\d+)", first=1))


def _ffmpeg(words: list[str]) -> Recording:
    options, operands = _split_options(
        words,
        flags="-(y|vn|nostdin|nostats|hide_banner|bitexact)",
        valued="-(i|v|loglevel|f|ar|ac|ab|b:a|acodec|c:a|sample_fmt|threads|map_channel|af)",
    )
    if words.count("-i") != 1 or _only_file(operands) not in ("-", "pipe:", "pipe:1"):
        raise ValueError("does not copy one file to its output")
    mapped = _channel(options.get("-map_channel"), r"0\.0\.(\d+)", first=0)
    panned = _channel(options.get("-af"), r"pan=(?:mono|1c)\|c0=c(\d+)", first=0)
    path = "-" if options["-i"] in ("pipe:", "pipe:0") else options["-i"]
    return Recording(path, max(mapped, panned))


_PROGRAMS: dict[str, Callable[[list[str]], Recording]] = {
    "sph2pipe": _sph2pipe,
    "flac": _flac,
    "sox": _sox,
    "ffmpeg": _ffmpeg,
    "cat": lambda words: Recording(_only_file(words)),
}
