import type { Schema } from "../schema.js";
import type { Priority, ProgressOptions } from "./call.js";
import type { Message, ToolCall } from "./input.js";

/** What is not set takes the model's default. sampling.proto has the ranges. */
export interface Sampling {
  /** 0 always takes the likeliest token. */
  temperature?: number;
  topK?: number;
  topP?: number;
  minP?: number;
  repetitionPenalty?: number;
  presencePenalty?: number;
  frequencyPenalty?: number;
  /** By token id. */
  logitBias?: Record<number, number>;
  /** A safe integer, from 0. Default: a random one, which the result reports. */
  seed?: number;
}

/** What an answer must look like. The model does not see it, so ask for the form in the prompt too. */
export type Constraint =
  | { schema: Schema }
  | { jsonObject: true }
  | { regex: string }
  | { choices: readonly string[] }
  | { lark: string };

/** How one reply uses the chat's tools. */
export interface ToolUse {
  /** Default: "auto", or "required" with `name`. */
  choice?: "auto" | "none" | "required";
  /** The one tool that the reply calls, once. */
  name?: string;
  singleCall?: boolean;
  /** Refuses a schema that cannot be wholly enforced, in place of a warning. */
  strict?: boolean;
  /** Else a model that takes no tools is `CAPABILITY_MISSING`. */
  dropIfUnsupported?: boolean;
}

export interface GenerateOptions extends Sampling, ProgressOptions {
  /** Default 4096. */
  maxTokens?: number;
  /** The reply ends before the first of these. */
  stop?: string | readonly string[];
  constraint?: Constraint;
  toolUse?: ToolUse;
  /** How much a model that can think does so. Default: as its template has it. */
  reasoning?: { enabled?: boolean; budgetTokens?: number };
  /** Asks for log-probabilities, with 0 to 20 alternatives to each token. */
  logprobs?: number;
  /** For a chat: the start of the answer. The text holds only what follows it. */
  replyStart?: string;
  priority?: Priority;
  /** A session's turn with this id is taken only once. Default: a new id. */
  requestId?: string;
  /** A call outside a session shares cached prefixes only with its user's work of the same scope. */
  cacheScope?: string;
  /** A small model with the same tokens, whose guesses speed the reply up and do not change it. */
  draftModel?: string;
  noSpeculation?: boolean;
  /** Forbids the CPU to take over from the Neural Engine. */
  noFallback?: boolean;
  /** So that a benchmark gets all of `maxTokens`. */
  ignoreEndTokens?: boolean;
}

/** A piece of a reply, in whole characters. Text may trail its tokens, so either may be empty. */
export interface Delta {
  text: string;
  reasoning: string;
  tokenIds: number[];
  toolCalls: ToolCallDelta[];
  /** If asked for, one for each of `tokenIds`. */
  logprobs: Logprobs[];
}

/** A piece of a tool call. Only a call's first piece has its id and name. */
export interface ToolCallDelta extends ToolCall {
  index: number;
}

/** In nats, with no sampling settings or constraint applied. */
export interface TokenLogprob {
  tokenId: number;
  /** Its bytes, which may be part of a character. */
  piece: Uint8Array;
  logprob: number;
}

export interface Logprobs {
  chosen: TokenLogprob;
  /** Best first. */
  top: TokenLogprob[];
}

export type FinishReason = "stop" | "length" | "interrupted" | "tool_calls" | "unknown";

export interface Usage {
  /** With a session's history. */
  promptTokens: number;
  /** Those of the prompt that needed no computing. */
  cachedTokens: number;
  generatedTokens: number;
  /** Those of `generatedTokens` that made the thought. */
  reasoningTokens: number;
  guessedTokens: number;
  acceptedGuesses: number;
}

export interface Timings {
  /** Downloading and loading the model. */
  loadMs: number;
  /** From then until the first token. */
  promptMs: number;
  /** From the first token to the last. */
  generationMs: number;
}

/** A whole reply. */
export interface GenerateResult {
  text: string;
  reasoning: string;
  tokenIds: number[];
  /** The last is unfinished if the reply was cut short. */
  toolCalls: ToolCall[];
  logprobs: Logprobs[];
  /** The reply as the next message of a chat, with any `replyStart`. */
  message: Message;
  finishReason: FinishReason;
  /** The stop string that ended it, if one did. */
  stop: string;
  /** With "length": the context ended it, and not `maxTokens`. */
  contextFull: boolean;
  usage: Usage;
  timings: Timings;
  model: string;
  /** What finished it, such as "cpu". */
  backend: string;
  /** Why the daemon's first choice of backend did not serve all of it, if so. */
  fallbackReason: string;
  /** Repeats it. */
  seed: number;
  /** In a chat session. */
  messageId: string;
  /** The messages that left the session to make room, oldest first. */
  droppedMessageIds: string[];
  /** The session already held a turn with this `requestId`. */
  replayed: boolean;
  /** What was not done as asked. */
  warnings: string[];
}
