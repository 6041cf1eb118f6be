"""Many questions about one document, which the model reads only once.

Usage: python questions.py [MODEL]
"""

import asyncio
import sys

import anelm

DOCUMENT = """The lighthouse on Gull Point was built in 1874, from granite. It is 31 metres tall.
Its lamp burned oil until 1932, and has been electric since. The last keeper left in 1988, and the
keeper's house is now a museum, which is open from May to September."""
QUESTIONS = [
    "When was the lighthouse built?",
    "How tall is the lighthouse?",
    "What is the keeper's house now?",
]


async def answer(reader: anelm.AsyncSession, question: str) -> str:
    # A fork shares the reader's KV cache, and sees no other question.
    async with await reader.fork() as fork:
        result = await fork.send(question, temperature=0, max_tokens=60)
    usage = result.usage
    return f"{question} {result} ({usage.cached_tokens} of {usage.prompt_tokens} tokens reused)"


async def main(model: str) -> None:
    async with await anelm.AsyncClient().create_session(model) as reader:
        await reader.append(anelm.Message.system(f"Answer from this text.\n{DOCUMENT}"), wait=True)
        # The daemon computes the replies together, in one pass over the weights.
        for line in await asyncio.gather(*(answer(reader, each) for each in QUESTIONS)):
            print(line)


asyncio.run(main(sys.argv[1] if len(sys.argv) > 1 else "HuggingFaceTB/SmolLM2-135M-Instruct"))
