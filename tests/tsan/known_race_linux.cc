// Usage: known_race write|copy|fill|delete
//
// One thread changes a text that another reads, each under a mutex of its own. ThreadSanitizer must
// report it.

#include <algorithm>
#include <atomic>
#include <string_view>
#include <thread>
#include <vector>

#include "absl/synchronization/mutex.h"

int main(int argc, char** argv) {
  const std::string_view change = argv[argc - 1];
  std::vector<char> text(change.size());
  absl::Mutex mutexes[2];
  std::atomic<int> seen = -1;  // relaxed, so it orders nothing
  std::thread reader([&, first = text.data()] {
    const absl::MutexLock lock(&mutexes[0]);
    seen.store(*first, std::memory_order_relaxed);
  });
  while (seen.load(std::memory_order_relaxed) < 0) std::this_thread::yield();
  {
    const absl::MutexLock lock(&mutexes[1]);
    if (change == "write") text[0] = 'w';
    if (change == "copy") change.copy(text.data(), change.size());
    if (change == "fill") std::fill(text.begin(), text.end(), 'f');
    if (change == "delete") text = std::vector<char>();
  }
  reader.join();
  return text.empty() ? 0 : text[0];
}
