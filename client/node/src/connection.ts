import http2 from "node:http2";
import type { Socket } from "node:net";

import type { Transport } from "@connectrpc/connect";
import { createGrpcTransport } from "@connectrpc/connect-node";

const AUTHORITY = "http://localhost";
// An idle daemon may exit, but no sooner than a second after its last call. A call that it would
// lose on an old connection reaches its successor on a new one.
const LONGEST_REST_MS = 500;

/**
 * gRPC over one socket that has been checked. It never reconnects and knows no address, so no proxy
 * can capture it. It keeps the process alive only during a call, and closes itself after a rest.
 */
export class Connection {
  readonly grpc: Transport;
  readonly #session: http2.ClientHttp2Session;
  #calls = 0;
  #retired = false;
  #restingSince = performance.now();
  #timer?: NodeJS.Timeout;

  constructor(socket: Socket) {
    this.#session = http2.connect(AUTHORITY, { createConnection: () => socket });
    this.#session.on("error", () => undefined); // Each of its streams reports it too.
    this.grpc = createGrpcTransport({
      baseUrl: AUTHORITY,
      acceptCompression: [],
      sessionManager: {
        authority: AUTHORITY,
        request: (method, path, headers) =>
          Promise.resolve().then(() =>
            this.#request({ ...headers, ":method": method, ":path": path }),
          ),
        notifyResponseByteRead: () => undefined,
      },
    });
    this.#rest();
  }

  get usable(): boolean {
    // The timer is late if the program has kept the event loop busy.
    const stale = this.#calls === 0 && performance.now() - this.#restingSince > LONGEST_REST_MS;
    return !stale && !this.#retired && !this.#session.closed && !this.#session.destroyed;
  }

  /** Takes no more calls, and lets those in flight finish. */
  retire(): void {
    this.#retired = true;
  }

  /** Each call pairs this with `release()`. */
  acquire(): void {
    this.#calls++;
    clearTimeout(this.#timer);
    this.#session.ref();
  }

  release(): void {
    if (--this.#calls === 0) this.#rest();
  }

  #rest(): void {
    this.#restingSince = performance.now();
    this.#session.unref();
    this.#timer = setTimeout(() => {
      this.#session.destroy();
    }, LONGEST_REST_MS).unref();
  }

  #request(headers: http2.OutgoingHttpHeaders): http2.ClientHttp2Stream {
    const stream = this.#session.request(headers);
    // Connect would wait for ever on a stream that closes with neither an answer nor an error.
    const unanswered = () => stream.emit("error", new Error("the call got no answer"));
    stream.once("close", unanswered).once("response", () => stream.off("close", unanswered));
    return stream;
  }
}
