import type { CallOptions, Priority, ProgressOptions } from "./call.js";
import type { Input } from "./input.js";

/** A model on this machine. */
export interface ModelInfo {
  name: string;
  /** The Hub commit; empty for a folder. */
  revision: string;
  path: string;
  architecture: string;
  parameters: number;
  diskBytes: number;
  /** The most tokens in a prompt and its reply together. */
  contextTokens: number;
  /** Whether it has a chat template. */
  chat: boolean;
  /** Whether it can call tools. */
  tools: boolean;
  /** Whether it can think before it answers. */
  reasoning: boolean;
  /** Whether it can fill a gap. */
  infill: boolean;
  /** 0 unless it is an embedding model. */
  embeddingDimensions: number;
  /** Whether it gives only its likeliest token. */
  greedyOnly: boolean;
  /** Its known defects, each with what to do. */
  warnings: string[];
  /** Set while it is in memory. */
  residency?: { backend: string; weights: string; memoryBytes: number; pinned: boolean };
}

/** These two are for admins. */
export interface LoadOptions extends ProgressOptions {
  /** How long the model stays after its last use. */
  keepAliveMs?: number;
  /** True keeps it until it is unloaded by name, and false undoes that. */
  pin?: boolean;
}

export interface DeleteModelOptions extends CallOptions {
  /** Also removes what other Hugging Face tools downloaded. */
  force?: boolean;
}

export interface DaemonStatus {
  version: string;
  pid: number;
  socket: string;
  backends: string[];
  loadedModels: ModelInfo[];
  /** The app that owns the names of this client's sessions. */
  callerApp: string;
}

export interface EmbedOptions extends CallOptions {
  /** Keeps only the first so many values. Default: all. */
  dimensions?: number;
  /** One of the prompts that the model's files name, such as "query". */
  promptName?: string;
  /** Cuts an input that would be `CONTEXT_OVERFLOW`. */
  truncate?: boolean;
  priority?: Priority;
}

export interface EmbedResult {
  /** One for each input. */
  embeddings: { values: number[]; tokenCount: number; truncated: boolean }[];
  /** Vectors can be compared only if this is the same. */
  fingerprint: string;
  model: string;
  backend: string;
}

export interface TokenizeOptions extends CallOptions {
  /** For a chat: leaves off the opening of the assistant's next message. */
  omitGenerationPrompt?: boolean;
}

export interface TokenizeResult {
  tokenIds: number[];
  /** The rendered prompt for a chat; else the input as text. */
  text: string;
}

export interface DetokenizeOptions extends CallOptions {
  skipSpecialTokens?: boolean;
}

export interface ScoreOptions extends CallOptions {
  /** What comes before, and is not scored. Without it, the sequence's first token is the context. */
  context?: Input;
  noFallback?: boolean;
  priority?: Priority;
  cacheScope?: string;
}

/** Log-probabilities are in nats, with no sampling settings applied. */
export interface ScoreResult {
  tokens: { tokenId: number; logprob: number; topTokenId: number; topLogprob: number }[];
  totalLogprob: number;
  backend: string;
  fallbackReason: string;
}
