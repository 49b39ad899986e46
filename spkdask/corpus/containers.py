"""What a file's bytes say of its format and its length, before any decoder sees them."""

import io
import os
import posixpath
import re
import zlib
from typing import IO, Any, Literal, NamedTuple

from spkdask.corpus.sounds import TRUNCATED
from spkdask.errors import InputError

HEAD_BYTES = 1024
MAX_CHUNKS = 1000
SECTOR_BYTES = 4096
OGG_PAGE_BYTES = 65307
END_OF_STREAM = 4
UNKNOWN_SIZE = 0x7FFF0000
"""Programs that write to a pipe cannot go back to fill in the size, and leave this or more."""

ByteOrder = Literal["little", "big"]

LIBSNDFILE, MPEG = "libsndfile", "mpeg"

SIGNATURES = {
    rb"RIFF|RIFX|RF64|riff|FORM|fLaC|caff|\.snd|dns\.": LIBSNDFILE,
    rb"OggS.{24}(\x01vorbis|OpusHead)": LIBSNDFILE,
    rb"OggS": "ogg",
    rb"NIST_1A.*embedded-shorten": "nistsphere",
    rb"NIST_1A": LIBSNDFILE,
    rb"....ftyp": "mov",
    rb"\x1a\x45\xdf\xa3": "matroska",
    rb"\x30\x26\xb2\x75": "asf",
    rb"#!AMR": "amr",
    rb"wvpk": "wv",
}
"""Who reads each format. FFmpeg is told, as it would follow a playlist to other files and hosts."""

FRAME_STARTS = {rb"\xff[\xf0\xf1\xf8\xf9]": "aac", rb"\0*\xff[\xe2-\xe5\xf2-\xf5\xfa-\xfd]": MPEG}
"""Too short to be signatures: headerless audio may begin with them by chance."""

LIBSNDFILE_WAV_CODINGS = {0x1, 0x2, 0x3, 0x6, 0x7, 0x11, 0x31, 0x38, 0x40, 0xFFFE}


class Format(NamedTuple):
    reader: str
    """LIBSNDFILE, MPEG, or the name of one of FFmpeg's demuxers."""
    coding: str = ""
    """What to call it in a message, or libsndfile's name for it if it has no header."""
    rate: int = 0
    """Given for a file that has no header."""


HEADERLESS = {
    **dict.fromkeys([".ulaw", ".ul", ".mulaw", ".pcmu"], Format(LIBSNDFILE, "ULAW", 8000)),
    **dict.fromkeys([".alaw", ".al", ".pcma"], Format(LIBSNDFILE, "ALAW", 8000)),
    ".gsm": Format(LIBSNDFILE, "GSM610", 8000),
    ".g722": Format("g722"),
    ".sln": Format(LIBSNDFILE, "PCM_16", 8000),
    **{f".sln{khz}": Format(LIBSNDFILE, "PCM_16", 1000 * khz) for khz in (12, 16, 24, 32, 48)},
}
"""The suffixes by which telephone exchanges state a coding and a rate."""

UNSTATED = (".raw", ".pcm", ".s16", ".sw", ".l16", ".vox", ".g711", ".g726", ".g729")


def unknown_format(name: str) -> InputError:
    return InputError(
        f"{name}: is not audio in a known format, or is headerless and so states no rate or "
        "coding; give raw samples a header, as with: "
        "sox -t raw -r 8000 -e signed -b 16 -c 1 OLD NEW.wav"
    )


class Container(io.RawIOBase):
    """A file as its decoder should see it: past any ID3 tag, and with its length put right."""

    def __init__(self, name: str, file: IO[bytes]) -> None:
        self._name, self._file = name, file
        self._start = 0
        self._repairs: dict[int, bytes] = {}
        self.size = file.seek(0, os.SEEK_END)
        if not self.size:
            raise InputError(f"{name}: is empty (0 bytes); replace it or leave it out")
        while (head := self.peek(0, HEAD_BYTES)).startswith(b"ID3") and self._start < 1 << 28:
            tag = 10 + sum((byte & 127) << 7 * at for at, byte in enumerate(head[9:5:-1]))
            self._start += tag
            if (size := self.size - tag) <= 0:
                raise InputError(f"{name}: {TRUNCATED}")
            self.size = size
        self.head = head
        self.format = self._identify()
        self.last_page = self._check_ogg() if head.startswith(b"OggS") else 0
        """The frame at which the last page of an Ogg file begins."""
        self._check_stated_size()
        self.seek(0)

    @property
    def is_unchanged(self) -> bool:
        return not (self._start or self._repairs)

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        origin = (0, self._file.tell() - self._start, self.size)[whence]
        return self._file.seek(self._start + min(max(origin + offset, 0), self.size)) - self._start

    def readinto(self, buffer: Any) -> int:
        position = self.tell()
        piece = self._file.read(len(buffer))
        buffer[: len(piece)] = piece
        for offset, repair in self._repairs.items():
            for at, byte in enumerate(repair, offset - position):
                if 0 <= at < len(piece):
                    buffer[at : at + 1] = bytes([byte])
        return len(piece)

    def peek(self, offset: int, size: int) -> bytes:
        self.seek(offset)
        return self._file.read(size)

    def _identify(self) -> Format:
        if self.head.startswith(b"RIFF") and self.head[8:12] == b"WAVE":
            coding = int.from_bytes(self.peek(self._chunk(b"fmt ", "little") + 8, 2), "little")
            if coding not in LIBSNDFILE_WAV_CODINGS:
                return Format("wav", f"the WAV coding {coding:#06x}")
        if re.match(rb"NIST_1A.*law,embedded-shorten", self.head, re.DOTALL):
            raise InputError(
                f"{self._name}: is shorten-coded µ-law SPHERE, which FFmpeg cannot "
                "decode; convert it with the LDC's tool: sph2pipe -f wav -p OLD.sph NEW.wav"
            )
        suffix = posixpath.splitext(self._name)[1].lower()
        by_name = suffix in HEADERLESS or suffix in UNSTATED
        for pattern, reader in (SIGNATURES if by_name else SIGNATURES | FRAME_STARTS).items():
            if re.match(pattern, self.head, re.DOTALL):
                return Format(reader)
        if suffix not in HEADERLESS:
            raise unknown_format(self._name)
        return HEADERLESS[suffix]

    def _check_ogg(self) -> int:
        """Phones leave the end-of-stream flag off whole files, so only a torn page is a fault."""
        tail = self.peek(self.size - 2 * OGG_PAGE_BYTES, 2 * OGG_PAGE_BYTES)
        starts = {}
        for found in re.finditer(rb"OggS\0(?=.{21}(.))", tail, re.DOTALL):
            table = found.start() + 27
            end = table + found[1][0] + sum(tail[table : table + found[1][0]])
            starts[end] = found.start()
        end = max(starts, default=len(tail) + 1)
        if end > len(tail) or (end < len(tail) and not tail[starts[end] + 5] & END_OF_STREAM):
            raise InputError(f"{self._name}: {TRUNCATED}")
        last = starts[end]
        if self.format.reader == LIBSNDFILE and tail[last + 14 : last + 18] != self.head[14:18]:
            raise InputError(
                f"{self._name}: holds several Ogg streams, of which one would be read; "
                "join them with: ffmpeg -i OLD.ogg NEW.flac"
            )
        if not tail[last + 5] & END_OF_STREAM:
            self._repairs[self.size - len(tail) + last] = _as_last_page(tail[last:])
        before = starts.get(last)
        frame = tail[before + 6 : before + 14] if before is not None else b""
        return int.from_bytes(frame, "little", signed=True)

    def _check_stated_size(self) -> None:
        """A recorder that is cut off leaves a size of zero, or the one that it last wrote."""
        magic = self.head[:4]
        order: ByteOrder = "little" if magic in (b"RIFF", b"RF64", b"riff") else "big"
        width = 4
        match magic:
            case b"RIFF" | b"RIFX" | b"FORM":
                field = self._chunk(b"SSND" if magic == b"FORM" else b"data", order) + 4
                start = field + 4
            case b"RF64":
                field, width, start = 28, 8, self._chunk(b"data", order) + 8
            case b"riff":  # Wave64, whose sizes count the chunk's own heading
                start = self.head.find(b"data\xf3\xac")
                field, width = start + 16, 8
            case b".snd":
                field, start = 8, int.from_bytes(self.head[4:8], order)
            case _:
                return
        stated = int.from_bytes(self.peek(field, width), order)
        present = self.size - start
        if present < stated < UNKNOWN_SIZE or not 0 < start <= self.size:
            raise InputError(f"{self._name}: {TRUNCATED}")
        if present - stated < 8 or self._is_metadata(start + stated, order):
            return
        if present >> 8 * width:
            raise InputError(
                f"{self._name}: is over 4 GB, more than its header can state; split it"
            )
        self._repairs[field] = present.to_bytes(width, order)
        if magic in (b"RIFF", b"RIFX", b"FORM"):
            self._repairs[4] = min(self.size - 8, (1 << 32) - 1).to_bytes(4, order)

    def _chunk(self, name: bytes, order: ByteOrder) -> int:
        """Where the chunk called `name` begins."""
        at = 12
        for _ in range(MAX_CHUNKS):
            if (heading := self.peek(at, 8))[:4] == name:
                return at
            size = int.from_bytes(heading[4:], order)
            at += 8 + size + size % 2
        raise InputError(f"{self._name}: has no {name.decode()!r} chunk, so {TRUNCATED}")

    def _is_metadata(self, at: int, order: ByteOrder) -> bool:
        """Whether the stated samples are followed by padding, a chunk or a tag, not by more."""
        if self.size - at < SECTOR_BYTES and not any(self.peek(at, SECTOR_BYTES)):
            return True
        after = self.peek(at, 16).lstrip(b"\0")  # chunks are padded to an even size, or to eight
        if after.startswith(self.head[:4]):
            raise InputError(
                f"{self._name}: is several files end to end; join them with: sox A B NEW.wav"
            )
        if after.startswith((b"ID3", b"TAG", b"APETAGEX", b"LIST", b"list", b"junk")):
            return True
        fits = int.from_bytes(after[4:8], order) <= self.size - at
        return len(after) >= 8 and fits and re.match(rb"[\w(][\w )]{3}", after) is not None


def _as_last_page(page: bytes) -> bytes:
    """An Ogg page's header with the end flag. Its checksum is zlib's with the bits reversed."""
    header = page[:5] + bytes([page[5] | END_OF_STREAM]) + page[6:22]
    mirror = bytes(int(f"{byte:08b}"[::-1], 2) for byte in range(256))
    checksum = zlib.crc32((header + bytes(4) + page[26:]).translate(mirror), 0xFFFFFFFF)
    return header + (checksum ^ 0xFFFFFFFF).to_bytes(4, "big").translate(mirror)
