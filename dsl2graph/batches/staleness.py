"""Whether a row's result still holds: the workflow, the files that the row read and its tools are as they were."""

from functools import cache
from typing import Any, get_args

from dsl2graph.calls.replay.digests import digest
from dsl2graph.core.sources import MISSING, FileKind, Source, stamp_of
from dsl2graph.flow.codec import encode, without_layout
from dsl2graph.runs.graphs import Compiled
from dsl2graph.runs.setup import Setup


class Today:
    """The workflow, its files and its tools as this try finds them."""

    def __init__(self, compiled: Compiled, is_on_workers: bool, stand_ins_version: str) -> None:
        plan = compiled.graph.plan
        self._model_terms = compiled.model_terms
        self._stand_ins_version = stand_ins_version
        self.version = self._version_of(encode(plan.flow))
        self.is_current = {self.version: True}  # for each version that has been looked into
        self.tools = plan.tools
        self._root = plan.workspace.root
        self._is_on_workers = is_on_workers
        self._stamp_of = cache(stamp_of)

    def look_into(self, version: str, setup: Setup) -> None:
        """Finds whether a run's version is today's, as an earlier release with other fields in its steps wrote it."""
        has_todays_models = self._version_of(setup.flow_table) == version
        self.is_current[version] = has_todays_models and self._version_of(encode(setup.flow)) == self.version

    def changes_in(self, sources: list[Source], has_failed: bool) -> list[str]:
        """What has changed of all that a run used, in words. A failed run goes on with whatever was mended for it."""
        changed_files = self.changed_files(sources)
        changes = []
        for source in sources:
            if has_failed and (source.kind == "failed tool" or source.stamp == MISSING):
                continue
            if source.kind in ("tool", "failed tool"):
                if self.has_other_code(source.name, source.stamp):
                    changes.append(f"the code of `{source.name}`")
            elif source.kind != "written" and source.name in changed_files:
                changes.append(f"the {'file' if source.kind == 'file' else 'folder'} `{source.name}`")
        return sorted(set(changes))

    def changed_files(self, sources: list[Source]) -> set[str]:
        """The files and folders among these that have changed, unless the run itself wrote them."""
        written = {each.name for each in sources if each.kind == "written"}
        read = [each for each in sources if each.kind in get_args(FileKind) and each.name not in written]
        return {each.name for each in read if self._has_changed(each)}

    def has_other_code(self, tool: str, code: str) -> bool:
        """Whether a tool is known to have changed since it had this digest."""
        spec = self.tools.get(tool)
        return bool(spec and spec.code and code and spec.code != code)

    def _version_of(self, flow_table: dict[str, Any]) -> str:
        """A digest that changes with the steps, their models and stand-ins, and not with comments or layout."""
        return digest([without_layout(flow_table), self._model_terms]) + self._stand_ins_version

    def _has_changed(self, source: Source) -> bool:
        place = self._root / source.name
        if (self._is_on_workers or source.is_remote) and not place.exists():  # it may be on their machines alone
            return False
        return self._stamp_of(source.kind, place, source.pattern) != source.stamp
