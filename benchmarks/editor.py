"""python -m benchmarks.editor: the time from a key press in the editor's YAML to the new diagram on the screen."""

import os
import shutil
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

from playwright.sync_api import sync_playwright

STEPS, PRESSES = 200, 21

# The second frame starts once the first has been painted.
TIME_NEXT_PRESS = """() => { window.taken = new Promise((done) => addEventListener("keydown", (key) => {
  const stop = () => done(performance.now() - key.timeStamp);
  const painted = () => requestAnimationFrame(() => requestAnimationFrame(stop));
  new MutationObserver(painted).observe(document.getElementById("canvas"), { childList: true });
}, { once: true })) }"""


def chain(n):
    return f'  - id: s{n}\n    prompt: "Improve this: {{{{ text }}}}"\n    store_to: text\n', 1


def mixed(n):
    text = f"""\
  - id: ask{n}
    prompt: "Score this: {{{{ text }}}}"
    output_schema: {{score: number, points: array}}
  - id: test{n}
    condition: steps.ask{n}.output.score > 5
    on_true: [{{id: count{n}, tool: text.stats, params: {{text: "{{{{ text }}}}"}}}}]
    on_false: [{{id: confirm{n}, type: human, prompt: "Go on?"}}]
  - id: each{n}
    over: steps.ask{n}.output.points
    body: [{{id: expand{n}, prompt: "Expand {{{{ item }}}}"}}]
  - id: both{n}
    branches: [{{id: short{n}, prompt: "Shorten {{{{ text }}}}"}}, {{id: long{n}, prompt: "Lengthen {{{{ text }}}}"}}]
  - id: keep{n}
    value: "{{{{ steps.short{n}.output }}}}"
    store_to: text
"""
    return text, 10


def times(browser, path):
    command = [sys.executable, "-m", "dsl2graph", "edit", path, "--no-browser"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL, text=True) as editor:
        try:
            page = browser.new_page(viewport={"width": 1366, "height": 768})
            page.goto(editor.stdout.readline().strip())
            page.get_by_text("No problems").wait_for()
            page.locator("#text").press("Control+End")
            for _ in range(PRESSES):  # each changes the last step's title
                page.wait_for_timeout(500)  # so that the page is at rest
                page.evaluate(TIME_NEXT_PRESS)
                page.keyboard.press("x")
                yield page.evaluate("window.taken")
        finally:
            editor.terminate()


print(f"{os.cpu_count()} cores, {STEPS} steps, {PRESSES} presses")
with tempfile.TemporaryDirectory() as folder, sync_playwright() as playwright:
    browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
    for shape in (chain, mixed):
        steps = "".join(shape(n)[0] for n in range(STEPS // shape(0)[1]))
        path = Path(folder, f"{shape.__name__}.yaml")
        path.write_text(f"name: large\ninputs: {{text: string}}\nnodes:\n{steps}    name: x")
        taken = list(times(browser, path))
        print(f"{shape.__name__}: median {statistics.median(taken):.0f} ms, slowest {max(taken):.0f} ms")
