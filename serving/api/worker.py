"""One process of a server."""

import asyncio
import gc
import logging
import socket
import sys
import threading
from functools import partial

import uvloop

from adindex.core.allocator import reuse_memory_up_to
from adindex.core.deployment import Deployment
from adindex.serving.api.ad_routes import add_ad_routes
from adindex.serving.api.change_routes import add_change_routes
from adindex.serving.api.context import ApiContext
from adindex.serving.api.deployment_metrics import deployment_metrics
from adindex.serving.api.designer_routes import add_designer_routes
from adindex.serving.api.event_routes import add_event_routes
from adindex.serving.api.explain_routes import add_explain_routes
from adindex.serving.api.job_routes import add_job_routes
from adindex.serving.api.lookup_routes import lookup_endpoints
from adindex.serving.api.model_routes import add_model_routes
from adindex.serving.api.profile_routes import add_profile_routes
from adindex.serving.api.report_routes import add_report_routes
from adindex.serving.api.shard_routes import add_shard_routes, shard_endpoints
from adindex.serving.http.access import Access
from adindex.serving.http.app import Api
from adindex.serving.http.endpoints import Endpoints
from adindex.serving.http.readiness_routes import add_health_routes
from adindex.serving.http.server import serve_http
from adindex.serving.live.follower import Follower
from adindex.serving.metrics.shared_counters import SharedCounters
from adindex.serving.protocol.messages import Answer

logger = logging.getLogger(__name__)

_SLOW_START_SECONDS = 3
_FEED_PATIENCE_SECONDS = 15
# How long a lookup may wait for a thread that holds the interpreter. Python's default is 5 ms.
_SWITCH_SECONDS = 0.0001


def run_worker(
    deployment: Deployment,
    shard: int | None,
    listener: socket.socket,
    counters: SharedCounters,
    stop: threading.Event,
) -> None:
    """Returns after SIGINT or SIGTERM, or once `stop` is set, when the requests under way are answered."""
    sys.setswitchinterval(_SWITCH_SECONDS)
    reuse_memory_up_to(1 << 20)  # Else a version's working memory is cleared in full as it loads.
    follower = Follower(deployment, shard, _FEED_PATIENCE_SECONDS)
    context = ApiContext(deployment, follower, counters)
    direct = lookup_endpoints(context.lookups.answer_one, context.lookups.answer_many, Answer)
    app = Api(
        Access(deployment.config, listener.getsockname()[0]),
        counters,
        direct | shard_endpoints(context),
        partial(_add_routes, context),
        home="index.html",
    )
    gc.freeze()  # A full collection that went through all the imports would stall lookups.
    follower.start()
    try:
        uvloop.run(_serve(app, context, listener, stop))
    finally:
        context.close()
        follower.stop()


def _add_routes(context: ApiContext, endpoints: Endpoints) -> None:
    add_ad_routes(endpoints, context.shard.select_own_ads)
    for add_routes in (
        add_explain_routes,
        add_change_routes,
        add_event_routes,
        add_job_routes,
        add_model_routes,
        add_profile_routes,
        add_report_routes,
    ):
        add_routes(endpoints, context)
    add_designer_routes(endpoints, context)
    add_health_routes(
        endpoints,
        context.worker_status,
        context.counters,
        partial(deployment_metrics, context.deployment, context.statuses),
    )
    add_shard_routes(endpoints, context)


async def _serve(app: Api, context: ApiContext, listener: socket.socket, stop: threading.Event) -> None:
    asyncio.get_running_loop().call_later(_SLOW_START_SECONDS, _explain_slow_start, context.follower)
    await serve_http(app, context.config.server, context.worker_status, listener, stop)


def _explain_slow_start(follower: Follower) -> None:
    if not follower.ready and follower.health().problem is None:
        logger.info(
            "Still loading. The first start on a machine compiles the lookup kernel, which is then cached"
        )
