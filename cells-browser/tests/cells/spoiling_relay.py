"""The aiortc adapter, with one fault in the media that it sends back. Takes the adapter's path, and the fault."""

import asyncio
import runpy
import sys

import av

adapter, fault = runpy.run_path(sys.argv[1]), sys.argv[2]
# The first frames are whole, so that the flow begins.
WHOLE = {"video": 8, "audio": 40}
latest = {}


def blank(frame):
    for plane in frame.planes:
        plane.update(bytes(plane.buffer_size))
    return frame


def spoil(track, frame):
    if fault == "frozen":
        return track.seen[WHOLE["video"] - 1]
    if fault == "reordered":
        return track.seen[-3 if len(track.seen) % 2 else -1]
    if fault == "swapped":
        return next(other for owner, other in latest.items() if owner is not track)
    if fault == "black":
        return blank(av.VideoFrame(frame.width, frame.height, "rgb24"))
    return blank(frame)


async def recv(track):
    frame = latest[track] = await track.frames.get()
    track.seen = [*getattr(track, "seen", []), frame]
    if len(track.seen) <= WHOLE[track.kind] or (fault == "swapped" and len(latest) < 2):
        return frame
    spoilt = spoil(track, frame)
    if track.kind == "video":
        spoilt = spoilt.reformat(format="yuv444p")
    spoilt.pts, spoilt.time_base = frame.pts, frame.time_base
    return spoilt


adapter["RelayedTrack"].recv = recv
asyncio.run(adapter["main"]())
