// The public classes: each call builds a request, and hands it to the transport.

#include "anelm/client.h"

#include <utility>

#include "client/cpp/convert.h"
#include "client/cpp/text.h"
#include "client/cpp/transport.h"

namespace anelm {

using internal::FromProto;
using internal::PlainText;
using internal::ResolveModel;
using internal::ToProto;

namespace {

Error EndedWithoutResult() {
  return {Code::kInternal, Reason::kInternal,
          "the daemon ended the call without a result; see its log, and try again"};
}

template <typename Request>
Request AboutSession(std::string_view session) {
  Request request;
  request.set_session(internal::Utf8(session, "the session's name"));
  return request;
}

template <typename Request>
Request AboutModel(std::string_view model) {
  Request request;
  request.set_model(ResolveModel(model));
  return request;
}

}  // namespace

// Reads a Generate stream, and gathers the whole reply on the way.
class internal::ReplyReader {
 public:
  ReplyReader(Transport& transport, const v1::GenerateRequest& request, const CallOptions& call)
      : stream_(transport.Open(request, call)), on_progress_(call.on_progress) {}

  std::optional<Delta> Next() {
    v1::GenerateResponse response;
    while (!ended_) {
      if (!stream_->Read(response)) throw EndedWithoutResult();
      if (response.has_delta()) return Gather(FromProto(response.delta()));
      if (response.has_result()) End(response.result());
      if (response.has_progress() && on_progress_) on_progress_(FromProto(response.progress()));
    }
    return std::nullopt;
  }

  void Cancel() { stream_->Cancel(); }
  [[nodiscard]] const GenerateResult& result() const { return result_; }

 private:
  Delta Gather(Delta delta) {
    result_.text += delta.text;
    result_.reasoning += delta.reasoning;
    result_.token_ids.insert(result_.token_ids.end(), delta.token_ids.begin(),
                             delta.token_ids.end());
    return delta;
  }

  void End(const v1::GenerateResult& ending) {
    Complete(ending, result_);
    ended_ = true;
    try {
      for (v1::GenerateResponse rest; stream_->Read(rest);) {
      }
    } catch (const Error&) {  // NOLINT(bugprone-empty-catch)
      // The reply is whole, and a session has kept it, whatever becomes of the call now.
    }
  }

  const std::unique_ptr<Stream<v1::GenerateResponse>> stream_;
  const std::function<void(const Progress&)> on_progress_;
  GenerateResult result_;
  bool ended_ = false;
};

Reply::Reply(std::unique_ptr<internal::ReplyReader> reader) : reader_(std::move(reader)) {}
Reply::Reply(Reply&& other) noexcept = default;
Reply& Reply::operator=(Reply&& other) noexcept = default;
Reply::~Reply() = default;

std::optional<Delta> Reply::Next() { return reader_->Next(); }
void Reply::Cancel() { reader_->Cancel(); }

GenerateResult Reply::Wait() {
  while (Next()) {
  }
  return reader_->result();
}

Session::Session(std::shared_ptr<internal::Transport> transport, const SessionInfo& info,
                 std::string expected_model)
    : transport_(std::move(transport)),
      id_(info.id),
      name_(info.name),
      kind_(info.kind),
      expected_model_(std::move(expected_model)) {}

Reply Session::Send(const Input& input, const GenerateOptions& options,
                    const CallOptions& call) const {
  const PlainText plain = kind_ == SessionKind::kTokens ? PlainText::kRaw : PlainText::kUserMessage;
  v1::GenerateRequest request = ToProto(input, plain, options);
  request.set_session(id_);
  request.set_model(expected_model_);
  return Reply(std::make_unique<internal::ReplyReader>(*transport_, request, call));
}

bool Session::Interrupt(const CallOptions& call) const {
  return transport_->Call(AboutSession<v1::InterruptSessionRequest>(id_), call).interrupted();
}

SessionInfo Session::Get(const CallOptions& call) const {
  return FromProto(transport_->Call(AboutSession<v1::GetSessionRequest>(id_), call).session());
}

void Session::Delete(const CallOptions& call) const {
  transport_->Call(AboutSession<v1::DeleteSessionRequest>(id_), call);
}

Client::Client() : Client(ClientOptions{}) {}

Client::Client(const ClientOptions& options)
    : transport_(std::make_shared<internal::Transport>(options)) {}

Reply Client::Generate(std::string_view model, const Input& input, const GenerateOptions& options,
                       const CallOptions& call) const {
  v1::GenerateRequest request = ToProto(input, PlainText::kUserMessage, options);
  request.set_model(ResolveModel(model));
  return Reply(std::make_unique<internal::ReplyReader>(*transport_, request, call));
}

TokenizeResult Client::Tokenize(std::string_view model, const Input& input,
                                const TokenizeOptions& options, const CallOptions& call) const {
  auto request = AboutModel<v1::TokenizeRequest>(model);
  *request.mutable_input() = ToProto(input, PlainText::kRaw);
  request.set_omit_generation_prompt(!options.add_generation_prompt);
  const v1::TokenizeResponse response = transport_->Call(request, call);
  return {.token_ids = {response.token_ids().begin(), response.token_ids().end()},
          .text = response.text()};
}

std::string Client::Detokenize(std::string_view model, const std::vector<TokenId>& ids,
                               const DetokenizeOptions& options, const CallOptions& call) const {
  auto request = AboutModel<v1::DetokenizeRequest>(model);
  request.mutable_token_ids()->Add(ids.begin(), ids.end());
  request.set_skip_special_tokens(options.skip_special_tokens);
  return transport_->Call(request, call).text();
}

ScoreResult Client::Score(std::string_view model, const Input& continuation,
                          const ScoreOptions& options, const CallOptions& call) const {
  auto request = AboutModel<v1::ScoreRequest>(model);
  *request.mutable_continuation() = ToProto(continuation, PlainText::kRaw);
  request.set_no_fallback(options.no_fallback);
  if (!internal::IsEmpty(options.context)) {
    *request.mutable_context() = ToProto(options.context, PlainText::kRaw);
  }
  return FromProto(transport_->Call(request, call));
}

Session Client::CreateSession(std::string_view model, const SessionOptions& options,
                              const CallOptions& call) const {
  v1::CreateSessionRequest request = ToProto(options);
  request.set_model(ResolveModel(model));
  return {transport_, FromProto(transport_->Call(request, call).session()), ""};
}

Session Client::OpenSession(std::string_view id_or_name, std::string_view expected_model,
                            const CallOptions& call) const {
  const auto request = AboutSession<v1::GetSessionRequest>(id_or_name);
  return {transport_, FromProto(transport_->Call(request, call).session()),
          ResolveModel(expected_model)};
}

std::vector<SessionInfo> Client::ListSessions(const ListSessionsOptions& options,
                                              const CallOptions& call) const {
  v1::ListSessionsRequest request;
  request.set_all_apps(options.all_apps);
  return FromProto(transport_->Call(request, call).sessions());
}

std::vector<ModelInfo> Client::ListModels(const CallOptions& call) const {
  return FromProto(transport_->Call(v1::ListModelsRequest(), call).models());
}

ModelInfo Client::GetModel(std::string_view model, const CallOptions& call) const {
  return FromProto(transport_->Call(AboutModel<v1::GetModelRequest>(model), call).model());
}

ModelInfo Client::PullModel(std::string_view model, const CallOptions& call) const {
  const auto stream = transport_->Open(AboutModel<v1::PullModelRequest>(model), call);
  std::optional<ModelInfo> pulled;
  for (v1::PullModelResponse response; stream->Read(response);) {
    if (response.has_model()) pulled = FromProto(response.model());
    if (response.has_progress() && call.on_progress) {
      call.on_progress(FromProto(response.progress()));
    }
  }
  if (!pulled) throw EndedWithoutResult();
  return *std::move(pulled);
}

SelfTestReport Client::SelfTest(std::string_view model, const CallOptions& call) const {
  const auto stream = transport_->Open(AboutModel<v1::SelfTestRequest>(model), call);
  std::optional<SelfTestReport> report;
  for (v1::SelfTestResponse response; stream->Read(response);) {
    if (response.has_report()) report = FromProto(response.report());
    if (response.has_progress() && call.on_progress) {
      call.on_progress(FromProto(response.progress()));
    }
  }
  if (!report) throw EndedWithoutResult();
  return *std::move(report);
}

DaemonStatus Client::GetStatus(const CallOptions& call) const {
  return FromProto(transport_->Call(v1::GetStatusRequest(), call));
}

}  // namespace anelm
