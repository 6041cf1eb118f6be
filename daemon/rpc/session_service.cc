#include "anelm/v1/session.grpc.pb.h"
#include "daemon/rpc/call.h"
#include "daemon/rpc/convert.h"
#include "daemon/rpc/rights.h"
#include "daemon/rpc/services.h"

namespace anelmd {
namespace {

void Summarize(const SessionInfo& session, v1::Session& out) {
  out.set_id(session.id);
  out.set_name(session.name);
  out.set_app(session.owner.app);
  out.set_model(session.model->name());
  out.set_kind(session.kind == SessionKind::kChat ? v1::SESSION_KIND_CHAT
                                                  : v1::SESSION_KIND_TOKENS);
  out.set_message_count(static_cast<int>(session.transcript->messages.size()));
  out.set_token_count(session.transcript->token_count);
  out.set_cached_tokens(session.cached_tokens);
  out.set_busy(session.busy);
  SetTime(session.created.time_since_epoch(), *out.mutable_create_time());
  SetTime(session.updated.time_since_epoch(), *out.mutable_update_time());
}

void Describe(const SessionInfo& session, v1::Session& out) {
  Summarize(session, out);
  const Transcript& transcript = *session.transcript;
  for (const Message& message : transcript.messages) ToProto(message, *out.add_messages());
  out.mutable_token_ids()->Add(transcript.tokens.begin(), transcript.tokens.end());
  if (session.kind == SessionKind::kChat) ToProto(transcript.options, *out.mutable_options());
}

class SessionService final : public v1::SessionService::CallbackService {
 public:
  SessionService(const Core& core, const Connection& connection)
      : core_(core), connection_(connection) {}

  grpc::ServerUnaryReactor* CreateSession(grpc::CallbackServerContext* context,
                                          const v1::CreateSessionRequest* request,
                                          v1::CreateSessionResponse* response) override {
    return RunUnary(connection_, context, [=, this](Call& call) -> absl::Status {
      if (!v1::SessionKind_IsValid(request->kind())) {
        return Error(Reason::kInvalidRequest,
                     "this daemon knows no session kind {}; give chat or tokens",
                     static_cast<int>(request->kind()));
      }
      RETURN_IF_ERROR(CheckMayName(call.peer().uid, request->model()));
      NewSession session{.name = request->name()};
      if (request->kind() == v1::SESSION_KIND_TOKENS) session.kind = SessionKind::kTokens;
      ASSIGN_OR_RETURN(
          session.content,
          FromProto(request->messages(), request->has_options() ? &request->options() : nullptr));
      ASSIGN_OR_RETURN(session.model, core_.catalog.Open(CallerOf(call), request->model(), nullptr,
                                                         call.cancellation()));
      ASSIGN_OR_RETURN(const SessionInfo created,
                       core_.conversations.sessions().Create(CallerOf(call), std::move(session)));
      Describe(created, *response->mutable_session());
      return absl::OkStatus();
    });
  }

  grpc::ServerUnaryReactor* GetSession(grpc::CallbackServerContext* context,
                                       const v1::GetSessionRequest* request,
                                       v1::GetSessionResponse* response) override {
    return RunUnary(connection_, context, [=, this](Call& call) -> absl::Status {
      ASSIGN_OR_RETURN(const SessionInfo session,
                       core_.conversations.sessions().Get(CallerOf(call), request->session()));
      Describe(session, *response->mutable_session());
      return absl::OkStatus();
    });
  }

  grpc::ServerUnaryReactor* ListSessions(grpc::CallbackServerContext* context,
                                         const v1::ListSessionsRequest* request,
                                         v1::ListSessionsResponse* response) override {
    return RunUnary(connection_, context, [=, this](Call& call) {
      for (const SessionInfo& session :
           core_.conversations.sessions().List(CallerOf(call), request->all_apps())) {
        Summarize(session, *response->add_sessions());
      }
      return absl::OkStatus();
    });
  }

  grpc::ServerUnaryReactor* DeleteSession(grpc::CallbackServerContext* context,
                                          const v1::DeleteSessionRequest* request,
                                          v1::DeleteSessionResponse* /*response*/) override {
    return RunUnary(connection_, context, [=, this](Call& call) {
      return core_.conversations.sessions().Delete(CallerOf(call), request->session());
    });
  }

  grpc::ServerUnaryReactor* InterruptSession(grpc::CallbackServerContext* context,
                                             const v1::InterruptSessionRequest* request,
                                             v1::InterruptSessionResponse* response) override {
    return RunUnary(connection_, context, [=, this](Call& call) -> absl::Status {
      ASSIGN_OR_RETURN(const bool interrupted, core_.conversations.sessions().Interrupt(
                                                   CallerOf(call), request->session()));
      response->set_interrupted(interrupted);
      return absl::OkStatus();
    });
  }

 private:
  const Core& core_;
  const Connection& connection_;
};

}  // namespace

std::unique_ptr<grpc::Service> MakeSessionService(const Core& core, const Connection& connection) {
  return std::make_unique<SessionService>(core, connection);
}

}  // namespace anelmd
