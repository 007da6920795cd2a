"""A sample weather service."""

from dsl2graph import Tool

FORECASTS = {"lisbon": "sunny, 24 degrees", "oslo": "light rain, 9 degrees", "北京": "晴，18 度"}


class Weather(Tool):
    """Get today's weather in a city."""

    name = "weather.query"
    read_only = True

    def execute(self, city: str):
        return FORECASTS.get(city.lower(), f"there is no forecast for {city}")
