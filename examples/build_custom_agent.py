"""Give an agent tools of your own. With no API key, the offline model picks the tools from the task's words."""

import sys

from dsl2graph import Agent, tool

FORECASTS = {"Paris": "14 degrees, light rain", "Beijing": "22 degrees, clear", "北京": "22 度，晴"}


@tool(name="weather.query", read_only=True)
def weather(city: str) -> str:
    """Look up today's weather in a city."""
    if city not in FORECASTS:
        raise LookupError(f"no forecast for {city}; there is one for {', '.join(FORECASTS)}")
    return FORECASTS[city]


def main() -> None:
    agent = Agent(tools=[weather, "file.list"], system="Answer briefly, from what the tools return.")
    for task in sys.argv[1:] or ["What is the weather in Paris?", "How many Python files are in examples?"]:
        result = agent.run(task)
        print(task)
        for call in result.tool_calls:
            print(f"  called {call['name']} with {call['arguments']}")
        print(f"  {result.answer if result.success else result.error}\n")


if __name__ == "__main__":
    main()
