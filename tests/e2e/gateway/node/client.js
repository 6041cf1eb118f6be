// Uses the gateway through OpenAI's package as it is. test_openai_packages.py runs this.

import assert from "node:assert/strict";
import { test } from "node:test";

import OpenAI from "openai";
import { zodFunction, zodResponseFormat } from "openai/helpers/zod";
import { z } from "zod";

const client = new OpenAI({ maxRetries: 0 });
const { completions } = client.chat;
const ask = (content) => ({ model: "default", temperature: 0, messages: [{ role: "user", content }] });

test("chat", async () => {
  const reply = await completions.create(ask("Say hello"));
  assert.equal(reply.choices[0].message.content, "Hello, wörld 北!");
});

test("stream", async () => {
  const stream = completions.stream({ ...ask("Say hello"), stream_options: { include_usage: true } });
  let text = "";
  for await (const chunk of stream) text += chunk.choices[0]?.delta.content ?? "";
  const whole = await stream.finalChatCompletion();
  assert.deepEqual([text, whole.choices[0].message.content], Array(2).fill("Hello, wörld 北!"));
  assert.ok(whole.usage.completion_tokens > 0);
});

test("typed reply", async () => {
  const City = z.object({ city: z.string(), millions: z.number().int().min(0) });
  const reply = await completions.parse({
    ...ask("Name the largest city"),
    response_format: zodResponseFormat(City, "city"),
  });
  assert.deepEqual(reply.choices[0].message.parsed, { city: "Tokyo", millions: 14 });
});

for (const stream of [false, true]) {
  test(`tool loop, stream: ${stream}`, async () => {
    const asked = [];
    const weather = zodFunction({
      name: "weather",
      parameters: z.object({ city: z.string() }),
      function: ({ city }) => {
        asked.push(city);
        return `${city}: ${city === "Oslo" ? 4 : 21}`;
      },
    });
    const runner = completions.runTools({ ...ask("Oslo or Rome?"), tools: [weather], stream });
    assert.equal(await runner.finalContent(), "Rome is warmer.");
    assert.deepEqual(asked, ["Oslo", "Rome"]);
  });
}

test("embeddings, which the package asks for in base64", async () => {
  const request = { model: "vectors", input: "a cat" };
  const packed = await client.embeddings.create(request);
  const plain = await client.embeddings.create({ ...request, encoding_format: "float" });
  assert.deepEqual([...packed.data[0].embedding], plain.data[0].embedding.map(Math.fround));
});

test("errors", async () => {
  await assert.rejects(completions.create({ ...ask("Hi"), model: "absent" }), OpenAI.NotFoundError);
  await assert.rejects(completions.create({ ...ask("x ".repeat(20000)), stream: true }), {
    status: 400,
    code: "context_length_exceeded",
  });
});
