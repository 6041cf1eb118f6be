#include "tools/anelmctl/commands.h"
#include "tools/anelmctl/service/service.h"

namespace anelmctl::service {
namespace {

// Refuses what would fail, before a daemon that works is stopped.
JobState PrepareToStart(const Service& service) {
  service.RequireInstalled();
  service.RequireKnownFormat();
  JobState state = service.manager().State();
  const Job job = service.manager().Read();
  service.RequireProgram(job);
  static_cast<void>(service.SettingsOf(job));
  RequireFreeSocket(state, job.socket);
  service.PrepareFolders();
  return state;
}

}  // namespace

int Start(const Arguments& arguments, const anelm::Client& /*client*/, Console& console) {
  const Machine machine;
  const auto service = Service::Open(machine, arguments, Service::Access::kChange);
  PrepareToStart(*service);
  service->manager().Start();
  service->AwaitDaemon();
  PrintStatus(*service, console);
  return 0;
}

int Stop(const Arguments& arguments, const anelm::Client& /*client*/, Console& console) {
  const Machine machine;
  const auto service = Service::Open(machine, arguments, Service::Access::kChange);
  const JobState state = service->manager().State();
  // Someone who says "stop" must not be left with a daemon, and no word of it.
  RequireFreeSocket(state, service->Socket());
  if (!state.listening && state.pid == 0) service->RequireInstalled();
  AnnounceStop(state, console);
  service->manager().Stop();
  PrintStatus(*service, console);
  return 0;
}

int Restart(const Arguments& arguments, const anelm::Client& /*client*/, Console& console) {
  const Machine machine;
  const auto service = Service::Open(machine, arguments, Service::Access::kChange);
  AnnounceStop(PrepareToStart(*service), console);
  service->manager().Restart();
  service->AwaitDaemon();
  PrintStatus(*service, console);
  return 0;
}

}  // namespace anelmctl::service
