// From the daemon's types to the SDK's, which are plain data.

import { create, type Message as ProtoMessage } from "@bufbuild/protobuf";
import { type Duration, type Timestamp, timestampDate } from "@bufbuild/protobuf/wkt";

import * as chat from "./generated/anelm/v1/chat_pb.js";
import * as inference from "./generated/anelm/v1/inference_pb.js";
import * as model from "./generated/anelm/v1/model_pb.js";
import { TokenLogprobSchema } from "./generated/anelm/v1/output_pb.js";
import * as progress from "./generated/anelm/v1/progress_pb.js";
import * as session from "./generated/anelm/v1/session_pb.js";
import type { Progress } from "./types/call.js";
import type { Message, Role, ToolCall } from "./types/input.js";
import type { ModelInfo } from "./types/model.js";
import type { Delta, GenerateResult } from "./types/reply.js";
import type { SessionInfo, SessionSummary } from "./types/session.js";

export function fields<M extends ProtoMessage>(message: M): Omit<M, keyof ProtoMessage> {
  const { $typeName, $unknown, ...rest } = message;
  return rest;
}

/** TOOL_CALLS is "tool_calls", and a value that is newer than this SDK is "unknown". */
function fromEnum<E extends Record<number, string>>(values: E, value: number) {
  const name = (value && values[value]?.toLowerCase()) || "unknown";
  return name as Lowercase<Exclude<keyof E & string, "UNSPECIFIED">> | "unknown";
}

const toMs = (span?: Duration) => (span ? Number(span.seconds) * 1e3 + span.nanos / 1e6 : 0);
const toDate = (time?: Timestamp) => (time ? timestampDate(time) : new Date(0));

export function fromProgress({ stage, done, total, item }: progress.Progress): Progress {
  return { stage: fromEnum(progress.Stage, stage), done: Number(done), total: Number(total), item };
}

export function fromDelta(delta: inference.Delta): Delta {
  return {
    text: delta.text,
    reasoning: delta.reasoning,
    tokenIds: delta.tokenIds,
    toolCalls: delta.toolCalls.map(fields),
    logprobs: delta.logprobs.map(({ chosen = create(TokenLogprobSchema), top }) => ({
      chosen: fields(chosen),
      top: top.map(fields),
    })),
  };
}

function assemble(role: Role, content: string, reasoning: string, toolCalls: ToolCall[]): Message {
  return { role, content, ...(reasoning && { reasoning }), ...(toolCalls.length && { toolCalls }) };
}

export function fromResult(
  result: inference.GenerateResult,
  deltas: Delta[],
  replyStart = "",
): GenerateResult {
  const text = deltas.map((delta) => delta.text).join("");
  const reasoning = deltas.map((delta) => delta.reasoning).join("");
  const toolCalls: ToolCall[] = [];
  for (const { index, id, name, argumentsJson } of deltas.flatMap((delta) => delta.toolCalls)) {
    (toolCalls[index] ??= { id, name, argumentsJson: "" }).argumentsJson += argumentsJson;
  }
  return {
    text,
    reasoning,
    toolCalls,
    tokenIds: deltas.flatMap((delta) => delta.tokenIds),
    logprobs: deltas.flatMap((delta) => delta.logprobs),
    message: assemble("assistant", replyStart + text, reasoning, toolCalls),
    ...fields(result),
    finishReason: fromEnum(inference.FinishReason, result.finishReason),
    usage: fields(result.usage ?? create(inference.UsageSchema)),
    timings: {
      loadMs: toMs(result.timings?.load),
      promptMs: toMs(result.timings?.prompt),
      generationMs: toMs(result.timings?.generation),
    },
    seed: Number(result.seed),
  };
}

function fromMessage({ id, role, parts, name, toolCallId }: chat.Message) {
  const joined = (wanted: "text" | "reasoning") =>
    parts.map(({ kind }) => (kind.case === wanted ? kind.value : "")).join("");
  const calls = parts.flatMap(({ kind }) => (kind.case === "toolCall" ? [fields(kind.value)] : []));
  return {
    id,
    ...assemble(fromEnum(chat.Role, role) as Role, joined("text"), joined("reasoning"), calls),
    ...(name && { name }),
    ...(toolCallId && { toolCallId }),
  };
}

export function fromSessionSummary(given = create(session.SessionSchema)): SessionSummary {
  const { messages, tokenIds, options, ...summary } = fields(given);
  return {
    ...summary,
    kind: fromEnum(session.SessionKind, given.kind),
    overflow: fromEnum(session.Overflow, given.overflow),
    createTime: toDate(given.createTime),
    updateTime: toDate(given.updateTime),
  };
}

export function fromSession(given = create(session.SessionSchema)): SessionInfo {
  const { messages, tokenIds } = given;
  return { ...fromSessionSummary(given), messages: messages.map(fromMessage), tokenIds };
}

export function fromModel(given = create(model.ModelSchema)): ModelInfo {
  const { defaultSampling, residency, ...rest } = fields(given);
  return {
    ...rest,
    parameters: Number(given.parameters),
    diskBytes: Number(given.diskBytes),
    residency: residency && {
      backend: residency.backend,
      weights: residency.weights,
      memoryBytes: Number(residency.memoryBytes),
      pinned: residency.pinned,
    },
  };
}
