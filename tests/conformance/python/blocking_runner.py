"""Takes the scenarios through anelm.Client."""

import os

import anelm
from common import Person, add, additions, chosen, request, roles, scenario, see, texts


def error_of(call, *arguments, **options):
    try:
        call(*arguments, **options)
    except anelm.Error as error:
        return error.reason
    return "none"


@scenario
def one_shot(client):
    result = client.generate("chat", "Hello", seed=7)
    see(text=result.text, finish_reason=result.finish_reason)
    see(seed=result.seed, backend=result.backend)


@scenario
def stream(client):
    reply = client.stream("slow", "Hello")
    deltas = list(reply)
    pieces = [delta.text for delta in deltas if delta.text]
    result = reply.wait()
    see(text="".join(pieces), many=len(pieces) > 1)
    see(counted=sum(len(delta.token_ids) for delta in deltas) == result.usage.generated_tokens)


@scenario
def limits(client):
    result = client.generate("chat", "Ramble", max_tokens=3)
    see(finish_reason=result.finish_reason, generated_tokens=result.usage.generated_tokens)
    see(text=client.generate("chat", "Hello", stop=","))


@scenario
def reasoning(client):
    result = client.generate("chat", "Ponder")
    see(reasoning=result.reasoning.strip(), text=result.text)


@scenario
def model_path(client):
    for key, model in {"relative": "./local", "bare": "local", "home": "~/local"}.items():
        see(**{key: client.generate(model, "First")})


@scenario
def errors(client):
    see(model=error_of(client.generate, "./missing", "Hello"))
    see(session=error_of(client.open_session, "missing"))
    see(request=error_of(client.generate, "chat", "Hello", temperature=-1))


@scenario
def cancel(client):
    session = client.create_session("slow")
    reply = session.stream("Ramble")
    next(reply)
    reply.cancel()
    see(error=error_of(reply.wait))
    see(text=session.send("First"), roles=roles(session.get()))


@scenario
def abandon(client):
    session = client.create_session("slow")
    for _ in session.stream("Ramble"):
        break
    see(text=session.send("First"), roles=roles(session.get()))


@scenario
def timeout(client):
    see(error=error_of(client.generate, "slow", "Ramble", timeout=0.2))


@scenario
def session(_):
    client = anelm.Client(app="notes")
    trip = client.create_session("chat", name="trip", system="Be brief.")
    trip.send("First")
    result = trip.send("Second")
    see(text=result.text, cached=result.usage.cached_tokens > 0)
    opened = client.open_session("trip")
    info = opened.get()
    see(app=info.app, texts=texts(info))
    see(listed=[each.name for each in client.list_sessions()])
    opened.delete()
    see(remaining=len(client.list_sessions()))


@scenario
def interrupt(client):
    session = client.create_session("slow")
    reply = session.stream("Ramble")
    next(reply)
    session.interrupt()
    result = reply.wait()
    see(finish_reason=result.finish_reason, roles=roles(session.get()))


@scenario
def fork(client):
    session = client.create_session("chat")
    session.send("First")
    copy = session.fork()
    copy.send("Second")
    see(original=texts(session.get()), fork=texts(copy.get()))


@scenario
def rewind(client):
    session = client.create_session("chat")
    session.send("First")
    session.send("Second")
    session.rewind()
    see(texts=texts(session.get()))


@scenario
def append(client):
    session = client.create_session("chat")
    session.append("First")
    see(roles=roles(session.get()))
    see(text=session.send())


@scenario
def typed(client):
    person = client.extract("chat", "Person", Person)
    see(name=person.name, age=person.age)


@scenario
def typed_cut(client):
    see(error=error_of(client.extract, "chat", "Person", Person, max_tokens=3))


@scenario
def tools(client):
    see(text=client.generate("chat", "Sum", tools=[add]))
    (arguments,) = additions
    see(arguments=arguments)


@scenario
def tools_in_session(client):
    session = client.create_session("chat", tools=[add])
    see(text=session.send("Sum"), roles=roles(session.get()))


@scenario
def tool_fails(client):
    see(text=client.generate("chat", "Break", tools=[add]))


@scenario
def tool_rounds(client):
    see(error=error_of(client.generate, "chat", "Loop", tools=[add], max_rounds=2))
    see(calls=len(additions))


@scenario
def embed(client):
    result = client.embed("embedder", ["a", "b", "a"], dimensions=8)
    first, second, third = result.vectors
    see(lengths=[len(vector) for vector in result.vectors])
    see(second=first == second, third=first == third)


@scenario
def pull(client):
    reports = []
    model = client.pull_model("test/tiny", on_progress=reports.append)
    see(name=model.name, progress=any(r.stage is anelm.Stage.DOWNLOADING for r in reports))
    see(listed="test/tiny" in [each.name for each in client.list_models()])


@scenario
def default_socket(client):
    see(text=client.generate("chat", "First"))


@scenario
def untrusted_socket(client):
    see(error=error_of(client.generate, "chat", "First"))


@scenario
def missing_daemon(_):
    request("stop")
    client = anelm.Client()
    try:
        client.generate("chat", "First")
    except anelm.NoDaemonError as error:
        see(error=error.reason, names_socket=os.environ["ANELM_SOCKET"] in str(error))
    request("start")
    see(text=client.generate("chat", "First"))


@scenario
def restart(client):
    session = client.create_session("chat", persistent=True)
    session.send("First")
    request("restart")
    session.send("Second")
    see(texts=texts(session.get()))


@scenario
def killed(client):
    reply = client.stream("slow", "Ramble")
    next(reply)
    request("kill")
    see(error=error_of(reply.wait))
    request("start")
    see(text=client.generate("chat", "First"))


@scenario
def lost_turn(client):
    session = client.create_session("chat")
    request("lose-answer")
    result = session.send("First")
    see(text=result.text, replayed=result.replayed, texts=texts(session.get()))


@scenario
def lost_rewind(client):
    session = client.create_session("chat")
    session.send("First")
    session.send("Second")
    request("lose-answer")
    see(error=error_of(session.rewind), texts=texts(session.get()))


if __name__ == "__main__":
    chosen()(anelm.Client())
