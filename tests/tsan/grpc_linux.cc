// Written for gRPC 1.51, some of whose private functions it names.

#include <grpc/grpc.h>
#include <grpcpp/server.h>
#include <grpcpp/support/server_callback.h>

#include <utility>

#include "absl/status/status.h"
#include "tests/tsan/annotations.h"

using annotations::Acquire;
using annotations::Original;
using annotations::Release;

// Whoever starts an operation comes before whoever hears of its end.
grpc_call_error grpc_call_start_batch(grpc_call* call, const grpc_op* ops, size_t nops, void* tag,
                                      void* reserved) {
  static auto* original = Original<decltype(grpc_call_start_batch)>();
  Release(tag);
  return original(call, ops, nops, tag, reserved);
}

struct grpc_cq_completion;

// The one way into a completion queue.
void grpc_cq_end_op(grpc_completion_queue* queue, void* tag, absl::Status status,
                    void (*done)(void*, grpc_cq_completion*), void* done_arg,
                    grpc_cq_completion* storage, bool internal) {
  static auto* original = Original<decltype(grpc_cq_end_op)>();
  Acquire(tag);
  Release(tag);
  original(queue, tag, std::move(status), done, done_arg, storage, internal);
}

grpc_event grpc_completion_queue_next(grpc_completion_queue* cq, gpr_timespec deadline,
                                      void* reserved) {
  static auto* original = Original<decltype(grpc_completion_queue_next)>();
  const grpc_event event = original(cq, deadline, reserved);
  if (event.type == GRPC_OP_COMPLETE) Acquire(event.tag);
  return event;
}

// A call ends after all its reactions, whose count may reach zero inside the library.
void grpc::internal::ServerCallbackCall::ScheduleOnDone(bool inline_ondone) {
  static auto* original = Original<void(ServerCallbackCall*, bool)>();
  Acquire(&callbacks_outstanding_);
  original(this, inline_ondone);
}

// The library counts the end of OnCancel() itself.
void grpc::internal::ServerCallbackCall::CallOnCancel(ServerReactor* reactor) {
  static auto* original = Original<void(ServerCallbackCall*, ServerReactor*)>();
  struct Relay final : ServerReactor {
    Relay(ServerReactor* reactor, const void* count) : reactor(reactor), count(count) {}
    bool InternalInlineable() override { return reactor->InternalInlineable(); }
    void OnDone() override {}
    void OnCancel() override {
      reactor->OnCancel();
      Release(count);
      delete this;
    }

    ServerReactor* reactor;
    const void* count;
  };
  original(this, new Relay(reactor, &callbacks_outstanding_));
}

// A server ends after all its calls.
void grpc::Server::UnrefWithPossibleNotify() {
  static auto* original = Original<void(Server*)>();
  Release(&shutdown_refs_outstanding_);
  original(this);
}

void grpc::Server::UnrefAndWaitLocked() {
  static auto* original = Original<void(Server*)>();
  original(this);
  Acquire(&shutdown_refs_outstanding_);
}
