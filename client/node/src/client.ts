import { durationFromMs } from "@bufbuild/protobuf/wkt";

import { invalid } from "./errors.js";
import { fields, fromModel, fromProgress, fromSessionSummary } from "./from-proto.js";
import { generate } from "./generate.js";
import { AdminService } from "./generated/anelm/v1/admin_pb.js";
import { InferenceService } from "./generated/anelm/v1/inference_pb.js";
import { ModelService, type PullModelResponse } from "./generated/anelm/v1/model_pb.js";
import { SessionService } from "./generated/anelm/v1/session_pb.js";
import { resolveModel, resolvePlainPath } from "./model-name.js";
import { Reply } from "./reply.js";
import { parse, type Schema } from "./schema.js";
import { Session } from "./session.js";
import { asChat, toCreateSessionRequest, toInput, toPriority } from "./to-proto.js";
import { type FunctionTool, toolLoop, type ToolLoopOptions } from "./tools.js";
import { Transport } from "./transport.js";
import type { CallOptions, ClientOptions, ProgressOptions } from "./types/call.js";
import type { Input, Message, Tokens } from "./types/input.js";
import type * as types from "./types/model.js";
import type { GenerateOptions } from "./types/reply.js";
import type { ListSessionsOptions, SessionOptions, SessionSummary } from "./types/session.js";

const inference = InferenceService.method;
const models = ModelService.method;
const sessions = SessionService.method;

/**
 * The way to the daemon. It connects at its first call and again after a restart, and needs no
 * closing.
 *
 * A model is an alias, a Hub repo id or a path, and "" is the alias "default". The daemon fetches
 * and loads it on first use. A call "for admins" is for root and the daemon's own user.
 */
export class Client {
  readonly #transport: Transport;

  constructor(options: ClientOptions = {}) {
    this.#transport = new Transport(options);
  }

  /** Starts a reply that belongs to no session. */
  generate(model: string, input: Input, options: GenerateOptions = {}): Reply {
    return new Reply(options.signal, this.#oneShot(model, input, options));
  }

  /**
   * Asks for a value that fits `schema`, and fails as `parse` does. The model does not see the
   * schema, so say in `input` what you want.
   */
  async extract<T = unknown>(
    model: string,
    input: Input,
    schema: Schema<T>,
    options: Omit<GenerateOptions, "constraint"> = {},
  ): Promise<T> {
    return parse(schema, await this.generate(model, input, { ...options, constraint: { schema } }));
  }

  /**
   * Offers the model `tools`, and runs those that it calls, one at a time, until it answers. The
   * reply has the pieces of every round, and the last round's result.
   */
  runTools(
    model: string,
    input: Input,
    tools: readonly FunctionTool[],
    options: ToolLoopOptions = {},
  ): Reply {
    const chat = asChat(input);
    const messages: Message[] = [...(chat?.messages ?? [])];
    return toolLoop(tools, options, (added, each) => {
      if (!chat) throw invalid("only a chat can call tools; give a string or messages");
      messages.push(...added);
      const offered = [...(chat.tools ?? []), ...tools];
      return this.#oneShot(model, { ...chat, messages, tools: offered }, each);
    });
  }

  /** A vector for each input. */
  embed(
    model: string,
    inputs: string | readonly (string | Tokens)[],
    options: types.EmbedOptions = {},
  ): Promise<types.EmbedResult> {
    return this.#about(model, options, async (name, signal) => {
      const body = {
        model: name,
        inputs: [inputs].flat().map((input) => toInput(input, "raw")),
        dimensions: options.dimensions,
        promptName: options.promptName,
        truncate: options.truncate,
        priority: toPriority(options.priority),
      };
      const result = await this.#transport.unary(inference.embed, repeatable(body, signal));
      return { ...fields(result), embeddings: result.embeddings.map(fields) };
    });
  }

  /** The tokens that the model would read. Needs no weights, and downloads none. */
  tokenize(
    model: string,
    input: Input,
    options: types.TokenizeOptions = {},
  ): Promise<types.TokenizeResult> {
    return this.#about(model, options, async (name, signal) => {
      const { omitGenerationPrompt } = options;
      const body = { model: name, input: toInput(input, "raw"), omitGenerationPrompt };
      return fields(await this.#transport.unary(inference.tokenize, repeatable(body, signal)));
    });
  }

  detokenize(
    model: string,
    tokenIds: readonly number[],
    options: types.DetokenizeOptions = {},
  ): Promise<string> {
    return this.#about(model, options, async (name, signal) => {
      const { skipSpecialTokens } = options;
      const body = { model: name, tokenIds: [...tokenIds], skipSpecialTokens };
      return (await this.#transport.unary(inference.detokenize, repeatable(body, signal))).text;
    });
  }

  /** The log-probability of each token of `continuation`. */
  score(
    model: string,
    continuation: string | Tokens,
    options: types.ScoreOptions = {},
  ): Promise<types.ScoreResult> {
    return this.#about(model, options, async (name, signal) => {
      const body = {
        model: name,
        context: options.context ? toInput(options.context, "raw") : undefined,
        continuation: toInput(continuation, "raw"),
        noFallback: options.noFallback,
        priority: toPriority(options.priority),
        cacheScope: options.cacheScope,
      };
      const result = await this.#transport.unary(inference.score, repeatable(body, signal));
      return { ...fields(result), tokens: result.tokens.map(fields) };
    });
  }

  /** `SESSION_EXISTS` if the name is taken. */
  createSession(model: string, options: SessionOptions = {}): Promise<Session> {
    return this.#about(model, options, async (name, signal) => {
      const body = { ...toCreateSessionRequest(options), model: name };
      const request = { body, repeatable: false, signal };
      const { session } = await this.#transport.unary(sessions.createSession, request);
      return new Session(this.#transport, fromSessionSummary(session));
    });
  }

  /** Finds a session by id, or by name among this app's. */
  openSession(idOrName: string, options: CallOptions = {}): Promise<Session> {
    return this.#transport.call(options, async (signal) => {
      const request = repeatable({ session: idOrName }, signal);
      const { session } = await this.#transport.unary(sessions.getSession, request);
      return new Session(this.#transport, fromSessionSummary(session));
    });
  }

  /** Oldest first. */
  listSessions(options: ListSessionsOptions = {}): Promise<SessionSummary[]> {
    return this.#transport.call(options, async (signal) => {
      const request = repeatable({ allApps: options.allApps }, signal);
      const found = await this.#transport.unary(sessions.listSessions, request);
      return found.sessions.map(fromSessionSummary);
    });
  }

  /** The models on this machine. */
  listModels(options: CallOptions = {}): Promise<types.ModelInfo[]> {
    return this.#transport.call(options, async (signal) => {
      const found = await this.#transport.unary(models.listModels, repeatable({}, signal));
      return found.models.map(fromModel);
    });
  }

  /** Never downloads. */
  getModel(model: string, options: CallOptions = {}): Promise<types.ModelInfo> {
    return this.#about(model, options, async (name, signal) => {
      const request = repeatable({ model: name }, signal);
      return fromModel((await this.#transport.unary(models.getModel, request)).model);
    });
  }

  /** Downloads a model, or brings it up to date. A pull that was cut short resumes. */
  pullModel(model: string, options: ProgressOptions = {}): Promise<types.ModelInfo> {
    return this.#transport.call(options, async (signal) => {
      const request = repeatable({ model: await resolvePlainPath(model) }, signal);
      return this.#transport.stream(models.pullModel, request, untilModel(options));
    });
  }

  /** Brings a model into memory ahead of need. The load goes on if the call is cut short. */
  loadModel(model: string, options: types.LoadOptions = {}): Promise<types.ModelInfo> {
    return this.#about(model, options, (name, signal) => {
      const { keepAliveMs, pin } = options;
      if (!Number.isFinite(keepAliveMs ?? 0))
        throw invalid("keepAliveMs must be finite; use `pin`");
      const keepAlive = keepAliveMs === undefined ? undefined : durationFromMs(keepAliveMs);
      const request = repeatable({ model: name, keepAlive, pin }, signal);
      return this.#transport.stream(models.loadModel, request, untilModel(options));
    });
  }

  /** For admins. Replies in progress finish first. Gives the models that left memory. */
  unloadModel(model: string, options: CallOptions = {}): Promise<string[]> {
    return this.#about(model, options, async (name, signal) => {
      const request = { body: { model: name }, repeatable: false, signal };
      return (await this.#transport.unary(models.unloadModel, request)).models;
    });
  }

  /** For admins. Removes a Hub model from the disk, and gives the bytes freed. */
  deleteModel(model: string, options: types.DeleteModelOptions = {}): Promise<number> {
    return this.#transport.call(options, async (signal) => {
      const body = { model: await resolvePlainPath(model), force: options.force };
      const request = { body, repeatable: false, signal };
      return Number((await this.#transport.unary(models.deleteModel, request)).freedBytes);
    });
  }

  /** Also tells whether there is a daemon: `NO_DAEMON` if not. */
  getStatus(options: CallOptions = {}): Promise<types.DaemonStatus> {
    return this.#transport.call(options, async (signal) => {
      const { version, pid, socket, backends, loadedModels, callerApp } =
        await this.#transport.unary(AdminService.method.getStatus, repeatable({}, signal));
      return {
        version,
        pid,
        socket,
        backends,
        loadedModels: loadedModels.map(fromModel),
        callerApp,
      };
    });
  }

  #oneShot(model: string, input: Input, options: GenerateOptions) {
    return generate(this.#transport, { model, plain: "user message" }, input, options);
  }

  /** A call whose `work` gets the model's name as the daemon needs it. */
  #about<T>(
    model: string,
    options: CallOptions,
    work: (name: string, signal: AbortSignal) => Promise<T>,
  ): Promise<T> {
    return this.#transport.call(options, async (signal) =>
      work(await resolveModel(this.#transport, model, signal), signal),
    );
  }
}

function repeatable<Body>(body: Body, signal: AbortSignal) {
  return { body, repeatable: true, signal };
}

function untilModel({ onProgress }: ProgressOptions) {
  return ({ event }: Pick<PullModelResponse, "event">) => {
    if (event.case === "progress") onProgress?.(fromProgress(event.value));
    return event.case === "model" ? fromModel(event.value) : undefined;
  };
}
