"""A longer way to the lab's hosts: relays on loopback that hold back all data for a while."""

import asyncio
import re
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from .labs import Lab


async def _forward(source: asyncio.StreamReader, sink: asyncio.StreamWriter, delay: float) -> None:
    loop = asyncio.get_running_loop()
    with suppress(OSError):
        while data := await source.read(1 << 20):
            loop.call_later(delay, lambda data=data: sink.is_closing() or sink.write(data))
    loop.call_later(delay, sink.close)


async def _relay(port: int, delay: float) -> asyncio.Server:
    async def serve(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        # TCP's own handshake.
        await asyncio.sleep(2 * delay)
        host_reader, host_writer = await asyncio.open_connection("127.0.0.1", port)
        await asyncio.gather(
            _forward(reader, host_writer, delay), _forward(host_reader, writer, delay)
        )

    return await asyncio.start_server(serve, "127.0.0.1", 0)


@contextmanager
def round_trip(lab: Lab, seconds: float) -> Iterator[None]:
    loop = asyncio.new_event_loop()
    texts = {path: path.read_text() for path in (lab.ssh_config, lab.fleet / ".lab/known_hosts")}
    ports = re.findall(r"Port (\d+)", texts[lab.ssh_config])
    relays = {port: loop.run_until_complete(_relay(int(port), seconds / 2)) for port in ports}
    threading.Thread(target=loop.run_forever, daemon=True).start()

    def relayed(port: re.Match[str]) -> str:
        return str(relays[port[0]].sockets[0].getsockname()[1])

    for path, text in texts.items():
        path.write_text(re.sub(r"(?<=Port )\d+|(?<=\]:)\d+", relayed, text))
    try:
        yield
    finally:
        for path, text in texts.items():
            path.write_text(text)
        for relay in relays.values():
            loop.call_soon_threadsafe(relay.close)
