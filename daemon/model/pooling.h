#pragma once

#include <cstdint>
#include <map>
#include <span>
#include <string>
#include <vector>

namespace anelmd {

// How the final hidden states of a text's tokens become one vector. Fingerprints hold the numbers.
enum class Pooling : uint8_t {
  kLastToken,
  kMean,
  kWeightedMean,  // position p, counted from 1, has the weight p
  kRootMean,      // their sum, over the square root of their number
  kMax,
};

// What makes a decoder an embedding model.
struct EmbeddingSpec {
  std::vector<Pooling> poolings;  // at least one; their vectors go side by side
  int dimensions = 0;             // how many of those values are kept
  bool normalize = false;
  std::map<std::string, std::string> prompts;  // by name
  std::string default_prompt;                  // empty, or one of those names
  bool pools_prompt = true;
  bool cuts_start = false;  // a text that is too long loses its start, and not its end
  // A text is read through the chat template as a user's message, with the prompt as the system's.
  bool as_chat = false;
  bool opens_reply = false;  // and the assistant's next message is opened
};

// Makes one text's vector. The result depends only on the states and their order.
class Pooler {
 public:
  // For a text of `tokens`, of which the first `skipped`, but not all, are left out.
  Pooler(const EmbeddingSpec& spec, int tokens, int skipped);

  // Add() wants the state of each position from this one on, in order.
  [[nodiscard]] int first_position() const { return first_; }
  void Add(std::span<const float> state);

  // The first `dimensions` values, normalised if the spec says so.
  [[nodiscard]] std::vector<float> Finish(int dimensions) const;

 private:
  [[nodiscard]] double DivisorOf(Pooling pooling) const;

  std::vector<Pooling> poolings_;
  bool normalize_;
  int first_;
  int count_ = 0;
  std::vector<double> values_;
};

}  // namespace anelmd
