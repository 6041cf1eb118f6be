"""What a model may call."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, TypeAlias


@dataclass(frozen=True, slots=True)
class Tool:
    """A tool, spelled out. A plain function needs none of this.

    `run` gets a call's arguments, and gives the result. Without it, a reply that calls the tool
    ends with FinishReason.TOOL_CALLS, and the answer is yours to give.
    """

    name: str
    description: str = ""
    parameters: Mapping[str, Any] | None = None  # a JSON Schema
    run: Callable[[dict[str, Any]], object] | None = None

    @staticmethod
    def from_function(
        function: Callable[..., object], *, name: str = "", description: str = ""
    ) -> "Tool":
        """Reads a function's signature and docstring. `run` validates the arguments."""
        from anelm._schema import describe_function

        own_name, own_description, parameters, run = describe_function(function)
        if not name and not own_name.isidentifier():
            raise TypeError("a lambda has no name; use Tool.from_function(function, name=...)")
        return Tool(name or own_name, description or own_description, parameters, run)


# A dict is a tool in OpenAI's form, which the chat template gets exactly as it is.
ToolLike: TypeAlias = Callable[..., object] | Tool | Mapping[str, Any]
