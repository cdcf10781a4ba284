"""What foldline must know of a format to answer the calls of a tool itself."""

from collections.abc import Mapping

from foldline.providers.joiners.anthropic import AnthropicJoiner
from foldline.providers.joiners.base import Joiner
from foldline.providers.joiners.chat import ChatJoiner
from foldline.providers.joiners.gemini import GeminiJoiner
from foldline.providers.joiners.responses import ResponsesJoiner

JOINERS: Mapping[str, type[Joiner]] = {
    "chat": ChatJoiner,
    "anthropic": AnthropicJoiner,
    "responses": ResponsesJoiner,
    "gemini": GeminiJoiner,
}
"""By the format's name. In any other, foldline serves no tool."""
