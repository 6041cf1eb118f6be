// Typed output: from a schema to a constraint, and from a reply to a value.

import type { StandardJSONSchemaV1, StandardSchemaV1 } from "@standard-schema/spec";

import { AnelmError, messageOf } from "./errors.js";
import type { GenerateResult } from "./types/reply.js";

/** A JSON Schema. The model writes an object's properties in the order given. */
export interface JsonSchema {
  readonly [keyword: string]: unknown;
  readonly "~standard"?: never;
}

/** A JSON Schema, or a schema of zod 4.2 or any library with Standard Schema's JSON Schema. */
export type Schema<T = unknown> =
  (StandardSchemaV1<unknown, T> & StandardJSONSchemaV1<unknown, T>) | JsonSchema;

// Keywords that hold schemas, and those that hold them by name. Not `allOf`: closing its parts
// would leave no value that fits them all.
const HOLDERS = ["items", "prefixItems", "additionalProperties", "anyOf", "oneOf"];
const NAMED_HOLDERS = ["properties", "$defs"];

/** The schema as JSON text. */
export function schemaText(schema: Schema): string {
  try {
    const standard = schema["~standard"];
    if (!standard) return JSON.stringify(schema);
    if (!("jsonSchema" in (standard as object))) {
      throw new Error(`this one of ${standard.vendor} cannot give one`);
    }
    const { $schema, ...json } = standard.jsonSchema.input({ target: "draft-2020-12" });
    const copy = JSON.parse(JSON.stringify(json)) as unknown;
    fitForWriting(copy);
    return JSON.stringify(copy);
  } catch (cause) {
    const remedy = "use zod 4.2 or later, with types that JSON has, or a plain JSON Schema";
    const message = `the schema cannot be written as JSON Schema (${messageOf(cause)}); ${remedy}`;
    throw new AnelmError("INVALID_CONSTRAINT", message, { cause });
  }
}

/** A library's schema says what it would accept, which is not quite what a model should write. */
function fitForWriting(node: unknown): void {
  if (typeof node !== "object" || node === null) return;
  if (Array.isArray(node)) {
    node.forEach(fitForWriting);
    return;
  }
  const schema = node as Record<string, unknown>;
  // The library would only strip other properties, after the model had spent its tokens on them.
  if (schema.properties) schema.additionalProperties ??= false;
  // The daemon enforces the format, but cannot look ahead. Parsing still checks the pattern.
  if (schema.format && /\(\?<?[=!]/.test(String(schema.pattern))) delete schema.pattern;
  // zod gives every integer these bounds, which would only lengthen a prompt.
  if (schema.minimum === Number.MIN_SAFE_INTEGER) delete schema.minimum;
  if (schema.maximum === Number.MAX_SAFE_INTEGER) delete schema.maximum;
  for (const keyword of HOLDERS) fitForWriting(schema[keyword]);
  for (const keyword of NAMED_HOLDERS) fitForWriting(Object.values(schema[keyword] ?? {}));
}

/** Reads JSON text. A library's schema also checks it; a plain one was enforced by the daemon. */
export async function parseText<T>(schema: Schema<T>, text: string): Promise<T> {
  const refuse = (why: string) => new AnelmError("INVALID_OUTPUT", why);
  let value: unknown;
  try {
    value = JSON.parse(text);
  } catch {
    throw refuse("the text is not JSON; ask for it with a schema as the constraint");
  }
  const outcome = await schema["~standard"]?.validate(value);
  if (!outcome) return value as T;
  if (!outcome.issues) return outcome.value;
  const issues = outcome.issues.map(({ path = [], message }) => {
    const steps = path.map((step) => String(typeof step === "object" ? step.key : step));
    return `${["$", ...steps].join(".")}: ${message}`;
  });
  throw refuse(`the value does not fit its schema (${issues.join("; ")}); ask again`);
}

/**
 * The value in a reply that had `constraint: { schema }`. `INCOMPLETE_OUTPUT` unless the model
 * itself ended the reply, and `INVALID_OUTPUT` if the schema's library refuses the value.
 */
export async function parse<T = unknown>(schema: Schema<T>, result: GenerateResult): Promise<T> {
  if (result.finishReason === "stop" && !result.stop)
    return parseText(schema, result.message.content);
  const causes: Partial<Record<string, string>> = {
    stop: "a stop string cut it; ask without one",
    tool_calls: "the model called a tool; answer the call, or run the tool loop",
    length: result.contextFull
      ? "the context is full; shorten the prompt"
      : "it reached maxTokens; allow more",
  };
  const cause = causes[result.finishReason] ?? "it was interrupted; ask again";
  throw new AnelmError("INCOMPLETE_OUTPUT", `the reply ended before its value was whole: ${cause}`);
}
