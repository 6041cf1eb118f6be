"""Reads a typed value out of free text. The model can write only what fits the type.

Usage: python extract.py [MODEL]
"""

import sys
from typing import Literal

import anelm
from pydantic import BaseModel, Field


class Order(BaseModel):
    customer: str = Field(max_length=40)
    drink: Literal["coffee", "tea", "juice"]
    cups: int = Field(ge=1, le=20)


model = sys.argv[1] if len(sys.argv) > 1 else "HuggingFaceTB/SmolLM2-135M-Instruct"
note = "Ada would like 3 cups of tea."

# The model does not see the type, so the prompt says what is wanted.
prompt = f"{note}\nGive the customer, the drink and the number of cups, as JSON."
order = anelm.Client().extract(model, prompt, Order, temperature=0)
print(f"{order.cups} x {order.drink} for {order.customer}")
