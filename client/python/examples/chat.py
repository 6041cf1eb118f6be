"""A chat in the terminal. Ctrl-C stops a reply, and Ctrl-D ends the chat.

Usage: python chat.py [MODEL]
"""

import sys

import anelm

model = sys.argv[1] if len(sys.argv) > 1 else "HuggingFaceTB/SmolLM2-135M-Instruct"
client = anelm.Client(app="chat-example")

with client.create_session(model, system="Be brief.", overflow="drop_oldest") as session:
    while True:
        try:
            line = input("> ")
        except (EOFError, KeyboardInterrupt):
            break
        if not line.strip():
            continue
        try:
            # The daemon has the history, so only the new message is sent and computed.
            with session.stream(line, priority="interactive") as reply:
                for delta in reply:
                    print(delta.text, end="", flush=True)
        except KeyboardInterrupt:
            print(" [stopped]", end="")
        print()
