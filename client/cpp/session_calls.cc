// The calls to SessionService.

#include <utility>

#include "client/cpp/convert.h"
#include "client/cpp/model_name.h"
#include "client/cpp/stream_reader.h"
#include "client/cpp/text.h"
#include "client/cpp/transport.h"

namespace anelm {

using internal::FromProto;
using internal::PlainText;
using internal::ResolveModel;
using internal::ToProto;
using internal::Utf8;
using internal::VectorOf;

namespace {

template <typename Request>
Request AboutSession(std::string_view session) {
  Request request;
  request.set_session(Utf8(session, "the session's name"));
  return request;
}

PlainText PlainTextIn(SessionKind kind) {
  return kind == SessionKind::kTokens ? PlainText::kRaw : PlainText::kUserMessage;
}

}  // namespace

Session::Session(std::shared_ptr<internal::Transport> transport, const SessionInfo& info,
                 std::string expected_model)
    : transport_(std::move(transport)),
      id_(info.id),
      name_(info.name),
      kind_(info.kind),
      expected_model_(std::move(expected_model)) {}

Reply Session::Send(const Input& input, const GenerateOptions& options,
                    const CallOptions& call) const {
  v1::GenerateRequest request = ToProto(input, PlainTextIn(kind_), options);
  request.set_session(id_);
  request.set_model(expected_model_);
  if (options.request_id.empty()) request.set_request_id(transport_->NewRequestId());
  request.set_draft_model(ResolveModel(*transport_, options.draft_model, call));
  return Reply(std::make_unique<internal::StreamReader>(*transport_, request, call));
}

bool Session::Interrupt(const CallOptions& call) const {
  return transport_->Call(AboutSession<v1::InterruptSessionRequest>(id_), call).interrupted();
}

SessionChange Session::Append(const Input& input, const AppendOptions& options,
                              const CallOptions& call) const {
  auto request = AboutSession<v1::AppendSessionRequest>(id_);
  *request.mutable_input() = ToProto(input, PlainTextIn(kind_));
  request.set_wait(options.wait);
  request.set_priority(ToProto(options.priority));
  request.set_request_id(Utf8(options.request_id, "the request id"));
  if (options.request_id.empty()) request.set_request_id(transport_->NewRequestId());
  const v1::AppendSessionResponse response = transport_->Call(request, call);
  return {.session = FromProto(response.session()),
          .message_ids = VectorOf(response.message_ids()),
          .dropped_message_ids = VectorOf(response.dropped_message_ids())};
}

SessionInfo Session::Rewind(const SessionPoint& point, const CallOptions& call) const {
  auto request = AboutSession<v1::RewindSessionRequest>(id_);
  *request.mutable_point() = ToProto(point);
  return FromProto(transport_->Call(request, call).session());
}

SessionChange Session::ReplaceMessages(const MessageRange& range,
                                       const std::vector<Message>& messages,
                                       const CallOptions& call) const {
  v1::ReplaceMessagesRequest request = ToProto(range, messages);
  request.set_session(id_);
  const v1::ReplaceMessagesResponse response = transport_->Call(request, call);
  return {.session = FromProto(response.session()),
          .message_ids = VectorOf(response.message_ids())};
}

Session Session::Fork(const ForkOptions& options, const CallOptions& call) const {
  auto request = AboutSession<v1::ForkSessionRequest>(id_);
  request.set_name(Utf8(options.name, "the session's name"));
  if (options.point) *request.mutable_point() = ToProto(*options.point);
  request.set_persistent(options.persistent);
  request.set_model(ResolveModel(*transport_, options.model, call));
  return {transport_, FromProto(transport_->Call(request, call).session()), ""};
}

SessionInfo Session::Get(const CallOptions& call) const {
  return FromProto(transport_->Call(AboutSession<v1::GetSessionRequest>(id_), call).session());
}

void Session::Delete(const CallOptions& call) const {
  transport_->Call(AboutSession<v1::DeleteSessionRequest>(id_), call);
}

Session Client::CreateSession(std::string_view model, const SessionOptions& options,
                              const CallOptions& call) const {
  v1::CreateSessionRequest request = ToProto(options);
  request.set_model(ResolveModel(*transport_, model, call));
  return {transport_, FromProto(transport_->Call(request, call).session()), ""};
}

Session Client::OpenSession(std::string_view id_or_name, std::string_view expected_model,
                            const CallOptions& call) const {
  const auto request = AboutSession<v1::GetSessionRequest>(id_or_name);
  return {transport_, FromProto(transport_->Call(request, call).session()),
          ResolveModel(*transport_, expected_model, call)};
}

std::vector<SessionInfo> Client::ListSessions(const ListSessionsOptions& options,
                                              const CallOptions& call) const {
  v1::ListSessionsRequest request;
  request.set_all_apps(options.all_apps);
  return FromProto(transport_->Call(request, call).sessions());
}

}  // namespace anelm
