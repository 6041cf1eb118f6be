// This SDK's client for tests/soak, where clients.py describes what it reads and prints.
import { createInterface } from "node:readline";
import { setTimeout as sleep } from "node:timers/promises";

import { AnelmError, Client, type Session } from "anelm";

const client = new Client();

async function takeTurn(session: Session, numbers: number[], values: unknown[]): Promise<string> {
  const [temperature = 0, seed = 0, maxTokens = 0, patience = 0, pauseMs = 0, ...tokenIds] =
    numbers;
  const options = { temperature, seed, maxTokens, ignoreEndTokens: true };
  for await (const delta of session.send({ tokenIds }, options)) {
    if (values.push(...delta.tokenIds) >= patience) return "left";
    if (pauseMs > 0) await sleep(pauseMs);
  }
  return "ok";
}

async function obey([verb, id = "", ...numbers]: string[], values: unknown[]): Promise<string> {
  try {
    const session = await client.openSession(id);
    if (verb === "turn") return await takeTurn(session, numbers.map(Number), values);
    values.push((await session.fork({ persistent: true })).id);
    return "ok";
  } catch (error) {
    if (error instanceof AnelmError) return error.reason;
    throw error;
  }
}

for await (const line of createInterface({ input: process.stdin })) {
  const values: unknown[] = [];
  const outcome = await obey(line.split(" "), values);
  console.log([outcome, ...values].join(" "));
}
