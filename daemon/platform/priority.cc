#include "daemon/platform/priority.h"

#include <pthread.h>
#include <unistd.h>

namespace anelmd {

void LowerThisThreadsPriority() {
#ifdef __APPLE__
  pthread_set_qos_class_self_np(QOS_CLASS_UTILITY, 0);
#else
  // On Linux each thread has its own niceness. Ten steps leave it a tenth of a contested core.
  [[maybe_unused]] const int niceness = nice(10);
#endif
}

}  // namespace anelmd
