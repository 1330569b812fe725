"""A model's run: rounds of tool calls until it concludes, then one final call if it has not."""

import asyncio
import json
import re
from collections.abc import Awaitable, Callable, Sequence
from contextlib import AsyncExitStack
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, Any, Protocol, TypeVar

from pydantic_ai.messages import (
    ModelMessage,
    ModelRequest,
    ModelRequestPart,
    ModelResponse,
    SystemPromptPart,
    TextPart,
    ToolCallPart,
    ToolReturnPart,
    UserPromptPart,
)

from ....catalog.errors import TriageError, unknown
from ....catalog.templates import PromptError
from ...evidence.tools import Toolbox
from ...text.format import counted
from ...text.masking import mask
from ..assignment import Assignment, Conclusion, Meter
from .conclude import CONCLUDE, LONGEST_NOTE, MOST_FINDINGS, Concluder, Reminder, combined
from .connections import McpConnection, ModelConnection
from .prompt import first_message, system_prompt
from .providers.calls import Caller, Refused, open_model
from .providers.errors import ModelFailure
from .scrubber import Scrubber
from .tools import AgentTool, Correction, evidence_tool

if TYPE_CHECKING:
    from .mcp import McpSession

T = TypeVar("T")
MOST_CALLS = 8
"""At most this many tool calls are run in one round."""

FINAL_CALL = "Your turns are spent and the other tools are off. Call `conclude` now, with what you have."
MUST_CONCLUDE = "That reply decides nothing. Call `conclude`, or another tool first."
CUT_OFF = "Your reply was cut off at the token limit and has been ignored. Answer again, much more briefly."
# What a model writes when the server has failed to parse its tool call.
_CALL_AS_TEXT = re.compile(r'<tool_call>|<function=|\[TOOL_CALLS\]|^(?:```\w*)?[\s\[]*\{\s*"(?:name|outcome)"\s*:')


class Step(Protocol):
    """Runs one named piece of the work: a model round or a tool call."""

    def __call__(self, name: str, work: Callable[[], Awaitable[T]], /) -> Awaitable[T]: ...


def converse(
    assignment: Assignment,
    toolbox: Toolbox,
    model: ModelConnection,
    servers: Sequence[McpConnection],
    meter: Meter,
    step: Step,
) -> Conclusion:
    """Runs the agent. A fault of the model, a server or the prompt is not raised, but reported in the conclusion."""
    secrets = [secret for connection in (model, *servers) for secret in connection.secrets()]
    scrubber = Scrubber(secrets, toolbox.scope.events.maskers.shared)
    return asyncio.run(_Conversation(assignment, toolbox, scrubber, step).run(model, servers, meter))


def _arguments(call: ToolCallPart) -> dict[str, Any]:
    try:
        return call.args_as_dict(raise_if_invalid=True)
    except (ValueError, AssertionError):
        raise Correction("the arguments must be one valid JSON object") from None


class _Conversation:
    def __init__(self, assignment: Assignment, toolbox: Toolbox, scrubber: Scrubber, step: Step) -> None:
        self._assignment, self._toolbox, self._scrubber, self._step = assignment, toolbox, scrubber, step
        self._concluder = Concluder(assignment, toolbox, scrubber)
        self._tools = {function.__name__: evidence_tool(function) for function in toolbox.functions()}
        self._sessions: list[McpSession] = []
        self._messages: list[ModelMessage] = []
        self._unsent: list[ModelRequestPart] = []
        self._transcript: list[dict[str, Any]] = []
        self._rounds = 0
        self._last_text: str | None = None
        self._reminded = False
        self._obstacle = ""
        """What kept the latest reply from ending the run, if it tried to."""

    async def run(self, model: ModelConnection, servers: Sequence[McpConnection], meter: Meter) -> Conclusion:
        try:
            self._open()
            async with AsyncExitStack() as stack:
                client = await stack.enter_async_context(open_model(model))
                for server in servers:
                    await self._connect(stack, server)
                caller = Caller(model, client, meter, self._scrubber, self._assignment.agent.max_tokens)
                conclusion = await self._talk(caller)
        except Refused as refusal:
            conclusion = Conclusion("capped", reason=str(refusal))
        except PromptError as error:
            conclusion = Conclusion("failed", reason=f"the prompt cannot be used: {self._scrubber.line(str(error))}")
        except TriageError as error:
            conclusion = Conclusion("failed", reason=self._scrubber.line(str(error), 600))
        # A run that was capped before its first call did not wake the agent. Any other did.
        rounds = self._rounds if conclusion.status == "capped" else max(self._rounds, 1)
        note = None if conclusion.status == "ok" else self._last_text
        return replace(conclusion, rounds=rounds, partial_note=note, transcript=self._transcript)

    def _open(self) -> None:
        instructions = system_prompt(self._assignment)
        self._unsent.append(SystemPromptPart(instructions))
        self._record("system", mask(instructions))
        briefing = first_message(self._assignment)
        self._toolbox.note_ids(briefing)
        self._tell(briefing)

    async def _connect(self, stack: AsyncExitStack, server: McpConnection) -> None:
        from .mcp import open_session

        session = await stack.enter_async_context(open_session(server, self._scrubber))
        self._sessions.append(session)
        self._tools |= {tool.definition.name: tool for tool in session.tools({CONCLUDE, *self._tools})}

    async def _talk(self, caller: Caller) -> Conclusion:
        limit = self._assignment.max_rounds
        for number in range(1, limit + 1):
            if conclusion := await self._round(caller, number, self._tools):
                return self._unless_blind(conclusion)
        self._tell(FINAL_CALL)
        if conclusion := await self._round(caller, None, {}):
            return self._unless_blind(conclusion)
        obstacle = f" ({self._obstacle})" if self._obstacle else ""
        reason = f"no conclusion after {counted(limit, 'round')} and a final call{obstacle}; raise max rounds"
        return Conclusion("exhausted", reason=reason)

    def _unless_blind(self, conclusion: Conclusion) -> Conclusion:
        """Fails a no_op if the latest call to an MCP server got no answer, since the model may have missed a fault."""
        fault = next((session.fault for session in self._sessions if session.fault), None)
        if fault and conclusion.outcome == "no_op":
            self._last_text = conclusion.reason
            return Conclusion("failed", reason=f"{fault}; the model's no_op was not accepted without it")
        return conclusion

    async def _round(self, caller: Caller, number: int | None, tools: dict[str, AgentTool]) -> Conclusion | None:
        """Asks the model once, and returns its conclusion if it gave one. `number` is None for the final call."""
        self._messages.append(ModelRequest(self._unsent))
        self._unsent, self._obstacle = [], ""
        definitions = [*(tool.definition for tool in tools.values()), self._concluder.definition()]
        name = f"round {number}" if number else "final call"
        try:
            response = await self._step(name, partial(caller.ask, self._messages, definitions))
        except ModelFailure:
            self._rounds = number or self._rounds
            raise
        self._rounds = number or self._rounds
        text = self._take_reply(response)
        if response.finish_reason == "content_filter":
            raise ModelFailure(f"model {caller.connection.model} refused to answer, or its answer was filtered")
        if response.finish_reason == "length":
            self._obstacle = f"the reply was cut off at max_tokens {caller.max_tokens}; raise that too"
            for call in response.tool_calls:
                self._answer(call, "Not run.", failed=True)
            self._tell(CUT_OFF)
            return None
        if response.tool_calls:
            return await self._run_calls(response.tool_calls, tools)
        is_whole = response.finish_reason != "error"
        if text and is_whole and not (self._assignment.agent.must_conclude or _CALL_AS_TEXT.search(text)):
            return self._concluder.from_text(text)
        self._obstacle = "the model replied without calling conclude" if text else "the reply was empty"
        if number:
            self._tell(MUST_CONCLUDE)
        return None

    def _take_reply(self, response: ModelResponse) -> str:
        """Adds the reply to the conversation and the transcript, and returns its text."""
        text = self._scrubber.text(response.text or "", LONGEST_NOTE)
        if text:
            self._last_text = self._record("assistant", text)
        for call in response.tool_calls[:MOST_FINDINGS]:
            arguments = call.args if isinstance(call.args, str) else json.dumps(call.args, ensure_ascii=False)
            self._record("call", self._scrubber.text(f"{call.tool_name} {arguments}", LONGEST_NOTE))
        # Both APIs refuse a conversation that has an empty turn.
        self._messages.append(response if text or response.tool_calls else replace(response, parts=[TextPart("...")]))
        return text

    async def _run_calls(self, calls: list[ToolCallPart], tools: dict[str, AgentTool]) -> Conclusion | None:
        """Answers a turn's tool calls. The run ends only if every `conclude` is valid, so that no finding is lost."""
        endings = [call for call in calls if call.tool_name == CONCLUDE]
        conclusions: list[Conclusion] = []
        mistakes: list[str] = []
        remind = bool(tools) and not self._reminded
        for call in endings:
            try:
                conclusions.append(self._concluder.read(_arguments(call), remind=remind))
            except Correction as correction:
                self._reminded |= isinstance(correction, Reminder)
                mistakes.append(self._scrubber.line(str(correction), 1500))
        if endings and not mistakes:
            return combined(conclusions)
        if endings:
            self._obstacle = f"conclude was refused: {self._scrubber.line(mistakes[0], 200)}"
            if isinstance(summary := endings[0].args_as_dict().get("summary"), str):
                self._last_text = self._scrubber.text(summary, LONGEST_NOTE) or self._last_text
        for place, call in enumerate(calls):
            if call.tool_name == CONCLUDE:
                self._answer(
                    call, f"Nothing was recorded. Correct this and conclude again: {'; '.join(mistakes)}", True
                )
            elif place >= MOST_CALLS or not tools:
                self._answer(call, f"Not run: at most {MOST_CALLS} calls a turn, and none in the final one.", True)
            elif tool := tools.get(call.tool_name):
                self._answer(call, *await self._step(call.tool_name, partial(self._use, tool, call)))
            else:
                self._answer(call, unknown("tool", call.tool_name[:100], [*tools, CONCLUDE]), failed=True)
        return None

    async def _use(self, tool: AgentTool, call: ToolCallPart) -> tuple[str, bool]:
        try:
            return await tool.run(_arguments(call)), False
        except Correction as correction:
            return self._scrubber.text(str(correction), LONGEST_NOTE), True

    def _answer(self, call: ToolCallPart, text: str, failed: bool) -> None:
        content = self._record("result", f"Error: {text}" if failed else text)
        self._unsent.append(ToolReturnPart(call.tool_name, content, tool_call_id=call.tool_call_id))

    def _tell(self, text: str) -> None:
        self._unsent.append(UserPromptPart(self._record("user", text)))

    def _record(self, role: str, text: str) -> str:
        """Adds text to the transcript without the run's credentials, and returns it in that form for the model."""
        clean = self._scrubber.own(text)
        self._transcript.append({"role": role, "text": clean})
        return clean
