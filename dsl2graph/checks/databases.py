"""Steps that use a database: the name that they give it, and their SQL."""

from collections.abc import Iterator

from dsl2graph.checks.subject import Subject
from dsl2graph.flow.steps import ToolStep
from dsl2graph.language.source import Problem, error
from dsl2graph.wording import say

_SQL_PARAMETERS = {"sql.query": "query", "sql.execute": "statement"}  # by tool


def unusable_databases(subject: Subject) -> Iterator[Problem]:
    """Finds each `database` that is unknown, is a URL, or is written to without being `writable`."""
    for step in subject.steps_of(ToolStep):
        tool = subject.tool(step.tool)
        database = step.params.get("database")
        if not tool or not tool.database_problem or not database or not database.plain_text:
            continue
        problem = tool.database_problem(database.plain_text)
        if problem:
            # A diagnostic quotes its line, and a URL may hold a password.
            place = step.at("tool") if "://" in database.plain_text else database.place
            yield error("unusable-database", place, problem)


def values_in_sql(subject: Subject) -> Iterator[Problem]:
    """Finds SQL into which a template writes a value, which could then change what the statement does."""
    for step in subject.steps_of(ToolStep):
        sql = step.params.get(_SQL_PARAMETERS.get(step.tool, ""))
        if sql and sql.compiled.pastes_values:
            message = say("a value that is written into SQL can change what it does")
            hint = say('write `WHERE name = :name`, with no quotes, and beside it `params: {name: "{{ name }}"}`')
            yield error("value-in-sql", sql.place, message, hint)
