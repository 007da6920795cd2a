import pytest


@pytest.mark.parametrize(
    ("name", "arguments", "expected"),
    [
        ("split", {"text": "a\r\n\r\nb\r\n"}, ["a", "", "b"]),
        ("split", {"text": "甲，乙", "separator": "，"}, ["甲", "乙"]),
        ("split", {"text": "", "separator": ","}, []),
        ("join", {"items": ["a", 1, True, {"名": 2}]}, 'a\n1\ntrue\n{"名": 2}'),
        ("join", {"items": ["a", "b"], "separator": ""}, "ab"),
        ("stats", {"text": "It's done - really.\nYes\n"}, {"characters": 24, "words": 4, "lines": 2}),
        ("stats", {"text": "你好，LangGraph！"}, {"characters": 13, "words": 3, "lines": 1}),
        ("stats", {"text": ""}, {"characters": 0, "words": 0, "lines": 0}),
    ],
)
def test_text_tools(name, arguments, expected, tools):
    assert tools.call(f"text.{name}", arguments).data == expected


def test_mistakes_are_named(tools):
    assert "must not be empty" in tools.call("text.split", {"text": "a", "separator": ""}).error
    assert "`items` must be a list" in tools.call("text.join", {"items": "abc"}).error
