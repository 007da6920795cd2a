"""A workflow's inputs as LangChain describes them, and its graph as a tool."""

from functools import partial
from typing import Annotated, Any

from langchain_core.runnables import Runnable
from langchain_core.tools import BaseTool
from langchain_core.utils.pydantic import create_model_v2
from pydantic import BaseModel, BeforeValidator, Field, WithJsonSchema

from dsl2graph.flow.steps import Flow
from dsl2graph.values import Schema, conform


def input_model(flow: Flow) -> type[BaseModel]:
    def declared(name: str, schema: Schema) -> Any:
        checked = Annotated[Any, WithJsonSchema(schema), BeforeValidator(partial(conform, schema=schema, name="it"))]
        default = ... if name in flow.inputs["required"] else schema.get("default")
        return checked, Field(default, description=schema.get("description"))

    fields = {name: declared(name, schema) for name, schema in flow.inputs["properties"].items()}
    return create_model_v2(f"{flow.id}_input", field_definitions=fields)


class WorkflowTool(BaseTool):
    """Within an agent, the graph is a subgraph, so a pause reaches the agent's caller and not its model."""

    graph: Runnable[Any, Any]

    def _run(self, /, **inputs: Any) -> Any:
        return self.graph.invoke(_given(inputs))

    async def _arun(self, /, **inputs: Any) -> Any:
        return await self.graph.ainvoke(_given(inputs))


def _given(inputs: dict[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in inputs.items() if value is not None}
