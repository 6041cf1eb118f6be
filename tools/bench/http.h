#pragma once

#include <string>

namespace anelm_bench {

struct HttpResponse {
  long status = 0;  // 0 if no answer came; `body` then says why
  std::string body;
};

// Over a Unix socket: a GET, or with `json` a POST. Thread-safe.
HttpResponse Request(const std::string& socket, const std::string& path,
                     const std::string& json = {});

}  // namespace anelm_bench
