from concurrent.futures import ThreadPoolExecutor

import pytest
from langchain_core.embeddings import Embeddings
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.store.memory import InMemoryStore
from langgraph.types import Command

import dsl2graph
from dsl2graph import models
from dsl2graph.calls.spending.prices import Tariff
from dsl2graph.models.embedding import EmbeddingModel

NOTES = ["Ana prefers green tea", "The invoices are due in March", "李雷喜欢喝咖啡"]


class Topics(Embeddings):
    """Knows that tea is a drink, which no match of words does."""

    def embed_query(self, text):
        return [float("tea" in text or "drink" in text), 0.1]

    def embed_documents(self, texts):
        return list(map(self.embed_query, texts))


def filled(tools):
    for note in NOTES:
        assert tools.call("memory.save", {"text": note}).ok
    return tools


def found(tools, query, **more):
    return [match["text"] for match in tools.call("memory.search", {"query": query, **more}).data]


@pytest.mark.parametrize(
    ("query", "expected"),
    [("Which TEA does Ana like?", NOTES[:1]), ("invoice", NOTES[1:2]), ("谁喜欢咖啡", NOTES[2:]), ("drink", [])],
)
def test_a_later_run_finds_notes_by_their_words(query, expected, tools_with):
    filled(tools_with())
    assert found(tools_with(), query) == expected


def test_the_best_matches_come_first_up_to_the_limit(tools):
    assert found(filled(tools), "Ana invoices March") == [NOTES[1], NOTES[0]]
    assert found(tools, "Ana invoices March", limit=1) == [NOTES[1]]


def test_saving_twice_keeps_one_note(tools, call):
    first, second = (call(tools, "call", "memory.save", {"text": "tea"}).data for _ in range(2))
    assert call(tools, "call", "memory.search", {"query": "tea"}).data == [{"key": first, "text": "tea", "score": 1}]
    assert first == second


def test_first_saves_from_many_threads_all_arrive(tools):
    with ThreadPoolExecutor(6) as pool:
        results = list(pool.map(lambda number: tools.call("memory.save", {"text": f"note {number}"}), range(12)))
    assert [result.error for result in results if not result.ok] == []
    assert len(found(tools, "note", limit=100)) == 12


def test_an_embedding_model_finds_by_meaning_even_what_was_saved_before_it(tools_with, monkeypatch):
    filled(tools_with())
    monkeypatch.setattr(models, "embeddings", lambda name, named: EmbeddingModel(Topics(), name, Tariff(name)))
    assert found(tools_with('embeddings = "topics"'), "drink", limit=1) == NOTES[:1]


def test_a_simulated_run_asks_no_embedding_model(tools_with, server):
    tools_with('embeddings = "small"')
    nodes = [
        {"id": "save", "tool": "memory.save", "params": {"text": "green tea"}},
        {"id": "find", "tool": "memory.search", "params": {"query": "tea"}},
    ]
    run = dsl2graph.Runner(model="offline").start({"name": "notes", "nodes": nodes})
    assert ([each["text"] for each in run.outputs["result"]], server.requests) == (["green tea"], [])


def test_each_note_is_embedded_once(tools_with, server):
    assert len(found(filled(tools_with('embeddings = "small"')), "drink")) == 3
    assert [request["input"] for request in server.requests] == [[text] for text in [*NOTES, "drink"]]


@pytest.mark.parametrize(("index", "query"), [(None, "tea"), ({"dims": 2, "embed": Topics()}, "drink")])
def test_a_given_store_is_used_with_its_own_index(index, query, tools_with, workspace):
    assert found(filled(tools_with(store=InMemoryStore(index=index))), query, limit=1) == NOTES[:1]
    assert not (workspace / ".dsl2graph").exists()


def test_mistakes_are_named(tools):
    assert "`text` must have" in tools.call("memory.save", {"text": " "}).error
    assert "at least 1" in tools.call("memory.search", {"query": "tea", "limit": 0}).error


def test_the_newest_of_equal_matches_comes_first(tools_with):
    tools = tools_with(store=InMemoryStore())
    for note in ["Ana lives in Porto", "Ana now lives in Braga, by the river"]:
        tools.call("memory.save", {"text": note})
    assert found(tools, "Ana lives", limit=1) == ["Ana now lives in Braga, by the river"]


def test_what_others_do_to_a_given_store_is_seen(tools_with):
    tools = filled(tools_with(store=(store := InMemoryStore())))
    store.delete(("dsl2graph", "memory"), tools.call("memory.search", {"query": "tea"}).data[0]["key"])
    store.put(("dsl2graph", "memory"), "mine", {"text": "Tea policies"})
    assert found(tools, "tea") == found(tools, 'policy" OR') == ["Tea policies"]


def test_a_vector_of_zeros_is_like_no_other(tools_with, monkeypatch):
    monkeypatch.setattr(Topics, "embed_query", lambda self, text: [float("tea" in text), 0.0])
    monkeypatch.setattr(models, "embeddings", lambda name, named: EmbeddingModel(Topics(), name, Tariff(name)))
    matches = filled(tools_with('embeddings = "topics"')).call("memory.search", {"query": "tea"}).data
    assert [match["score"] for match in matches] == [1, 0, 0]


def saving(text, **params):
    return {"name": "save", "nodes": [{"id": "save", "tool": "memory.save", "params": {"text": text, **params}}]}


def recalled(runner, user=None, **params):
    nodes = [{"id": "find", "tool": "memory.search", "params": {"query": "tea", **params}}]
    run = runner.start({"name": "find", "nodes": nodes}, user=user)
    return sorted(each["text"] for each in run.outputs["result"])


@pytest.mark.parametrize("index", [None, {"dims": 2, "embed": Topics()}])
def test_a_user_recalls_their_own_memories_and_the_common_ones(index, tools):
    runner = dsl2graph.Runner(store=InMemoryStore(index=index))
    runner.start(saving("Ana's tea"), user="ana")
    runner.start(saving("free tea"), user="ana")
    runner.start(saving("free tea", shared=True), user="ana")
    runner.start(saving("old tea"))
    assert recalled(runner, "ana") == ["Ana's tea", "free tea", "old tea"]
    for found in recalled(runner, "bo"), recalled(runner), recalled(runner, "ana", shared=True):
        assert found == ["free tea", "old tea"]


@pytest.mark.parametrize("resumer", [{}, {"user_id": "bo"}])
def test_a_graph_saves_for_the_user_who_started_it_whoever_resumes(resumer, tools):
    workflow = saving("Ana's tea")
    workflow["nodes"].insert(0, {"id": "ask", "type": "human", "prompt": "Save?"})
    graph = dsl2graph.compile(workflow, checkpointer=InMemorySaver())
    graph.invoke({}, {"configurable": {"thread_id": "1", "user_id": "ana"}})
    graph.invoke(Command(resume="yes"), {"configurable": {"thread_id": "1", **resumer}})
    assert [recalled(dsl2graph.Runner(), user) for user in ("ana", "bo")] == [["Ana's tea"], []]


@pytest.mark.parametrize("user", [None, "ana"])
@pytest.mark.parametrize("dry_run", [None, False])
def test_only_simulated_runs_recall_simulated_memories(user, dry_run, tools):
    real, offline = dsl2graph.Runner(), dsl2graph.Runner(model="offline")
    real.start(saving("real tea"), user=user)
    offline.start(saving("made-up tea"), user=user, dry_run=dry_run)
    dsl2graph.compile(saving("more tea"), model="offline", dry_run=dry_run).invoke({})
    assert recalled(real, user) == ["real tea"]
    assert recalled(offline, user) == ["made-up tea", "more tea", "real tea"]
