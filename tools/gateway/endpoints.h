#pragma once

#include <chrono>
#include <functional>
#include <memory>
#include <string>
#include <string_view>

#include "tools/gateway/keyring.h"
#include "tools/gateway/openai/routes.h"

// What each route does, apart from how HTTP carries it.
namespace anelm_gateway {

// A request that has been admitted.
struct Call {
  std::shared_ptr<const App> app;
  std::function<bool()> hung_up;  // never blocks
  std::chrono::milliseconds heartbeat;
};

// Sends bytes that are never empty. False once the caller has gone.
using Send = std::function<bool(std::string_view)>;

struct Answer {
  std::string json = {};
  // If set, the answer is a stream of events, which this sends to its end. A failure is its last
  // event. Destroying the function cancels the work.
  std::function<void(const Send&)> stream = {};
};

// Blocks until there is an answer, or a stream has begun. Throws ApiError, also on a hang-up.
Answer Serve(const Route& route, std::string_view body, const Call& call);

}  // namespace anelm_gateway
