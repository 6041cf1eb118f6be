// The tool loop: ask, run the tools that the model calls, give it their results, and ask again.

import assert from "node:assert";
import { once } from "node:events";

import { AnelmError, invalid, messageOf } from "./errors.js";
import { Reply, type Writer } from "./reply.js";
import { parseText, type Schema } from "./schema.js";
import type { Message, Tool, ToolCall } from "./types/input.js";
import type { GenerateOptions } from "./types/reply.js";

/** A tool, with the code that answers its calls. */
export interface FunctionTool<Arguments = unknown> extends Tool {
  parameters?: Schema<Arguments>;
  /**
   * The model gets a string as it is, and any other result as JSON. If this throws, the model is
   * told the message. `signal` aborts when the loop is cancelled.
   */
  run(parameters: Arguments, context: { signal: AbortSignal }): unknown;
}

/** Gives `run` the type of `parameters`. */
export function tool<Arguments = unknown>(definition: FunctionTool<Arguments>) {
  return definition;
}

/** For each reply, the timeout too. A forced tool choice and `replyStart` bind only the first. */
export interface ToolLoopOptions extends GenerateOptions {
  /** A round answers all the calls of one reply. Default 8; then `TOOL_ROUNDS_EXCEEDED`. */
  maxRounds?: number;
  /** Gets each reply and each tool's result, in order: what a chat needs in order to go on. */
  onMessage?: (message: Message) => void;
}

/** Asks for a reply. `added` is empty the first time, and then the last reply and its results. */
type Ask = (added: Message[], options: GenerateOptions) => Writer;

export function toolLoop(
  tools: readonly FunctionTool[],
  options: ToolLoopOptions,
  ask: Ask,
): Reply {
  return new Reply(options.signal, async (signal, emit) => {
    const { maxRounds = 8, onMessage, ...first } = options;
    if (!(maxRounds >= 1)) throw invalid("maxRounds must be at least 1");
    if (!tools.every((each) => each.name && typeof each.run === "function")) {
      throw invalid("each tool of a tool loop needs a `name`, and a function to `run`");
    }
    let write = ask([], first);
    for (let round = 1; ; round++) {
      const result = await write(signal, emit);
      onMessage?.(result.message);
      // A reply that calls a tool without code is the caller's to answer.
      const hasCode = (call: ToolCall) => tools.some(({ name }) => name === call.name);
      if (result.finishReason !== "tool_calls" || !result.toolCalls.every(hasCode)) return result;
      if (round > maxRounds) {
        const remedy = "allow more with maxRounds, or make the tools' results clearer";
        const message = `the model still calls tools after ${maxRounds} rounds; ${remedy}`;
        throw new AnelmError("TOOL_ROUNDS_EXCEEDED", message);
      }
      const added = [result.message];
      for (const call of result.toolCalls) {
        const content = await untilAborted(signal, () => answer(tools, call, signal));
        const message = { role: "tool", content, name: call.name, toolCallId: call.id } as const;
        added.push(message);
        onMessage?.(message);
      }
      write = ask(added, laterOptions(first, round));
    }
  });
}

async function answer(tools: readonly FunctionTool[], call: ToolCall, signal: AbortSignal) {
  const found = tools.find(({ name }) => name === call.name);
  assert(found);
  try {
    const parameters = await parseText(found.parameters ?? {}, call.argumentsJson);
    const result = await found.run(parameters, { signal });
    return typeof result === "string" ? result : JSON.stringify(result ?? null);
  } catch (error) {
    return `error: ${messageOf(error)}`;
  }
}

/** A tool that ignores its signal must not hold up a cancel. */
async function untilAborted(signal: AbortSignal, work: () => Promise<string>): Promise<string> {
  signal.throwIfAborted();
  const done = new AbortController();
  const aborted = once(signal, "abort", { signal: done.signal }).then(() => "");
  const result = await Promise.race([aborted, work()]);
  done.abort();
  signal.throwIfAborted();
  return result;
}

// A choice that stayed forced would never let the model answer.
function laterOptions(first: GenerateOptions, round: number): GenerateOptions {
  return {
    ...first,
    toolUse: first.toolUse && { ...first.toolUse, choice: undefined, name: undefined },
    replyStart: undefined,
    requestId: first.requestId && `${first.requestId}/${round}`,
  };
}
