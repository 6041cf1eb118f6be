#pragma once

#include <sys/types.h>

#include <cstdio>
#include <memory>
#include <string>
#include <vector>

namespace anelm_bench {

// A peer's process, which is killed with this object. It has a process group of its own, so the
// system also ends it if we die while it is paused.
class Child {
 public:
  // Without `read_output`, standard output joins standard error in a log.
  Child(const std::vector<std::string>& command, bool read_output);
  Child(const Child&) = delete;
  Child& operator=(const Child&) = delete;
  ~Child();

  void Pause() const;
  void Resume() const;

  // These throw, with the end of the log, if the process has ended.
  std::string ReadLine();
  void CheckAlive();

 private:
  using File = std::unique_ptr<FILE, int (*)(FILE*)>;

  [[noreturn]] void Fail() const;

  std::string program_;
  File log_;
  File output_{nullptr, std::fclose};
  std::string unread_;
  pid_t pid_ = 0;
};

}  // namespace anelm_bench
