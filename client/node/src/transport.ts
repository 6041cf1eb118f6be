import { randomUUID } from "node:crypto";

import {
  create,
  type DescMessage,
  type DescMethodServerStreaming,
  type DescMethodUnary,
  type MessageInitShape,
  type MessageShape,
  toBinary,
} from "@bufbuild/protobuf";
import { Code, ConnectError, createClient } from "@connectrpc/connect";

import { Connection } from "./connection.js";
import { AnelmError, invalid, messageOf, type Reason, refuseOthers } from "./errors.js";
import { type History, Retry } from "./retry.js";
import { openSocket, planSearch, type SocketSearch } from "./socket.js";
import type { CallOptions, ClientOptions } from "./types/call.js";

// A timer that is set for longer fires at once.
const LONGEST_TIMER_MS = 2 ** 31 - 1;

/** One request. It is repeatable if reaching the daemon twice does, and answers, the same as once. */
export interface Request<I extends DescMessage> {
  body: MessageInitShape<I>;
  repeatable: boolean;
  signal: AbortSignal;
}

/** Carries a client's calls to the daemon, on a new connection whenever the last is of no use. */
export class Transport {
  readonly #search: SocketSearch;
  readonly #headers: Record<string, string> = {};
  readonly #timeoutMs?: number;
  readonly #patienceMs: number;
  #connection?: Connection;
  #connecting?: Promise<Connection>;
  readonly #past: History = { absentSince: -Infinity, hungUpAt: -Infinity };

  constructor(options: ClientOptions) {
    const { socket, app, noDownloads, timeoutMs, reconnectTimeoutMs = 5000, ...others } = options;
    refuseOthers("ClientOptions", others);
    if (app && !/^[ -~]{1,128}$/.test(app)) {
      throw invalid(
        "an app's label holds up to 128 printable ASCII characters; choose one like com.example.notes",
      );
    }
    if (app) this.#headers["anelm-app"] = app;
    if (noDownloads) this.#headers["anelm-no-downloads"] = "1";
    this.#search = planSearch(socket);
    this.#timeoutMs = timeoutMs;
    this.#patienceMs = checkedSpan("reconnectTimeoutMs", reconnectTimeoutMs);
  }

  /** What makes a change to a session repeatable; empty if this client repeats nothing. */
  newRequestId(): string {
    return this.#patienceMs > 0 ? randomUUID() : "";
  }

  /** Runs the requests of one call, under a signal that stands for its own and for its timeout. */
  async call<T>(options: CallOptions, work: (signal: AbortSignal) => Promise<T>): Promise<T> {
    const timeoutMs = checkedSpan("timeoutMs", options.timeoutMs ?? this.#timeoutMs ?? Infinity);
    const own = new AbortController();
    const expire = () => {
      const remedy = "allow more time, or check that it is not stuck";
      const message = `the daemon did not finish within ${timeoutMs} ms; ${remedy}`;
      own.abort(new AnelmError("DEADLINE_EXCEEDED", message));
    };
    const timer = timeoutMs <= LONGEST_TIMER_MS ? setTimeout(expire, timeoutMs) : undefined;
    try {
      return await work(either(own.signal, options.signal));
    } finally {
      clearTimeout(timer);
    }
  }

  unary<I extends DescMessage, O extends DescMessage>(
    method: DescMethodUnary<I, O>,
    { body, repeatable, signal }: Request<I>,
  ): Promise<MessageShape<O>> {
    const request = checked(method.input, body);
    return this.#retrying(repeatable, signal, async ({ grpc }) => {
      const response = await grpc
        .unary(method, signal, undefined, this.#headers, request)
        .catch(rethrow(signal));
      return response.message;
    });
  }

  /**
   * Gives `read` each response, until it returns the outcome. The stream starts again after a loss
   * for as long as `untouched()` says that the caller has had nothing of it.
   */
  stream<I extends DescMessage, O extends DescMessage, T>(
    method: DescMethodServerStreaming<I, O>,
    { body, repeatable, signal }: Request<I>,
    read: (response: MessageShape<O>) => T | undefined,
    untouched: () => boolean = () => true,
  ): Promise<T> {
    const request = checked(method.input, body);
    const attempt = async ({ grpc }: Connection): Promise<T> => {
      const hangUp = new AbortController();
      const start = createClient(method.parent, grpc)[method.localName] as unknown as Start<I, O>;
      const options = { signal: either(hangUp.signal, signal), headers: this.#headers };
      const responses = start(request, options)[Symbol.asyncIterator]();
      const translate = rethrow(signal);
      try {
        for (;;) {
          const next = await responses.next().catch(translate);
          signal.throwIfAborted();
          if (next.done) throw new AnelmError("INTERNAL", "the daemon's stream ended too soon");
          const outcome = read(next.value);
          if (outcome === undefined) continue;
          // The outcome stands, whatever becomes of the trailers.
          await responses.next().catch(() => undefined);
          return outcome;
        }
      } finally {
        hangUp.abort();
      }
    };
    return this.#retrying(repeatable, signal, attempt, untouched);
  }

  async #retrying<T>(
    repeatable: boolean,
    signal: AbortSignal,
    attempt: (connection: Connection) => Promise<T>,
    untouched = () => true,
  ): Promise<T> {
    const retry = new Retry(this.#patienceMs, repeatable);
    for (;;) {
      signal.throwIfAborted();
      try {
        return await this.#attempt(attempt);
      } catch (error) {
        if (signal.aborted) this.#past.hungUpAt = performance.now();
        if (!untouched()) throw error;
        await retry.recover(error, this.#past, signal);
      }
    }
  }

  async #attempt<T>(attempt: (connection: Connection) => Promise<T>): Promise<T> {
    let connection = this.#connection;
    if (!connection?.usable) {
      if (connection) this.#past.absentSince = performance.now();
      this.#connection = undefined;
      connection = await (this.#connecting ??= this.#connect());
    }
    connection.acquire();
    try {
      return await attempt(connection);
    } catch (error) {
      const reason = error instanceof AnelmError && error.reason;
      if (reason === "CONNECTION_LOST" || reason === "SHUTTING_DOWN") connection.retire();
      throw error;
    } finally {
      connection.release();
    }
  }

  async #connect(): Promise<Connection> {
    try {
      return (this.#connection = new Connection(await openSocket(this.#search)));
    } finally {
      this.#connecting = undefined;
    }
  }
}

type Start<I extends DescMessage, O extends DescMessage> = (
  request: MessageShape<I>,
  options: { signal: AbortSignal; headers: Record<string, string> },
) => AsyncIterable<MessageShape<O>>;

/** Aborts with the first of the two to abort. */
export function either(ours: AbortSignal, theirs: AbortSignal | undefined): AbortSignal {
  return theirs ? AbortSignal.any([ours, theirs]) : ours;
}

function checkedSpan(name: string, ms: number): number {
  if (ms >= 0) return ms;
  throw invalid(`${name} is ${ms}; give a number of milliseconds, from 0`);
}

/** Once under way, a request that cannot be encoded would look like a lost connection. */
function checked<I extends DescMessage>(schema: I, body: MessageInitShape<I>): MessageShape<I> {
  try {
    const request = create(schema, body);
    toBinary(schema, request);
    return request;
  } catch (error) {
    throw invalid(`an option has the wrong type or is out of range: ${messageOf(error)}`);
  }
}

function rethrow(signal: AbortSignal): (error: unknown) => never {
  return (error) => {
    signal.throwIfAborted();
    throw translate(ConnectError.from(error));
  };
}

function translate(cause: ConnectError): AnelmError {
  const fail = (reason: Reason, message: string) => new AnelmError(reason, message, { cause });
  const detail = cause.rawMessage;
  const reason = cause.metadata.get("anelm-reason");
  if (reason) return new AnelmError(reason as Reason, detail);
  const fromDaemon = cause.metadata.has("grpc-status");
  if (!fromDaemon || cause.code === Code.Unavailable || cause.code === Code.Canceled) {
    const remedy = "check that it still runs, and try again";
    return fail("CONNECTION_LOST", `the connection to the daemon was lost (${detail}); ${remedy}`);
  }
  if (cause.code === Code.ResourceExhausted && detail.includes("larger than max")) {
    const remedy = "send less, or raise its setting `limits.request_bytes`";
    return fail("LIMIT_EXCEEDED", `the request is too large for the daemon (${detail}); ${remedy}`);
  }
  if (cause.code === Code.Unimplemented) {
    const remedy = "update anelmd, and check that the socket is its own";
    return fail("UNIMPLEMENTED", `the daemon lacks this call; ${remedy}`);
  }
  return fail("UNKNOWN", `the call failed: ${detail}`);
}
