// Asks many questions about one document, which the model reads only once.
// Usage: questions MODEL FILE QUESTION...
import { readFile } from "node:fs/promises";

import { Client } from "anelm";

const [model, file, ...questions] = process.argv.slice(2);
if (!model || !file) throw new Error("usage: questions MODEL FILE QUESTION...");

const document = await readFile(file, "utf8");
const session = await new Client().createSession(model);
try {
  const content = `Answer briefly, from this document:\n\n${document}`;
  await session.append([{ role: "system", content }], { wait: true });

  // The forks share the document's KV cache, and the daemon computes their replies together.
  const answers = questions.map(async (question) => {
    const fork = await session.fork();
    try {
      const { text, usage } = await fork.send(question, { temperature: 0, maxTokens: 100 });
      return `${question} ${text} (${usage.cachedTokens} of ${usage.promptTokens} tokens reused)`;
    } finally {
      await fork.delete();
    }
  });
  console.log((await Promise.all(answers)).join("\n"));
} finally {
  await session.delete();
}
