"""One process that answers HTTP on a socket, which it may share with other workers."""

import asyncio
import gc
import logging
import socket
import sys
import threading

import uvicorn
import uvloop

from adindex.core.config.settings import Config
from adindex.serving.api.access import Access
from adindex.serving.api.app import Api
from adindex.serving.api.board import Board
from adindex.serving.api.parts import Parts
from adindex.serving.api.protocol import Protocol
from adindex.serving.follower import Follower
from adindex.serving.messages import AFTER_SECONDS

logger = logging.getLogger(__name__)

_SLOW_START_SECONDS = 3
# Longer than the idle time of common proxies and client pools, so that they close first and lose no request.
_KEEP_ALIVE_SECONDS = 120
# How long a lookup may wait for a thread that holds the interpreter. Python's default is 5 ms.
_SWITCH_SECONDS = 0.0005


def run_worker(config: Config, listener: socket.socket, board: Board, stop: threading.Event) -> None:
    """Returns after SIGINT or SIGTERM, or once `stop` is set, when the requests under way are answered."""
    sys.setswitchinterval(_SWITCH_SECONDS)
    follower = Follower(config)
    parts = Parts(config, follower, board)
    app = Api(parts, Access(config, listener.getsockname()[0]))
    gc.freeze()  # A full collection that went through all the imports would stall lookups.
    follower.start()
    try:
        uvloop.run(_serve(app, parts, listener, stop))
    finally:
        parts.close()
        follower.stop()


async def _serve(app: Api, parts: Parts, listener: socket.socket, stop: threading.Event) -> None:
    server = uvicorn.Server(
        uvicorn.Config(
            app,
            http=Protocol,
            ws="none",
            lifespan="off",
            log_config=None,
            access_log=False,
            proxy_headers=False,
            server_header=False,
            timeout_keep_alive=_KEEP_ALIVE_SECONDS,
            timeout_graceful_shutdown=AFTER_SECONDS + 1,
        )
    )
    threading.Thread(target=_pass_on, args=(stop, server), name="stop", daemon=True).start()
    asyncio.get_running_loop().call_later(_SLOW_START_SECONDS, _explain_slow_start, parts.follower)
    if await parts.pulse.wait_for_turn(stop):
        beating = asyncio.create_task(parts.pulse.keep_beating())
        await server.serve([listener])
        beating.cancel()


def _explain_slow_start(follower: Follower) -> None:
    if not follower.ready and follower.health().problem is None:
        logger.info(
            "Still loading. The first start on a machine compiles the lookup kernel, which is then cached"
        )


def _pass_on(stop: threading.Event, server: uvicorn.Server) -> None:
    stop.wait()
    server.should_exit = True
