#pragma once

#include <chrono>
#include <condition_variable>
#include <cstddef>
#include <deque>
#include <exception>
#include <mutex>
#include <string>
#include <thread>
#include <variant>
#include <vector>

#include "anelm/client.h"
#include "tools/gateway/openai/requests.h"

namespace anelm_gateway {

// The choices of one request, each read on a thread of its own, so that the one thread which uses
// this can watch its caller meanwhile. Destroying it cancels what is left.
class Generation {
 public:
  struct Event {
    size_t choice = 0;
    std::variant<anelm::Delta, anelm::GenerateResult> news;  // the result is a choice's last
  };

  // `client` and `request` must outlive it.
  Generation(const anelm::Client& client, const CompletionRequest& request);
  Generation(const Generation&) = delete;
  Generation& operator=(const Generation&) = delete;
  ~Generation();

  // Both wait for at most `patience`, and throw the first failure of any choice.
  //
  // Whether the daemon has accepted every prompt and begun to answer it.
  bool AwaitStart(std::chrono::milliseconds patience);
  // The events so far, which come before a failure. While they are not taken, the replies pause.
  std::deque<Event> Take(std::chrono::milliseconds patience);

 private:
  void Run(size_t choice);
  void Post(Event event);
  void Stop();

  const anelm::Client& client_;
  const CompletionRequest& request_;
  const anelm::CancelToken cancel_;

  std::mutex mutex_;
  std::condition_variable changed_;
  std::deque<Event> events_;
  std::vector<bool> begun_;  // for each prompt
  std::exception_ptr failure_;
  bool stopping_ = false;

  std::vector<std::thread> threads_;
};

}  // namespace anelm_gateway
