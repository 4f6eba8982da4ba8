"""The web application: the page's files, and the routes that it calls."""

import asyncio
import mimetypes
from collections.abc import Sequence
from pathlib import Path
from typing import Annotated

from fastapi import Body, FastAPI, Request
from fastapi.exceptions import RequestValidationError
from fastapi.responses import JSONResponse
from fastapi.staticfiles import StaticFiles
from starlette.middleware.trustedhost import TrustedHostMiddleware

from meshreel.apps.studio.guard import LOGIN, Guard, Session
from meshreel.apps.studio.routes import jobs, library, shots, state, uploads, viewer
from meshreel.apps.studio.studio import RefusedError, Studio
from meshreel.errors import MeshreelError

PAGE = Path(__file__).parent / "page"
# Wrong passwords are answered one at a time, and this many seconds apart.
LOGIN_DELAY = 0.5


def make_app(studio: Studio, hosts: Sequence[str], password: str | None) -> FastAPI:
    app = FastAPI(openapi_url=None)
    app.state.studio = studio
    session, logging_in = Session(password), asyncio.Lock()

    @app.post(LOGIN)
    async def log_in(password: Annotated[str, Body(embed=True)]) -> JSONResponse:
        async with logging_in:
            if not session.accepts(password):
                await asyncio.sleep(LOGIN_DELAY)
                return JSONResponse({"error": "That is not the password."}, 403)
        response = JSONResponse({})
        response.set_cookie(session.cookie, session.token, httponly=True, samesite="strict")
        return response

    @app.exception_handler(MeshreelError)
    def refuse(_: Request, error: MeshreelError) -> JSONResponse:
        field = error.field if isinstance(error, RefusedError) else None
        return JSONResponse({"error": studio.project.plainly(error), "field": field}, 422)

    @app.exception_handler(RequestValidationError)
    def refuse_request(_: Request, error: RequestValidationError) -> JSONResponse:
        first = error.errors()[0]
        return JSONResponse({"error": f"{first['loc'][-1]}: {first['msg']}."}, 422)

    for routes in (state, shots, jobs, viewer, uploads, library):
        app.include_router(routes.router, prefix="/api")
    mimetypes.add_type("text/javascript", ".js")  # Windows' registry may say otherwise, and no module would load
    app.mount("/", StaticFiles(directory=PAGE, html=True))
    app.add_middleware(Guard, session=session)
    app.add_middleware(TrustedHostMiddleware, allowed_hosts=hosts, www_redirect=False)
    return app
