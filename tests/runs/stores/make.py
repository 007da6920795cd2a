"""Makes the store of the current format, with a paused run. Run it once when the format is raised, and never again."""

import os
import shutil
import tempfile
from pathlib import Path

import dsl2graph
from dsl2graph.runs.store import FORMAT

WORKFLOW = """
name: kept
nodes:
  - {id: one, prompt: one}
  - {id: two, prompt: two}
  - id: count
    while: index < 2
    body: {id: size, tool: text.split, params: {text: "{{ 'x,' * index }}x", separator: ","}, append_to: parts}
  - id: fork
    branches:
      - {id: sizes, value: "{{ parts | map('length') | list }}", store_to: sizes}
      - id: each
        over: [a, b, c]
        concurrency: 3
        body:
          - {id: ask, workflow: ask.yaml, params: {item: "{{ item }}"}}
          - {id: wanted, condition: steps.ask.output.result, on_false: continue}
          - {id: log, tool: file.write, params: {path: log.txt, content: "{{ item }}", append: true}}
          - {id: keep, value: "{{ item }}", append_to: kept}
outputs: {kept: "{{ kept }}", sizes: "{{ sizes }}", both: ["{{ steps.one.output }}", "{{ steps.two.output }}"]}
"""
ASK = "name: ask\ninputs: [item]\nnodes: [{id: ask, type: human, prompt: 'Keep {{ item }}?', output_schema: boolean}]"

target = Path(__file__).absolute().with_name(f"format-{FORMAT}.db")
with tempfile.TemporaryDirectory() as folder:
    os.chdir(folder)
    Path("kept.yaml").write_text(WORKFLOW)
    Path("ask.yaml").write_text(ASK)
    runner = dsl2graph.Runner(model=dsl2graph.OfflineChatModel({"one": "ONE", "two": "TWO"}))
    run = runner.start("kept.yaml")
    runner.resume(run.id, "yes", run.questions[0].id)
    shutil.copy(".dsl2graph/runs.db", target)
    os.chdir(target.parent)
