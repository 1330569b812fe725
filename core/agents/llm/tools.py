"""The tools that a model can call, whether they are our evidence tools or an MCP server's."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from typing import Any

from pydantic import ValidationError
from pydantic_ai.tools import Tool, ToolDefinition

from ....catalog.errors import UsageError


class Correction(Exception):
    """A mistake that goes back to the model, for it to put right."""


@dataclass(frozen=True)
class AgentTool:
    definition: ToolDefinition
    run: Callable[[dict[str, Any]], Awaitable[str]]
    """Runs the tool, and raises Correction if the model called it wrongly."""


def corrections_for(error: ValidationError) -> Correction:
    problems = (f"`{'.'.join(map(str, each['loc']))}`: {each['msg']}" for each in error.errors()[:8])
    return Correction("; ".join(problems))


def without_nulls(arguments: dict[str, Any]) -> dict[str, Any]:
    """Many models write null for an argument that they mean to leave out."""
    return {name: value for name, value in arguments.items() if value is not None}


def evidence_tool(function: Callable[..., str]) -> AgentTool:
    tool = Tool(function, takes_ctx=False, strict=False)

    async def run(arguments: dict[str, Any]) -> str:
        try:
            return function(**tool.function_schema.validator.validate_python(without_nulls(arguments)))
        except ValidationError as error:
            raise corrections_for(error) from None
        except UsageError as error:
            raise Correction(str(error)) from None

    return AgentTool(tool.tool_def, run)
