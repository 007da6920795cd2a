"""The link that has each side effect of a piece of work happen once."""

import secrets
from asyncio import CancelledError
from dataclasses import dataclass, replace
from typing import Any

from langgraph.errors import GraphBubbleUp, GraphInterrupt
from langgraph.types import interrupt

from dsl2graph.calls.call import Call, Onward
from dsl2graph.calls.effects import doubts
from dsl2graph.calls.effects.effect import Effect, Outcome
from dsl2graph.calls.effects.ledger import Ledger
from dsl2graph.calls.identity import key_of_task, task_digest, using_key
from dsl2graph.calls.replay.digests import digest
from dsl2graph.calls.replay.records import fingerprint
from dsl2graph.core import clock, presence
from dsl2graph.core.events import report_warnings
from dsl2graph.core.no_reply import has_timed_out
from dsl2graph.core.pauses import QuestionPause
from dsl2graph.core.policy import KEEP
from dsl2graph.core.questions import ask_person
from dsl2graph.core.run_files import note_writes
from dsl2graph.core.written_files import writes_heard
from dsl2graph.errors import CallError, failure_of
from dsl2graph.failures import SILENT_WORKER, Failure


@dataclass(frozen=True)
class SideEffects:
    """Sends a call, gives it an earlier one's result, or asks a person. `on_change` answers where it is an option."""

    ledger: Ledger
    on_change: str | None = None
    can_be_cut_off: bool = False  # from its store, whose other users then go on with the run

    async def __call__(self, call: Call, onward: Onward) -> Any:
        if not call.target.acts:
            return await onward(call)
        call.stop.check()
        write = call.target.writes
        if write and write.replaces:  # which is harmless, however often it is done
            result = await onward(call)
            self.ledger.file_replaced(write.path)
            return result

        wanted = self._described(call)
        earlier = self._equal_to(wanted)
        if earlier is None or earlier.outcome == "in question":
            return await self._make_unless_kept(earlier or wanted, call, onward)
        if earlier.outcome == "finished":
            return _served(earlier, call)
        return await self._send_again(earlier, call, onward)

    def _described(self, call: Call) -> Effect:
        """The record that the call would get if it were new."""
        target = call.target
        return Effect(
            id=secrets.token_hex(8),
            tool=target.name,
            digests=[digest([target.name, call.request])],
            arguments=doubts.shown(call.request),
            key=None,
            outcome="sent",
            time=clock.timestamp(),
            run=self.ledger.run,
            step=call.id.step,
            at=str(call.id.position),
            task=task_digest(),
            by_agent=target.by_agent,
            code=target.code,
            file=target.writes.path if target.writes else None,
            fingerprints=[fingerprint(call)] if self.ledger.has_fingerprints else [],
        )

    def _equal_to(self, wanted: Effect) -> Effect | None:
        """The record of an equal call, which from now on is this call's."""
        own = self.ledger.resumed(wanted)
        if own:
            for _ in range(own.questions):
                interrupt(None)  # LangGraph gives a task all its answers again, in order, and these are spent
            return own
        earlier = self.ledger.take(wanted)
        return self._taken_over(earlier, wanted) if earlier else None

    def _taken_over(self, earlier: Effect, wanted: Effect) -> Effect:
        """Records that an earlier effect stands for the call that is wanted."""
        others = [each for each in earlier.digests if each not in wanted.digests]
        effect = replace(
            earlier,
            digests=[*others, *wanted.digests],
            tool=earlier.tool or wanted.tool,
            arguments=earlier.arguments or wanted.arguments,
            run=wanted.run,
            step=wanted.step,
            at=wanted.at,
            task=wanted.task,
            by_agent=wanted.by_agent,
            questions=earlier.questions if earlier.task == wanted.task else wanted.questions,
        )
        if earlier.key is None and earlier.run == wanted.run and earlier.at == wanted.at and not earlier.by_agent:
            effect = replace(effect, key=key_of_task())  # which is the key that an earlier release gave it
        if earlier.run != wanted.run:  # it will not write again, and the workspace may hold another run's file by now
            note_writes(earlier.writes)
        self.ledger.keep(effect)
        return effect

    async def _make_unless_kept(self, wanted: Effect, call: Call, onward: Onward) -> Any:
        """Sends a call that equals no earlier one. If it may be a changed form of one, a person decides.

        Once asked, they decide even if other calls have since matched every suspect: they may have said `keep`.
        """
        suspects = self.ledger.suspects(wanted)
        if suspects or wanted.outcome == "in question":
            stand_in = self.ledger.stand_in_for(wanted, suspects)
            try:
                answer, wanted = self._decided(doubts.about_change(wanted, suspects, stand_in is not None), wanted)
            except GraphInterrupt:
                if wanted.outcome != "in question":
                    self.ledger.keep(replace(wanted, outcome="in question"))
                raise
            if answer == KEEP and stand_in:
                self.ledger.forget(wanted)
                self.ledger.claim(stand_in.id)
                return _served(self._taken_over(stand_in, wanted), call)
        self.ledger.forget_refused_before(wanted)
        return await self._sent(wanted, None, call, onward)

    async def _send_again(self, earlier: Effect, call: Call, onward: Onward) -> Any:
        """Sends a call whose earlier try did not finish.

        If that may still be at work, or another call was made instead of it, a person decides.
        """
        may_be_at_work = not call.repeatable and earlier.may_be_at_work
        has_lost_its_key = earlier.key is None and earlier.may_have_acted
        made_instead = self.ledger.made_instead_of(earlier) if earlier.outcome not in ("sent", "abandoned") else []
        effect = earlier
        if may_be_at_work or has_lost_its_key or made_instead:
            answer, effect = self._decided(doubts.about_resending(earlier, made_instead), earlier)
            if answer == KEEP:
                self.ledger.keep(effect)
                raise CallError(Failure("not_sent_again", {"tool": earlier.tool}), "never")
        return await self._sent(replace(effect, code=call.target.code), earlier, call, onward)

    def _decided(self, question: QuestionPause, effect: Effect) -> tuple[str, Effect]:
        """The answer, and the record with any question that it took counted."""
        if self.on_change and self.on_change in (question.options or ()):
            return self.on_change, effect
        return ask_person(question).value, replace(effect, questions=effect.questions + 1)

    async def _sent(self, effect: Effect, earlier: Effect | None, call: Call, onward: Onward) -> Any:
        """Makes the call, with its record stored before and after. `earlier` is that of its last try."""
        key = effect.key or self.ledger.unused_key(key_of_task())
        effect = replace(effect, key=key, outcome="sent", time=clock.timestamp(), fingerprints=[], sender="")
        # A call on a worker is collected, and not sent again.
        sender = presence.own_name() if self.can_be_cut_off and not call.target.is_remote else ""
        self.ledger.keep(replace(effect, sender=sender))  # the chain stores this before it lets the call leave
        try:
            with using_key(key), writes_heard() as writes:
                result = await onward(call)
        except CancelledError:  # a thread goes on, as does a request that has left
            is_left_at_work = call.may_have_acted and not call.target.is_remote
            self.ledger.keep(replace(effect, outcome="abandoned" if is_left_at_work else "sent"))
            raise
        except Exception as error:
            if call.may_have_acted:
                self.ledger.keep(replace(effect, outcome=_outcome_of(error)))
            elif earlier:
                self.ledger.keep(earlier)
            elif isinstance(error, GraphBubbleUp):  # it was stopped before it left
                self.ledger.forget(effect)
            else:
                self.ledger.keep(replace(effect, outcome="refused"))
            raise
        except BaseException:  # Ctrl-C or an exit has cut it off, as a crash would
            self.ledger.keep(effect)
            raise
        self.ledger.keep(replace(effect, outcome="finished", output=result, writes=[list(each) for each in writes]))
        return result


def _served(effect: Effect, call: Call) -> Any:
    """Gives a call the result of an effect that has happened."""
    call.reused = True
    if effect.code and effect.tool == call.target.name and effect.code != call.target.code:
        report_warnings([f"the code of `{effect.tool}` has changed, but its earlier call stands and is not repeated"])
    return effect.output


def _outcome_of(error: Exception) -> Outcome:
    """What became of a call that was sent, and raised this."""
    if isinstance(error, GraphBubbleUp):  # it was cut off, or its tool has paused
        return "abandoned" if failure_of(error).kind == SILENT_WORKER.kind else "sent"
    if has_timed_out(error):
        return "timed out"
    return "failed"
