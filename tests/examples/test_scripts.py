"""Each script in examples/, as its reader would run it with no key."""

import runpy
import shutil
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
LAUNCH = {"sku": "K-1", "product": "a folding kettle"}
TEXT = "[simulated answer] Announce a folding kettle in one sentence."

PRINTED = {
    "in_a_pipe.py": ["order: Where is my order?", "complaint: I have", "question: A question"],
    "as_an_agents_tool.py": ["tool: announce(product, languages)", "asked: Publish this?", '"approved": true'],
    "as_a_node.py": [
        f"{kind} paused at approve\n{LAUNCH | {'text': TEXT, 'approved': True}}" for kind in ("Launch", "LaunchModel")
    ],
    "streaming.py": [
        f"draft: {TEXT}",
        f"translate: [simulated answer] Translate into Chinese: {TEXT}",
        "calls: {'draft': 1, 'headline': 2, 'translate': 2}",
    ],
    "runnables_as_steps.py": [
        "sources: ['The warranty lasts two years.']",
        "Shorten: [simulated answer] How long is the warranty? The warranty lasts two years.",
    ],
    "build_custom_agent.py": ["called weather.query with {'city': 'Paris'}", "14 degrees"],
    "run_workflow.py --demo": ['"revenue": 6045.5'],
}


@pytest.mark.parametrize("command", PRINTED)
def test_the_script_prints_what_it_should(command, tmp_path, monkeypatch, capsys):
    for folder in ("examples", "workflows"):
        shutil.copytree(ROOT / folder, tmp_path / folder, ignore=shutil.ignore_patterns(".*", "output"))
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "argv", command.split())
    runpy.run_path(str(tmp_path / "examples" / sys.argv[0]), run_name="__main__")
    printed = capsys.readouterr().out
    for text in PRINTED[command]:
        assert text in printed
