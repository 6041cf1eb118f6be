#pragma once

#include <stdexcept>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "anelm/error.h"

namespace anelm_gateway {

// Stands for what a message leaves out. Whoever sends such a message logs the whole.
inline constexpr std::string_view kSeeLog = "the gateway's log has the details";

// A failure as the caller gets it. Its message never holds a path of this machine's.
class ApiError : public std::runtime_error {
 public:
  ApiError(int status, std::string code, const std::string& message, std::string param = {})
      : std::runtime_error(message),
        status_(status),
        code_(std::move(code)),
        param_(std::move(param)) {}

  [[nodiscard]] int status() const { return status_; }  // HTTP's
  [[nodiscard]] const std::string& code() const { return code_; }
  [[nodiscard]] const std::string& param() const { return param_; }  // the field at fault, if any

  // {"error": {"message", "type", "param", "code"}}
  [[nodiscard]] std::string Body() const;

 private:
  int status_;
  std::string code_;
  std::string param_;
};

// The same for a path, an unknown name and a model that is not downloaded, so that it tells nothing
// of the disk.
ApiError ModelNotFound(std::string_view model);

// A model as the caller named it, and the paths by which the daemon may speak of it.
struct ModelMask {
  std::string name;
  std::vector<std::string> paths = {};

  // Puts the name in place of those paths, and cuts the message where any other path starts: one
  // may hold spaces, so its end cannot be told.
  [[nodiscard]] std::string Hide(std::string_view message) const;
};

// Only a message about the request itself is passed on, and then through the mask.
ApiError Translate(const anelm::Error& error, const ModelMask& model);

}  // namespace anelm_gateway
