"""The files of a page. They hold nothing of any user's, so anybody may fetch them."""

from pathlib import Path

from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route

from dsl2graph.apps.server.http import Problem

STATIC = Path(__file__).with_name("static")
# Windows takes these from its registry, where they are often wrong.
MEDIA_TYPES = {".html": "text/html", ".js": "text/javascript", ".css": "text/css", ".svg": "image/svg+xml"}
PUBLIC = "/", "/static/*"


def page_routes(*folders: Path) -> list[Route]:
    """Of two files with one name, the earlier folder's is served."""

    def static(request: Request) -> Response:
        files = {file.name: file for folder in reversed(folders) for file in folder.iterdir()}
        if not (file := files.get(request.path_params.get("name", "index.html"))) or file.suffix not in MEDIA_TYPES:
            raise Problem(404, "there is no such file")
        return Response(file.read_bytes(), media_type=MEDIA_TYPES[file.suffix])

    return [Route("/", static), Route("/static/{name}", static)]
