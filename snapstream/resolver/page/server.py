"""The page's process."""

import socket
import sys

import uvicorn
from fastapi import FastAPI
from fastapi.staticfiles import StaticFiles

from snapstream.resolver.page import api, screens
from snapstream.resolver.page.guard import Guard
from snapstream.resolver.page.process import PageOrders
from snapstream.resolver.page.site import Site
from snapstream.resolver.service.children import take_orders


def build_app(site: Site, token: str) -> FastAPI:
    app = FastAPI(
        title="snapstream resolver",
        summary="Look up resolved entities, ask why two records matched, and correct them.",
        version="1",
        openapi_url="/api/openapi.json",
        # Both would fetch their scripts from the internet.
        docs_url=None,
        redoc_url=None,
    )
    for kind in screens.EXPLAINED_ERRORS:
        app.add_exception_handler(kind, screens.explain_error)
    app.state.site = site
    app.include_router(api.router)
    app.include_router(screens.router)
    app.mount("/static", StaticFiles(packages=[("snapstream.resolver.page", "static")]))
    app.add_middleware(Guard, token=token)
    return app


def main() -> None:
    orders: PageOrders = take_orders()
    sys.setswitchinterval(0.001)  # A lookup must not wait long for the thread that indexes.
    app = build_app(Site(orders.connection, orders.folder), orders.token)
    # No access log, since addresses hold ids and what was searched for.
    settings = uvicorn.Config(
        app,
        log_config=None,
        access_log=False,
        server_header=False,
        proxy_headers=False,
        limit_concurrency=256,
    )
    uvicorn.Server(settings).run([socket.socket(fileno=orders.listener)])
