"""The offline model plays the loop with no script."""

from typing import Literal

import pytest

from dsl2graph import Agent, tool

BUILT_IN = ["file.read", "file.write", "file.list", "text.split", "text.join", "text.stats"]


@tool(name="weather.query")
def weather(city: str) -> str:
    """Look up the weather in a city."""
    return f"{city}: clear"


@tool(name="查快递")
def parcel(单号: str) -> str:
    """根据单号查询快递的物流进度。"""
    return "已签收"


@tool
def add(a: float, b: float) -> float:
    """Add two numbers."""
    return a + b


@tool
def convert_currency(amount: float, to: Literal["EUR", "JPY"]) -> str:
    """Convert US dollars to another currency."""
    return "converted"


@tool
def order_status(order_id: str) -> str:
    """Tell where an order is."""
    return "shipped"


@tool
def send_email(to: str, body: str) -> str:
    """Send an email."""
    return "sent"


@pytest.fixture
def agent(tmp_path):
    for name in ["src/a.py", "src/deep/b.py", "src/notes.md", "other.py", "docs/x.md", "报告.txt"]:
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text("one two three", encoding="utf-8")
    return Agent("offline", [*BUILT_IN, weather, parcel, add, convert_currency, order_status, send_email])


READ_NOTES = ("file.read", {"path": "src/notes.md"})
TASKS = [
    ("How many Python files are in src?", [("file.list", {"path": "src", "pattern": "**/*.py"})], "2 item"),
    ("统计 src 目录下 Python 文件数量", [("file.list", {"path": "src", "pattern": "**/*.py"})], "2 项"),
    ("src里有多少个py文件？", [("file.list", {"path": "src", "pattern": "**/*.py"})], "2 项"),
    ("List the Markdown files", [("file.list", {"pattern": "**/*.md"})], "docs/x.md"),
    ("Which files are in the docs folder?", [("file.list", {"path": "docs", "pattern": "**/*"})], "x.md"),
    ("What does src/notes.md say?", [READ_NOTES], "one two three"),
    ("读取 报告.txt 的内容", [("file.read", {"path": "报告.txt"})], "one two three"),
    ("How many words are in src/notes.md?", [READ_NOTES, ("text.stats", {"text": "one two three"})], '"words": 3'),
    ('Count the words in "to be or not"', [("text.stats", {"text": "to be or not"})], '"words": 4'),
    ("What's the weather like in New York today?", [("weather.query", {"city": "New York"})], "clear"),
    ("北京今天天气怎么样？", [("weather.query", {"city": "北京"})], "北京: clear"),
    ("will it rain in oslo tomorrow", [("weather.query", {"city": "oslo"})], "clear"),
    ("我的快递 SF1234 到哪了", [("查快递", {"单号": "SF1234"})], "已签收"),
    ("What is 17 plus 25.5?", [("add", {"a": 17, "b": 25.5})], "42.5"),
    ("快递 SF1234 还要多少天", [("查快递", {"单号": "SF1234"})], "已签收"),
    ("3加4等于多少", [("add", {"a": 3, "b": 4})], "7"),
    ("Convert 1,200 dollars to JPY", [("convert_currency", {"amount": 1200, "to": "JPY"})], "converted"),
    ("Where is order A-1001?", [("order_status", {"order_id": "A-1001"})], "shipped"),
    ("查一下订单 20240817 的状态", [("order_status", {"order_id": "20240817"})], "shipped"),
    ('Email "See you" to li@example.com', [("send_email", {"to": "li@example.com", "body": "See you"})], "sent"),
    ("Read missing.txt", [("file.read", {"path": "missing.txt"})], "failed"),
    ("Tell me a joke", [], "[simulated answer]"),
    ("给我讲个笑话", [], "[模拟回答]"),
]


@pytest.mark.parametrize(("task", "calls", "answer"), TASKS)
def test_it_finds_the_tool_and_answers_from_its_result(agent, task, calls, answer):
    result = agent.run(task)
    assert [(each["name"], each["arguments"]) for each in result.tool_calls] == calls
    assert result.success and answer in result.answer


@pytest.mark.parametrize("task", ['Write "oops" to the file other.py', '把 "oops" 写入文件 other.py'])
def test_it_never_picks_a_built_in_tool_with_side_effects(agent, tmp_path, task):
    assert "file.write" not in [each["name"] for each in agent.run(task).tool_calls]
    assert (tmp_path / "other.py").read_text(encoding="utf-8") == "one two three"


def test_it_never_loops(agent):
    assert agent.run(" ".join(task for task, _, _ in TASKS)).success


def test_asking_how_much_lists_nothing_when_the_task_names_another_tool():
    @tool
    def 汇率(货币: str) -> float:
        """查询某种货币的汇率"""
        return 7.1

    result = Agent("offline", ["file.list", 汇率]).run("美元的汇率是多少？")
    assert [(each["name"], each["arguments"]) for each in result.tool_calls] == [("汇率", {"货币": "美元"})]
    assert "汇率 返回：7.1" in result.answer
