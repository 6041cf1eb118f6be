// This SDK's runner for tests/conformance.
import { readSync, writeSync } from "node:fs";

import { AnelmError, Client, type Delta, type Reply, type Session, tool } from "anelm";
import { z } from "zod";

const client = new Client();
const Person = z.object({ name: z.string(), age: z.int() });

const calls: number[][] = [];
const add = tool({
  name: "add",
  parameters: z.object({ a: z.int(), b: z.int() }),
  run: ({ a, b }) => {
    calls.push([a, b]);
    if (a < 0) throw new Error("no negatives");
    return `total ${a + b}`;
  },
});

type Observations = Record<string, string | number | boolean | (string | number)[]>;

function harness(request: string): void {
  writeSync(1, `!${request}\n`);
  // The event loop stands still meanwhile, as in a program that is busy.
  readSync(0, Buffer.alloc(64));
}

function reasonOf(error: unknown): string {
  if (error instanceof AnelmError) return error.reason;
  if (error instanceof DOMException && error.name === "AbortError") return "CANCELLED";
  throw error;
}

const failure = (call: Promise<unknown>) => call.then(() => "none", reasonOf);
const ask = async (prompt: string, model = "chat") => (await client.generate(model, prompt)).text;
const texts = async (session: Session) => (await session.get()).messages.map((m) => m.content);
const roles = async (session: Session) => (await session.get()).messages.map((m) => m.role);

async function read(reply: Reply, atFirst?: () => unknown): Promise<Delta[]> {
  const deltas = [];
  for await (const delta of reply) {
    if (deltas.push(delta) === 1) await atFirst?.();
  }
  return deltas;
}

async function sessionAfter(...prompts: string[]): Promise<Session> {
  const session = await client.createSession("chat");
  for (const prompt of prompts) await session.send(prompt);
  return session;
}

const scenarios: Record<string, () => Promise<Observations>> = {
  async one_shot() {
    const { text, finishReason, seed, backend } = await client.generate("chat", "Hello", {
      seed: 7,
    });
    return { text, finish_reason: finishReason, seed, backend };
  },
  async stream() {
    const reply = client.generate("slow", "Hello");
    const deltas = await read(reply);
    return {
      text: deltas.map((delta) => delta.text).join(""),
      many: deltas.filter((delta) => delta.text).length > 1,
      counted: deltas.flatMap((d) => d.tokenIds).length === (await reply).usage.generatedTokens,
    };
  },
  async limits() {
    const { finishReason, usage } = await client.generate("chat", "Ramble", { maxTokens: 3 });
    const { text } = await client.generate("chat", "Hello", { stop: "," });
    return { finish_reason: finishReason, generated_tokens: usage.generatedTokens, text };
  },
  async reasoning() {
    const { reasoning, text } = await client.generate("chat", "Ponder");
    return { reasoning: reasoning.trim(), text };
  },
  model_path: async () => ({
    relative: await ask("First", "./local"),
    bare: await ask("First", "local"),
    home: await ask("First", "~/local"),
  }),
  errors: async () => ({
    model: await failure(ask("Hello", "./missing")),
    session: await failure(client.openSession("missing")),
    request: await failure(client.generate("chat", "Hello", { temperature: -1 })),
  }),
  async cancel() {
    const session = await client.createSession("slow");
    const controller = new AbortController();
    const reply = session.send("Ramble", { signal: controller.signal });
    const error = await failure(read(reply, controller.abort.bind(controller)));
    return { error, text: (await session.send("First")).text, roles: await roles(session) };
  },
  async abandon() {
    const session = await client.createSession("slow");
    for await (const delta of session.send("Ramble")) if (delta.tokenIds.length) break;
    return { text: (await session.send("First")).text, roles: await roles(session) };
  },
  timeout: async () => ({
    error: await failure(client.generate("slow", "Ramble", { timeoutMs: 200 })),
  }),
  async session() {
    const notes = new Client({ app: "notes" });
    const created = await notes.createSession("chat", { name: "trip", system: "Be brief." });
    await created.send("First");
    const { text, usage } = await created.send("Second");
    const opened = await notes.openSession("trip");
    const seen = {
      text,
      cached: usage.cachedTokens > 0,
      app: (await opened.get()).app,
      texts: await texts(opened),
      listed: (await notes.listSessions()).map(({ name }) => name),
    };
    await opened.delete();
    return { ...seen, remaining: (await notes.listSessions()).length };
  },
  async interrupt() {
    const session = await client.createSession("slow");
    const reply = session.send("Ramble");
    await read(reply, () => session.interrupt());
    return { finish_reason: (await reply).finishReason, roles: await roles(session) };
  },
  async fork() {
    const original = await sessionAfter("First");
    const fork = await original.fork();
    await fork.send("Second");
    return { original: await texts(original), fork: await texts(fork) };
  },
  async rewind() {
    const session = await sessionAfter("First", "Second");
    await session.rewind();
    return { texts: await texts(session) };
  },
  async append() {
    const session = await sessionAfter();
    await session.append("First");
    return { roles: await roles(session), text: (await session.send()).text };
  },
  typed: () => client.extract("chat", "Person", Person),
  typed_cut: async () => ({
    error: await failure(client.extract("chat", "Person", Person, { maxTokens: 3 })),
  }),
  tools: async () => ({
    text: (await client.runTools("chat", "Sum", [add])).text,
    arguments: calls.flat(),
  }),
  async tools_in_session() {
    const session = await client.createSession("chat", { tools: [add] });
    return { text: (await session.runTools("Sum", [add])).text, roles: await roles(session) };
  },
  tool_fails: async () => ({ text: (await client.runTools("chat", "Break", [add])).text }),
  tool_rounds: async () => ({
    error: await failure(client.runTools("chat", "Loop", [add], { maxRounds: 2 })),
    calls: calls.length,
  }),
  async embed() {
    const { embeddings } = await client.embed("embedder", ["a", "b", "a"], { dimensions: 8 });
    const [first, second, third] = embeddings.map(({ values }) => values.join());
    const lengths = embeddings.map(({ values }) => values.length);
    return { lengths, second: first === second, third: first === third };
  },
  async pull() {
    const stages = new Set<string>();
    const { name } = await client.pullModel("test/tiny", {
      onProgress: (p) => stages.add(p.stage),
    });
    const listed = (await client.listModels()).some((model) => model.name === "test/tiny");
    return { name, progress: stages.has("downloading"), listed };
  },
  default_socket: async () => ({ text: await ask("First") }),
  untrusted_socket: async () => ({ error: await failure(ask("First")) }),
  async missing_daemon() {
    harness("stop");
    const late = new Client();
    const error = await late.generate("chat", "First").catch((error: unknown) => error);
    harness("start");
    return {
      error: reasonOf(error),
      names_socket: String(error).includes(String(process.env.ANELM_SOCKET)),
      text: (await late.generate("chat", "First")).text,
    };
  },
  async restart() {
    const session = await client.createSession("chat", { persistent: true });
    await session.send("First");
    harness("restart");
    await session.send("Second");
    return { texts: await texts(session) };
  },
  async killed() {
    const error = await failure(
      read(client.generate("slow", "Ramble"), harness.bind(null, "kill")),
    );
    harness("start");
    return { error, text: await ask("First") };
  },
  async lost_turn() {
    const session = await sessionAfter();
    harness("lose-answer");
    const { text, replayed } = await session.send("First");
    return { text, replayed, texts: await texts(session) };
  },
  async lost_rewind() {
    const session = await sessionAfter("First", "Second");
    harness("lose-answer");
    return { error: await failure(session.rewind()), texts: await texts(session) };
  },
};

const name = process.argv[2] ?? "";
const scenario = scenarios[name];
if (name === "--list") {
  console.log(Object.keys(scenarios).join("\n"));
} else if (scenario) {
  for (const [key, value] of Object.entries(await scenario())) {
    console.log(`${key}=${String(value)}`);
  }
} else {
  throw new Error(`no scenario '${name}'; --list names them`);
}
