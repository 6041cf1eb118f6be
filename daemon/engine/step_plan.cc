#include "daemon/engine/step_plan.h"

#include <algorithm>
#include <utility>

namespace anelmd {

std::vector<Grant> PlanStep(std::span<const Claim> claims) {
  const bool idle = std::ranges::all_of(claims, &Claim::background);
  std::vector<int> queue;
  for (int i = 0; i < std::ssize(claims); ++i) {
    if (claims[i].background == idle) queue.push_back(i);
  }
  if (queue.empty()) return {};
  const auto seniority = [&](int i) { return std::pair(claims[i].last_step, i); };
  std::ranges::sort(queue, {}, seniority);

  const auto decoding = [&](int i) { return claims[i].rows == 1; };
  const BackendInfo& backend = *claims[queue.front()].backend;
  // Background chunks are small too, so that a request that arrives meanwhile waits little.
  int prompt_rows = idle || std::ranges::any_of(queue, decoding) ? backend.shared_prefill_rows
                                                                 : backend.rows_per_step;
  std::erase_if(queue, [&](int i) { return claims[i].backend != &backend; });
  // The longest waiter keeps its place, so that a full batch of replies cannot starve a prompt.
  std::ranges::sort(queue.begin() + 1, queue.end(), {},
                    [&](int i) { return std::pair(!decoding(i), seniority(i)); });
  const auto replies = static_cast<int>(std::ranges::count_if(queue, decoding));
  prompt_rows = std::clamp(backend.rows_per_step - replies, 1, prompt_rows);

  int rows_left = backend.rows_per_step;
  int logit_rows_left = backend.logit_rows_per_step;
  std::vector<Grant> grants;
  for (const int i : queue) {
    const int plain_rows = claims[i].rows - claims[i].logit_rows;
    const int rows = std::min(
        {claims[i].rows, rows_left, decoding(i) ? 1 : prompt_rows, plain_rows + logit_rows_left});
    if (rows == 0) continue;
    grants.push_back({i, rows, std::max(0, rows - plain_rows)});
    rows_left -= rows;
    logit_rows_left -= grants.back().logit_rows;
    if (!decoding(i)) prompt_rows -= rows;
    if (std::ssize(grants) == backend.sequences_per_step) break;
  }
  return grants;
}

}  // namespace anelmd
