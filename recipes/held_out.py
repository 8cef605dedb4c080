"""The `train` speakers that no shipped back end or calibration is fitted on, so that large galleries can be checked."""

import zlib


def is_held_out(speaker: str) -> bool:
    return zlib.crc32(speaker.encode()) % 3 == 0
