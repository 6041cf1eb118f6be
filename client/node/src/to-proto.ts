// From the SDK's types to the daemon's.

import type { MessageInitShape as Init } from "@bufbuild/protobuf";
import { timestampFromDate } from "@bufbuild/protobuf/wkt";

import { invalid, refuseOthers } from "./errors.js";
import * as chat from "./generated/anelm/v1/chat_pb.js";
import type { GenerateRequestSchema } from "./generated/anelm/v1/inference_pb.js";
import { type ConstraintSchema, ToolChoice } from "./generated/anelm/v1/output_pb.js";
import { Priority as ProtoPriority } from "./generated/anelm/v1/priority_pb.js";
import * as session from "./generated/anelm/v1/session_pb.js";
import { schemaText } from "./schema.js";
import type { Priority } from "./types/call.js";
import type { Chat, Input, Message, TemplateOptions } from "./types/input.js";
import type { Constraint, GenerateOptions } from "./types/reply.js";
import type { SessionOptions, SessionPoint } from "./types/session.js";

/** What a string stands for. */
export type PlainText = "user message" | "raw";

/** "drop_oldest" is DROP_OLDEST. */
function toEnum<E extends object>(what: string, values: E, name: string | undefined) {
  if (name === undefined) return undefined;
  const names = Object.keys(values).filter((key) => /^(?!UNSPECIFIED)[A-Z]/.test(key));
  const found = names.find((key) => key.toLowerCase() === name);
  if (found) return values[found as keyof E];
  throw invalid(`'${name}' is no ${what}; choose from ${names.join(", ").toLowerCase()}`);
}

export function toPriority(priority: Priority | undefined) {
  return toEnum("priority", ProtoPriority, priority);
}

export function toMessage(message: Message): Init<typeof chat.MessageSchema> {
  const { role, content, reasoning, toolCalls = [], name, toolCallId, id, ...others } = message;
  if (typeof content !== "string")
    throw invalid("a message needs its text as the string `content`");
  refuseOthers("a message", others);
  const parts: Init<typeof chat.PartSchema>[] = [];
  if (reasoning) parts.push({ kind: { case: "reasoning", value: reasoning } });
  if (content || !toolCalls.length) parts.push({ kind: { case: "text", value: content } });
  for (const value of toolCalls) parts.push({ kind: { case: "toolCall", value } });
  return { role: toEnum("role", chat.Role, role), parts, name, toolCallId };
}

function toTemplateOptions({ tools = [], variables, time }: TemplateOptions) {
  if (!tools.length && !variables && !time) return undefined;
  return {
    tools: tools.map(({ name, description, parameters }) => ({
      name,
      description,
      parametersJson: parameters && schemaText(parameters),
    })),
    variablesJson: variables && JSON.stringify(variables),
    time: time && timestampFromDate(time),
  };
}

/** The input as a chat, if it is one. A string is a user message. */
export function asChat(input: Input): Chat | undefined {
  if (typeof input === "string") return { messages: [{ role: "user", content: input }] };
  if (Array.isArray(input)) return { messages: input };
  return "messages" in Object(input) ? (input as Chat) : undefined;
}

export function toInput(input: Input, plain: PlainText): Init<typeof chat.InputSchema> {
  if (typeof input === "string" && plain === "raw") return { kind: { case: "text", value: input } };
  const given = asChat(input);
  if (given) {
    const { messages, tools, variables, time, ...others } = given;
    refuseOthers("a chat", others);
    const value = { messages: messages.map(toMessage), options: toTemplateOptions(given) };
    return { kind: { case: "chat", value } };
  }
  const other = Object(input) as Exclude<Input, string>;
  if ("raw" in other) return { kind: { case: "text", value: other.raw } };
  if ("tokenIds" in other) return { kind: { case: "tokens", value: { ids: [...other.tokenIds] } } };
  if ("prefix" in other) return { kind: { case: "infill", value: other } };
  throw invalid(
    "an input is a string, an array of messages, { messages }, { raw }, { tokenIds } or " +
      "{ prefix, suffix }",
  );
}

function toConstraint(given: Constraint): Init<typeof ConstraintSchema>["kind"] {
  if ("schema" in given) return { case: "jsonSchema", value: schemaText(given.schema) };
  if ("jsonObject" in given) return { case: "jsonObject", value: given.jsonObject };
  if ("choices" in given) return { case: "choices", value: { texts: [...given.choices] } };
  if ("lark" in given) return { case: "lark", value: given.lark };
  if (typeof given.regex === "string") return { case: "regex", value: given.regex };
  throw invalid(
    "a constraint is { schema }, { jsonObject }, { regex: string }, { choices } or { lark }",
  );
}

/** All of a request but its model, session and input. */
export function toGenerateRequest(options: GenerateOptions) {
  const { signal, timeoutMs, onProgress, ...request } = options;
  const { temperature, topK, topP, minP, logitBias, seed, ...unsampled } = request;
  const { repetitionPenalty, presencePenalty, frequencyPenalty, ...unpenalised } = unsampled;
  const { maxTokens, stop = [], constraint, toolUse, reasoning, logprobs, ...rest } = unpenalised;
  const { replyStart, priority, requestId, cacheScope, draftModel, ...flags } = rest;
  const { noSpeculation, noFallback, ignoreEndTokens, ...others } = flags;
  refuseOthers("GenerateOptions", others);
  if (seed !== undefined && !(Number.isSafeInteger(seed) && seed >= 0)) {
    throw invalid(`the seed is ${seed}; give an integer from 0 to ${Number.MAX_SAFE_INTEGER}`);
  }
  return {
    sampling: {
      ...{ temperature, topK, topP, minP, repetitionPenalty, presencePenalty, frequencyPenalty },
      logitBias: { ...logitBias },
      seed: seed === undefined ? undefined : BigInt(seed),
    },
    stop: [stop].flat(),
    constraint: constraint && { kind: toConstraint(constraint) },
    toolUse: toolUse && { ...toolUse, choice: toEnum("tool choice", ToolChoice, toolUse.choice) },
    priority: toPriority(priority),
    ...{ maxTokens, reasoning, logprobs, replyStart, requestId, cacheScope, draftModel },
    ...{ noSpeculation, noFallback, ignoreEndTokens },
  } satisfies Init<typeof GenerateRequestSchema>;
}

/** All of a request but its model. */
export function toCreateSessionRequest(options: SessionOptions) {
  const { signal, timeoutMs, tools, variables, time, ...request } = options;
  const {
    name,
    system,
    messages = [],
    persistent,
    kind,
    overflow,
    cacheScope,
    ...others
  } = request;
  refuseOthers("SessionOptions", others);
  const first: Message[] = system === undefined ? [] : [{ role: "system", content: system }];
  return {
    ...{ name, persistent, cacheScope },
    messages: [...first, ...messages].map(toMessage),
    options: toTemplateOptions(options),
    kind: toEnum("kind of session", session.SessionKind, kind),
    overflow: toEnum("overflow", session.Overflow, overflow),
  } satisfies Init<typeof session.CreateSessionRequestSchema>;
}

export function toPoint(point: SessionPoint): Init<typeof session.SessionPointSchema> {
  if (typeof point === "object") {
    if ("turnsBack" in point) return { kind: { case: "turnsBack", value: point.turnsBack } };
    if ("length" in point) return { kind: { case: "length", value: point.length } };
    if ("afterMessageId" in point) {
      return { kind: { case: "afterMessageId", value: point.afterMessageId } };
    }
  }
  throw invalid("a place in a session is { turnsBack }, { length } or { afterMessageId }");
}
