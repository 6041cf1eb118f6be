#pragma once

#include <gmock/gmock.h>

#include <cstdlib>
#include <future>
#include <thread>

#include "anelm/anelm.h"
#include "tests/client/fake_daemon.h"
#include "tests/support/files.h"

namespace anelm::test {

inline Error ErrorOf(const std::function<void()>& call) {
  try {
    call();
  } catch (const Error& error) {
    return error;
  }
  throw std::logic_error("the call succeeded");
}

// Sets or unsets a variable for the length of a scope.
class ScopedVariable {
 public:
  ScopedVariable(const char* name, const char* value) : name_(name) {
    if (const char* old = std::getenv(name)) old_ = old;
    Set(value);
  }
  ~ScopedVariable() { Set(old_ ? old_->c_str() : nullptr); }

 private:
  void Set(const char* value) { value != nullptr ? setenv(name_, value, 1) : unsetenv(name_); }

  const char* name_;
  std::optional<std::string> old_;
};

class SdkTest : public ::testing::Test {
 protected:
  // The daemon streams these events, then fails with `reason` if there is one.
  void Stream(const std::vector<std::string>& events, const std::string& reason = "") {
    daemon_->OnGenerate([=](auto& context, auto& writer) {
      for (const std::string& event : events) writer.Write(Parse<v1::GenerateResponse>(event));
      if (reason.empty()) return grpc::Status::OK;
      context.AddTrailingMetadata("anelm-reason", reason);
      return grpc::Status(grpc::StatusCode::OUT_OF_RANGE, "cause; remedy é");
    });
  }

  // The daemon streams until its caller hangs up, and then sets `hung_up_`.
  void StreamForever(const std::string& event = R"(delta { text: "a" })") {
    daemon_->OnGenerate([this, event](auto& /*context*/, auto& writer) {
      while (writer.Write(Parse<v1::GenerateResponse>(event))) std::this_thread::yield();
      hung_up_.set_value();
      return grpc::Status::CANCELLED;
    });
  }

  bool DaemonSawHangUp() {
    return hung_up_.get_future().wait_for(std::chrono::seconds(30)) == std::future_status::ready;
  }

  template <typename Request>
  void ExpectSent(const std::string& text) {
    std::string sent;
    std::string expected;
    google::protobuf::TextFormat::PrintToString(daemon_->Last<Request>(), &sent);
    google::protobuf::TextFormat::PrintToString(Parse<Request>(text), &expected);
    EXPECT_EQ(sent, expected);
  }

  static Error StatusErrorAt(const std::string& socket) {
    return ErrorOf([&] { (void)Client({.socket = socket, .reconnect_timeout = {}}).GetStatus(); });
  }

  anelmd::test::TempDir folder_;
  std::string socket_ = folder_.path() / "d.sock";
  std::string other_ = folder_.path() / "other.sock";
  std::promise<void> hung_up_;
  std::optional<FakeDaemon> daemon_{socket_};
  // It repeats no call, and so gives its turns no ids.
  Client client_{{.socket = socket_, .reconnect_timeout = {}}};
};

}  // namespace anelm::test
