#pragma once

namespace anelmd {

// Has this thread give way to the daemon's others, for the rest of its life. On Linux the threads
// and processes that it then starts do so too.
void LowerThisThreadsPriority();

}  // namespace anelmd
