#include "daemon/engine/step_plan.h"

#include <algorithm>
#include <limits>
#include <numeric>
#include <tuple>

namespace anelmd {
namespace {

constexpr double kUnlimited = std::numeric_limits<double>::infinity();

bool IsReply(const Claim& claim) { return claim.rows == 1; }

// A step as it fills, within its backend's limits.
class Plan {
 public:
  Plan(std::span<const Claim> claims, int leader)
      : claims_(claims),
        leader_(leader),
        backend_(*claims[leader].backend),
        rows_(backend_.rows_per_step),
        logit_rows_(backend_.logit_rows_per_step),
        sequences_(backend_.sequences_per_step) {}

  // Gives a claim the rows that `work` pays for, or else `at_least`. Returns their work.
  double Serve(int index, double work, int at_least = 0) {
    const Claim& claim = claims_[index];
    if (index == leader_) {
      held_back_ = 0;
      at_least = 1;
    }
    if (claim.backend != &backend_ || sequences_ <= held_back_) return 0;
    const int plain_rows = claim.rows - claim.logit_rows;
    const int rows =
        std::min({claim.rows, std::max(at_least, RowsWithin(backend_, claim.position, work)),
                  rows_ - held_back_, plain_rows + logit_rows_ - held_back_});
    if (rows <= 0) return 0;
    grants_.push_back({index, rows, std::max(0, rows - plain_rows)});
    rows_ -= rows;
    logit_rows_ -= grants_.back().logit_rows;
    --sequences_;
    return WorkOf(backend_, claim.position, rows);
  }

  [[nodiscard]] bool LastIsWhole() const {
    return !grants_.empty() && grants_.back().rows == claims_[grants_.back().claim].rows;
  }

  std::vector<Grant> Take() { return std::move(grants_); }

 private:
  std::span<const Claim> claims_;
  int leader_;
  const BackendInfo& backend_;
  int rows_, logit_rows_, sequences_;  // that are left
  int held_back_ = 1;                  // of each, until the leader is served
  std::vector<Grant> grants_;
};

std::vector<int> InFairOrder(std::span<const Claim> claims) {
  std::vector<int> queue(claims.size());
  std::iota(queue.begin(), queue.end(), 0);
  std::ranges::sort(queue, [&](int a, int b) {
    return std::tie(claims[a].priority, claims[a].standing, claims[a].ticket, a) <
           std::tie(claims[b].priority, claims[b].standing, claims[b].ticket, b);
  });
  return queue;
}

}  // namespace

std::vector<Grant> PlanStep(std::span<const Claim> claims, Priority turn, bool brief) {
  const std::vector<int> queue = InFairOrder(claims);
  const int leader = *std::ranges::find(queue, turn, [&](int i) { return claims[i].priority; });
  const Claim& first = claims[leader];
  const Allowance& allowance = first.allowance;

  bool contended = false;
  bool prompts = false;
  brief = brief || turn == Priority::kBackground;
  for (const Claim& claim : claims) {
    if (claim.priority <= turn && claim.standing != first.standing) contended = true;
    if (claim.priority == turn && !IsReply(claim) && claim.backend == first.backend) prompts = true;
    if (claim.priority < turn || (IsReply(claim) && claim.priority != Priority::kBackground)) {
      brief = true;
    }
  }

  // An app that has the device to itself is best served by the largest batch.
  const bool timed = first.backend->doubling_depth > 0;
  const double for_replies =
      contended ? allowance.replies / (prompts && timed ? 2 : 1) : kUnlimited;
  Plan plan(claims, leader);
  double spent = 0;
  double on_riders = 0;
  bool rider_served = false;
  for (const int i : queue) {
    const Claim& claim = claims[i];
    if (!IsReply(claim)) continue;
    if (claim.priority < turn) {
      on_riders += plan.Serve(i, kUnlimited);
    } else if (claim.priority == turn) {
      spent += plan.Serve(i, for_replies - spent, spent == 0 ? 1 : 0);
    } else {
      const double work = plan.Serve(i, allowance.riders - on_riders, rider_served ? 0 : 1);
      rider_served = rider_served || work > 0;
      on_riders += work;
    }
  }

  const double beside = allowance.prompts_beside_replies;
  const double taken = timed ? std::min(spent + on_riders, beside / 2) : 0;
  double left = (brief ? beside : allowance.prompts_alone) - taken;
  double on_prompts = 0;
  for (const int i : queue) {
    if (IsReply(claims[i]) || claims[i].priority != turn) continue;
    const double work = plan.Serve(i, left - on_prompts, on_prompts == 0 ? 1 : 0);
    on_prompts += work;
    // Its first token waits for the whole step.
    if (work > 0 && plan.LastIsWhole() && timed && !claims[i].in_batch)
      left = std::min(left, std::max(on_prompts, beside));
    if (work > 0 && !plan.LastIsWhole()) break;
  }
  return plan.Take();
}

}  // namespace anelmd
