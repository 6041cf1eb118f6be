#include "daemon/rpc/rights.h"

#include <unistd.h>

#include <algorithm>

#include "absl/strings/ascii.h"
#include "daemon/rpc/status_text.h"

namespace anelmd {

bool IsAdmin(uint32_t uid) { return uid == 0 || uid == geteuid(); }

Caller ProgramOf(const Peer& peer) {
  std::string name = SendableText(peer.executable.filename().native());
  std::ranges::replace_if(name, absl::ascii_iscntrl, '?');
  if (name.empty()) name = "unknown";
  return {peer.uid, name, name, IsAdmin(peer.uid)};
}

absl::Status CheckAdmin(uint32_t uid) {
  if (IsAdmin(uid)) return absl::OkStatus();
  return Error(Reason::kPermissionDenied,
               "this call is for root and the daemon's own user, {}, and you are user {}; run it "
               "as one of those",
               geteuid(), uid);
}

}  // namespace anelmd
