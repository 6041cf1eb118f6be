#include "daemon/chat/generator.h"

#include <limits>
#include <optional>

#include "daemon/chat/prompts.h"
#include "daemon/chat/sampling.h"

namespace anelmd {
namespace {

using Clock = std::chrono::steady_clock;

constexpr int kDefaultMaxTokens = 4096;
constexpr size_t kMaxStops = 64;
constexpr size_t kMaxStopBytes = 1024;

absl::Status CheckBounds(const GenerateRequest& request) {
  if (request.max_tokens.value_or(1) < 1) {
    return Error(Reason::kInvalidRequest, "max_tokens is {}; give at least 1, or leave it out",
                 *request.max_tokens);
  }
  if (request.stop.size() > kMaxStops) {
    return Error(Reason::kInvalidRequest, "there are {} stop strings; give at most {}",
                 request.stop.size(), kMaxStops);
  }
  for (const std::string& stop : request.stop) {
    if (stop.empty() || stop.size() > kMaxStopBytes) {
      return Error(Reason::kInvalidRequest, "a stop string has {} bytes; give 1 to {}", stop.size(),
                   kMaxStopBytes);
    }
  }
  return absl::OkStatus();
}

// Adds a turn's input to the transcript, and gives the prompt.
absl::StatusOr<std::vector<TokenId>> Extend(const SessionInfo& session, Input input,
                                            Transcript& transcript) {
  auto* chat = std::get_if<ChatInput>(&input);
  if (session.kind == SessionKind::kTokens) {
    if (chat != nullptr) {
      return Error(Reason::kInvalidRequest, "a token session takes no messages; send text or ids");
    }
    ASSIGN_OR_RETURN(const auto more,
                     EncodeInput(*session.model, input, transcript.tokens.empty()));
    transcript.tokens.insert(transcript.tokens.end(), more.begin(), more.end());
    return transcript.tokens;
  }
  if (chat == nullptr && !std::holds_alternative<std::monostate>(input)) {
    return Error(Reason::kInvalidRequest, "a chat session takes no raw text or ids; send messages");
  }
  if (chat != nullptr && chat->options) {
    return Error(Reason::kInvalidRequest,
                 "a session keeps the template options that it was created with; leave them out, "
                 "or create another session");
  }
  if (chat != nullptr && !chat->messages.empty()) {
    for (Message& message : chat->messages) transcript.Add(std::move(message));
  } else if (!transcript.AwaitsReply()) {
    return Error(Reason::kEmptyPrompt, "the session has nothing to answer; send a message");
  }
  return EncodeChat(*session.model, transcript.messages, transcript.options);
}

Message AsMessage(const ReplyDelta& reply) {
  Message message{.role = Role::kAssistant, .generated = true};
  if (!reply.reasoning.empty()) message.parts.emplace_back(ReasoningPart{reply.reasoning});
  message.parts.emplace_back(TextPart{reply.text});
  return message;
}

// The next prompt need not extend what was generated: a template may drop the thought, and text
// may tokenise another way. So the cache is brought up to the next user message while the device
// is idle.
void PrefillNextTurn(const Model& model, const Transcript& transcript, const KvCache& cache) {
  std::vector<Message> messages = transcript.messages;
  messages.push_back({.role = Role::kUser, .parts = {TextPart{"?"}}});
  auto next = model.chat_format.Encode(messages, transcript.options, false);
  // If it is no use, the next turn will say why.
  if (!next.ok() || !CheckTokens(model, next->tokens).ok() ||
      std::ssize(next->tokens) >= cache.placement.backend->info().context) {
    return;
  }
  cache.placement.engine->Submit(MakePrefillJob(cache.context, std::move(next->tokens)));
}

}  // namespace

struct Generator::Work {
  GenerateRequest request;
  const ReplySink& sink;
  const Caller& caller;
  const Clock::time_point start = Clock::now();

  std::shared_ptr<const Model> model;
  std::vector<TokenId> prompt;
  bool chat = false;
  SamplingSettings sampling;
  std::optional<Route> route;
  ReplyDelta reply;

  // Once Prepare() has succeeded.
  absl::StatusOr<GenerateResult> Run(const Cancellation& cancellation,
                                     const Cancellation& interruption) {
    GenerateResult result{.prompt_tokens = static_cast<int>(prompt.size()),
                          .load_time = Clock::now() - start,
                          .model = model->name(),
                          .seed = sampling.seed};
    const ReplyRequest job{prompt, request.max_tokens.value_or(kDefaultMaxTokens),
                           model->tokenizer->size(), sampling};
    ReplyParser parser(*model->tokenizer, prompt, {chat, model->defaults.end_tokens, request.stop});
    ASSIGN_OR_RETURN(Reply streamed,
                     StreamReply(*route, job, parser, sink, cancellation, interruption));
    reply = std::move(streamed.whole);
    result.finish_reason = streamed.finish_reason;
    result.stop = streamed.stop;
    result.context_full = streamed.context_full;
    result.backend = route->backend().name;
    result.fallback_reason = route->reason();
    result.cached_tokens = streamed.cached_tokens;
    result.generated_tokens = static_cast<int>(reply.tokens.size());
    result.prompt_time = streamed.prompt_time;
    result.generation_time = streamed.generation_time;
    return result;
  }
};

absl::StatusOr<GenerateResult> Generator::Generate(const Caller& caller, GenerateRequest request,
                                                   const ReplySink& sink,
                                                   const Cancellation& cancellation) {
  RETURN_IF_ERROR(CheckBounds(request));
  Work work{std::move(request), sink, caller};
  if (work.request.session.empty()) return OneShot(work, cancellation);

  ASSIGN_OR_RETURN(const auto turn,
                   sessions_.BeginTurn(caller, work.request.session, cancellation));
  auto result = TakeTurn(work, *turn);
  if (!result.ok() && turn->cancellation().cancelled() && !cancellation.cancelled()) {
    return Error(Reason::kCancelled, "the session was deleted during this turn; create another");
  }
  return result;
}

absl::StatusOr<Scores> Generator::Score(const Caller& caller, const ScoreRequest& request,
                                        const Cancellation& cancellation) {
  ASSIGN_OR_RETURN(const auto model, catalog_.Open(caller, request.model, nullptr, cancellation));
  return anelmd::Score(loader_, caller, model, request, cancellation);
}

absl::StatusOr<GenerateResult> Generator::OneShot(Work& work, const Cancellation& cancellation) {
  ASSIGN_OR_RETURN(
      work.model, catalog_.Open(work.caller, work.request.model, work.sink.progress, cancellation));
  ASSIGN_OR_RETURN(work.prompt, EncodeInput(*work.model, work.request.input, /*start=*/true));
  work.chat = std::holds_alternative<ChatInput>(work.request.input);
  RETURN_IF_ERROR(Prepare(work, {}, cancellation));
  return work.Run(cancellation, Cancellation());
}

absl::StatusOr<GenerateResult> Generator::TakeTurn(Work& work, SessionTable::Turn& turn) {
  const SessionInfo& session = turn.session();
  work.model = session.model;
  work.chat = session.kind == SessionKind::kChat;
  RETURN_IF_ERROR(CheckSameModel(work, turn.cancellation()));
  Transcript transcript = *session.transcript;
  ASSIGN_OR_RETURN(work.prompt, Extend(session, std::move(work.request.input), transcript));
  const auto keep = [&turn](const KvCache& cache) { turn.KeepCache(cache); };
  // Either signal ends a wait for the model.
  Cancellation stop_waiting;
  const OnCancel on_cancel(turn.cancellation(), [&] { stop_waiting.Cancel(); });
  const OnCancel on_interrupt(turn.interruption(), [&] { stop_waiting.Cancel(); });
  const absl::Status prepared = Prepare(work, {.cache = turn.cache(), .keep = keep}, stop_waiting);
  if (ReasonOf(prepared) == Reason::kCancelled && !turn.cancellation().cancelled()) {
    return GenerateResult{.finish_reason = FinishReason::kInterrupted, .model = work.model->name()};
  }
  RETURN_IF_ERROR(prepared);
  ASSIGN_OR_RETURN(GenerateResult result, work.Run(turn.cancellation(), turn.interruption()));
  if (result.finish_reason == FinishReason::kInterrupted && work.reply.tokens.empty())
    return result;

  transcript.token_count = result.prompt_tokens + result.generated_tokens;
  if (work.chat) {
    transcript.Add(AsMessage(work.reply));
    result.message_id = transcript.messages.back().id;
    PrefillNextTurn(*work.model, transcript, work.route->cache());
  } else {
    transcript.tokens.insert(transcript.tokens.end(), work.reply.tokens.begin(),
                             work.reply.tokens.end());
  }
  RETURN_IF_ERROR(turn.Commit(std::move(transcript)));
  return result;
}

absl::Status Generator::CheckSameModel(const Work& work, const Cancellation& cancellation) {
  const std::string& named = work.request.model;
  if (named.empty() || named == work.model->name()) return absl::OkStatus();
  const auto other = catalog_.Open(work.caller, named, work.sink.progress, cancellation);
  if (other.ok() && (*other)->location.folder == work.model->location.folder) {
    return absl::OkStatus();
  }
  return Error(Reason::kInvalidRequest,
               "session '{}' uses the model {}, not {}; name that one, or create another session",
               work.request.session, work.model->name(), named);
}

// Refuses what it can before any weights are fetched.
absl::Status Generator::Prepare(Work& work, Route::Options options,
                                const Cancellation& cancellation) {
  const Model& model = *work.model;
  if (work.prompt.empty()) {
    return Error(Reason::kEmptyPrompt, "the prompt is empty; give the model something to continue");
  }
  RETURN_IF_ERROR(CheckTokens(model, work.prompt));
  RETURN_IF_ERROR(CheckFits(model, model.spec.context_length, work.prompt.size(), 1));
  ASSIGN_OR_RETURN(work.sampling, ResolveSampling(work.request.sampling, model));
  if (work.request.ignore_end_tokens) {
    for (const TokenId token : model.defaults.end_tokens) {
      work.sampling.logit_bias[token] = -std::numeric_limits<float>::infinity();
    }
  }
  options.no_fallback = work.request.no_fallback;
  options.caller = work.caller;
  work.route.emplace(loader_, work.model, std::move(options), cancellation);
  return work.route->Begin(work.prompt.size(), 1, work.sink.progress);
}

}  // namespace anelmd
