"""A plain per-event Faust agent that does nothing. Prints the events it reads per CPU-second.

python -m benchmarks.stream_baseline BROKER TOPIC EVENTS
"""

import asyncio
import sys
import tempfile
import time

import faust

_WARM_UP = 2_000


async def events_per_cpu_second(broker: str, topic: str, events: int, folder: str) -> float:
    app = faust.App(
        "baseline",
        broker=f"kafka://{broker}",
        loop=asyncio.get_running_loop(),
        datadir=folder,
        web_enabled=False,
        topic_disable_leader=True,
        value_serializer="raw",
    )
    result: asyncio.Future[float] = asyncio.Future()

    @app.agent(app.topic(topic))
    async def count(stream):
        seen = 0
        async for _ in stream:
            seen += 1
            if seen == _WARM_UP:
                started = time.process_time()
            elif seen == events:
                result.set_result((events - _WARM_UP) / (time.process_time() - started))

    await app.start()
    try:
        return await asyncio.wait_for(result, 300)
    finally:
        await app.stop()


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        print(asyncio.run(events_per_cpu_second(sys.argv[1], sys.argv[2], int(sys.argv[3]), scratch)))
