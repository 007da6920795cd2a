"""Why a value does not fit, as data. The words for it are all here, and are made only when somebody asks."""

from collections.abc import Iterable, Mapping
from typing import Any, Literal, NamedTuple, Self

from dsl2graph.core.values.text import TYPE_WORDS, brief
from dsl2graph.errors import InputError, WordedError, suggest, with_hint
from dsl2graph.wording import Said, joined, phrase, say

# The way from a whole value to one of its parts: the key in each mapping, and the index in each list.
ValuePath = tuple[str | int, ...]

MisfitKind = Literal[
    "too_large",
    "too_deep",
    "not_data",
    "not_finite",
    "spells_no_data",
    "wrong_type",
    "rounded",
    "not_an_option",
    "below_minimum",
    "above_maximum",
    "too_few_items",
    "too_many_items",
    "not_matched",
    "bad_pattern",
    "not_a_date",
    "not_a_wait",
    "too_far_off",
    "unknown",
    "missing",
    "bad_file",
    "file_outside",
    "too_many_files",
    "not_uploaded",
    "not_json",
    "several_answers",
    "not_arguments",
]

UPLOAD = '{"name": ..., "base64": ...}'
_LONGEST_KEY = 100  # characters that are shown of an unknown key

# A sentence names its misfit's values, and the blanks that `_blanks` adds.
_SENTENCES: dict[MisfitKind, str] = {
    # These three follow "it is".
    "too_large": phrase("too large to keep: a whole number may have at most {bits:,} bits"),
    "too_deep": phrase("too deep to keep: it nests more than {levels} levels"),
    "not_data": phrase("not JSON data: {cause}"),
    "not_finite": phrase("{text} is not a number"),
    "spells_no_data": phrase("{name} is {cause}"),
    "wrong_type": phrase("{name} must be {type}, {instead}"),
    "rounded": phrase("{name} has more digits than a number can keep; shorten it, or declare it as text"),
    "not_an_option": phrase("{name} must be one of {options}, {instead}"),
    "below_minimum": phrase("{name} must be at least {bound}, {instead}"),
    "above_maximum": phrase("{name} must be at most {bound}, {instead}"),
    "too_few_items": phrase("the number of items in {name} must be at least {bound}, not {count}"),
    "too_many_items": phrase("the number of items in {name} must be at most {bound}, not {count}"),
    "not_matched": phrase("{name} must match the pattern `{pattern}`, {instead}"),
    "bad_pattern": phrase("{name} cannot be checked: {cause}"),
    "not_a_date": phrase("in {name}, {given} {cause}"),
    "not_a_wait": phrase(
        "{given} is not a duration such as `10m` or `2d`, of at most {days:,} days, or a time such as 2026-08-14 09:30"
    ),
    "too_far_off": phrase("{given} is more than {days:,} days from now"),
    "unknown": phrase("`{key}` is not one of {parent}"),
    "missing": phrase("{name} is missing from {parent}"),
    "bad_file": "`{key}`: {cause}",
    "file_outside": phrase("`{key}`: {cause}; for a file elsewhere, give a `pathlib.Path`"),
    "too_many_files": phrase("`{key}`: a run can be given at most {files:,} files and {megabytes:g} MB"),
    "not_uploaded": phrase("`{key}` must be uploaded, as {upload}"),
    "not_json": phrase("{name} must be {type} in valid JSON, {instead}"),
    "several_answers": phrase("the reply holds more than one answer"),
    "not_arguments": phrase("they must be a mapping"),
}
# Among a tool's arguments, the mapping that holds a field is named before the sentence.
_ARGUMENT_SENTENCES = _SENTENCES | {"unknown": phrase("`{key}` is unknown"), "missing": phrase("{name} is missing")}


class Misfit(NamedTuple):
    """One way in which one part of a value does not fit."""

    kind: MisfitKind
    path: ValuePath
    values: Mapping[str, Any]  # what its sentence shows, such as the value that was `given`

    @property
    def keys(self) -> list[str]:
        """The names of the fields on its path, from the outermost."""
        return [step for step in self.path if isinstance(step, str)]

    def sentence(self, subject: str, null_is_empty: bool = False) -> str:
        """Puts it into words. `subject` is what the whole value is called. `null_is_empty` suits a table's cells."""
        sentence = say(_SENTENCES[self.kind], **_blanks(self, subject, null_is_empty))
        return with_hint(sentence, _hint(self))


class Mismatch(WordedError, ValueError):
    """A value that is not the data it should be. `subject` is what messages call the whole of it."""

    def __init__(self, misfits: Iterable[Misfit], subject: str = "the value") -> None:
        self.misfits = list(misfits)
        self.subject = subject
        super().__init__(self.misfits, subject)

    @classmethod
    def of(cls, kind: MisfitKind, path: ValuePath = (), /, **values: Any) -> Self:
        """A mismatch with one misfit."""
        return cls([Misfit(kind, path, values)])

    def about(self, subject: str) -> "Mismatch":
        """The same mismatch, with a name for the whole value."""
        return Mismatch(self.misfits, subject)

    def sentences(self) -> list[str]:
        return [misfit.sentence(self.subject) for misfit in self.misfits]

    @property
    def words(self) -> str:
        return joined("\n", self.sentences())

    def __repr__(self) -> str:  # which logs and tracers show, so it must not hold the whole value
        return f"{type(self).__name__}({str(self)!r})"


class WrongArguments(Mismatch):
    """A mismatch of a tool's arguments. It reads as one line: "`a` is missing; in `b`, `c` must be text, not 1"."""

    @property
    def words(self) -> str:
        clauses = []
        named_last: list[ValuePath] = []
        for misfit in self.misfits:
            mappings = _mappings_around(misfit.path)
            sentence = say(_ARGUMENT_SENTENCES[misfit.kind], **_blanks(misfit, self.subject))
            for path in reversed(mappings):
                if path not in named_last:
                    sentence = say("in {0}, {1}", _name(path, self.subject), sentence)
            hint = _hint(misfit)
            clauses.append(say("{0} ({1})", sentence, hint) if hint else sentence)
            named_last = mappings
        return joined("; ", clauses)


class Unfit(InputError):
    """Inputs or an answer that do not fit their fields. Only `where` names a file, so any caller may see `mismatch`."""

    def __init__(self, where: str, mismatch: Mismatch) -> None:
        super().__init__(where, mismatch)
        self.where = where
        self.mismatch = mismatch

    def __str__(self) -> str:
        return f"{self.where}: {self.mismatch}"


def _blanks(misfit: Misfit, subject: str, null_is_empty: bool = False) -> dict[str, Any]:
    """What fills the blanks of the misfit's sentence."""
    values = misfit.values
    blanks = {**values, "name": _name(misfit.path, subject), "parent": _name(misfit.path[:-1], subject)}
    blanks["upload"] = UPLOAD
    if misfit.keys:
        blanks["key"] = misfit.keys[-1][:_LONGEST_KEY]
    if "given" in values:
        is_empty = null_is_empty and values["given"] is None
        blanks["given"] = brief(values["given"])
        blanks["instead"] = say("but it is empty") if is_empty else say("not {0}", blanks["given"])
    if "type" in values:
        blanks["type"] = say(TYPE_WORDS.get(values["type"], "a value"))
    if "options" in values:
        blanks["options"] = ", ".join(values["options"])
    if "bound" in values:
        blanks["bound"] = brief(values["bound"])
    return blanks


def _name(path: ValuePath, subject: str) -> str:
    """What the part at `path` is called, as in "item 2 of `lines`"."""
    if not path:
        return subject if isinstance(subject, Said) else say(subject)
    last = path[-1]
    if isinstance(last, int):
        return say("item {0} of {1}", last + 1, _name(path[:-1], subject))
    return f"`{last}`"


def _hint(misfit: Misfit) -> str:
    if misfit.kind != "unknown":
        return ""
    return suggest(misfit.keys[-1][:_LONGEST_KEY], misfit.values["known"])


def _mappings_around(path: ValuePath) -> list[ValuePath]:
    """The path of each mapping that `path` leads through, except the whole value."""
    return [path[:depth] for depth in range(1, len(path)) if isinstance(path[depth], str)]
