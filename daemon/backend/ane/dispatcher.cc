#include "daemon/backend/ane/dispatcher.h"

#include <algorithm>
#include <cmath>

#include "daemon/base/half.h"
#include "daemon/base/units.h"

namespace anelmd::ane {
namespace {

// A long refill goes in several dispatches, so that staging never grows to the size of an arena.
constexpr int64_t kRefillBytes = 16 * kMiB;
constexpr int64_t kMaxRefillPositions = 256;

// Calls visit(index, count) for each run of consecutive slots.
template <typename Visit>
void ForEachRun(std::span<const int32_t> slots, Visit visit) {
  for (int begin = 0, end = 0; begin < std::ssize(slots); begin = end) {
    while (end < std::ssize(slots) && slots[end] == slots[begin] + end - begin) ++end;
    visit(begin, end - begin);
  }
}

Copy Whole(BufferId buffer, int64_t elements, int64_t staged_at) {
  return {.buffer = buffer, .extent = {elements}, .in_staging = {staged_at}};
}

// No less than a chain's inputs other than the arena, and no less than the head's outputs.
int64_t PortElements(const std::vector<Program>& programs) {
  std::map<std::string_view, int64_t> inputs;
  int64_t elements = 0;
  for (const Program& program : programs) {
    for (const Port& port : program.inputs) {
      if (port.role != Role::kKeys && port.role != Role::kValues)
        inputs[port.name] = port.elements();
    }
    for (const Port& port : program.outputs) {
      if (port.role == Role::kLogits) elements += port.elements();
    }
  }
  for (const auto& [name, count] : inputs) elements += count;
  return elements;
}

}  // namespace

Dispatcher::Dispatcher(Device& device, const ModelSpec& spec, const Host& host, Form form)
    : device_(device),
      host_(host),
      form_(form),
      layout_(spec),
      hidden_size_(spec.hidden_size),
      refill_capacity_(static_cast<int>(
          std::clamp<int64_t>(kRefillBytes / (2 * StagedSize(1)), 1, kMaxRefillPositions))),
      io_(StagedSize(refill_capacity_)) {}

absl::StatusOr<std::unique_ptr<Dispatcher>> Dispatcher::Create(Device& device,
                                                               const ModelSpec& spec,
                                                               const Compiler& compiler, Form form,
                                                               std::span<const Shape> ladder) {
  std::unique_ptr<Dispatcher> dispatcher(new Dispatcher(device, spec, compiler.host(), form));
  int64_t io_size = PortElements(compiler.Head());
  for (const Shape shape : ladder) {
    ASSIGN_OR_RETURN(const std::vector<Program> programs, compiler.Decoder(form, shape));
    const int64_t results =
        dispatcher->StagedSize(shape.rows) + int64_t{shape.rows} * spec.hidden_size;
    io_size = std::max({io_size, PortElements(programs), results});
  }
  ASSIGN_OR_RETURN(dispatcher->staging_, device.NewStaging(dispatcher->io_ + io_size));
  return dispatcher;
}

Arena& Dispatcher::ArenaOf(const ProgramChain& chain) {
  DeviceArena& arena = arenas_[chain.shape().slots];
  // Ids are never reused, so another id means fresh buffers.
  if (arena.first_buffer != chain.arena().front()) {
    arena = {chain.arena().front(), Arena(chain.shape().slots)};
  }
  return arena.books;
}

absl::Status Dispatcher::Run(const Dispatch& dispatch) {
  const absl::Status status = device_.Run(dispatch, *staging_);
  return status.ok() ? status : RetryLater(status);
}

void Dispatcher::AddZeros(const ProgramChain& chain, std::span<const int32_t> slots,
                          Dispatch& dispatch) const {
  const int64_t width = layout_.head_dim();
  ForEachRun(slots, [&](int index, int count) {
    for (const BufferId buffer : chain.arena()) {
      dispatch.zeros.push_back({buffer,
                                {count * width, layout_.heads()},
                                {slots[index] * width, chain.shape().slots * width}});
    }
  });
}

// Pairs `slots` of the arena with the first rows of the keys and values staged at `offset`.
void Dispatcher::AddCopies(const ProgramChain& chain, std::span<const int32_t> slots,
                           int64_t offset, int capacity, std::vector<Copy>& copies) const {
  const int64_t width = layout_.head_dim();
  ForEachRun(slots, [&](int row, int count) {
    for (int buffer = 0; buffer < std::ssize(chain.arena()); ++buffer) {
      copies.push_back({chain.arena()[buffer],
                        {count * width, layout_.heads()},
                        {slots[row] * width, chain.shape().slots * width},
                        {offset + Staged(buffer, 0, capacity, row), capacity * width}});
    }
  });
}

void Dispatcher::StageRefills(const ProgramChain& chain, std::span<const Chunk> chunks,
                              std::span<const Arena::Refill> refills, Dispatch& dispatch) {
  uint16_t* staged = staging_->data().data();
  const int count = static_cast<int>(refills.size());
  for (int layer = 0; layer < layout_.layers(); ++layer) {
    for (int head = 0; head < layout_.heads(); ++head) {
      for (int row = 0; row < count; ++row) {
        const auto [slot, need, position] = refills[row];
        layout_.Read(chunks[need].sequence->pages[position / kPageTokens]->data(), layer, head,
                     position % kPageTokens, staged + Staged(2 * layer, head, count, row),
                     staged + Staged(2 * layer + 1, head, count, row));
      }
    }
  }
  std::vector<int32_t> slots;
  for (const Arena::Refill& refill : refills) slots.push_back(refill.slot);
  AddCopies(chain, slots, 0, count, dispatch.writes);
}

// Leaves the new keys and values at `io_`, and the hidden rows after them.
absl::Status Dispatcher::Execute(const ProgramChain& chain, std::span<const Chunk> chunks,
                                 const Arena::Seating& seating) {
  std::span<const Arena::Refill> refills = seating.refills;
  for (; std::ssize(refills) > refill_capacity_; refills = refills.subspan(refill_capacity_)) {
    Dispatch refill;
    StageRefills(chain, chunks, refills.first(refill_capacity_), refill);
    RETURN_IF_ERROR(Run(refill));
  }
  Dispatch dispatch{.programs = chain.programs()};
  AddZeros(chain, seating.zeros, dispatch);
  StageRefills(chain, chunks, refills, dispatch);

  std::vector<StepRow> rows;
  std::vector<int32_t> new_slots;
  for (size_t i = 0; i < chunks.size(); ++i) {
    int position = chunks[i].first;
    for (const TokenId token : chunks[i].tokens) {
      new_slots.push_back(seating.slots[i][position]);
      rows.push_back({token, position, std::span(seating.slots[i]).first(position + 1)});
      ++position;
    }
  }
  int64_t next = io_;
  for (const auto& [port, buffer] : chain.inputs()) {
    RETURN_IF_ERROR(host_.Fill(form_, chain.shape(), rows, port,
                               staging_->data().subspan(next, port.elements())));
    dispatch.writes.push_back(Whole(buffer, port.elements(), next));
    next += port.elements();
  }

  const int count = static_cast<int>(rows.size());
  const int64_t width = layout_.head_dim();
  if (form_ == Form::kConservative) AddCopies(chain, new_slots, io_, count, dispatch.reads);
  for (int buffer = 0; buffer < std::ssize(chain.new_rows()); ++buffer) {
    dispatch.reads.push_back({chain.new_rows()[buffer],
                              {count * width, layout_.heads()},
                              {0, chain.shape().rows * width},
                              {io_ + Staged(buffer, 0, count, 0), count * width}});
  }
  dispatch.reads.push_back(
      Whole(chain.hidden_out(), int64_t{count} * hidden_size_, io_ + StagedSize(count)));
  return Run(dispatch);
}

void Dispatcher::KeepRows(int capacity, int first_row, const Chunk& chunk) {
  const std::span<const uint16_t> results = staging_->data().subspan(io_);
  const int count = static_cast<int>(chunk.tokens.size());
  const int stateless = count - static_cast<int>(chunk.states.size()) / hidden_size_;
  std::vector<float> spare_state(hidden_size_);
  std::vector<uint16_t> spare_row(hidden_size_);
  for (int i = 0; i < count; ++i) {
    const int row = first_row + i;
    const int position = chunk.first + i;
    // Norms can turn an infinite row into keys and values that look sound, so this is checked even
    // where no logits are wanted.
    bool sound = host_.FinalState(
        results.subspan(StagedSize(capacity) + int64_t{row} * hidden_size_, hidden_size_),
        i < stateless ? std::span(spare_state)
                      : chunk.states.subspan((i - stateless) * hidden_size_, hidden_size_),
        spare_row);
    uint16_t* page = chunk.sequence->pages[position / kPageTokens]->data();
    for (int layer = 0; sound && layer < layout_.layers(); ++layer) {
      for (int head = 0; sound && head < layout_.heads(); ++head) {
        const auto key =
            results.subspan(Staged(2 * layer, head, capacity, row), layout_.head_dim());
        const auto value =
            results.subspan(Staged(2 * layer + 1, head, capacity, row), layout_.head_dim());
        sound = KvIsSound(key) && KvIsSound(value);
        if (sound)
          layout_.Write(page, layer, head, position % kPageTokens, key.data(), value.data());
      }
    }
    if (!sound) {
      chunk.sequence->overflowed_at = position;
      return;
    }
  }
}

absl::Status Dispatcher::RunLayers(const ProgramChain& chain, std::span<const Chunk> chunks) {
  std::vector<Need> needs;
  int rows = 0;
  for (const Chunk& chunk : chunks) {
    const int count = static_cast<int>(chunk.tokens.size());
    needs.push_back({std::span(chunk.sequence->ids).first(chunk.first + count), count});
    rows += count;
  }
  Arena& arena = ArenaOf(chain);
  if (absl::Status status = Execute(chain, chunks, arena.Seat(needs)); !status.ok()) {
    arena.Distrust();
    return status;
  }
  int first_row = 0;
  for (size_t i = 0; i < chunks.size(); ++i) {
    // In the lean form, new rows reach the arena as refills when they are next needed.
    if (form_ == Form::kConservative) arena.Written(needs[i].ids.last(needs[i].rows));
    KeepRows(rows, first_row, chunks[i]);
    if (const std::optional<int> position = chunks[i].sequence->overflowed_at) {
      arena.Forget(needs[i].ids.subspan(*position));
    }
    first_row += needs[i].rows;
  }
  return absl::OkStatus();
}

absl::Status Dispatcher::RunHead(const ProgramChain& head,
                                 std::span<const std::span<const float>> states,
                                 std::span<const std::span<float>> logits) {
  const auto& [input, input_buffer] = head.inputs().front();
  const std::span<uint16_t> io = staging_->data().subspan(io_);
  std::ranges::fill(io.first(input.elements()), 0);
  for (size_t row = 0; row < states.size(); ++row) {
    std::ranges::transform(states[row], io.begin() + row * hidden_size_, FloatToHalf);
  }
  Dispatch dispatch{.writes = {Whole(input_buffer, input.elements(), io_)},
                    .programs = head.programs()};
  const int64_t vocabulary = std::ssize(logits.front());
  for (const auto& [port, buffer] : head.logits()) {
    const int64_t width = port.dims.back();
    dispatch.reads.push_back(
        {buffer, {width, std::ssize(states)}, {0, width}, {io_ + port.first_token, vocabulary}});
  }
  RETURN_IF_ERROR(Run(dispatch));
  for (size_t row = 0; row < states.size(); ++row) {
    std::ranges::transform(io.subspan(row * vocabulary, vocabulary), logits[row].begin(),
                           [](uint16_t half) { return HalfToFloat(half); });
    if (std::ranges::all_of(logits[row], [](float logit) { return std::isfinite(logit); })) {
      RETURN_IF_ERROR(host_.RefineLogits(states[row], logits[row]));
    }
  }
  return absl::OkStatus();
}

void Dispatcher::Forget(std::span<const PositionId> ids) {
  for (auto& [slots, arena] : arenas_) arena.books.Forget(ids);
}

void Dispatcher::Scrub(const ProgramChain& chain) {
  Arena& arena = ArenaOf(chain);
  Dispatch dispatch;
  AddZeros(chain, arena.TakeStale(), dispatch);
  if (!dispatch.zeros.empty() && !Run(dispatch).ok()) arena.Distrust();
}

}  // namespace anelmd::ane
