"""Usage: add_streams.py URL TOKEN_FILE

Makes the JetStream streams that the Compose file reads and writes. One that exists is left as it is.
"""

import asyncio
import sys
from pathlib import Path

import nats

STREAMS = {"probes": "probes.*", "results": "results"}
KEPT_SECONDS = 7 * 86_400


async def add_streams(url: str, token: str) -> None:
    async with await nats.connect(url, token=token) as client:
        jetstream = client.jetstream()
        present = {stream.config.name for stream in await jetstream.streams_info()}
        for name in STREAMS.keys() - present:
            await jetstream.add_stream(name=name, subjects=[STREAMS[name]], max_age=KEPT_SECONDS)


asyncio.run(add_streams(sys.argv[1], Path(sys.argv[2]).read_text().strip()))
