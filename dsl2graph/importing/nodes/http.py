"""Dify's HTTP requests. A key moves to the settings, which send it to one host and no other."""

import re
from pathlib import Path
from typing import Any
from urllib.parse import unquote_plus

from dsl2graph.errors import SetupError
from dsl2graph.importing import functions, json_text, references, secrets
from dsl2graph.importing.arguments import (
    as_text,
    built_first,
    note_private_host,
    origin_of,
    outputs_read,
    with_constants,
)
from dsl2graph.importing.draft import Draft
from dsl2graph.importing.parts import Node, Step, Translated, Unconvertible, Value, listed, mapping
from dsl2graph.settings import FILE_NAME, VARIABLE
from dsl2graph.settings.tables import FileSettings
from dsl2graph.settings.validation import SettingsOrigin, validated
from dsl2graph.wording import say

_SECONDS = 30  # that `http.*` waits for an answer
_SET_BY_THE_CLIENT = ("host", "content-length", "transfer-encoding", "accept-encoding")
_SCHEMES = {"bearer": "Bearer ", "basic": "Basic "}
_SETTINGS = {"headers": "headers", "params": "params", "json": "fields", "form": "fields"}  # by parameter


def http_request(node: Node, draft: Draft) -> Translated:
    step = draft.id(node)
    request = _request(node.data, draft)
    note_private_host(request["url"], step, draft)
    is_settled = _move_keys(request, step, draft) and not _needs_encoding(node.data)
    params = _templates(request, step, draft)
    _note_differences(node.data, step, draft)
    steps = []
    if is_settled and _pastes_a_value(request["url"], draft):
        building, params["url"] = built_first(params["url"], "url", node, draft)
        steps.append(building)
        draft.differs(
            step, say("A value is pasted into the URL, as in Dify. To keep it text, write the URL in this step.")
        )
    made = _built_in(node, params, draft) if is_settled else _by_hand(node, params, draft)
    output = draft.output(node)
    outputs = {
        "status_code": output.at("status", "number"),
        "body": output.at("body", "string"),
        "headers": output.at("headers", "object"),
        "files": Value(f"([{output.expression}.file] if {output.expression}.file is defined else [])", "array[file]"),
    }
    draft.samples[step] = {"status": 200, "headers": {}, "body": "{}"}
    return Translated([*steps, made], outputs)


def _request(data: dict[str, Any], draft: Draft) -> dict[str, Any]:
    """The parameters of `http.request`, with Dify's own text in them."""
    url = str(data.get("url") or "").strip()
    if not url:
        raise Unconvertible(say("It has no URL. Write the request by hand."), "host")
    url, params = _without_keys_in_query(url)
    for name, value in _lines(data.get("params")):
        params.setdefault(name, []).append(value)
    given = [*_lines(data.get("headers")), *_authorization(data)]
    headers = {name.lower(): (name, value) for name, value in given if name.lower() not in _SET_BY_THE_CLIENT}
    body = _body(mapping(data.get("body")))
    if "json" in body and headers.get("content-type", ("", ""))[1] == "application/json":
        del headers["content-type"]
    return {
        "method": str(data.get("method") or "get").upper(),
        "url": url,
        "params": {name: values[0] if len(values) == 1 else values for name, values in params.items()},
        "headers": dict(headers.values()),
        **body,
    }


def _lines(text: Any) -> list[tuple[str, str]]:
    pairs = [line.partition(":") for line in str(text or "").splitlines()]
    return [(json_text.fixed_name(name.strip()), value.strip()) for name, _, value in pairs if name.strip()]


def _without_keys_in_query(url: str) -> tuple[str, dict[str, list[str]]]:
    """Splits a URL into what can stay, and the parameters that hold a key."""
    page, _, query = url.partition("?")
    kept = []
    params = {}
    for part in filter(None, query.split("&")):
        name, _, value = part.partition("=")
        if secrets.MARK.search(value):
            params[json_text.fixed_name(unquote_plus(name))] = [unquote_plus(value)]
        else:
            kept.append(part)
    return (f"{page}?{'&'.join(kept)}" if kept else page), params


def _key_config(data: dict[str, Any]) -> dict[str, Any]:
    authorization = mapping(data.get("authorization"))
    return mapping(authorization.get("config")) if authorization.get("type") == "api-key" else {}


def _authorization(data: dict[str, Any]) -> list[tuple[str, str]]:
    config = _key_config(data)
    if not config:
        return []
    key = str(config.get("api_key") or "").strip() or "[secret API_KEY]"
    scheme = _SCHEMES.get(str(config.get("type")), "")
    if scheme == "Basic " and secrets.MARK.search(key) and not references.REFERENCE.search(key):
        key = f"[secret {secrets.MARK.findall(key)[-1]}]"  # which then stands for the name and the password
    return [(str(config.get("header") or "").strip() or "Authorization", scheme + key)]


def _needs_encoding(data: dict[str, Any]) -> bool:
    """Whether a name and a password that the run gives must be put in Base64, which no template can do."""
    config = _key_config(data)
    return config.get("type") == "basic" and bool(references.REFERENCE.search(str(config.get("api_key"))))


def _body(body: dict[str, Any]) -> dict[str, Any]:
    data = body.get("data")
    kind = body.get("type")
    if isinstance(data, str) and kind in ("form-data", "x-www-form-urlencoded"):  # as old exports have it
        data = [{"key": name, "value": value} for name, value in _lines(data)]
    items = [{"value": data}] if isinstance(data, str) else listed(data)
    text = str(items[0].get("value") or "") if items else ""
    named = {json_text.fixed_name(str(each["key"])): each for each in items if each.get("key")}
    form = {name: str(each.get("value") or "") for name, each in named.items() if each.get("type") != "file"}
    match kind:
        case "json" if text.strip():
            return {"json": json_text.parsed(text)}
        case "raw-text" if text:
            return {"body": text}
        case "x-www-form-urlencoded" if form:
            return {"form": form}
        case "form-data" if named:
            return {"form": form, "files": {name: each.get("file") for name, each in named.items() if name not in form}}
        case "binary" if items:
            return {"body_file": items[0].get("file")}
    return {}


def _move_keys(request: dict[str, Any], step: str, draft: Draft) -> bool:
    """Moves the request's keys to the settings. If any cannot go there, it moves none, and returns False."""
    if not secrets.labels_in(request, draft.app):
        return True
    origin = origin_of(request["url"], draft)
    if not origin:
        return False
    page = re.split("[?#]", references.REFERENCE.sub("{}", with_constants(request["url"], draft)))[0]
    rest = dict(request)
    moves = []
    for part, setting in _SETTINGS.items():
        place = page if setting == "fields" else origin.name
        for name, value in mapping(request.get(part)).items():
            if not isinstance(value, str) or not secrets.MARK.search(value):
                continue
            text = with_constants(value, draft)
            if "{" in text or "$" in text or "{" in place:  # as in ${OPENAI_API_KEY}, which the settings would read
                return False
            filled = secrets.MARK.sub(lambda mark: f"${{{secrets.variable_for_host(mark[1], origin.name)}}}", text)
            others = draft.settings.get(setting, {}).get(place, {})
            if any(other.lower() == name.lower() and others[other] != filled for other in others):
                return False
            if setting == "fields" and request["method"] in ("GET", "HEAD", "OPTIONS"):
                return False
            if not _is_valid({setting: {place: {name: filled}}}):
                return False
            moves.append((setting, place, name, filled))
            rest[part] = {other: item for other, item in rest[part].items() if other != name}
    if secrets.labels_in(rest, draft.app):
        return False
    request.update(rest)
    for setting, place, name, filled in moves:
        draft.settings.setdefault(setting, {}).setdefault(place, {})[name] = filled
        _ask_for_keys(filled, name, origin.name, step, draft)
    if origin.scheme == "http":
        message = say("A key goes to `{0}` only over https, unless you add that host to `allowed_hosts`.", origin.name)
        draft.need("host", step, message)
    return True


def _is_valid(settings: dict[str, Any]) -> bool:
    """Whether the settings file may hold this. One bad entry there would stop every command."""
    try:
        validated(FileSettings, settings, SettingsOrigin(Path(FILE_NAME), None))
    except SetupError:
        return False
    return True


def _ask_for_keys(filled: str, name: str, host: str, step: str, draft: Draft) -> None:
    for variable in VARIABLE.findall(filled):
        purpose = say("Sent to {0} as `{1}`", host, name)
        if filled.startswith("Basic "):
            purpose = say("Sent to {0}: NAME:PASSWORD, in Base64", host)
        draft.environment.setdefault(variable, purpose)
        draft.need("key", step, say("Set {0} in .env. It is sent only to {1}.", variable, host))


def _templates(request: dict[str, Any], step: str, draft: Draft) -> dict[str, Any]:
    def texts(data: Any) -> Any:
        if isinstance(data, dict):
            return {name: texts(item) for name, item in data.items()}
        return list(map(texts, data)) if isinstance(data, list) else _no_variables(as_text(data, draft))

    params: dict[str, Any] = {"method": request["method"], "url": _no_variables(_url(request["url"], draft))}
    params |= {part: texts(request[part]) for part in ("params", "headers") if request[part]}
    params |= {part: texts(request[part]) for part in ("form", "body") if part in request}
    if "json" in request:
        params["json"] = json_text.templates(request["json"], step, draft)
    if "files" in request:
        params["files"] = {name: draft.value(selector).template for name, selector in request["files"].items()}
    if "body_file" in request:
        params["body_file"] = draft.value(request["body_file"]).template
    return params


def _url(url: str, draft: Draft) -> str:
    """The URL as a template, in which a value in the query cannot add a parameter."""
    template = ""
    before = ""
    for piece in references.pieces(url):
        if isinstance(piece, str):
            before += piece
            template += references.literal(piece)
            continue
        value = draft.find(piece)
        if value and _ends_in_a_parameter(before):
            text = value.expression if value.is_sure and value.type == "string" else f"{value.guarded} | string"
            template += f"{{{{ {text} | urlencode }}}}"
        else:
            template += draft.template(f"{{{{#{'.'.join(piece)}#}}}}")
    return template


def _ends_in_a_parameter(url: str) -> bool:
    """Whether what follows this start of a URL is the value of a parameter."""
    return "?" in url and "=" in re.split("[?&]", url)[-1]


def _pastes_a_value(url: str, draft: Draft) -> bool:
    """Whether the URL has a value that Dify would send as it is, and that a step's `url` would encode."""
    before = ""
    for index, piece in enumerate(references.pieces(url)):
        if isinstance(piece, str):
            before += piece
            continue
        value = draft.find(piece)
        if not value or index == 0 or _ends_in_a_parameter(before):
            continue
        if value.type != "number" or not before.endswith("/"):
            return True
    return False


def _no_variables(template: str) -> str:
    """The template, in which `${NAME}` is plainly meant as text."""
    return VARIABLE.sub(lambda found: f"{{{{ '{found[0]}' }}}}", template)


def _built_in(node: Node, params: dict[str, Any], draft: Draft) -> Step:
    parts = set(params) - {"method", "url", "params", "headers"}
    if params["method"] == "GET" and not parts:
        tool = "http.get"
    elif params["method"] == "POST" and "body" not in parts:
        tool = "http.post"
    else:
        tool = "http.request"
    if tool != "http.request":
        del params["method"]
    if "body" in outputs_read(node, draft):
        params["as_text"] = True
    if not node.data.get("error_strategy") and not mapping(node.data.get("retry_config")).get("retry_enabled"):
        params["accept"] = ["4xx", "5xx"]
    return {"id": draft.id(node), "tool": tool, "params": params}


def _by_hand(node: Node, params: dict[str, Any], draft: Draft) -> Step:
    """A step that calls a function to fill in, for a request whose key the settings cannot send."""
    step = draft.id(node)
    keys = [functions.key_variable(draft, step, label) for label in secrets.labels_in(params, draft.app)]
    names = {name: "data" if name == "json" else name for name in params}
    parameters = [functions.Parameter(name) for name in names.values()]
    description = "Send a request whose key the settings cannot add."
    tool = functions.blank_function(draft, step, description, parameters, gives=["status", "body"], keys=keys)
    message = say(
        "Fill in `{0}` in tools.py. The settings can send a fixed host one key for each header, parameter or field, "
        "and this request needs more.",
        tool,
    )
    draft.need("tool", step, message)
    return {"id": step, "tool": tool, "params": {names[name]: value for name, value in params.items()}}


def _note_differences(data: dict[str, Any], step: str, draft: Draft) -> None:
    if data.get("ssl_verify") is False:
        draft.differs(step, say("The host's certificate is always checked."))
    seconds = mapping(data.get("timeout")).get("read")
    if isinstance(seconds, int | float) and seconds > _SECONDS:
        draft.differs(step, say("The request waits {0} seconds for an answer, and no longer.", _SECONDS))
