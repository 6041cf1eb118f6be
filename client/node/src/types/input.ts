import type { Schema } from "../schema.js";

export type Role = "system" | "user" | "assistant" | "tool";

/** One entry of a conversation. A control token's spelling in it stays plain text. */
export interface Message {
  role: Role;
  content: string;
  /** The assistant's thought, without its markers. */
  reasoning?: string;
  toolCalls?: readonly ToolCall[];
  /** The speaker's or the tool's, for templates that show it. */
  name?: string;
  /** In a tool message, the call that it answers. */
  toolCallId?: string;
  /** Set by a session; never sent. */
  id?: string;
}

/** The assistant's request to run a tool. */
export interface ToolCall {
  id: string;
  name: string;
  /** An object, as text, since the order of its keys shows in the prompt. */
  argumentsJson: string;
}

/** A function that the prompt offers to the model. */
export interface Tool {
  name: string;
  /** What it does, and when to call it. */
  description?: string;
  /** Describes an object. Default: one with no properties. */
  parameters?: Schema;
}

/** What a chat template is given beside the messages. */
export interface TemplateOptions {
  tools?: readonly Tool[];
  /** Such as `{ enable_thinking: false }`. */
  variables?: Record<string, unknown>;
  /** What the template takes for the present. Default: the call's time, or the session's creation. */
  time?: Date;
}

/** Messages for the model's chat template. A session takes only the new ones, and no options. */
export interface Chat extends TemplateOptions {
  messages: readonly Message[];
}

/** Text with no template. A control token's spelling in it is that token. */
export interface RawText {
  raw: string;
}

export interface Tokens {
  tokenIds: readonly number[];
}

/** A gap to fill, for a code model that has the tokens for it. */
export interface Infill {
  prefix: string;
  suffix: string;
}

/**
 * What a model reads. A string is one user message when a reply is asked for and in a chat session,
 * and raw text everywhere else.
 */
export type Input = string | readonly Message[] | Chat | RawText | Tokens | Infill;
