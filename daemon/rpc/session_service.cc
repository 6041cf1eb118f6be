#include "anelm/v1/session.grpc.pb.h"
#include "daemon/rpc/blocking_service.h"
#include "daemon/rpc/convert.h"
#include "daemon/rpc/services.h"

namespace anelmd {
namespace {

absl::StatusOr<NewSession> RequestFrom(const v1::CreateSessionRequest& proto) {
  if (!v1::SessionKind_IsValid(proto.kind())) {
    return Error(Reason::kInvalidRequest,
                 "this daemon knows no session kind {}; give chat or tokens",
                 static_cast<int>(proto.kind()));
  }
  if (!v1::Overflow_IsValid(proto.overflow())) {
    return Error(Reason::kInvalidRequest,
                 "this daemon knows no overflow {}; give error or drop-oldest",
                 static_cast<int>(proto.overflow()));
  }
  NewSession session{.model = proto.model(),
                     .name = proto.name(),
                     .persistent = proto.persistent(),
                     .cache_scope = proto.cache_scope()};
  if (proto.kind() == v1::SESSION_KIND_TOKENS) session.kind = SessionKind::kTokens;
  if (proto.overflow() == v1::OVERFLOW_DROP_OLDEST) session.overflow = Overflow::kDropOldest;
  ASSIGN_OR_RETURN(session.content,
                   FromProto(proto.messages(), proto.has_options() ? &proto.options() : nullptr));
  return session;
}

absl::StatusOr<SessionPoint> PointFrom(const v1::SessionPoint& proto) {
  if (proto.has_after_message_id()) return AfterMessage{proto.after_message_id()};
  if (proto.has_length()) return AtLength{proto.length()};
  if (proto.has_turns_back()) return TurnsBack{proto.turns_back()};
  return Error(Reason::kInvalidRequest,
               "the point is missing; give a message's id, a length or a number of turns");
}

class SessionService final : public BlockingService<v1::SessionService> {
 public:
  SessionService(const Core& core, const Connection& connection)
      : BlockingService(connection), core_(core) {
    Serve(&SessionService::OnCreateSession);
    Serve(&SessionService::OnGetSession);
    Serve(&SessionService::OnListSessions);
    Serve(&SessionService::OnDeleteSession);
    Serve(&SessionService::OnInterruptSession);
    Serve(&SessionService::OnAppendSession);
    Serve(&SessionService::OnForkSession);
    Serve(&SessionService::OnRewindSession);
    Serve(&SessionService::OnReplaceMessages);
  }

 private:
  absl::Status OnCreateSession(Call& call, const v1::CreateSessionRequest& request,
                               v1::CreateSessionResponse& response) {
    ASSIGN_OR_RETURN(NewSession session, RequestFrom(request));
    ASSIGN_OR_RETURN(const SessionInfo created,
                     editor().Create(call.caller(), std::move(session), call.cancellation()));
    Describe(call, created, *response.mutable_session());
    return absl::OkStatus();
  }

  absl::Status OnGetSession(Call& call, const v1::GetSessionRequest& request,
                            v1::GetSessionResponse& response) {
    ASSIGN_OR_RETURN(const SessionInfo session, sessions().Get(call.caller(), request.session()));
    Describe(call, session, *response.mutable_session());
    return absl::OkStatus();
  }

  absl::Status OnListSessions(Call& call, const v1::ListSessionsRequest& request,
                              v1::ListSessionsResponse& response) {
    for (const SessionInfo& session : sessions().List(call.caller(), request.all_apps())) {
      Summarize(call, session, *response.add_sessions());
    }
    return absl::OkStatus();
  }

  absl::Status OnDeleteSession(Call& call, const v1::DeleteSessionRequest& request,
                               v1::DeleteSessionResponse& /*response*/) {
    return editor().Delete(call.caller(), request.session());
  }

  absl::Status OnInterruptSession(Call& call, const v1::InterruptSessionRequest& request,
                                  v1::InterruptSessionResponse& response) {
    ASSIGN_OR_RETURN(const bool interrupted,
                     sessions().Interrupt(call.caller(), request.session()));
    response.set_interrupted(interrupted);
    return absl::OkStatus();
  }

  absl::Status OnAppendSession(Call& call, const v1::AppendSessionRequest& request,
                               v1::AppendSessionResponse& response) {
    AppendRequest append{
        .session = request.session(), .wait = request.wait(), .request_id = request.request_id()};
    ASSIGN_OR_RETURN(append.input, FromProto(request.input()));
    ASSIGN_OR_RETURN(
        append.priority,
        FromProto(request.priority(), append.wait ? Priority::kNormal : Priority::kBackground));
    // Only such an append computes within the call.
    if (append.wait)
      core_.requests.Enter(call, {.session = request.session(), .priority = append.priority});
    ASSIGN_OR_RETURN(const EditResult result,
                     editor().Append(call.caller(), std::move(append), call.cancellation()));
    Summarize(call, result.session, *response.mutable_session());
    for (const std::string& id : result.message_ids) response.add_message_ids(id);
    for (const std::string& id : result.dropped_message_ids) response.add_dropped_message_ids(id);
    return absl::OkStatus();
  }

  absl::Status OnForkSession(Call& call, const v1::ForkSessionRequest& request,
                             v1::ForkSessionResponse& response) {
    ForkRequest asked{request.session(), request.name(), {}, request.persistent(), request.model()};
    if (request.has_point()) {
      ASSIGN_OR_RETURN(asked.point, PointFrom(request.point()));
    }
    ASSIGN_OR_RETURN(const SessionInfo fork,
                     editor().Fork(call.caller(), asked, call.cancellation()));
    Summarize(call, fork, *response.mutable_session());
    return absl::OkStatus();
  }

  absl::Status OnRewindSession(Call& call, const v1::RewindSessionRequest& request,
                               v1::RewindSessionResponse& response) {
    ASSIGN_OR_RETURN(const SessionPoint point, PointFrom(request.point()));
    ASSIGN_OR_RETURN(const SessionInfo session,
                     editor().Rewind(call.caller(), request.session(), point, call.cancellation()));
    Summarize(call, session, *response.mutable_session());
    return absl::OkStatus();
  }

  absl::Status OnReplaceMessages(Call& call, const v1::ReplaceMessagesRequest& request,
                                 v1::ReplaceMessagesResponse& response) {
    ASSIGN_OR_RETURN(ChatInput chat, FromProto(request.messages(), nullptr));
    ReplaceRequest asked{request.session(), request.first_message_id(), request.last_message_id(),
                         std::move(chat.messages)};
    ASSIGN_OR_RETURN(const EditResult result,
                     editor().Replace(call.caller(), std::move(asked), call.cancellation()));
    Summarize(call, result.session, *response.mutable_session());
    for (const std::string& id : result.message_ids) response.add_message_ids(id);
    return absl::OkStatus();
  }

  void Summarize(const Call& call, const SessionInfo& session, v1::Session& out) const {
    out.set_id(session.id);
    out.set_name(session.name);
    out.set_app(session.owner.app);
    out.set_model(
        core_.catalog.names().Shown(call.caller(), session.model, session.model_as_named));
    out.set_kind(session.kind == SessionKind::kChat ? v1::SESSION_KIND_CHAT
                                                    : v1::SESSION_KIND_TOKENS);
    out.set_message_count(session.message_count);
    out.set_token_count(session.token_count);
    out.set_cached_tokens(session.cached_tokens());
    out.set_busy(session.busy);
    SetTime(session.created.time_since_epoch(), *out.mutable_create_time());
    SetTime(session.updated.time_since_epoch(), *out.mutable_update_time());
    out.set_persistent(session.persistent);
    out.set_overflow(session.overflow == Overflow::kError ? v1::OVERFLOW_ERROR
                                                          : v1::OVERFLOW_DROP_OLDEST);
    out.set_cache_scope(session.cache_scope);
    out.set_model_revision(session.model_revision);
  }

  void Describe(const Call& call, const SessionInfo& session, v1::Session& out) const {
    Summarize(call, session, out);
    const Transcript& transcript = *session.transcript;
    for (const Message& message : transcript.messages) ToProto(message, *out.add_messages());
    out.mutable_token_ids()->Add(transcript.tokens.begin(), transcript.tokens.end());
    if (session.kind == SessionKind::kChat) ToProto(transcript.options, *out.mutable_options());
  }

  [[nodiscard]] SessionTable& sessions() const { return core_.conversations.sessions(); }
  [[nodiscard]] SessionEditor& editor() const { return core_.conversations.editor(); }

  const Core& core_;
};

}  // namespace

std::unique_ptr<grpc::Service> MakeSessionService(const Core& core, const Connection& connection) {
  return std::make_unique<SessionService>(core, connection);
}

}  // namespace anelmd
