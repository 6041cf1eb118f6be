import type { ErrorReason } from "./generated/anelm/v1/errors_pb.js";

/** Why a call failed. errors.proto describes the daemon's reasons, and a newer one may send others. */
export type Reason =
  | Exclude<keyof typeof ErrorReason, "UNSPECIFIED">
  | "NO_DAEMON"
  | "UNTRUSTED_SOCKET"
  | "CONNECTION_LOST"
  | "DEADLINE_EXCEEDED"
  | "UNIMPLEMENTED"
  | "INCOMPLETE_OUTPUT"
  | "INVALID_OUTPUT"
  | "TOOL_ROUNDS_EXCEEDED"
  | "UNKNOWN";

/**
 * Every failure but an abort, which throws its signal's reason as `fetch` does. The message gives
 * the cause and the remedy, and may change between releases: branch on `reason`.
 */
export class AnelmError extends Error {
  override readonly name = "AnelmError";
  readonly reason: Reason;

  constructor(reason: Reason, message: string, options?: ErrorOptions) {
    super(message, options);
    this.reason = reason;
  }
}

export function invalid(message: string): AnelmError {
  return new AnelmError("INVALID_REQUEST", message);
}

/** Plain JavaScript has no compiler to catch a misspelt option, which would be dropped in silence. */
export function refuseOthers(what: string, others: Record<string, unknown>): void {
  const [key] = Object.entries(others).find(([, value]) => value !== undefined) ?? [];
  if (key) throw invalid(`${what} has no '${key}'; check its spelling, which is in camelCase`);
}

export function messageOf(error: unknown): string {
  return error instanceof Error ? error.message : String(error);
}
