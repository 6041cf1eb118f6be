import { fromDelta, fromProgress, fromResult } from "./from-proto.js";
import { InferenceService } from "./generated/anelm/v1/inference_pb.js";
import { resolveModel } from "./model-name.js";
import type { Writer } from "./reply.js";
import { type PlainText, toGenerateRequest, toInput } from "./to-proto.js";
import type { Transport } from "./transport.js";
import type { Input } from "./types/input.js";
import type { Delta, GenerateOptions } from "./types/reply.js";

/** Who answers: a model, or a session. */
export interface Responder {
  model: string;
  session?: string;
  plain: PlainText;
}

/** The writer of one reply. Once started, it copies its input before its first await. */
export function generate(
  transport: Transport,
  { model, session, plain }: Responder,
  input: Input | undefined,
  options: GenerateOptions,
): Writer {
  return (replySignal, emit) =>
    transport.call({ ...options, signal: replySignal }, async (signal) => {
      const body = {
        ...toGenerateRequest(options),
        session,
        input: input === undefined ? undefined : toInput(input, plain),
        model: await resolveModel(transport, model, signal),
        draftModel: await resolveModel(transport, options.draftModel ?? "", signal),
      };
      if (session) body.requestId ||= transport.newRequestId();
      const deltas: Delta[] = [];
      return transport.stream(
        InferenceService.method.generate,
        { body, repeatable: !session || Boolean(body.requestId), signal },
        ({ event }) => {
          if (event.case === "progress") options.onProgress?.(fromProgress(event.value));
          if (event.case === "delta") {
            const delta = fromDelta(event.value);
            deltas.push(delta);
            emit(delta);
          }
          return event.case === "result"
            ? fromResult(event.value, deltas, body.replyStart)
            : undefined;
        },
        () => deltas.length === 0,
      );
    });
}
