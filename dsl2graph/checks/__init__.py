"""The checker. A rule is a function that takes a `Subject` and yields the problems that it finds."""

from collections.abc import Iterator

from dsl2graph.checks import (
    bindings,
    blanks,
    blocks,
    channels,
    chat,
    choices,
    code,
    databases,
    files,
    models,
    names,
    queues,
    routes,
    sums,
    types,
    variables,
    workspace,
)
from dsl2graph.checks.subject import Available, Subject
from dsl2graph.language.source import Problem

__all__ = ["Available", "Subject", "problems_in"]

# These follow links, so they are skipped while an error leaves any link in doubt.
PATH_RULES = (
    routes.unreachable_steps,
    routes.branches_that_never_end,
    routes.endless_cycles,
    routes.endless_loops,
    routes.polls_with_no_wait,
    names.unset_names,
    names.null_values,
    bindings.optional_inputs_as_parameters,
    workspace.missing_paths,
    choices.ignored_answers,
    choices.unset_outputs,
    chat.paths_with_no_reply,
    blocks.branches_that_store_alike,
    blocks.passes_that_depend_on_each_other,
)
RULES = (
    blanks.steps_left_blank,
    names.unknown_names,
    names.missing_braces,
    sums.sums_outside_braces,
    variables.environment_variables,
    names.reserved_inputs,
    names.reserved_outputs,
    blocks.appends_to_an_item,
    types.unknown_fields,
    types.unknown_values,
    types.cases_of_a_test,
    types.text_as_condition,
    types.mixed_types,
    types.missing_cases,
    bindings.unknown_tools,
    bindings.unusable_paths,
    bindings.unknown_agents,
    bindings.agents_that_call_themselves,
    bindings.wrong_parameters,
    bindings.writes_marked_read_only,
    bindings.useless_retries,
    code.bad_code,
    channels.unknown_channels,
    databases.unusable_databases,
    databases.values_in_sql,
    models.misspelt_models,
    models.examples_that_do_not_fit,
    models.unfit_attachments,
    files.values_that_are_no_files,
    chat.chat_keys_without_effect,
    queues.steps_unfit_for_workers,
)


def problems_in(subject: Subject, links_are_sure: bool) -> Iterator[Problem]:
    """What all the rules find in one flow."""
    rules = (*RULES, *PATH_RULES) if links_are_sure else RULES
    for rule in rules:
        yield from rule(subject)
