import { either } from "./transport.js";
import type { Delta, GenerateResult } from "./types/reply.js";

/** Writes a reply: gives `emit` each piece, and stops when `signal` aborts. */
export type Writer = (signal: AbortSignal, emit: (delta: Delta) => void) => Promise<GenerateResult>;

/**
 * A reply, which is under way from the moment that it is asked for. Loop over it for its pieces,
 * await it for the whole, or do both. Every loop starts at the first piece, and leaving one early
 * cancels the reply. A failure is thrown by each loop and each await, and by nothing else.
 */
export class Reply implements AsyncIterable<Delta>, Promise<GenerateResult> {
  readonly [Symbol.toStringTag] = "Reply";
  readonly #cancel = new AbortController();
  readonly #signal: AbortSignal;
  readonly #deltas: Delta[] = [];
  readonly #waiting: (() => void)[] = [];
  readonly #result: Promise<GenerateResult>;
  #ended = false;

  /** @internal */
  constructor(signal: AbortSignal | undefined, write: Writer) {
    this.#signal = either(this.#cancel.signal, signal);
    this.#result = write(this.#signal, (delta) => {
      this.#deltas.push(delta);
      this.#wake();
    });
    const end = () => {
      this.#ended = true;
      this.#wake();
    };
    this.#result.then(end, end);
  }

  /**
   * Hangs up, as an aborted signal does: loops throw an `AbortError`. Unless the reply had already
   * ended, so does awaiting it, and a session is left as it was.
   */
  cancel(): void {
    this.#cancel.abort();
  }

  async *[Symbol.asyncIterator](): AsyncGenerator<Delta, void, undefined> {
    try {
      for (let next = 0; ;) {
        this.#signal.throwIfAborted();
        const delta = this.#deltas[next];
        if (delta) {
          next++;
          yield delta;
        } else if (this.#ended) {
          await this.#result;
          return;
        } else {
          await new Promise<void>((resolve) => this.#waiting.push(resolve));
        }
      }
    } finally {
      if (!this.#ended) this.cancel();
    }
  }

  then<A = GenerateResult, B = never>(
    onFulfilled?: ((result: GenerateResult) => A | PromiseLike<A>) | null,
    onRejected?: ((error: unknown) => B | PromiseLike<B>) | null,
  ): Promise<A | B> {
    return this.#result.then(onFulfilled, onRejected);
  }

  catch<B = never>(
    onRejected?: ((error: unknown) => B | PromiseLike<B>) | null,
  ): Promise<GenerateResult | B> {
    return this.#result.catch(onRejected);
  }

  finally(onSettled?: (() => void) | null): Promise<GenerateResult> {
    return this.#result.finally(onSettled);
  }

  #wake(): void {
    for (const resolve of this.#waiting.splice(0)) resolve();
  }
}
