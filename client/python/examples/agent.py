"""An agent: the model calls Python functions until it can answer.

Usage: python agent.py [MODEL], with a model that can call tools.
"""

import sys

import anelm

STOCK = {"bolt": 120, "nut": 45}
PRICES = {"bolt": 0.25, "nut": 0.10}


def count_stock(part: str) -> int:
    """Counts how many of a part are in the warehouse.

    Args:
        part: Its name, in the singular.
    """
    if part not in STOCK:
        raise ValueError(f"no such part; there are {', '.join(STOCK)}")  # The model is told.
    return STOCK[part]


def quote(part: str, count: int) -> dict[str, float]:
    """Gives the price in euros of so many of a part."""
    return {"each": PRICES[part], "total": PRICES[part] * count}


def show(message: anelm.Message) -> None:
    for call in message.tool_calls:
        print(f"{call.name}({call.arguments_json})")
    if message.role is anelm.Role.TOOL:
        print(f"  = {message.text}")


model = sys.argv[1] if len(sys.argv) > 1 else "Qwen/Qwen3-0.6B"
question = "What are all our bolts worth?"
print(anelm.Client().generate(model, question, tools=[count_stock, quote], on_message=show))
