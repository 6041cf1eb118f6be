#include "daemon/backend/ane/ladder.h"

#include <algorithm>
#include <numeric>

namespace anelmd::ane {
namespace {

// Sequences that share a position share all earlier ones, so bisection finds where they part.
int SharedPositions(const Need& a, const Need& b) {
  const auto both = a.ids.first(std::min(a.ids.size(), b.ids.size()));
  const auto end = std::partition_point(both.begin(), both.end(), [&](const PositionId& id) {
    return id == b.ids[&id - both.data()];
  });
  return static_cast<int>(end - both.begin());
}

class Planner {
 public:
  Planner(std::span<const Rung> rungs, std::span<const Need> needs, double refill_seconds)
      : rungs_(rungs), needs_(needs), refill_seconds_(refill_seconds) {}

  // Tries each rung for all the needs that it can hold, and plans the rest likewise.
  [[nodiscard]] std::optional<StepPlan> Plan(const std::vector<int>& needs) const {
    if (needs.empty()) return StepPlan();
    std::optional<StepPlan> best;
    for (const Rung& rung : rungs_) {
      std::vector<int> held;
      std::vector<int> longer;
      for (const int need : needs) {
        (std::ssize(needs_[need].ids) <= rung.shape.slots ? held : longer).push_back(need);
      }
      if (held.empty()) continue;
      std::optional<StepPlan> plan = Plan(longer);
      if (!plan) return std::nullopt;
      Pack(rung.shape, held, *plan);
      if (!best || plan->seconds < best->seconds) best = std::move(plan);
    }
    return best;
  }

 private:
  // The slots that `need` takes in an arena that holds `others`.
  [[nodiscard]] int SlotsBeside(std::span<const int> others, int need) const {
    int shared = 0;
    for (const int other : others) {
      shared = std::max(shared, SharedPositions(needs_[need], needs_[other]));
    }
    return static_cast<int>(needs_[need].ids.size()) - shared;
  }

  void Pack(Shape shape, std::vector<int> waiting, StepPlan& plan) const {
    int positions = 0;
    for (size_t i = 0; i < waiting.size(); ++i) {
      positions += SlotsBeside(std::span(waiting).first(i), waiting[i]);
    }
    if (positions > shape.slots) plan.seconds += positions * refill_seconds_;

    std::vector<int> done(needs_.size());
    while (!waiting.empty()) {
      Pass pass;
      std::vector<int> seated;
      Shape used;
      for (const int need : waiting) {
        const int rows = std::min(needs_[need].rows - done[need], shape.rows - used.rows);
        const int slots = SlotsBeside(seated, need);
        if (rows == 0 || used.slots + slots > shape.slots) continue;
        pass.parts.push_back({need, rows});
        seated.push_back(need);
        done[need] += rows;
        used = {used.rows + rows, used.slots + slots};
      }
      const Rung& rung = CheapestFor({used.rows, shape.slots});
      pass.shape = rung.shape;
      plan.seconds += rung.seconds;
      plan.passes.push_back(std::move(pass));
      std::erase_if(waiting, [&](int need) { return done[need] == needs_[need].rows; });
    }
  }

  // Among shapes over the same arena, since a move to another would mean a refill.
  [[nodiscard]] const Rung& CheapestFor(Shape wanted) const {
    const Rung* best = nullptr;
    for (const Rung& rung : rungs_) {
      if (rung.shape.slots != wanted.slots || rung.shape.rows < wanted.rows) continue;
      if (best == nullptr || rung.seconds < best->seconds) best = &rung;
    }
    ANELM_CHECK(best != nullptr);
    return *best;
  }

  std::span<const Rung> rungs_;
  std::span<const Need> needs_;
  double refill_seconds_;
};

}  // namespace

std::optional<StepPlan> PlanPasses(std::span<const Rung> rungs, std::span<const Need> needs,
                                   double refill_seconds) {
  std::vector<int> all(needs.size());
  std::iota(all.begin(), all.end(), 0);
  return Planner(rungs, needs, refill_seconds).Plan(all);
}

}  // namespace anelmd::ane
