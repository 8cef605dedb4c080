"""What a file's headers say, where the decoders keep quiet: whether it is whole, and which of them reads it best."""

import os
import re
from dataclasses import dataclass
from typing import BinaryIO, Literal

from fastcrc import crc16, crc32

from earmark.audio.sound import Flaw

MAX_CHUNKS = 10_000  # Headers walked before the rest of a file is taken on trust
OGG_PAGE = 65_307  # The most bytes in a page
CHECKED_AT_ONCE = 1 << 16  # Bytes


@dataclass(frozen=True)
class Container:
    decoders: Literal["libsndfile", "ffmpeg", "both"] = "ffmpeg"  # "both" tries libsndfile first
    flaw: Flaw | None = None
    frames: int | None = None
    wrong_size_at: int | None = None  # Where four bytes would make libsndfile stop early
    mp3_start: int | None = None  # Where the frames of an MP3 begin
    chained: bool = False  # Several streams follow each other, each with its own clock
    may_be_call: bool = False
    advice: str = "Check that it plays, or convert it to WAV or FLAC."  # For a file that no decoder opens


class _Bytes:
    """Slices and numbers from anywhere in a file. What lies past the end is empty, or zero."""

    def __init__(self, file: BinaryIO) -> None:
        self.file, self.size = file, file.seek(0, os.SEEK_END)
        file.seek(0)
        self.head = file.read(4096)

    def at(self, offset: int, count: int) -> bytes:
        if offset + count <= len(self.head) or offset >= self.size:
            return self.head[offset : offset + count]
        self.file.seek(offset)
        return self.file.read(count)

    def number(self, offset: int, count: int, order: Literal["big", "little"] = "big") -> int:
        return int.from_bytes(self.at(offset, count), order)

    def check(self, stated: int, start: int = 0) -> Flaw | None:
        """The flaw of a file whose header says that `stated` bytes follow `start`."""
        if stated and start + stated <= self.size:
            return None
        # A writer that cannot seek leaves zero, or nearly the largest signed or unsigned number.
        return Flaw.NO_LENGTH if stated == 0 or stated % 2**31 >= 2**31 - 2**13 else Flaw.CUT


def inspect(file: BinaryIO, *, seeking: bool) -> Container:
    """Tell the container by its content. `seeking` says that it will not be read from its start."""
    data = _Bytes(file)
    match data.at(0, 4):
        case b"RIFF" | b"RIFX" | b"RF64" | b"BW64" if data.at(8, 4) == b"WAVE":
            return _wav(data)
        case b"fLaC":
            frames = data.number(21, 5) % 2**36
            return Container("both", frames=frames) if frames else Container(flaw=Flaw.NO_LENGTH)
        case b"OggS":
            return _ogg(data)
        case b"NIST":
            return _sphere(data)
        case b"\x1a\x45\xdf\xa3":
            return _matroska(data)
        case b"RIFF":  # AVI
            return Container(flaw=data.check(data.number(4, 4, "little")))
        case b"riff":  # Wave64
            return Container("both", data.check(data.number(16, 8, "little"), -8))
        case b"FORM":  # AIFF
            return Container("both", data.check(data.number(4, 4)))
        case b".snd":
            return Container("both", data.check(data.number(8, 4), data.number(4, 4)))
        case b"caff":
            chunk = data.head.find(b"data")
            return Container("both", data.check(data.number(chunk + 4, 8), chunk + 12) if chunk > 0 else None)
    return _mp4(data) if data.at(4, 4) == b"ftyp" else _mp3(data, seeking)


def _wav(data: _Bytes) -> Container:
    order: Literal["big", "little"] = "big" if data.at(0, 4) == b"RIFX" else "little"
    offset, is_mp3 = 12, False
    for _ in range(MAX_CHUNKS):
        name, size = data.at(offset, 4), data.number(offset + 4, 4, order)
        offset += 8
        if name == b"data" or not name:
            break
        is_mp3 |= name == b"fmt " and data.number(offset, 2, order) in (0x50, 0x55)
        offset += size + size % 2
    if data.at(12, 4) == b"ds64":
        size = data.number(28, 8, order)
    end = offset + size
    if name != b"data":
        flaw = None
    elif end > data.size:
        flaw = data.check(size, offset)
    else:
        flaw = Flaw.NO_LENGTH if _samples_follow(data, end, size, order) else None
    understated = flaw is Flaw.NO_LENGTH and end <= data.size
    if order == "big":  # FFmpeg swaps the bytes of RIFX without a word.
        return Container("libsndfile", flaw, wrong_size_at=offset - 4 if understated else None)
    return Container("ffmpeg" if is_mp3 or understated else "both", flaw)


def _samples_follow(data: _Bytes, end: int, size: int, order: Literal["big", "little"]) -> bool:
    """Whether a recorder stopped without updating the header, so that the data go on past their stated `end`."""
    if data.size - end <= (4096 if size else 0):  # Padding
        return False
    if size and data.number(4, 4, order) + 8 == data.size:
        return False
    return not any(
        data.at(start, 3) == b"ID3"
        or (re.fullmatch(rb"[\w ]{4}", data.at(start, 4)) and start + data.number(start + 4, 4, order) <= data.size)
        for start in (end, end + size % 2)
    )


def _ogg(data: _Bytes) -> Container:
    tail = max(0, data.size - OGG_PAGE)
    last = tail + max(0, data.at(tail, OGG_PAGE).rfind(b"OggS\0"))
    flaw = None if _ogg_page_end(data, last) and data.number(last + 5, 1) & 4 else Flaw.CUT  # Bit 4 ends a stream.
    # Decoders drop a bad page without a word. Later ones leave a gap, but the first with sound just seems a late start.
    offset = 0
    for _ in range(MAX_CHUNKS):
        position, offset = data.number(offset + 6, 8, "little"), _ogg_page_end(data, offset)
        if offset in (0, data.size) or 0 < position < 2**63:
            break
    flaw = flaw if offset else flaw or Flaw.DAMAGED
    chained = data.at(last + 14, 4) != data.at(14, 4)  # libsndfile would stop after the first stream.
    packet = 27 + data.number(26, 1)
    # libsndfile decodes Opus at the rate that it was made from. At 48 kHz, FFmpeg is about twice as fast.
    wide_opus = data.at(packet, 8) == b"OpusHead" and not 0 < data.number(packet + 12, 4, "little") <= 16000
    return Container("ffmpeg" if chained or wide_opus else "both", flaw, chained=chained)


def _ogg_page_end(data: _Bytes, offset: int) -> int:
    """0 if the page at `offset` is cut off or fails its checksum."""
    count = data.number(offset + 26, 1)
    page = data.at(offset, 27 + count + sum(data.at(offset + 27, count)))
    checksum = crc32.cksum(page[:22] + bytes(4) + page[26:]) ^ 0xFFFFFFFF
    return offset + len(page) if checksum.to_bytes(4, "little") == page[22:26] else 0


def _sphere(data: _Bytes) -> Container:
    fields = dict(re.findall(rb"^(\w+) -\w+ +(\S+)", data.head.partition(b"end_head")[0], re.MULTILINE))
    count = fields.get(b"sample_count", b"")
    frames = int(count) if count.isdigit() else 0
    return Container(
        "both",
        None if frames else Flaw.NO_LENGTH,
        frames,
        may_be_call=fields.get(b"channel_count") == b"2",
        advice="Of compressed SPHERE files only PCM shorten is read: convert it with sph2pipe.",
    )


def _matroska(data: _Bytes) -> Container:
    offset = data.head.find(b"\x18\x53\x80\x67") + 4  # The segment, which holds all the rest
    width = 9 - data.number(offset, 1).bit_length()
    size = data.number(offset, width) % 2 ** (7 * width)
    live = size == 2 ** (7 * width) - 1  # Browsers record like this.
    return Container(flaw=None if live else data.check(size, offset + width))


def _mp4(data: _Bytes) -> Container:
    offset = 0
    names: list[bytes] = []
    while offset < data.size and len(names) < MAX_CHUNKS:
        names.append(data.at(offset + 4, 4))
        size = data.number(offset, 4)
        offset += data.number(offset + 8, 8) if size == 1 else size or data.size - offset
    if b"moov" not in names:
        return Container(
            advice="It ends before its MP4 index. Copy it again, or repair it with a tool such as untrunc."
        )
    # Phones append their own data after the last box, so only a box of the recording counts.
    return Container(flaw=data.check(offset) if names[-1] in (b"mdat", b"moof", b"moov") else None)


def _mp3(data: _Bytes, seeking: bool) -> Container:
    """MP3, and all else that is left."""
    start = 0
    if data.at(0, 3) == b"ID3":
        start = 10 + sum(byte << 7 * place for place, byte in enumerate(reversed(data.at(6, 4))))
    if data.at(start, 4) == b"RIFF":  # Taggers put ID3 in front of WAV too, and only libsndfile looks behind it.
        return Container("both")
    # An encoder may put the count of frames, then that of bytes, then its name and two checksums, in the first frame.
    pattern = rb"\xff.{12,37}(?:Xing|Info)\0\0\0[\x03\x07\x0b\x0f].{4}(.{4})(?:.{104}(?:LAME|Lav.).{28}(..)(..)\0*)?"
    header = re.match(pattern, data.at(start, 2048), re.DOTALL)
    if not header:
        return Container()
    size = int.from_bytes(header[1])
    end = data.size - 128 * (data.at(max(0, data.size - 128), 3) == b"TAG")
    # libsndfile is faster and frees the GIL. But it guesses a missing length, and prints to the terminal about odd
    # tags, wrong sizes, bad frames and seeks. So it gets only intact files, without their tags, to read from the start.
    if header[2] and start + size == end and not seeking and _mp3_is_intact(data, header, start + header.end(), end):
        return Container("both", mp3_start=start)
    return Container(flaw=data.check(size))  # Some encoders count the tags in, so they are not added.


def _mp3_is_intact(data: _Bytes, header: re.Match[bytes], start: int, end: int) -> bool:
    """By the checksums of the first frame, and of the frames with sound from `start` to `end`."""
    covered = header[0][: header.start(3)]
    if int.from_bytes(header[3]) not in (crc16.arc(covered), crc16.arc(covered.ljust(190, b"\0"))):  # LAME, or FFmpeg
        return False
    checksum = 0
    for offset in range(start, end, CHECKED_AT_ONCE):
        checksum = crc16.arc(data.at(offset, min(CHECKED_AT_ONCE, end - offset)), checksum)
    return checksum == int.from_bytes(header[2])
