#include "tests/sim/e5rt/handles.h"

#include <unistd.h>

#include <deque>
#include <map>
#include <mutex>

#include "tests/sim/control/environment.h"

namespace sim {
namespace {

struct Entry {
  std::string kind;
  std::shared_ptr<Object> object;  // Null once released.
};

struct Registry {
  std::mutex mutex;
  const pid_t owner = getpid();
  // A handle is the address of an entry. Entries stay, so that no handle is ever valid twice.
  std::deque<Entry> entries;
  std::map<const void*, Entry*> by_handle;
};

// Never destroyed, since other threads may still be in a call at exit.
Registry& TheRegistry() {
  static auto* registry = new Registry;
  return *registry;
}

struct LeakReporter {
  ~LeakReporter() {
    Registry& registry = TheRegistry();
    if (registry.owner != getpid()) return;
    const std::lock_guard lock(registry.mutex);
    std::map<std::string, int64_t> counts;
    for (const Entry& entry : registry.entries) {
      if (entry.object) ++counts[entry.kind];
    }
    for (const auto& [kind, count] : counts) {
      LogLine("leak").Add("rule", 2).Add("handle", kind).Add("count", count).Write();
    }
  }
};

thread_local std::string last_error;

Entry& FindEntry(void* handle, const std::string& kind) {
  const auto found = TheRegistry().by_handle.find(handle);
  Require(found != TheRegistry().by_handle.end(), kInvalidArgument, 2,
          "the " + kind + " is null or not a handle");
  Entry& entry = *found->second;
  Require(entry.kind == kind, kInvalidArgument, 2,
          "the " + kind + " is a handle of another type: " + entry.kind);
  Require(entry.object != nullptr, kInvalidArgument, 2, "the " + kind + " was released");
  return entry;
}

}  // namespace

void Require(bool holds, Status status, int rule, const std::string& message) {
  if (!holds) throw Failure(status, rule, message);
}

int32_t Call(const char* function, const std::function<void()>& body) {
  static const LeakReporter leak_reporter;
  last_error.clear();
  try {
    Require(TheRegistry().owner == getpid(), kInvalidOperation, 7, "called in a forked child");
    const std::lock_guard lock(TheRegistry().mutex);
    body();
    return kOk;
  } catch (const Failure& failure) {
    last_error = failure.what();
    if (failure.rule != kNoRule) LogViolation(failure.rule, function + (": " + last_error));
    return failure.status;
  } catch (const std::bad_alloc&) {
    last_error = "out of memory";
    return kAllocationFailed;
  }
}

void Unlocked(const std::function<void()>& work) {
  struct Pause {
    Pause() { TheRegistry().mutex.unlock(); }
    ~Pause() { TheRegistry().mutex.lock(); }
  } const pause;
  work();
}

const std::string& LastError() { return last_error; }

void Publish(void** out, const char* kind, std::shared_ptr<Object> object) {
  Registry& registry = TheRegistry();
  Require(!registry.by_handle.contains(static_cast<const void*>(NotNull(out))), kInvalidArgument, 2,
          "a handle was given in the place of the result");
  Entry& entry = registry.entries.emplace_back(Entry{kind, std::move(object)});
  registry.by_handle[&entry] = &entry;
  *out = &entry;
}

std::shared_ptr<Object> Find(void* handle, const char* kind) {
  return FindEntry(handle, kind).object;
}

void Release(void** address, const char* kind) {
  Require(!TheRegistry().by_handle.contains(static_cast<const void*>(NotNull(address))),
          kInvalidArgument, 2, "release takes the address of the handle, not the handle");
  Entry& entry = FindEntry(*address, kind);
  entry.object->OnRelease();
  entry.object->released = true;
  entry.object.reset();
}

}  // namespace sim
