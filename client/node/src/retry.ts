import { setTimeout as sleep } from "node:timers/promises";

import { AnelmError } from "./errors.js";

const LONGEST_PAUSE_MS = 200;
// A request that kills the daemon must not go on killing its successors.
const MAX_LOST_CONNECTIONS = 2;
// The daemon may see a session's next turn before it sees that the last one was hung up on.
const HANG_UP_NOTICE_MS = 1000;

/** What a client's earlier calls say about a failure. A time is -Infinity if it never came. */
export interface History {
  /** When it last missed a daemon that it had reached before. */
  absentSince: number;
  /** When it last gave up a call. */
  hungUpAt: number;
}

/** Decides whether one call tries again after a failure, and waits until then. */
export class Retry {
  readonly #patienceMs: number;
  readonly #repeatable: boolean;
  /** The first, after which the call may have taken effect. */
  #loss?: { error: AnelmError; time: number };
  #lostConnections = 0;
  #pauseMs = 5;

  /** `repeatable` is whether the call may safely reach the daemon twice. */
  constructor(patienceMs: number, repeatable: boolean) {
    this.#patienceMs = patienceMs;
    this.#repeatable = repeatable;
  }

  /** Resolves when it is time for the next try, and else throws what the caller should see. */
  async recover(error: unknown, past: History, signal: AbortSignal): Promise<void> {
    signal.throwIfAborted();
    if (!(error instanceof AnelmError)) throw error;
    const { reason } = error;
    let until = past.absentSince + this.#patienceMs;
    if (reason === "CONNECTION_LOST" || reason === "SHUTTING_DOWN") {
      if (reason === "CONNECTION_LOST") this.#lostConnections++;
      if (!this.#repeatable || this.#lostConnections > MAX_LOST_CONNECTIONS) throw error;
      this.#loss ??= { error, time: performance.now() };
    } else if (reason === "SESSION_BUSY") {
      until = past.hungUpAt + HANG_UP_NOTICE_MS;
    } else if (reason !== "NO_DAEMON") {
      throw error;
    }
    // After a loss, what keeps a session busy may be this very call's last try.
    if (this.#loss) until = this.#loss.time + this.#patienceMs;
    if (!(performance.now() < until)) throw this.#loss?.error ?? error;
    await sleep(this.#pauseMs, undefined, { signal }).catch(() => {
      signal.throwIfAborted();
    });
    this.#pauseMs = Math.min(2 * this.#pauseMs, LONGEST_PAUSE_MS);
  }
}
