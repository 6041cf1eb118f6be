"""What the Python SDK's two runners share."""

import sys
from dataclasses import dataclass

SCENARIOS = {}
additions = []


def scenario(function):
    SCENARIOS[function.__name__] = function
    return function


def chosen():
    """The scenario that the command line names."""
    if sys.argv[1] == "--list":
        print(*SCENARIOS, sep="\n")
        sys.exit()
    return SCENARIOS[sys.argv[1]]


def see(**observations):
    for key, value in observations.items():
        if isinstance(value, list):
            value = ",".join(map(str, value))
        print(f"{key}={str(value).lower() if isinstance(value, bool) else value}")


def request(what):
    print(f"!{what}", flush=True)
    sys.stdin.readline()


def roles(info):
    return [message.role for message in info.messages]


def texts(info):
    return [message.text for message in info.messages]


@dataclass
class Person:
    name: str
    age: int


def add(a: int, b: int) -> str:
    """Adds two integers."""
    additions.append([a, b])
    if a < 0:
        raise ValueError("no negatives")
    return f"total {a + b}"
