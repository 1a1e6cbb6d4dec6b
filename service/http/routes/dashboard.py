"""The dashboard's files."""

from pathlib import Path

from fastapi import FastAPI
from starlette.responses import FileResponse, Response
from starlette.staticfiles import StaticFiles
from starlette.types import Scope

_FOLDER = Path(__file__).parents[2] / "dashboard"
_PAGE_HEADERS = {
    "content-security-policy": (
        "default-src 'self'; style-src 'self' 'unsafe-inline'; img-src 'self' data: blob:; frame-ancestors 'none'"
    ),
    "cache-control": "no-cache",
}


class _Files(StaticFiles):
    async def get_response(self, path: str, scope: Scope) -> Response:
        response = await super().get_response(path, scope)
        # A browser then asks whether its copy still holds, so an upgrade never mixes old and new scripts.
        response.headers["cache-control"] = "no-cache"
        return response


def mount(app: FastAPI) -> None:
    @app.get("/", include_in_schema=False)
    async def dashboard() -> FileResponse:
        return FileResponse(_FOLDER / "index.html", headers=_PAGE_HEADERS)

    app.mount("/static", _Files(directory=_FOLDER / "static", packages=[("plotly", "package_data")]))
