"""Valid workflows draw no false alarm, fit the JSON Schema, and run."""

import copy
import json
from pathlib import Path

import jsonschema
import pytest
import yaml
from langchain_core.language_models import SimpleChatModel

import dsl2graph
from dsl2graph.language.document import from_text
from dsl2graph.language.schema import json_schema
from dsl2graph.language.source import Source

CASES = yaml.safe_load(Path(__file__).with_name("valid.yaml").read_text(encoding="utf-8"))
VALIDATOR = jsonschema.Draft202012Validator(json_schema())


class Echo(SimpleChatModel):
    replies: dict

    @property
    def _llm_type(self):
        return "echo"

    def _call(self, messages, stop=None, run_manager=None, **named):
        prompt = next(message.text for message in messages if message.type == "human")
        reply = next((reply for start, reply in self.replies.items() if prompt.startswith(start)), prompt)
        return reply.pop(0) if isinstance(reply, list) else reply


@pytest.fixture(params=CASES, ids=lambda case: case["case"])
def case(request, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name, text in {"main.yaml": request.param["workflow"], **request.param.get("files", {})}.items():
        Path(name).parent.mkdir(exist_ok=True)
        Path(name).write_text(text, encoding="utf-8")
    return request.param


def test_is_clean_as_yaml_json_and_dict(case):
    data = json.loads(json.dumps(from_text(Source("", case["workflow"]), []).value))
    Path("main.json").write_text(json.dumps(data, indent="\t"), encoding="utf-8")
    assert [str(each) for form in ("main.yaml", "main.json", data) for each in dsl2graph.check(form)] == []
    VALIDATOR.validate(data)


def test_runs(case):
    model = Echo(replies=copy.deepcopy(case.get("replies", {})))
    assert dsl2graph.compile("main.yaml", model=model).invoke(case.get("inputs", {})) == case["outputs"]


def test_shipped_workflows_also_load_in_the_pure_python_parser():
    """It refuses a `?` in unquoted text within braces, and is all that some platforms have."""
    files = list((Path(__file__).parents[2] / "workflows").rglob("*.y*ml"))
    assert files and all(yaml.load(file.read_text(encoding="utf-8"), yaml.BaseLoader) for file in files)
