#include "daemon/backend/paged_backend.h"

#include <algorithm>
#include <cstring>

#include "daemon/backend/step_check.h"
#include "daemon/base/out_of_memory.h"

namespace anelmd {
namespace {

// An export is this header, then fp16 [position][layer][head][key, value][head_dim].
struct ExportHeader {
  int32_t layers, heads, head_dim, variant, begin, count;
};

size_t ElementsPerPosition(const KvLayout& layout) {
  return size_t{2} * layout.layers() * layout.heads() * layout.head_dim();
}

// Calls visit(page, layer, head, slot, key, value) in the order of an export's body.
template <typename Visit>
void ForEachHead(const KvLayout& layout, const PagedSequence& sequence, int begin, int end,
                 uint16_t* body, Visit visit) {
  for (int position = begin; position < end; ++position) {
    uint16_t* page = sequence.pages[position / kPageTokens]->data();
    for (int layer = 0; layer < layout.layers(); ++layer) {
      for (int head = 0; head < layout.heads(); ++head, body += 2 * layout.head_dim()) {
        visit(page, layer, head, position % kPageTokens, body, body + layout.head_dim());
      }
    }
  }
}

}  // namespace

PagedBackend::PagedBackend(BackendInfo info, const KvLayout& layout, KvLedger& ledger,
                           KvEncoding encoding)
    : info_(std::move(info)), layout_(layout), encoding_(encoding), ledger_(ledger) {
  info_.context = layout_.TokensWithin(ledger_.budget(), info_.context);
  info_.fork_shares_memory = true;
}

PagedSequence& PagedBackend::Find(SequenceId sequence) {
  const auto found = sequences_.find(sequence);
  ANELM_CHECK(found != sequences_.end());
  return found->second;
}

void PagedBackend::DropPastLength(PagedSequence& sequence) {
  const size_t length = sequence.length;
  if (length < sequence.ids.size()) {
    size_t held = length;
    for (const auto& [id, other] : sequences_) {
      if (&other == &sequence) continue;
      const size_t common = std::min(other.ids.size(), sequence.ids.size());
      while (held < common && other.ids[held] == sequence.ids[held]) ++held;
      if (held == sequence.ids.size()) break;
    }
    if (held < sequence.ids.size()) Forget(std::span(sequence.ids).subspan(held));
    sequence.ids.resize(length);
  }
  sequence.pages.resize(std::min(sequence.pages.size(), CeilDiv<size_t>(length, kPageTokens)));
  if (sequence.overflowed_at >= sequence.length) sequence.overflowed_at.reset();
}

SequenceId PagedBackend::Open() {
  const SequenceId id{++last_id_};
  sequences_[id].account = ledger_.Account();
  return id;
}

void PagedBackend::ChargeTo(SequenceId sequence, std::span<const Quota> quotas) {
  Find(sequence).account = ledger_.Account(quotas);
}

absl::StatusOr<ForkedSequence> PagedBackend::Fork(SequenceId source, int length) {
  const SequenceId id = Open();
  Find(id) = Find(source);
  return ForkedSequence{id, Truncate(id, length)};
}

int PagedBackend::Truncate(SequenceId sequence, int length) {
  PagedSequence& paged = Find(sequence);
  paged.length = std::clamp(length, 0, paged.length);
  DropPastLength(paged);
  return paged.length;
}

void PagedBackend::Close(SequenceId sequence) {
  Truncate(sequence, 0);
  sequences_.erase(sequence);
}

absl::Status PagedBackend::CheckStep(std::span<const StepEntry> entries) {
  return CheckEntries(info_, entries, [this](SequenceId id) { return Find(id).length; });
}

absl::Status PagedBackend::MakeRoom(PagedSequence& sequence, int tokens) {
  if (sequence.length % kPageTokens != 0 && sequence.pages.back().use_count() > 1) {
    ASSIGN_OR_RETURN(auto copy, KvPage::Allocate(sequence.account, layout_.page_bytes()));
    std::memcpy(copy->data(), sequence.pages.back()->data(), layout_.page_bytes());
    sequence.pages.back() = std::move(copy);
  }
  while (std::ssize(sequence.pages) * kPageTokens < sequence.length + tokens) {
    ASSIGN_OR_RETURN(auto page, KvPage::Allocate(sequence.account, layout_.page_bytes()));
    sequence.pages.push_back(std::move(page));
  }
  for (int i = 0; i < tokens; ++i) sequence.ids.push_back(PositionId{++last_position_id_});
  return absl::OkStatus();
}

absl::StatusOr<Logits> PagedBackend::Step(std::span<const StepEntry> entries) {
  RETURN_IF_ERROR(CheckStep(entries));
  const auto attempt = [&]() -> absl::StatusOr<Logits> {
    std::vector<PagedEntry> paged;
    for (const StepEntry& entry : entries) {
      PagedSequence& sequence = Find(entry.sequence);
      RETURN_IF_ERROR(MakeRoom(sequence, static_cast<int>(entry.tokens.size())));
      paged.push_back(
          {&sequence, entry.tokens, entry.logit_rows, entry.unwanted, entry.hidden_rows});
    }
    return Compute(paged);
  };
  absl::StatusOr<Logits> logits = CatchOutOfMemory(attempt);
  for (const StepEntry& entry : entries) {
    PagedSequence& sequence = Find(entry.sequence);
    if (logits.ok()) sequence.length += static_cast<int>(entry.tokens.size());
    DropPastLength(sequence);
  }
  return logits;
}

absl::StatusOr<std::vector<std::byte>> PagedBackend::Export(SequenceId sequence, int begin,
                                                            int end) {
  const PagedSequence& paged = Find(sequence);
  if (begin < 0 || begin > end || end > paged.length) {
    return Error(Reason::kInvalidRequest, "cannot export positions {} to {} of {}", begin, end,
                 paged.length);
  }
  if (end > paged.overflowed_at.value_or(end)) {
    return Error(Reason::kBackendFailed, "cannot export position {}, at which the model overflowed",
                 *paged.overflowed_at);
  }
  const ExportHeader header{layout_.layers(),  layout_.heads(), layout_.head_dim(),
                            encoding_.variant, begin,           end - begin};
  std::vector<uint16_t> body(ElementsPerPosition(layout_) * header.count);
  ForEachHead(layout_, paged, begin, end, body.data(),
              [this](auto... arguments) { layout_.Read(arguments...); });
  std::vector<std::byte> exported(sizeof header + body.size() * sizeof(uint16_t));
  std::memcpy(exported.data(), &header, sizeof header);
  std::ranges::copy(std::as_bytes(std::span(body)), exported.begin() + sizeof header);
  return exported;
}

absl::Status PagedBackend::Import(SequenceId sequence, std::span<const std::byte> exported) {
  PagedSequence& paged = Find(sequence);
  ExportHeader header{};
  if (exported.size() >= sizeof header) std::memcpy(&header, exported.data(), sizeof header);
  if (header.layers != layout_.layers() || header.heads != layout_.heads() ||
      header.head_dim != layout_.head_dim() || header.variant != encoding_.variant ||
      header.begin != paged.length || header.count < 0 ||
      header.count > info_.context - paged.length ||
      exported.size() !=
          sizeof header + ElementsPerPosition(layout_) * header.count * sizeof(uint16_t)) {
    return Error(Reason::kInvalidRequest, "the exported KV does not continue this sequence");
  }
  std::vector<uint16_t> body(ElementsPerPosition(layout_) * header.count);
  std::ranges::copy(exported.subspan(sizeof header),
                    std::as_writable_bytes(std::span(body)).begin());
  if (std::ranges::any_of(body,
                          [this](uint16_t half) { return (half & 0x7FFFU) >= encoding_.limit; })) {
    return Error(Reason::kInvalidRequest,
                 "the exported KV holds a value that is too large or not finite");
  }
  const absl::Status room = MakeRoom(paged, header.count);
  if (room.ok()) {
    ForEachHead(layout_, paged, paged.length, paged.length + header.count, body.data(),
                [this](auto... arguments) { layout_.Write(arguments...); });
    paged.length += header.count;
  }
  DropPastLength(paged);
  return room;
}

}  // namespace anelmd
