#pragma once

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "daemon/hub/hub.h"
#include "daemon/hub/pin.h"
#include "daemon/model/description.h"
#include "daemon/text/chat_format.h"
#include "daemon/text/tokenizer.h"

namespace anelmd {

// What a listing shows of a model.
struct ModelSummary {
  ModelLocation location;
  // Equal for the same files under any name and across restarts, and different once a folder's
  // files have changed. It says nothing of the backend or the weights' format.
  std::string identity;
  ModelSpec spec;               // its context is no more than the alias allows
  GenerationDefaults defaults;  // its end tokens include the tokenizer's, in a Model
  bool has_chat_template = false;
  bool is_gguf = false;
  int own_context = 0;   // as its files have it
  ModelOptions options;  // of the alias that named it, after Adjusted()
  Capabilities capabilities;
  std::optional<EmbeddingSpec> embedding;
  std::optional<BundleMeta> bundle;

  // Only the CPU gives hidden states, so it serves an embedding model whatever was asked.
  [[nodiscard]] ModelOptions Adjusted(ModelOptions asked) const {
    if (embedding) asked.backend = BackendChoice::kCpu;
    return asked;
  }
};

// All that is needed to read and write a model's text, with no weights. Immutable.
struct Model : ModelSummary {
  std::shared_ptr<const Tokenizer> tokenizer;
  ChatFormat chat_format;
  // Text from which Catalog::OpenPinned() finds these very files with the same settings, in this
  // release or any later one.
  std::string pin;
  Pin origin;  // what that text says

  [[nodiscard]] const std::string& name() const { return location.name; }
};

}  // namespace anelmd
