"""The nodes of a compiled chat. They keep the conversation in its messages, and `core/dialogue.py` decides the rest."""

import json
from dataclasses import dataclass, replace
from typing import Any

from langchain_core.runnables import RunnableConfig
from langgraph.errors import GraphInterrupt
from langgraph.types import Command, interrupt

from dsl2graph.compat.langgraph import CHECKPOINTER, count_as_streamed
from dsl2graph.compat.nesting import Nesting
from dsl2graph.core import clock
from dsl2graph.core.chat import ATTACHMENTS, CHANGES, MESSAGE, REPLY, STORED_MESSAGE
from dsl2graph.core.concurrency import call_briefly
from dsl2graph.core.dialogue import OpenQuestion, not_remembered, place_of_stored, remembered_after, turn_end
from dsl2graph.core.given_files import GivenFiles
from dsl2graph.core.pauses import QuestionPause, is_receive, is_timer, read_pause
from dsl2graph.core.values import to_text
from dsl2graph.errors import StepError
from dsl2graph.flow.masks import stores_answers
from dsl2graph.flow.steps import Flow
from dsl2graph.graph.chat_thread import ChatThread
from dsl2graph.graph.input_checks import checked_inputs, declared_part, turn_inputs
from dsl2graph.graph.pauses import interrupt_for_delivery
from dsl2graph.graph.transcript import Heard, MessageTranscript, question_for_note
from dsl2graph.graph.turn_runner import ReplyStream, TurnInput, TurnResult, TurnRunner, new_turns_namespace
from dsl2graph.graph.waiting_turns import WAITING, TurnWait, still_open

ASK_STAFF = "ask_staff"  # the node
WAITS_LATER = "__waits_later"  # in state: the parent will come back for the turns that wait, so this run may end

State = dict[str, Any]


@dataclass(frozen=True)
class ChatNodes:
    runner: TurnRunner

    @property
    def _flow(self) -> Flow:
        return self.runner.workflow.plan.flow

    async def take_message(self, state: State, config: RunnableConfig) -> State:
        """Give the user's message to the turn that has asked them something, or else start a turn with it."""
        transcript = MessageTranscript.of(self._flow.id, state.get("messages", ()))
        message, uploads = transcript.new_message()
        given = turn_inputs(self._flow, message, uploads, declared_part(self._flow, state))
        before = MessageTranscript(self._flow.id, transcript.messages[:-1])
        thread = await ChatThread.read(before, state.get(WAITING) or [], config)
        retried = None if uploads else await self._turn_to_retry(given, thread)
        thread = _with_last_words(await self._with_timeouts(thread))
        known = {each.id for each in before.messages}
        overdue = [each for each in thread.transcript.messages if each.id not in known]
        thread = thread.with_more(transcript.messages[-1:])

        question = thread.dialogue.question_answered(has_attachments=bool(uploads))
        if retried:
            turn = TurnInput(retried, None)
        elif question and await self.runner.has_begun(question.turn, config):
            turn = TurnInput(question.turn, Command(resume={question.id: message}))
        else:
            turn = await self._new_turn(given, config)
        update = await self._drive(turn, thread, is_late=False)
        return update | {"messages": [*overdue, *update.get("messages", [])]}

    async def ask_staff(self, state: State, config: RunnableConfig) -> State:
        """Pause with the oldest question, `receive` or timer, in that order. Then go on with the turn that can."""
        waits = still_open(state[WAITING])
        shown = min(waits, key=lambda each: (is_timer(each["value"]), is_receive(each["value"])))
        pause = interrupt_for_delivery if is_receive(shown["value"]) else interrupt
        try:
            answer = pause(shown["value"])  # first, so that what is due cannot crowd out an answer
        except GraphInterrupt:
            soonest = min(waits, key=_due_at)
            if _due_at(soonest) > clock.timestamp():
                raise
            turn = TurnInput(soonest["namespace"], None)
        else:
            given: Command[Any] | None = None if is_timer(shown["value"]) else Command(resume={shown["id"]: answer})
            turn = TurnInput(shown["namespace"], given)
        if state.get(WAITS_LATER):  # the parent has had these
            count_as_streamed(config, [each.id for each in state["messages"]])
        thread = ChatThread(MessageTranscript.of(self._flow.id, state["messages"]), state[WAITING], config)
        return await self._drive(turn, thread, is_late=True)

    async def _with_timeouts(self, thread: ChatThread) -> ChatThread:
        """The conversation once each turn has gone on whose user did not answer in time. No timer runs to do that."""
        if not thread.transcript.has_deadlines():  # which spares most messages a second reading of them all
            return thread
        for question in thread.dialogue.questions:
            if question.has_expired() and await self.runner.has_begun(question.turn, thread.config):
                try:
                    update = await self._drive(TurnInput(question.turn, None), thread, is_late=True, is_overdue=True)
                except StepError as error:  # which is no reason for the new message to fail
                    thread = thread.after_failure(question.turn, error.failure, is_late=True)
                else:
                    thread = replace(thread.with_more(update.get("messages", ())), waits=update[WAITING])
        return thread

    async def _turn_to_retry(self, given: dict[str, Any], thread: ChatThread) -> str | None:
        """The failed turn that this message repeats, where a new one could repeat a side effect."""
        turn = thread.turn_repeated_by(given[MESSAGE])
        if not turn or not self.runner.workflow.plan.can_act:
            return None
        state = await self.runner.state_of(turn, thread.config)
        has_same_inputs = all(state.values.get(name) == given[name] for name in given.keys() - {MESSAGE, ATTACHMENTS})
        is_still_failed = state.next and not state.interrupts  # the caller may have resumed it
        return turn if has_same_inputs and is_still_failed else None

    async def _new_turn(self, given: dict[str, Any], config: RunnableConfig) -> TurnInput:
        namespace = new_turns_namespace(config)
        if await self.runner.has_begun(namespace, config):  # this task failed or was killed, and is run again
            return TurnInput(namespace, None)
        settings = config["configurable"]
        workspace = self.runner.workflow.plan.workspace
        files = GivenFiles(workspace.readable, is_remote="assistant_id" in settings)
        inputs = await call_briefly(checked_inputs, self._flow, given, files)
        if settings.get(CHECKPOINTER):
            for copy in files.copies.values():
                await call_briefly(workspace.store_copy, copy)
        return TurnInput(namespace, inputs, files)

    async def _drive(self, turn: TurnInput, thread: ChatThread, is_late: bool, is_overdue: bool = False) -> State:
        """Run a turn until it completes or waits, and give the update of the chat's state."""
        nesting = Nesting(thread.config)
        nesting.do_not_come_back()
        stream = ReplyStream(thread.config)
        context = thread.dialogue.context(self._flow.longest_history)
        try:
            result = await self.runner.run(turn, context, stream, thread.config)
        except StepError as error:
            await thread.record(thread.after_failure(turn.namespace, error.failure, is_late).waits)
            raise
        outputs = dict(result.outputs or {})
        outputs.pop(STORED_MESSAGE, None)
        changes = outputs.pop(CHANGES, {})
        questions = _questions_in(result, turn.namespace)
        end = turn_end(result.outputs, questions, told=[each["id"] for each in thread.waits])
        heard = self._with_stored(thread.heard_by(turn.namespace, is_late), result, thread.transcript)
        waits = thread.waits_besides(turn.namespace)
        if not is_late and not end.is_interim:  # a parent gets this reply, and with it any last words
            waits = still_open(waits)
        waits += _new_waits(turn.namespace, result, questions, end.reply, heard, thread)
        if waits or thread.waits:
            await thread.record(waits)

        update: State = dict.fromkeys(self._flow.outputs or ()) | outputs
        update |= {REPLY: end.reply, WAITING: waits, WAITS_LATER: False}
        if end.reply is None:
            return update

        stream.finish(end.reply)
        note = thread.note(
            turn.namespace,
            remembered=json.dumps(remembered_after(thread.dialogue.remembered, changes)),
            not_remembered=json.dumps(not_remembered(thread.dialogue.remembered, changes)),
            question=question_for_note(end.question),
            heard=heard,
            is_late=is_late,
            is_overdue=is_overdue,
        )
        update["messages"] = [thread.transcript.reply(end.reply, stream.message_id, note)]
        if still_open(waits) and not end.is_interim and nesting.can_come_back:
            nesting.come_back_to(ASK_STAFF)  # to pause now would keep the reply from the parent
            update[WAITS_LATER] = True
        return update

    def _with_stored(self, heard: Heard, result: TurnResult, transcript: MessageTranscript) -> Heard:
        """A turn's messages, with what it has stored to `message` for one of them."""
        if result.stored_message is None:
            return heard
        present = [each.id for each in transcript.messages if each.id and each.id in heard]
        stored = to_text(result.stored_message)
        has_completed = result.outputs is not None
        place = place_of_stored(transcript.said_in(heard), stored, stores_answers(self._flow), has_completed)
        return heard if place is None else heard | {present[place]: stored}


def _questions_in(result: TurnResult, namespace: str) -> list[OpenQuestion]:
    """Those of a turn's interrupts that may say something to the user. A timer or a tool's own says nothing."""
    questions = []
    for each in result.interrupts:
        pause = read_pause(each.value)
        if isinstance(pause, QuestionPause):
            questions.append(OpenQuestion.of(namespace, each.id, pause))
    return questions


def _new_waits(
    turn: str, result: TurnResult, questions: list[OpenQuestion], reply: str | None, heard: Heard, thread: ChatThread
) -> list[TurnWait]:
    """What a turn now waits for, besides its user."""
    message = thread.latest_message_id
    earlier = thread.wait_of(turn)
    if earlier and "failed_after" not in earlier:  # it has been waiting since an earlier message
        message = earlier.get("message")
        reply = earlier.get("reply")
    for_user = [question.id for question in questions if question.is_for_user]
    return [
        TurnWait(id=each.id, value=each.value, namespace=turn, message=message, reply=reply, heard=heard)
        for each in result.interrupts
        if each.id not in for_user
    ]


def _with_last_words(thread: ChatThread) -> ChatThread:
    """The conversation with word of each turn that failed while its user waited. The failed node could add none."""
    for wait in thread.waits:
        turn = wait["namespace"]
        if "last_word" in wait and not thread.transcript.has_last_word_of(turn):
            note = thread.note(turn, is_late=True, is_overdue=True, is_last_word=True, heard=wait.get("heard", {}))
            note["after"] = wait["failed_after"]
            stream = ReplyStream(thread.config)
            stream.finish(wait["last_word"])
            thread = thread.with_more([thread.transcript.reply(wait["last_word"], stream.message_id, note)])
    return thread


def _due_at(wait: TurnWait) -> float:
    return read_pause(wait["value"]).due_at
