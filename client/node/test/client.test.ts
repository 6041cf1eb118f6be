// What the conformance suite leaves out. tests/e2e/test_node_sdk.py runs this, with a scripted
// daemon, in the folder of the models that tests/e2e/sdk_programs.py describes.
import assert from "node:assert/strict";
import { test } from "node:test";

import { type AnelmError, Client, type Message, type Reason, tool } from "anelm";
import { z } from "zod";

const [CHAT, SLOW] = ["./chat", "./slow"];
const client = new Client();

function failsWith(call: Promise<unknown>, reason: Reason, message = /./) {
  return assert.rejects(call, { name: "AnelmError", reason, message });
}

test("a reply can be looped over twice, and awaited", async () => {
  const reply = client.generate(CHAT, "Hello");
  for (let loops = 0; loops < 2; loops++) {
    let text = "";
    for await (const delta of reply) text += delta.text;
    assert.equal(text, "Hi there!");
  }
  assert.deepEqual((await reply).message, { role: "assistant", content: "Hi there!" });
});

test("an abort throws its signal's reason", async () => {
  const reason = new Error("mine");
  const aborted = client.listModels({ signal: AbortSignal.abort(reason) });
  await assert.rejects(aborted, (error) => error === reason);
  const late = client.generate(SLOW, "Ramble", { signal: AbortSignal.timeout(100) });
  await assert.rejects(late, { name: "TimeoutError" });
});

test("a turn may follow a cancel at once", async () => {
  const session = await client.createSession(SLOW);
  for (let turns = 0; turns < 20; turns++) {
    for await (const delta of session.send("Ramble")) if (delta.tokenIds.length) break;
  }
  assert.deepEqual((await session.get()).messages, []);
});

test("a second turn during the first is refused", async () => {
  const session = await new Client().createSession(SLOW);
  for await (const delta of session.send("Ramble")) {
    await failsWith(session.send("Hello"), "SESSION_BUSY");
    if (delta.tokenIds.length) break;
  }
});

test("many calls share a client and a signal", async () => {
  const { signal } = new AbortController();
  const replies = Array.from({ length: 50 }, () => client.generate(CHAT, "Hello", { signal }));
  for (const { text } of await Promise.all(replies)) assert.equal(text, "Hi there!");
});

test("each constraint holds the answer", async () => {
  for (const constraint of [{ regex: "Yes" }, { choices: ["Yes"] }, { lark: 'start: "Yes"' }]) {
    assert.equal((await client.generate(CHAT, "Hello", { constraint })).text, "Yes");
  }
  assert.equal(await client.extract(CHAT, "Hello", { const: 7 }), 7);
});

test("zod checks and transforms the value", async () => {
  const Person = z.object({ name: z.string().toUpperCase(), age: z.int() });
  assert.deepEqual(await client.extract(CHAT, "Ada", Person), { name: "ADA", age: 36 });
  const Child = Person.refine(({ age }) => age < 18, "too old");
  await failsWith(client.extract(CHAT, "Ada", Child), "INVALID_OUTPUT", /too old/);
  await failsWith(client.extract(CHAT, "Ada", z.bigint()), "INVALID_CONSTRAINT");
});

test("zod's formats can be enforced", async () => {
  const formats = z.object({ a: z.email(), b: z.uuid(), c: z.iso.date(), d: z.enum(["x", "y"]) });
  await failsWith(client.extract(CHAT, "Hello", formats, { maxTokens: 1 }), "INCOMPLETE_OUTPUT");
});

test("the start of a reply is part of its value", async () => {
  const options = { replyStart: '"a' };
  assert.equal(await client.extract(CHAT, "Hello", z.literal("abc"), options), "abc");
});

test("a tool loop reports its messages, and gives results as JSON", async () => {
  const weather = tool({
    name: "weather",
    parameters: z.object({ city: z.string() }),
    run: ({ city }) => Promise.resolve({ sky: `raining in ${city}` }),
  });
  const messages: Message[] = [];
  await client.runTools(CHAT, "umbrella", [weather], {
    toolUse: { name: "weather" },
    onMessage: (message) => messages.push(message),
  });
  const contents = messages.map(({ content }) => content);
  assert.deepEqual(contents, ["", '{"sky":"raining in Oslo"}', "Take one."]);
  assert.equal(messages[1]?.toolCallId, messages[0]?.toolCalls?.[0]?.id);
});

test("a cancel does not wait for a tool that never ends", async () => {
  const controller = new AbortController();
  const stuck = tool({
    name: "weather",
    parameters: z.object({ city: z.string() }),
    run: () => new Promise(controller.abort.bind(controller, undefined)),
  });
  const reply = client.runTools(CHAT, "umbrella", [stuck], { signal: controller.signal });
  await assert.rejects(reply, { name: "AbortError" });
});

test("text survives tokenizing, and each token is scored", async () => {
  const text = "naïve ☕\r\n\0";
  const { tokenIds } = await client.tokenize(CHAT, text);
  assert.equal(await client.detokenize(CHAT, tokenIds), text);
  const { tokens } = await client.score(CHAT, { tokenIds }, { context: "Hello" });
  const scored = tokens.map(({ tokenId }) => tokenId);
  assert.deepEqual(scored, tokenIds);
  const reply = await client.generate(CHAT, "Hello", { logprobs: 2 });
  assert.equal(Buffer.concat(reply.logprobs.map((l) => l.chosen.piece)).toString(), "Hi there!");
});

test("a session's messages can be replaced, and a fork starts at a point", async () => {
  const session = await client.createSession(CHAT, { system: "Be brief." });
  const { messageId } = await session.send("Hello");
  await session.replaceMessages({ firstId: messageId }, [{ role: "assistant", content: "Hi." }]);
  const contents = async (of = session) => (await of.get()).messages.map((m) => m.content);
  assert.deepEqual(await contents(), ["Be brief.", "Hello", "Hi."]);
  assert.deepEqual(await contents(await session.fork({ point: { length: 1 } })), ["Be brief."]);
});

test("a token session takes a string as raw text", async () => {
  const session = await client.createSession(CHAT, { kind: "tokens" });
  await session.append("Hello");
  assert.equal(await client.detokenize(CHAT, (await session.get()).tokenIds), "Hello");
});

test("a model can be loaded, seen and unloaded", async () => {
  const { name, residency } = await client.loadModel(CHAT, { pin: true, keepAliveMs: 1500 });
  assert.equal(residency?.pinned, true);
  assert.ok((await client.getStatus()).loadedModels.some((model) => model.name === name));
  assert.deepEqual(await client.unloadModel(CHAT), [name]);
  await failsWith(client.deleteModel("no/such"), "MODEL_NOT_FOUND");
  assert.equal((await client.getModel(CHAT)).tools, true);
});

test("a request that is too large says so, and the client goes on", async () => {
  await failsWith(client.tokenize(CHAT, "x".repeat(40e6)), "LIMIT_EXCEEDED", /request_bytes/);
  assert.equal((await client.generate(CHAT, "Hello")).text, "Hi there!");
});

test("mistakes that plain JavaScript allows are named", async () => {
  const mistakes: [unknown[], RegExp][] = [
    [[{ model: CHAT, prompt: "Hello" }], /first argument/],
    [[CHAT, 42], /an input is/],
    [[CHAT, [{ role: "robot", content: "" }]], /'robot' is no role/],
    [[CHAT, [{ role: "user", text: "Hello" }]], /`content`/],
    [[CHAT, "Hello", { max_tokens: 5 }], /'max_tokens'/],
    [[CHAT, "Hello", { maxTokens: 1.5 }], /max_tokens/],
    [[CHAT, "Hello", { seed: -1 }], /seed/],
    [[CHAT, "Hello", { timeoutMs: NaN }], /timeoutMs/],
    [[CHAT, "Hello", { constraint: { regex: /a/ } }], /regex: string/],
  ];
  for (const [values, message] of mistakes) {
    const reply = client.generate(...(values as Parameters<Client["generate"]>));
    await failsWith(reply, "INVALID_REQUEST", message);
  }
  for (const options of [{ app: "café" }, { socket: "unix:" }, { host: "localhost" }]) {
    assert.throws(
      () => new Client(options),
      (error: AnelmError) => error.reason === "INVALID_REQUEST",
    );
  }
  await failsWith(new Client({ socket: "x".repeat(200) }).getStatus(), "NO_DAEMON", /too long/);
});
