"""Compressed sound in a browser. A worker has no `AudioContext`, but it has WebCodecs' decoders.

They take a file's packets one by one, so this finds those in each kind of container.
"""

import re
import struct
from collections.abc import Iterator
from itertools import accumulate, pairwise
from typing import Any, NamedTuple

import numpy as np

from pyweb_tensor._src.backends import browser
from pyweb_tensor._src.backends.browser import Promised
from pyweb_tensor._src.backends.steps import Steps
from pyweb_tensor._src.graph.dtypes import Array

CUT_OFF = "it is cut off"


class Track(NamedTuple):
    codec: str
    rate: int
    channels: int
    packets: list[bytes]
    description: bytes = b""
    length: int = 0  # In samples, if the file gives it.


def decode(data: bytes) -> Steps[tuple[Array, int]]:
    """One channel of samples, and their rate. Raises `ValueError` with the reason."""
    import js
    from pyodide.ffi import JsException, create_proxy

    track = demux(data)
    if not hasattr(js, "AudioDecoder"):
        raise ValueError("this browser has no AudioDecoder; pass a WAV file or the samples")
    parts: list[Array] = []
    rates = []

    def keep(sound: Any) -> None:
        plane, planes = js.Float32Array.new(sound.numberOfFrames), []
        for at in range(sound.numberOfChannels):
            sound.copyTo(plane, planeIndex=at, format="f32-planar")
            planes.append(browser.from_js(plane))
        parts.append(np.mean(planes, axis=0))
        rates.append(int(sound.sampleRate))
        sound.close()

    errors: list[Any] = []
    output, failure = create_proxy(keep), create_proxy(errors.append)
    decoder = js.AudioDecoder.new(output=output, error=failure)
    extra = {"description": browser.js_bytes(track.description)} if track.description else {}
    try:
        decoder.configure(
            codec=track.codec, sampleRate=track.rate, numberOfChannels=track.channels, **extra
        )
        for packet in filter(None, track.packets):
            chunk = js.EncodedAudioChunk.new(type="key", timestamp=0, data=browser.js_bytes(packet))
            decoder.decode(chunk)
        yield Promised(decoder.flush)
    except JsException as error:
        reason = (errors[0] if errors else error).message
        raise ValueError(f"this browser cannot decode its {track.codec}: {reason}") from None
    finally:
        if decoder.state != "closed":
            decoder.close()
        output.destroy()
        failure.destroy()
    if len(set(rates)) != 1:
        raise ValueError("its sampling rate changes" if rates else "it has no samples")
    if sum(map(len, parts)) < track.length:
        raise ValueError(CUT_OFF)
    return np.concatenate(parts), rates[0]


def demux(data: bytes) -> Track:
    if data[:3] == b"ID3":  # Tags, whose size has seven bits to a byte.
        data = data[10 + sum(byte << 7 * at for at, byte in enumerate(data[9:5:-1])) :]
    if data[4:8] == b"ftyp":
        return _mp4(data)
    for magic, reader in (b"OggS", _ogg), (b"fLaC", _flac), (b"\x1a\x45\xdf\xa3", _webm):
        if data.startswith(magic):
            return reader(data)
    if MP3_FRAME.match(data.lstrip(b"\0")):
        return _mp3(data)
    raise ValueError("in a browser it has to be uncompressed WAV, MP3, FLAC, Ogg, WebM or MP4")


def _number(data: bytes) -> int:
    return int.from_bytes(data, "big")


def _part(data: bytes, start: int, size: int) -> bytes:
    if not 0 <= size <= len(data) - start:
        raise ValueError(CUT_OFF)
    return data[start : start + size]


MP3_FRAME = re.compile(rb"\xff[\xe2\xe3\xf2\xf3\xfa\xfb][\x10-\xeb].", re.DOTALL)
MP3_KILOBITS = (
    (0, 32, 40, 48, 56, 64, 80, 96, 112, 128, 160, 192, 224, 256, 320),
    (0, 8, 16, 24, 32, 40, 48, 56, 64, 80, 96, 112, 128, 144, 160),
)


def _mp3(data: bytes) -> Track:
    packets, at, done, rate = [], 0, 0, 0
    while found := MP3_FRAME.search(data, at):
        (_, version, speed, _), start = found[0], found.start()
        halvings = {3: 0, 2: 1, 0: 2}[version >> 3 & 3]
        own_rate, at = (44100, 48000, 32000, 0)[speed >> 2 & 3] >> halvings, start + 1
        if not own_rate or rate not in (0, own_rate):
            continue
        kilobits = MP3_KILOBITS[halvings > 0][speed >> 4]
        end = start + (72 if halvings else 144) * 1000 * kilobits // own_rate + (speed >> 1 & 1)
        # A frame is next to another, unlike a chance match in the tags.
        if end <= len(data) and (start == done or MP3_FRAME.match(data, end)):
            packets.append(data[start:end])
            at, done, rate = end, end, own_rate
    channels = 1 if packets[0][3] >> 6 == 3 else 2
    is_index = re.search(b"Xing|Info", packets[0][:40])  # A first frame that has no sound.
    return Track("mp3", rate, channels, packets[bool(is_index) :])


def _flac(data: bytes) -> Track:
    at, is_last = 4, False
    while not is_last:
        is_last, at = data[at] >= 128, at + 4 + _number(data[at + 1 : at + 4])
    if data[at : at + 2] != b"\xff\xf8":
        raise ValueError("FLAC with blocks of varying size is not supported in a browser")
    # A frame does not give its size. The next starts with a sync code, its number and a checksum.
    starts: list[int] = []
    for found in re.compile(rb"\xff\xf8").finditer(data, at):
        head = data[found.start() : found.start() + 16]
        number = chr(len(starts)).encode(errors="surrogatepass")
        if head.startswith(number, 4):
            block, rate = divmod(head[2], 16)
            more = {6: 1, 7: 2}.get(block, 0) + {12: 1, 13: 2, 14: 2}.get(rate, 0)
            if not _crc8(head[: 5 + len(number) + more]):
                starts.append(found.start())
    info = _number(data[18:21])
    packets = [data[start:end] for start, end in pairwise([*starts, len(data)])]
    description, length = b"fLaC\x80" + data[5:42], _number(data[21:26]) % 2**36
    return Track("flac", info >> 4, (info >> 1 & 7) + 1, packets, description, length)


def _crc8(data: bytes) -> int:
    crc = 0
    for byte in data:
        crc ^= byte
        for _ in range(8):
            crc = crc << 1 ^ (0x107 if crc & 128 else 0)
    return crc


def _opus(head: bytes, packets: list[bytes]) -> Track:
    return Track("opus", 48000, head[9], packets, head)


def _vorbis(headers: bytes, packets: list[bytes]) -> Track:
    channels, rate = struct.unpack_from("<BI", headers, headers.index(b"\x01vorbis") + 11)
    return Track("vorbis", rate, channels, packets, headers)


def _ogg(data: bytes) -> Track:
    packets, pending, at = [], b"", 0
    while data.startswith(b"OggS", at):
        if data[at + 14 : at + 18] != data[14:18]:
            raise ValueError("an Ogg file with several streams is not supported in a browser")
        sizes = _part(data, at + 27, data[at + 26])
        at += 27 + len(sizes)
        for size in sizes:
            pending, at = pending + _part(data, at, size), at + size
            if size < 255:
                packets.append(pending)
                pending = b""
    if packets[0].startswith(b"OpusHead"):
        return _opus(packets[0], packets[2:])
    if not packets[0].startswith(b"\x01vorbis"):
        raise ValueError("in a browser, Ogg has to hold Opus or Vorbis")
    lacing = b"".join(b"\xff" * (len(x) // 255) + bytes([len(x) % 255]) for x in packets[:2])
    return _vorbis(b"\x02" + lacing + b"".join(packets[:3]), packets[3:])


# Matroska's elements. A recorder gives no sizes for the outer ones, so those are simply entered.
TRACK, TRACK_NUMBER, CODEC, CODEC_PRIVATE, BLOCKS = 0xAE, 0xD7, 0x86, 0x63A2, (0xA3, 0xA1)
OUTER = (0x18538067, 0x1654AE6B, TRACK, 0x1F43B675, 0xA0)


def _varint(data: bytes, at: int) -> tuple[int, int]:
    """Its value without the bit that marks its length, and where it ends."""
    length = 9 - data[at].bit_length()
    return _number(data[at : at + length]) & (1 << 7 * length) - 1, at + length


def _webm(data: bytes) -> Track:
    tracks: list[dict[int, bytes]] = [{}]
    blocks, at = [], 0
    while at < len(data):
        end = _varint(data, at)[1]
        kind, (size, at) = _number(data[at:end]), _varint(data, end)
        if kind == TRACK:
            tracks.append({})
        elif kind not in OUTER:
            body, at = _part(data, at, size), at + size
            if kind in BLOCKS:
                blocks.append(body)
            else:
                tracks[-1].setdefault(kind, body)
    readers = {b"A_OPUS": _opus, b"A_VORBIS": _vorbis}
    track = next((x for x in tracks if x.get(CODEC) in readers), None)
    if track is None:
        raise ValueError("in a browser, WebM has to hold Opus or Vorbis")
    packets = []
    for block in blocks:
        number, at = _varint(block, 0)
        if number == _number(track[TRACK_NUMBER]):
            if block[at + 2] & 6:
                raise ValueError("laced Matroska blocks are not supported in a browser")
            packets.append(block[at + 3 :])
    return readers[track[CODEC]](track[CODEC_PRIVATE], packets)


def _boxes(data: bytes, *path: bytes) -> Iterator[tuple[int, bytes]]:
    """The contents of the MP4 boxes at a path, each with where its outermost box starts."""
    at = 0
    while at + 8 <= len(data):
        size, header = _number(data[at : at + 4]) or len(data) - at, 8
        if size == 1:
            size, header = _number(data[at + 8 : at + 16]), 16
        if data[at + 4 : at + 8] == path[0]:
            body = _part(data, at + header, size - header)
            yield from ((at, x) for _, x in _boxes(body, *path[1:])) if path[1:] else [(at, body)]
        at += max(size, header)


def _box(data: bytes, *path: bytes) -> bytes:
    return next((body for _, body in _boxes(data, *path)), b"")


def _words(data: bytes, width: int = 4) -> list[int]:
    return [int(x) for x in np.frombuffer(data, f">u{width}", len(data) // width)]


def _mp4(data: bytes) -> Track:
    for _, track in _boxes(data, b"moov", b"trak"):
        table = _box(track, b"mdia", b"minf", b"stbl")
        if entry := _box(_box(table, b"stsd")[8:], b"mp4a"):
            break
    else:
        raise ValueError("it is cut off, or has no AAC sound, which MP4 needs in a browser")
    # The decoder's settings are the descriptor 5, in the descriptor 4 after its 13 bytes.
    found = re.search(rb"esds.*?\x04\x80*.\x40.{12}\x05\x80*(.)", entry, re.DOTALL)
    if found is None:
        raise ValueError("in a browser, MP4 has to hold AAC")
    header = _box(track, b"tkhd")
    number = _words(header)[5 if header[0] else 3]
    runs = [*_chunks(table), *_fragments(data, number)]
    packets = [
        _part(data, at, size)
        for start, sizes in runs
        for at, size in zip(accumulate(sizes, initial=start), sizes, strict=False)
    ]
    channels, rate = struct.unpack_from(">H6xH", entry, 16)
    return Track("mp4a.40.2", rate, channels, packets, _part(entry, found.end(), found[1][0]))


def _chunks(table: bytes) -> Iterator[tuple[int, list[int]]]:
    """Where each run of packets starts, and their sizes."""
    _, size, _, *sizes = _words(_box(table, b"stsz"))
    starts = _words(_box(table, b"stco")[8:]) or _words(_box(table, b"co64")[8:], 8)
    changes = _words(_box(table, b"stsc")[8:])
    counts, count, done = dict(zip(changes[::3], changes[1::3], strict=True)), 0, 0
    for number, start in enumerate(starts, 1):
        count = counts.get(number, count)
        yield start, [size] * min(count, 1 << 20) if size else sizes[done : done + count]
        done += count


def _fragments(data: bytes, track: int) -> Iterator[tuple[int, list[int]]]:
    """Likewise, in what a recorder writes. Flags tell which fields are there."""
    for base, fragment in _boxes(data, b"moof", b"traf"):
        flags, number, *fields = _words(_box(fragment, b"tfhd"))
        if number != track:
            continue
        if flags & 1:
            base = fields[0] << 32 | fields[1]
        usual = fields[(flags & 1) * 2 + (flags & 0xA).bit_count() :][: flags >> 4 & 1]
        for _, run in _boxes(fragment, b"trun"):
            flags, count, offset, *rows = _words(run)
            rows = rows[flags >> 2 & 1 :]
            sizes = rows[flags >> 8 & 1 :: (flags & 0xF00).bit_count()] if flags & 0x200 else []
            if not flags & 1 or not (sizes or usual):
                raise ValueError("this kind of fragmented MP4 is not supported in a browser")
            yield base + offset, sizes or usual * min(count, 1 << 20)
