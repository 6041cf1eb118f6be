#include "daemon/platform/thread.h"

#include <memory>
#include <string>

#include "daemon/base/units.h"
#include "daemon/platform/host.h"

namespace anelmd {
namespace {

constexpr size_t kStackBytes = 8 * kMiB;

struct Launch {
  std::string name;
  std::function<void()> body;
};

void* Run(void* argument) {
  const std::unique_ptr<Launch> launch(static_cast<Launch*>(argument));
  NameThisThread(launch->name.c_str());
  launch->body();
  return nullptr;
}

}  // namespace

absl::StatusOr<Thread> Thread::Start(const char* name, std::function<void()> body) {
  auto* launch = new Launch{name, std::move(body)};
  pthread_attr_t attributes;
  pthread_attr_init(&attributes);
  pthread_attr_setstacksize(&attributes, kStackBytes);
#ifdef __APPLE__
  pthread_attr_set_qos_class_np(&attributes, QOS_CLASS_USER_INITIATED, 0);
#endif
  pthread_t handle = {};
  const int error = pthread_create(&handle, &attributes, Run, launch);
  pthread_attr_destroy(&attributes);
  if (error != 0) {
    delete launch;
    return Error(Reason::kOutOfMemory,
                 "cannot start the thread '{}': {}; close other programs or raise the limit on "
                 "threads",
                 name, ErrnoText(error));
  }
  return Thread(handle);
}

void Thread::Join() {
  if (!handle_) return;
  const int error = pthread_join(*handle_, nullptr);
  ANELM_CHECK(error == 0);
  handle_.reset();
}

}  // namespace anelmd
