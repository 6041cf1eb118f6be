import type { CallOptions, Priority } from "./call.js";
import type { Message, TemplateOptions } from "./input.js";

/** Whether a session stores messages or token ids. */
export type SessionKind = "chat" | "tokens";

/**
 * What a chat does when it no longer fits the context: fail with `CONTEXT_OVERFLOW`, or lose its
 * oldest messages, but for system messages and the first user message.
 */
export type Overflow = "error" | "drop_oldest";

export interface SessionOptions extends TemplateOptions, CallOptions {
  /** Unique within the app. */
  name?: string;
  /** A system message, which comes before `messages`. */
  system?: string;
  /** The first ones. */
  messages?: readonly Message[];
  /** Keeps it on disk, so that it outlives the daemon. */
  persistent?: boolean;
  /** Default "chat". */
  kind?: SessionKind;
  /** Default "error". */
  overflow?: Overflow;
  /** As in `GenerateOptions`, for all of its turns. */
  cacheScope?: string;
}

export interface ListSessionsOptions extends CallOptions {
  /** Includes those of the user's other apps. */
  allApps?: boolean;
}

/** A session as of its last finished turn, without its content. */
export interface SessionSummary {
  id: string;
  name: string;
  app: string;
  model: string;
  /** The Hub commit that it keeps to; empty for a folder. */
  modelRevision: string;
  kind: SessionKind | "unknown";
  overflow: Overflow | "unknown";
  persistent: boolean;
  cacheScope: string;
  messageCount: number;
  tokenCount: number;
  /** The tokens that the KV cache holds now. */
  cachedTokens: number;
  busy: boolean;
  createTime: Date;
  updateTime: Date;
}

export interface SessionInfo extends SessionSummary {
  /** Of a chat session. */
  messages: (Message & { id: string })[];
  /** Of a token session. */
  tokenIds: number[];
}

/**
 * A place in a session: all before it is kept. `length` counts messages, or a token session's
 * tokens. A turn starts at a user message that follows another role's.
 */
export type SessionPoint = { afterMessageId: string } | { length: number } | { turnsBack: number };

export interface AppendOptions extends CallOptions {
  /** Ends the call only once the KV cache holds the input, which stays even if that fails. */
  wait?: boolean;
  /** Default: "normal" with `wait`, else "background". */
  priority?: Priority;
  /** A repeat adds nothing. Default: a new id. */
  requestId?: string;
}

export interface ForkOptions extends CallOptions {
  name?: string;
  /** How much to copy. Default: all. */
  point?: SessionPoint;
  /** Does not follow from the original's. */
  persistent?: boolean;
  /** Another one for a chat; the copy then shares no cache. */
  model?: string;
}

/** Both ends are included. */
export interface MessageRange {
  firstId: string;
  /** Default: the first. */
  lastId?: string;
}

/** The outcome of adding messages to a session. */
export interface SessionChange {
  session: SessionSummary;
  /** Of the new messages, in order. */
  messageIds: string[];
  droppedMessageIds: string[];
}
