"""`dsl2graph serve`: workflows as a service, as a thin layer on `Runner`.

app.py          puts it together
listener.py     serves it on a port
guard.py        signs a request in, and holds what is true of every response
sign_ins.py     a browser's cookie, from signing in to signing out
metrics.py, traces.py      for Prometheus, and for an OpenTelemetry collector
edges.py        a proxy's prefix, and other sites' pages
catalog.py      the workflows, which follow their files
service.py      drives runs apart from the requests that start them, and wakes what is due
followers.py    tells streams and waiting requests when a run changes
runs_api.py, chat_api.py, event_stream.py, views.py      the routes, and what they show each user
hooks_api.py, hook_senders.py      the route for other systems' events, and how each sender signs
openapi.py, schemas.py      describe those routes
client_turns.py, transcripts.py, chores.py      a turn for a client that keeps its own transcript
chat_apps.py                       what is allowed for once such a client is known to be a chat app
matching.py, positions.py      which conversation such a client is in, and where
openai_api.py, openai_wire.py, mcp_api.py      the same workflows, for OpenAI's clients and for MCP's
responses_api.py, response_input.py      the same chats, in OpenAI's newer format
static/         the page, which is built from the parts in `apps/web`
"""

from dsl2graph.core.extras import missing_extra, require_extra

if missing_extra("editor"):  # the editor is built on this package, and needs less than the server does
    require_extra("server", "the server")

from dsl2graph.apps.server.app import create_app

__all__ = ["create_app"]
