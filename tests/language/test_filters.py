"""The filters for dates, patterns and mappings."""

import pytest

import dsl2graph
from dsl2graph.core import limits


@pytest.fixture(autouse=True)
def in_berlin(monkeypatch):
    monkeypatch.setenv("DSL2GRAPH_TIMEZONE", "Europe/Berlin")


def value(expression, x=None):
    workflow = {"name": "t", "inputs": ["x"], "nodes": [{"id": "a", "transform_expr": expression}]}
    return dsl2graph.compile(workflow).invoke({"x": x})["result"]


@pytest.mark.parametrize(
    "written",
    [
        *("2026-08-14", "2026/8/14", "2026.8.14", "20260814", 20260814, "2026年8月14日", "２０２６年８月１４日 星期五"),
        *("14 Aug 2026", "14-Aug-2026", "Friday, August 14th, 2026", "14/8/2026", "8/14/2026", " 14.08.2026\n"),
    ],
)
def test_dates_as_people_write_them(written):
    assert value("x | date", written) == "2026-08-14"


@pytest.mark.parametrize(
    "written",
    [
        *("2026-08-14 15:30", "2026-08-14T13:30:00.250Z", "2026-08-14T21:30+08:00", "8/14/2026 3:30 PM"),
        *("2026年8月14日下午3点30分", "Fri, 14 Aug 2026 13:30:00 GMT", "Fri, 14 Aug 2026 09:30:00 -0400"),
        *(1786714200, 1786714200000),
    ],
)
def test_times_are_shown_in_the_projects_zone(written):
    assert value("x | date('%F %H:%M %z')", written) == "2026-08-14 15:30 +0200"


@pytest.mark.parametrize(
    ("written", "expected"),
    [
        *[("下午3点半", "15:30"), ("9点5分", "09:05"), ("晚上8点", "20:00"), ("晚上20:15", "20:15")],
        *[("凌晨12点", "00:00"), ("早上7点整", "07:00"), ("中午12点", "12:00"), ("中午1点", "13:00")],
        *[("，星期五", "00:00"), ("，周五，上午9点", "09:00")],
    ],
)
def test_times_in_chinese(written, expected):
    assert value("x | date('%F %H:%M')", f"2026年8月14日{written}") == f"2026-08-14 {expected}"


@pytest.mark.parametrize("written", ["晚上12点", "晚上1点", "13:00 am", "9:5"])
def test_an_unclear_time_is_refused(written):
    with pytest.raises(dsl2graph.StepError, match="is not a date and a time"):
        value("x | date", f"2026-08-14 {written}")


@pytest.mark.parametrize(
    ("expression", "x", "expected"),
    [
        ("x | date('%Y年%-m月%-d日 %a %-I%p %V 100%%')", "2026-01-05", "2026年1月5日 Mon 12AM 02 100%"),
        ("x | date('%H', timezone='Asia/Shanghai')", "2026-01-05 09:00", "16"),
        ("x | map('date', '%H') | list", ["2026-01-05T09:00Z"], ["10"]),
        ("x | date_add(months=1)", "2024-01-31", "2024-02-29"),
        ("x | date_add(years=-1)", "2024-02-29", "2023-02-28"),
        ("x | date_add(months=-13, weeks='1')", "2026-01-05", "2024-12-12"),
        ("x | date_add(hours=1.5)", "2026-01-05", "2026-01-05T01:30:00"),
        ("x | date_add(days=1)", "2026-03-28T09:00+01:00", "2026-03-29T09:00:00+02:00"),
        ("x | date_add(hours=24)", "2026-03-28T09:00+01:00", "2026-03-29T10:00:00+02:00"),
        ("x | date_add(days=1)", "2026-03-28T02:30+01:00", "2026-03-29T03:30:00+02:00"),
        ("x | date_add(minutes=10)", "2026-10-25T02:30+01:00", "2026-10-25T02:40:00+01:00"),
        (r"x | regex_search('\\b\\d+\\b')", "订单123号", "123"),
        (r"x | regex_search('\b[0-9]+\b')", "a1 22", "22"),
        (r"x | regex_findall('\\w+')", "订单_1，café", ["订单_1", "café"]),
        (r"x | regex_findall('\\d+')", "１２元3角", ["１２", "3"]),
        (r"x | regex_replace('\\s+', ' ')", "甲\u3000\xa0乙\n丙", "甲 乙 丙"),
        (r"x | regex_replace('[^\\w\\s]')", "你好， 世界！😀", "你好 世界"),
        (r"x | regex_replace('[\\W_]')", "你_好！😀", "你好"),
        (r"x | regex_findall('[^\\W\\d]+|\\D\\S')", "订单１，号", ["订单", "，号"]),
        (r"x | regex_findall('[]\\d[:upper:]-]+')", "a]１B-c", ["]１B-"]),
        (r"x | regex_findall('\\Q[\\d\\E\\d|\\\\w')", r"[\d１ \w", [r"[\d１", r"\w"]),
        ("x | regex_search('(a)(b)?')", "a", ["a", None]),
        ("x | regex_search('(?P<n>[0-9]+)(?P<unit>.)')", "共3件", {"n": "3", "unit": "件"}),
        (r"x | regex_findall('\\p{Han}+')", "订单1号", ["订单", "号"]),
        (r"x | regex_findall('[\\u4e00-\\u9fff]')", "a中", ["中"]),
        ("x | regex_findall('(?i)#(a.)')", "#ab #Ac", ["ab", "Ac"]),
        (r"x | regex_replace('(.)-(?P<b>.)', '\\g<b>到\1')", "甲-乙", "乙到甲"),
        ("x | regex_replace('$', '!')", "abc", "abc!"),
        ("x | regex_replace('a', 1, count=2)", "aaa", "11a"),
        ("x | regex_search('(a+)+$')", "a" * 100_000 + "!", None),
        ("x | combine({'a': {'c': 2}}, {'d': 3})", {"a": {"b": 1}}, {"a": {"c": 2}, "d": 3}),
        (
            "[x | combine({'a': {'c': 2}}, recursive=true), x]",
            {"a": {"b": 1}},
            [{"a": {"b": 1, "c": 2}}, {"a": {"b": 1}}],
        ),
        ("x | combine", [{"a": 1}, {"a": 2}], {"a": 2}),
    ],
    ids=lambda each: str(each)[:40],
)
def test_results(expression, x, expected):
    assert value(expression, x) == expected


@pytest.mark.parametrize(
    ("expression", "x", "said"),
    [
        ("x | date", "3/4/2026", "day or the month first"),
        ("x | date", "2026-02-30", "not a day in the calendar"),
        ("x | date", "2026-02-03 25:00", "not a date and a time"),
        ("x | date", 46248, "46248 is not a date"),
        ("x | date", None, "null is not a date"),
        ("x | date_add(years=9000)", "2026-01-05", "outside the years"),
        ("x | date_add(months=0.5)", "2026-01-05", "`months` must be a whole number"),
        ("'a' | regex_search(x)", "(", "pattern is not valid"),
        ("x | regex_replace('', x)", "a" * 10_000, "larger than the limit"),
        (r"(x * 3000000) | regex_search('\\pL+')", "a", "too large for a text this long"),
        ("x | combine(1)", {}, "takes mappings"),
    ],
    ids=lambda each: str(each)[:40],
)
def test_failures(expression, x, said, capfd):
    with pytest.raises(dsl2graph.StepError, match=said):
        value(expression, x)
    assert capfd.readouterr().err == ""


def test_many_searches_that_each_read_to_the_end_are_stopped(monkeypatch):
    monkeypatch.setattr(limits, "PATTERN_SECONDS", 0.05)
    with pytest.raises(dsl2graph.StepError, match="takes more than the limit"):
        value("x | regex_findall('a*b|a')", "a" * 1_000_000)


@pytest.mark.parametrize(
    ("expression", "said"),
    [
        ("x | regex_search('(?<=a)b')", "no look-ahead or look-behind"),
        ("x | map('regex_findall', 'a(?!b)')", "no look-ahead or look-behind"),
        (r"x | regex_search('(\\w')", r"missing \): \(.w\)"),
        (r"x | regex_search('\\w{1,1000}')", "write a smaller count"),
        (r"x | regex_search('(a)\1')", "cannot refer back"),
        (r"x | regex_replace('a', '\\1')", "no group `1`"),
        ("x | date('YYYY-MM-DD')", "write one like '%Y"),
        ("x | date('%Q')", "has no `%Q`"),
        ("x | date(timezone='Asia/Beijing')", "did you mean `Asia/Shanghai`"),
        ("x | date_add(day=1)", "days=1"),
        ("x | date_add(1)", "days=1"),
    ],
)
def test_the_checker_finds_bad_literals(expression, said):
    with pytest.raises(dsl2graph.WorkflowError, match=said):
        value(expression)
