#include "tools/bench/workload.h"

#include <random>

namespace anelm_bench {

std::vector<int32_t> RandomTokens(int count) {
  std::mt19937 random(std::random_device{}());
  std::vector<int32_t> ids(count);
  // Control tokens tend to come first.
  for (int32_t& id : ids) id = std::uniform_int_distribution(100, 255)(random);
  return ids;
}

std::string RandomWords(int count) {
  constexpr std::array kWords = {" the", " and", " for", " was", " not", " but", " you", " all",
                                 " can", " had", " one", " our", " out", " day", " new", " way"};
  std::string text;
  for (const int32_t draw : RandomTokens(count)) text += kWords[draw % kWords.size()];
  return text;
}

}  // namespace anelm_bench
