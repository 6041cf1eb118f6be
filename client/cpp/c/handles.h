#pragma once

#include <exception>
#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "anelm/client.h"
#include "anelm/tools.h"
#include "client/cpp/c/boundary.h"

// The opaque types that several files share.

struct anelm_client {
  anelm::Client value;
};

struct anelm_options {
  anelm::ClientOptions client;
  anelm::CallOptions call;
  anelm::ToolLoopOptions loop;  // with the options for a reply
  anelm::SessionOptions session;
  anelm::EmbedOptions embed;
  std::vector<anelm::Function> tools;
  std::string variables_json;
  bool wait = false;
  std::exception_ptr failure;
};

struct anelm_input {
  std::vector<anelm::Message> messages;
  std::optional<anelm::Input> other;  // in their place
  std::exception_ptr failure;
};

struct anelm_delta {
  anelm::Delta value;
};

struct anelm_result {
  anelm::GenerateResult value;
};

struct anelm_reply {
  std::vector<anelm::Message> messages;  // all that it has added to the chat, itself last
  anelm_delta delta;
  std::optional<anelm_result> result;
  mutable std::optional<anelm::Reply> value;  // always set; any thread may cancel it
};

namespace anelm::c {

inline const Client& ClientOf(const anelm_client* client) {
  return Required(client, "the client").value;
}

// The defaults for null.
const anelm_options& OptionsOf(const anelm_options* options);

// What a one-shot chat or a new session is given beside its messages.
TemplateOptions TemplateOptionsOf(const anelm_options& options);

Input InputOf(const anelm_input* input);

// `input`, with the options' tools and variables if it is a chat.
Input OneShotInput(const Input& input, const TemplateOptions& options);

// Whether a reply with these options runs the tool loop.
bool RunsTools(const anelm_options& options);

// Gives the caller the reply that `start` makes.
anelm_reply* NewReply(const anelm_options& options,
                      const std::function<Reply(const ToolLoopOptions&)>& start);

}  // namespace anelm::c
