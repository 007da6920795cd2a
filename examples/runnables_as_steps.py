"""A retriever and a chain as a workflow's tools, and a LangChain agent as one of its agents."""

from langchain.agents import create_agent
from langchain_core.documents import Document
from langchain_core.output_parsers import StrOutputParser
from langchain_core.prompts import ChatPromptTemplate
from langchain_core.retrievers import BaseRetriever

import dsl2graph

WORKFLOW = """
name: help_desk
inputs: {question: string}
nodes:
  - {id: find, tool: pages.search, params: {query: "{{ question }}"}}
  - id: sources
    value: "{{ steps.find.output | map(attribute='page_content') | list }}"
    store_to: sources
  - {id: answer, agent_id: clerk, prompt: "{{ question }} {{ sources | join(' ') }}"}
  - {id: shorten, tool: shorten, params: {text: "{{ steps.answer.output }}"}, store_to: answer}
outputs: [sources, answer]
"""
PAGES = {"warranty": "The warranty lasts two years.", "delivery": "Delivery takes four days."}


class HelpPages(BaseRetriever):
    """A vector store's `as_retriever()` fits in the same place."""

    def _get_relevant_documents(self, query):
        return [Document(text) for word, text in PAGES.items() if word in query.lower()]


model = dsl2graph.OfflineChatModel()  # or any LangChain chat model
shorten = ChatPromptTemplate.from_template("Shorten: {text}") | model | StrOutputParser()

graph = dsl2graph.compile(
    dsl2graph.loads(WORKFLOW),
    tools={"pages.search": HelpPages(), "shorten": shorten},
    agents={"clerk": create_agent(model, system_prompt="Answer from the pages that follow the question.")},
)
for name, value in graph.invoke({"question": "How long is the warranty?"}).items():
    print(f"{name}: {value}")
