"""Takes the scenarios through anelm.AsyncClient."""

import asyncio
import os

import anelm
from common import Person, add, additions, chosen, request, roles, scenario, see, texts


async def error_of(call, *arguments, **options):
    try:
        await call(*arguments, **options)
    except anelm.Error as error:
        return error.reason
    return "none"


@scenario
async def one_shot(client):
    result = await client.generate("chat", "Hello", seed=7)
    see(text=result.text, finish_reason=result.finish_reason)
    see(seed=result.seed, backend=result.backend)


@scenario
async def stream(client):
    reply = client.stream("slow", "Hello")
    deltas = [delta async for delta in reply]
    pieces = [delta.text for delta in deltas if delta.text]
    result = await reply.wait()
    see(text="".join(pieces), many=len(pieces) > 1)
    see(counted=sum(len(delta.token_ids) for delta in deltas) == result.usage.generated_tokens)


@scenario
async def limits(client):
    result = await client.generate("chat", "Ramble", max_tokens=3)
    see(finish_reason=result.finish_reason, generated_tokens=result.usage.generated_tokens)
    see(text=await client.generate("chat", "Hello", stop=","))


@scenario
async def reasoning(client):
    result = await client.generate("chat", "Ponder")
    see(reasoning=result.reasoning.strip(), text=result.text)


@scenario
async def model_path(client):
    for key, model in {"relative": "./local", "bare": "local", "home": "~/local"}.items():
        see(**{key: await client.generate(model, "First")})


@scenario
async def errors(client):
    see(model=await error_of(client.generate, "./missing", "Hello"))
    see(session=await error_of(client.open_session, "missing"))
    see(request=await error_of(client.generate, "chat", "Hello", temperature=-1))


@scenario
async def cancel(client):
    session = await client.create_session("slow")
    reply = session.stream("Ramble")
    await anext(reply)
    reader = asyncio.create_task(reply.wait())
    await asyncio.sleep(0)
    reader.cancel()
    await asyncio.wait([reader])
    assert reader.cancelled()
    see(error=await error_of(reply.wait))
    see(text=await session.send("First"), roles=roles(await session.get()))


@scenario
async def abandon(client):
    session = await client.create_session("slow")
    async for _ in session.stream("Ramble"):
        break
    see(text=await session.send("First"), roles=roles(await session.get()))


@scenario
async def timeout(client):
    see(error=await error_of(client.generate, "slow", "Ramble", timeout=0.2))


@scenario
async def session(_):
    client = anelm.AsyncClient(app="notes")
    trip = await client.create_session("chat", name="trip", system="Be brief.")
    await trip.send("First")
    result = await trip.send("Second")
    see(text=result.text, cached=result.usage.cached_tokens > 0)
    opened = await client.open_session("trip")
    info = await opened.get()
    see(app=info.app, texts=texts(info))
    see(listed=[each.name for each in await client.list_sessions()])
    await opened.delete()
    see(remaining=len(await client.list_sessions()))


@scenario
async def interrupt(client):
    session = await client.create_session("slow")
    reply = session.stream("Ramble")
    await anext(reply)
    await session.interrupt()
    result = await reply.wait()
    see(finish_reason=result.finish_reason, roles=roles(await session.get()))


@scenario
async def fork(client):
    session = await client.create_session("chat")
    await session.send("First")
    copy = await session.fork()
    await copy.send("Second")
    see(original=texts(await session.get()), fork=texts(await copy.get()))


@scenario
async def rewind(client):
    session = await client.create_session("chat")
    await session.send("First")
    await session.send("Second")
    await session.rewind()
    see(texts=texts(await session.get()))


@scenario
async def append(client):
    session = await client.create_session("chat")
    await session.append("First")
    see(roles=roles(await session.get()))
    see(text=await session.send())


@scenario
async def typed(client):
    person = await client.extract("chat", "Person", Person)
    see(name=person.name, age=person.age)


@scenario
async def typed_cut(client):
    see(error=await error_of(client.extract, "chat", "Person", Person, max_tokens=3))


@scenario
async def tools(client):
    see(text=await client.generate("chat", "Sum", tools=[add]))
    (arguments,) = additions
    see(arguments=arguments)


@scenario
async def tools_in_session(client):
    session = await client.create_session("chat", tools=[add])
    see(text=await session.send("Sum"), roles=roles(await session.get()))


@scenario
async def tool_fails(client):
    see(text=await client.generate("chat", "Break", tools=[add]))


@scenario
async def tool_rounds(client):
    see(error=await error_of(client.generate, "chat", "Loop", tools=[add], max_rounds=2))
    see(calls=len(additions))


@scenario
async def embed(client):
    result = await client.embed("embedder", ["a", "b", "a"], dimensions=8)
    first, second, third = result.vectors
    see(lengths=[len(vector) for vector in result.vectors])
    see(second=first == second, third=first == third)


@scenario
async def pull(client):
    reports = []
    model = await client.pull_model("test/tiny", on_progress=reports.append)
    see(name=model.name, progress=any(r.stage is anelm.Stage.DOWNLOADING for r in reports))
    see(listed="test/tiny" in [each.name for each in await client.list_models()])


@scenario
async def default_socket(client):
    see(text=await client.generate("chat", "First"))


@scenario
async def untrusted_socket(client):
    see(error=await error_of(client.generate, "chat", "First"))


@scenario
async def missing_daemon(_):
    request("stop")
    client = anelm.AsyncClient()
    try:
        await client.generate("chat", "First")
    except anelm.NoDaemonError as error:
        see(error=error.reason, names_socket=os.environ["ANELM_SOCKET"] in str(error))
    request("start")
    see(text=await client.generate("chat", "First"))


@scenario
async def restart(client):
    session = await client.create_session("chat", persistent=True)
    await session.send("First")
    request("restart")
    await session.send("Second")
    see(texts=texts(await session.get()))


@scenario
async def killed(client):
    reply = client.stream("slow", "Ramble")
    await anext(reply)
    request("kill")
    see(error=await error_of(reply.wait))
    request("start")
    see(text=await client.generate("chat", "First"))


@scenario
async def lost_turn(client):
    session = await client.create_session("chat")
    request("lose-answer")
    result = await session.send("First")
    see(text=result.text, replayed=result.replayed, texts=texts(await session.get()))


@scenario
async def lost_rewind(client):
    session = await client.create_session("chat")
    await session.send("First")
    await session.send("Second")
    request("lose-answer")
    see(error=await error_of(session.rewind), texts=texts(await session.get()))


if __name__ == "__main__":
    asyncio.run(chosen()(anelm.AsyncClient()))
