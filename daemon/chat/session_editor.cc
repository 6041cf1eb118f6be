#include "daemon/chat/session_editor.h"

#include "daemon/chat/prompts.h"

namespace anelmd {
namespace {

// Counts a transcript's tokens, and gives those ahead of it.
absl::StatusOr<std::vector<TokenId>> Measure(const Model& model, SessionKind kind,
                                             Transcript& transcript) {
  ASSIGN_OR_RETURN(std::vector<TokenId> ahead, TokensAhead(model, kind, transcript));
  RETURN_IF_ERROR(CheckTokens(model, ahead));
  transcript.token_count = static_cast<int>(ahead.size());
  if (kind == SessionKind::kChat) {
    // Some templates render nothing without a user's message.
    const auto own =
        model.chat_format.Encode(transcript.messages, UsableBy(model, transcript.options), false);
    transcript.token_count = own.ok() ? static_cast<int>(own->tokens.size()) : 0;
  }
  return ahead;
}

// The same for one that has grown, and must leave room for a reply.
absl::StatusOr<std::vector<TokenId>> MeasureGrown(const Model& model, SessionKind kind,
                                                  Transcript& transcript) {
  ASSIGN_OR_RETURN(std::vector<TokenId> ahead, Measure(model, kind, transcript));
  RETURN_IF_ERROR(CheckFits(model, model.spec.context_length, ahead.size(), 1));
  return ahead;
}

void SetModel(SessionRecord& record, const Model& model, const std::string& as_named) {
  record.model = model.name();
  record.model_as_named = as_named;
  record.model_revision = model.location.revision;
  record.model_pin = model.pin;
}

}  // namespace

absl::StatusOr<SessionInfo> SessionEditor::Create(const Caller& caller, NewSession request,
                                                  const Cancellation& cancellation) {
  RETURN_IF_ERROR(CheckCacheScope(request.cache_scope));
  ChatInput& content = request.content;
  if (request.kind == SessionKind::kTokens &&
      (!content.messages.empty() || content.options || request.overflow != Overflow::kError)) {
    return Error(Reason::kInvalidRequest,
                 "a token session has no messages or template options, and drops nothing; make it "
                 "a chat session");
  }
  ASSIGN_OR_RETURN(const auto model,
                   parts_.catalog.Open(caller, request.model, nullptr, cancellation));
  Transcript transcript;
  for (Message& message : content.messages) AddMessage(transcript, std::move(message));
  if (request.kind == SessionKind::kChat) {
    transcript.options = AtPresent(content.options.value_or(TemplateOptions{}));
  }
  RETURN_IF_ERROR(MeasureGrown(*model, request.kind, transcript).status());

  SessionInfo draft{{.name = request.name,
                     .owner = caller,
                     .kind = request.kind,
                     .persistent = request.persistent,
                     .overflow = request.overflow,
                     .cache_scope = request.cache_scope},
                    std::make_shared<const Transcript>(std::move(transcript))};
  SetModel(draft, *model, request.model);
  return parts_.sessions.Create(std::move(draft));
}

absl::StatusOr<SessionInfo> SessionEditor::Fork(const Caller& caller, const ForkRequest& request,
                                                const Cancellation& cancellation) {
  ASSIGN_OR_RETURN(const SessionInfo original, parts_.sessions.Get(caller, request.session));
  const bool same_model = request.model.empty();
  if (!same_model && original.kind == SessionKind::kTokens) {
    return Error(Reason::kInvalidRequest,
                 "a token session's ids mean nothing to another model; fork it without one");
  }
  ASSIGN_OR_RETURN(
      const auto model,
      same_model ? parts_.catalog.OpenPinned(caller, original.model_pin, nullptr, cancellation)
                 : parts_.catalog.Open(caller, request.model, nullptr, cancellation));
  Transcript transcript = *original.transcript;
  transcript.receipts.clear();
  if (request.point) RETURN_IF_ERROR(CutAt(transcript, original.kind, *request.point));
  ASSIGN_OR_RETURN(std::vector<TokenId> ahead, Measure(*model, original.kind, transcript));

  SessionInfo draft{static_cast<const SessionRecord&>(original),
                    std::make_shared<const Transcript>(std::move(transcript))};
  draft.name = request.name;
  draft.owner = caller;
  draft.persistent = request.persistent;
  draft.forked_from = original.persistent ? original.id : original.forked_from;
  if (!same_model) SetModel(draft, *model, request.model);
  ASSIGN_OR_RETURN(SessionInfo fork, parts_.sessions.Create(std::move(draft)));

  // It takes its share of the cache now, since the original may move on.
  auto turn = parts_.sessions.BeginTurn(caller, fork.id, cancellation);
  if (!turn.ok()) return fork;
  const Edit edit{caller, *std::move(turn), model};
  ComputeIfLoaded(edit, Priority::kBackground, std::move(ahead));
  return edit.turn->session();
}

absl::StatusOr<SessionEditor::Edit> SessionEditor::Begin(const Caller& caller,
                                                         std::string_view session,
                                                         const Cancellation& cancellation) {
  ASSIGN_OR_RETURN(auto turn, parts_.sessions.BeginTurn(caller, session, cancellation));
  const SessionInfo& info = turn->session();
  ASSIGN_OR_RETURN(
      auto model, parts_.catalog.OpenPinned(caller, info.model_pin, nullptr, turn->cancellation()));
  return Edit{caller, std::move(turn), std::move(model), *info.transcript};
}

absl::StatusOr<EditResult> SessionEditor::Append(const Caller& caller, AppendRequest request,
                                                 const Cancellation& cancellation) {
  ASSIGN_OR_RETURN(Edit edit, Begin(caller, request.session, cancellation));
  const SessionInfo& session = edit.turn->session();
  const Model& model = *edit.model;
  Transcript& transcript = edit.transcript;
  Receipt receipt{request.request_id, DigestOf("append", request.input)};
  ASSIGN_OR_RETURN(const Receipt* earlier,
                   FindReceipt(transcript, receipt.request_id, receipt.input_digest));
  if (earlier != nullptr) {
    receipt = *earlier;
  } else {
    RETURN_IF_ERROR(parts_.sessions.CheckRoomForText(caller));
    ASSIGN_OR_RETURN(receipt.message_ids,
                     AddInput(transcript, session.kind, model, std::move(request.input)));
    receipt.length_after = static_cast<int>(transcript.tokens.size());
    if (receipt.message_ids.empty() &&
        receipt.length_after == std::ssize(session.transcript->tokens)) {
      return Error(Reason::kEmptyPrompt, "there is nothing to append; give some input");
    }
    ASSIGN_OR_RETURN(receipt.dropped_message_ids,
                     HandleOverflow(session, model, transcript, receipt.message_ids.size(),
                                    model.spec.context_length, 1));
    if (!receipt.request_id.empty())
      transcript.receipts.push_back(std::make_shared<Receipt>(receipt));
  }
  ASSIGN_OR_RETURN(std::vector<TokenId> ahead, earlier == nullptr
                                                   ? MeasureGrown(model, session.kind, transcript)
                                                   : TokensAhead(model, session.kind, transcript));
  if (earlier == nullptr) RETURN_IF_ERROR(edit.turn->Commit(std::move(transcript)));
  if (request.wait) {
    RETURN_IF_ERROR(WithContext(ComputeNow(edit, request.priority, ahead),
                                "the input was added, but not computed"));
  } else {
    ComputeIfLoaded(edit, request.priority, std::move(ahead));
  }
  return EditResult{session, receipt.message_ids, receipt.dropped_message_ids};
}

absl::StatusOr<SessionInfo> SessionEditor::Rewind(const Caller& caller, const std::string& session,
                                                  const SessionPoint& point,
                                                  const Cancellation& cancellation) {
  ASSIGN_OR_RETURN(Edit edit, Begin(caller, session, cancellation));
  RETURN_IF_ERROR(CutAt(edit.transcript, edit.turn->session().kind, point));
  RETURN_IF_ERROR(CommitCut(edit));
  return edit.turn->session();
}

absl::StatusOr<EditResult> SessionEditor::Replace(const Caller& caller, ReplaceRequest request,
                                                  const Cancellation& cancellation) {
  if (request.last_message_id.empty()) request.last_message_id = request.first_message_id;
  ASSIGN_OR_RETURN(Edit edit, Begin(caller, request.session, cancellation));
  ASSIGN_OR_RETURN(std::vector<std::string> ids,
                   ReplaceRange(edit.transcript, request.first_message_id, request.last_message_id,
                                std::move(request.messages)));
  RETURN_IF_ERROR(CommitCut(edit));
  return EditResult{edit.turn->session(), std::move(ids)};
}

absl::Status SessionEditor::CommitCut(Edit& edit) {
  const SessionInfo& session = edit.turn->session();
  if (BytesOf(edit.transcript) > session.text_bytes) {
    RETURN_IF_ERROR(parts_.sessions.CheckRoomForText(edit.caller));
  }
  const Model& model = *edit.model;
  ASSIGN_OR_RETURN(std::vector<TokenId> ahead, Measure(model, session.kind, edit.transcript));
  // One that is too long already may shrink in several steps.
  if (edit.transcript.token_count > session.token_count) {
    RETURN_IF_ERROR(CheckFits(model, model.spec.context_length, ahead.size(), 1));
  }
  RETURN_IF_ERROR(edit.turn->Commit(std::move(edit.transcript)));
  if (!ComputeIfLoaded(edit, Priority::kBackground, std::move(ahead))) {
    // It holds the tokens of what was cut.
    parts_.lookahead.Stop(session.id);
    if (session.persistent) parts_.snapshots.Remove(session.id);
  }
  return absl::OkStatus();
}

bool SessionEditor::ComputeIfLoaded(const Edit& edit, Priority priority,
                                    std::vector<TokenId> ahead) {
  SessionTable::Turn& turn = *edit.turn;
  Route route(parts_.loader, edit.model, parts_.ForTurn(edit.caller, priority, turn),
              turn.cancellation());
  if (!route.BeginIfLoaded() || !route.Fit(0, 0, nullptr).ok()) return false;
  route.engine().Reuse(*route.context(), route.sponsor(), ahead);
  parts_.snapshots.Restore(turn.session(), route, ahead, turn.cancellation(), /*optional=*/true);
  parts_.lookahead.Start(turn.session(), route, priority, std::move(ahead));
  return true;
}

absl::Status SessionEditor::ComputeNow(const Edit& edit, Priority priority,
                                       const std::vector<TokenId>& ahead) {
  SessionTable::Turn& turn = *edit.turn;
  Cancellation stop;
  const OnCancel on_cancel(turn.cancellation(), [&] { stop.Cancel(); });
  const OnCancel on_interrupt(turn.interruption(), [&] { stop.Cancel(); });
  Route route(parts_.loader, edit.model, parts_.ForTurn(edit.caller, priority, turn), stop);
  RETURN_IF_ERROR(route.Begin(nullptr));
  RETURN_IF_ERROR(route.Fit(ahead.size(), 0, nullptr));
  parts_.snapshots.Restore(turn.session(), route, ahead, stop);
  return parts_.lookahead.Finish(turn.session(), route, ahead, stop);
}

absl::Status SessionEditor::Delete(const Caller& caller, std::string_view session) {
  ASSIGN_OR_RETURN(const std::string id, parts_.sessions.Delete(caller, session));
  parts_.lookahead.Stop(id);
  parts_.snapshots.Remove(id);
  return absl::OkStatus();
}

}  // namespace anelmd
