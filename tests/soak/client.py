"""The Python SDK's client for the soak. clients.py describes what it reads and prints."""

import sys
import time

import anelm


def take_turn(session, values, temperature, seed, length, patience, pause_ms, *ids):
    options = {"temperature": temperature, "seed": seed, "max_tokens": length}
    with session.stream(anelm.Tokens(ids), ignore_end_tokens=True, **options) as reply:
        for delta in reply:
            values += delta.token_ids
            if len(values) >= patience:
                return "left"
            time.sleep(pause_ms / 1000)
    return "ok"


def obey(client, values, verb, session_id, *numbers):
    try:
        session = client.open_session(session_id)
        if verb == "turn":
            return take_turn(session, values, *map(int, numbers))
        values.append(session.fork(persistent=True).id)
    except anelm.Error as error:
        return error.reason
    return "ok"


if __name__ == "__main__":
    client = anelm.Client()
    for line in sys.stdin:
        values = []
        outcome = obey(client, values, *line.split())
        print(outcome, *values, flush=True)
