import { fromSession, fromSessionSummary } from "./from-proto.js";
import { generate } from "./generate.js";
import { SessionService } from "./generated/anelm/v1/session_pb.js";
import { resolveModel } from "./model-name.js";
import { Reply } from "./reply.js";
import { parse, type Schema } from "./schema.js";
import { type PlainText, toInput, toMessage, toPoint, toPriority } from "./to-proto.js";
import { type FunctionTool, toolLoop, type ToolLoopOptions } from "./tools.js";
import type { Transport } from "./transport.js";
import type { CallOptions } from "./types/call.js";
import type { Input, Message } from "./types/input.js";
import type { GenerateOptions } from "./types/reply.js";
import type * as types from "./types/session.js";

const methods = SessionService.method;

/**
 * A handle to a conversation that the daemon keeps, with its KV cache. The session outlives the
 * handle and the process; `delete()` ends it. It takes one turn or edit at a time, and a second is
 * `SESSION_BUSY`.
 */
export class Session {
  readonly id: string;
  readonly name: string;
  readonly #transport: Transport;
  readonly #plain: PlainText;

  /** @internal */
  constructor(transport: Transport, { id, name, kind }: types.SessionSummary) {
    this.id = id;
    this.name = name;
    this.#transport = transport;
    this.#plain = kind === "tokens" ? "raw" : "user message";
  }

  /**
   * Takes a turn; with no input, it answers what the session holds. The input and the reply join
   * the session when the reply ends or is interrupted. A cancel or an error leaves it as it was.
   */
  send(input?: Input, options: GenerateOptions = {}): Reply {
    return new Reply(options.signal, this.#turn(input, options));
  }

  /** `Client.extract` as a turn, which stays in the session even if its value is refused. */
  async extract<T = unknown>(
    input: Input,
    schema: Schema<T>,
    options: Omit<GenerateOptions, "constraint"> = {},
  ): Promise<T> {
    return parse(schema, await this.send(input, { ...options, constraint: { schema } }));
  }

  /**
   * `Client.runTools` in a session that was created with these `tools`. Each reply is a turn, so a
   * loop that is cut short leaves its finished turns in the session; `rewind()` drops them all.
   */
  runTools(input: Input, tools: readonly FunctionTool[], options: ToolLoopOptions = {}): Reply {
    // The session already holds the reply that is first in `added`.
    return toolLoop(tools, options, (added, each) =>
      this.#turn(added.length ? added.slice(1) : input, each),
    );
  }

  /** Ends the turn in progress and keeps what was said. False if there was no turn. */
  interrupt(options: CallOptions = {}): Promise<boolean> {
    return this.#transport.call(options, async (signal) => {
      const request = { body: { session: this.id }, repeatable: false, signal };
      return (await this.#transport.unary(methods.interruptSession, request)).interrupted;
    });
  }

  /** Adds to the session without asking for a reply, and has it computed ahead of the next turn. */
  append(input: Input, options: types.AppendOptions = {}): Promise<types.SessionChange> {
    return this.#transport.call(options, async (signal) => {
      const body = {
        session: this.id,
        input: toInput(input, this.#plain),
        wait: options.wait,
        priority: toPriority(options.priority),
        requestId: options.requestId || this.#transport.newRequestId(),
      };
      const request = { body, repeatable: Boolean(body.requestId), signal };
      const response = await this.#transport.unary(methods.appendSession, request);
      const { session, messageIds, droppedMessageIds } = response;
      return { session: fromSessionSummary(session), messageIds, droppedMessageIds };
    });
  }

  /** Drops all after `point`: by default, the last turn. */
  rewind(
    point: types.SessionPoint = { turnsBack: 1 },
    options: CallOptions = {},
  ): Promise<types.SessionSummary> {
    return this.#transport.call(options, async (signal) => {
      const body = { session: this.id, point: toPoint(point) };
      const request = { body, repeatable: !("turnsBack" in point), signal };
      const { session } = await this.#transport.unary(methods.rewindSession, request);
      return fromSessionSummary(session);
    });
  }

  /** Puts `messages`, such as a summary or none, in the place of a range. */
  replaceMessages(
    range: types.MessageRange,
    messages: readonly Message[],
    options: CallOptions = {},
  ): Promise<types.SessionChange> {
    return this.#transport.call(options, async (signal) => {
      const body = {
        session: this.id,
        firstMessageId: range.firstId,
        lastMessageId: range.lastId,
        messages: messages.map(toMessage),
      };
      const request = { body, repeatable: false, signal };
      const { session, messageIds } = await this.#transport.unary(methods.replaceMessages, request);
      return { session: fromSessionSummary(session), messageIds, droppedMessageIds: [] };
    });
  }

  /** Copies the session as of its last finished turn. The two share their KV cache. */
  fork(options: types.ForkOptions = {}): Promise<Session> {
    return this.#transport.call(options, async (signal) => {
      const body = {
        session: this.id,
        name: options.name,
        point: options.point && toPoint(options.point),
        persistent: options.persistent,
        model: await resolveModel(this.#transport, options.model ?? "", signal),
      };
      const request = { body, repeatable: false, signal };
      const { session } = await this.#transport.unary(methods.forkSession, request);
      return new Session(this.#transport, fromSessionSummary(session));
    });
  }

  /** The session with its content, as of its last finished turn. */
  get(options: CallOptions = {}): Promise<types.SessionInfo> {
    return this.#transport.call(options, async (signal) => {
      const request = { body: { session: this.id }, repeatable: true, signal };
      return fromSession((await this.#transport.unary(methods.getSession, request)).session);
    });
  }

  /** A turn in progress fails with `CANCELLED`. */
  delete(options: CallOptions = {}): Promise<void> {
    return this.#transport.call(options, async (signal) => {
      const request = { body: { session: this.id }, repeatable: false, signal };
      await this.#transport.unary(methods.deleteSession, request);
    });
  }

  #turn(input: Input | undefined, options: GenerateOptions) {
    const responder = { model: "", session: this.id, plain: this.#plain };
    return generate(this.#transport, responder, input, options);
  }
}
