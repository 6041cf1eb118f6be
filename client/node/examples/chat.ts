// A chat in the terminal. Ctrl-C stops a reply, and Ctrl-D ends the chat.
// Usage: chat [MODEL]
import { createInterface } from "node:readline";

import { Client } from "anelm";

const model = process.argv[2] ?? "HuggingFaceTB/SmolLM2-135M-Instruct";
const client = new Client({ app: "com.example.chat" });
const session = await client.createSession(model, {
  system: "You are a helpful assistant. Be brief.",
  overflow: "drop_oldest",
});

const lines = createInterface({ input: process.stdin, output: process.stderr, prompt: "> " });
lines.on("SIGINT", () => void session.interrupt());
try {
  lines.prompt();
  for await (const line of lines) {
    // Only the new line is sent: the daemon has the history, and its KV cache.
    for await (const delta of session.send(line, { priority: "interactive" })) {
      process.stdout.write(delta.text);
    }
    process.stdout.write("\n");
    process.stderr.write("> ");
  }
} finally {
  await session.delete();
}
