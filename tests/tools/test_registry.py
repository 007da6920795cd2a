from concurrent.futures import ThreadPoolExecutor

from dsl2graph import ToolRegistry, ToolResult


def ping(host: str):
    """Ping a host."""
    return f"{host} is up"


def test_register_replace_and_unregister():
    registry = ToolRegistry()
    assert registry.register(ping) is ping
    registry.register(lambda: "first", "net.查")
    registry.register(lambda: "second", "net.查")
    assert registry.names() == ["ping", "net.查"] and registry.call("net.查").data == "second"
    registry.unregister("ping")
    assert "ping" not in registry and ToolRegistry(registry).names() == ["net.查"]


def test_schemas_are_copies_in_openai_s_format():
    registry = ToolRegistry([ping])
    (schema,) = registry.schemas()
    assert (schema["type"], schema["function"]["name"]) == ("function", "ping")
    assert schema["function"]["parameters"].pop("required") == ["host"]
    assert "`host` is missing" in registry.call("ping").error


def test_whatever_goes_wrong_comes_back_as_a_failure(call):
    registry = ToolRegistry({"ping": ping, "divide": lambda: 1 / 0})
    assert call(registry, "call", "pong") == ToolResult.failure("there is no tool `pong`; did you mean `ping`?")
    assert call(registry, "call", "divide") == ToolResult.failure("ZeroDivisionError: division by zero")


def test_many_threads_share_one_registry():
    registry = ToolRegistry([ping])

    def use(number):
        registry.register(lambda: number, name := f"tool{number}")
        listed = {schema["function"]["name"] for schema in registry.schemas()}
        result = registry.call(name)
        registry.unregister(name)
        return name in listed and result.data == number

    with ThreadPoolExecutor(8) as pool:
        assert all(pool.map(use, range(200)))
    assert registry.names() == ["ping"]
