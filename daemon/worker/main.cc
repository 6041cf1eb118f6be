#include <fmt/core.h>

#include <cstdio>
#include <cstdlib>

#include "daemon/base/version.h"
#include "daemon/worker/bundle_protocol.h"
#include "daemon/worker/bundle_server.h"
#include "daemon/worker/protocol.h"
#include "daemon/worker/server.h"

int main(int argc, char** argv) {
  if (argc == 3 && argv[1] == anelmd::worker::kBundleProtocol) anelmd::worker::ServeBundle(argv[2]);
  if (argc != 5 || argv[1] != anelmd::worker::kProtocol) {
    fmt::print(stderr,
               "anelm-worker {} runs Neural Engine programs for the anelmd of the same release, "
               "which starts it when needed; after an upgrade, restart anelmd\n",
               anelmd::Version());
    return 2;
  }
  anelmd::worker::Serve(argv[2], std::strtoull(argv[3], nullptr, 10),
                        static_cast<int>(std::strtol(argv[4], nullptr, 10)));
  return 0;
}
