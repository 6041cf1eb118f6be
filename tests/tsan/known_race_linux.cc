// Two threads change one number, each under a mutex of its own. ThreadSanitizer must report it.

#include <thread>

#include "absl/synchronization/mutex.h"

int main() {
  int number = 0;
  absl::Mutex mutexes[2];
  const auto count = [&](absl::Mutex* mutex) {
    const absl::MutexLock lock(mutex);
    ++number;
  };
  std::thread other(count, &mutexes[0]);
  count(&mutexes[1]);
  other.join();
  return number == 2 ? 0 : 1;
}
