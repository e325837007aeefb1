"""aiortc as a Crosswire engine. See docs/engine-protocol.md."""

import asyncio
import base64
import contextlib
import json
import sys

import aiortc
from aiortc import RTCConfiguration, RTCIceServer, RTCPeerConnection, RTCRtpSender, RTCSessionDescription
from aiortc.mediastreams import MediaStreamError
from aiortc.sdp import candidate_from_sdp

BUFFER_LIMIT = 1 << 20
peers = {}


def emit(event, **fields):
    print(json.dumps({"event": event, **fields}), flush=True)


class RelayedTrack(aiortc.MediaStreamTrack):
    """Sends the decoded frames that are put into its queue."""

    def __init__(self, kind):
        super().__init__()
        self.kind = kind
        self.frames = asyncio.Queue()

    async def recv(self):
        return await self.frames.get()


class Peer:
    def __init__(self, pc, ice_servers, video_codec):
        self.pc = pc
        self.codecs = {"audio/opus", f"video/{video_codec}", "video/rtx"}
        self.relay_to = None
        self.readers = []
        self.channels = {}
        self.queue = asyncio.Queue()
        servers = [RTCIceServer(s["urls"], s["username"] or None, s["credential"] or None) for s in ice_servers]
        # Always a list: with none, aiortc would use a public STUN server.
        self.connection = connection = RTCPeerConnection(RTCConfiguration(servers))
        connection.on("datachannel", self.watch)
        connection.on("track", lambda track: self.readers.append(asyncio.create_task(self.pass_on(track))))
        connection.on("connectionstatechange", lambda: self.emit("state", state=connection.connectionState))
        connection.on("iceconnectionstatechange", lambda: self.emit("ice", state=connection.iceConnectionState))
        self.task = asyncio.create_task(self.serve())

    def emit(self, event, **fields):
        emit(event, pc=self.pc, **fields)

    def watch(self, channel, first_message=None):
        label = channel.label
        self.channels[label] = channel

        def on_open():
            if first_message is not None:
                channel.send(first_message)
            self.emit(
                "open",
                label=label,
                ordered=channel.ordered,
                max_retransmits=channel.maxRetransmits,
                max_packet_life_time=channel.maxPacketLifeTime,
            )

        def on_message(data):
            payload = {"text": data} if isinstance(data, str) else {"base64": base64.b64encode(data).decode()}
            self.emit("message", label=label, **payload)

        channel.on("open", on_open)
        channel.on("message", on_message)
        channel.on("close", lambda: self.emit("closed", label=label))
        if channel.readyState == "open":
            on_open()

    def arrange_sections(self):
        for section in self.connection.getTransceivers():
            if not section.sender.track:
                section.sender.replaceTrack(RelayedTrack(section.kind))
                section.direction = "sendrecv"
                known = RTCRtpSender.getCapabilities(section.kind).codecs
                usual = [codec for codec in known if codec.parameters.get("profile-level-id", "42e01f") == "42e01f"]
                section.setCodecPreferences([codec for codec in usual if codec.mimeType in self.codecs])

    async def pass_on(self, track):
        number = [section.receiver.track for section in self.connection.getTransceivers()].index(track)
        with contextlib.suppress(MediaStreamError):
            while frame := await track.recv():
                sections = self.relay_to.connection.getTransceivers() if self.relay_to else []
                if number < len(sections) and sections[number].sender.track:
                    sections[number].sender.track.frames.put_nowait(frame)

    async def describe(self, description):
        # aiortc does not trickle: this returns once every candidate is in the description.
        await self.connection.setLocalDescription(description)
        self.emit("description", kind=description.type, sdp=self.connection.localDescription.sdp)
        self.emit("candidate", candidate=None)

    async def add_candidate(self, given):
        candidate = None
        if given and given["candidate"]:
            candidate = candidate_from_sdp(given["candidate"].removeprefix("candidate:"))
            candidate.sdpMid, candidate.sdpMLineIndex = given["sdpMid"], given["sdpMLineIndex"]
        await self.connection.addIceCandidate(candidate)

    async def send(self, channel, data):
        if channel.bufferedAmount > BUFFER_LIMIT:
            drained = asyncio.Event()
            channel.once("bufferedamountlow", drained.set)
            await drained.wait()
        channel.send(data)

    async def obey(self, command):
        connection = self.connection
        match command["op"]:
            case "channel":
                channel = connection.createDataChannel(
                    command["label"],
                    ordered=command["ordered"],
                    maxRetransmits=command["max_retransmits"],
                    maxPacketLifeTime=command["max_packet_life_time"],
                    negotiated=command["negotiated"] is not None,
                    id=command["negotiated"],
                )
                self.watch(channel, command["first_message"])
            case "add_section":
                connection.addTransceiver(command["kind"])
                self.arrange_sections()
            case "relay":
                peers[command["from"]].relay_to = self
            case "offer":
                await self.describe(await connection.createOffer())
            case "accept":
                await connection.setRemoteDescription(RTCSessionDescription(command["sdp"], command["kind"]))
                if command["kind"] == "offer":
                    self.arrange_sections()
                    await self.describe(await connection.createAnswer())
            case "candidate":
                await self.add_candidate(command["candidate"])
            case "send":
                data = command["text"] if "text" in command else base64.b64decode(command["base64"])
                await self.send(self.channels[command["label"]], data)
            case "close_channel":
                self.channels[command["label"]].close()

    async def serve(self):
        while (command := await self.queue.get())["op"] != "close":
            try:
                await self.obey(command)
            except Exception as error:
                self.emit("error", message=repr(error))
        await self.connection.close()


async def main():
    stdin = asyncio.StreamReader(limit=4 << 20)
    await asyncio.get_running_loop().connect_read_pipe(lambda: asyncio.StreamReaderProtocol(stdin), sys.stdin)
    capabilities = ["stun", "turn", "turn-tcp", "ipv6", "partial-reliability", "negotiated", "media", "h264"]
    emit("hello", protocol=1, version=aiortc.__version__, capabilities=capabilities)
    async for line in stdin:
        command = json.loads(line)
        if command["op"] == "create":
            peers[command["pc"]] = Peer(command["pc"], command["ice_servers"], command.get("video_codec"))
        else:
            peers[command["pc"]].queue.put_nowait(command)


if __name__ == "__main__":
    asyncio.run(main())
