// logits_driver MODEL auto|fp16|int8|int4
// Reads sequences of token ids from standard input, one to a line, and writes the CPU backend's
// logits for every position as raw floats. The API gives only the likeliest token's.
#include <algorithm>
#include <cstdio>
#include <iostream>
#include <iterator>
#include <map>
#include <sstream>
#include <thread>

#include "daemon/backend/cpu/cpu_backend.h"
#include "daemon/backend/cpu/kernels/dispatch.h"
#include "daemon/model/description.h"

namespace anelmd {
namespace {

absl::Status WriteLogits(Backend& backend, std::span<const TokenId> tokens) {
  const SequenceId sequence = backend.Open();
  while (!tokens.empty()) {
    const int rows = std::min(backend.info().logit_rows_per_step, static_cast<int>(tokens.size()));
    const StepEntry entry{sequence, tokens.first(rows), rows};
    ASSIGN_OR_RETURN(const Logits logits, backend.Step({&entry, 1}));
    for (int row = 0; row < rows; ++row) {
      std::fwrite(logits.Row(row).data(), sizeof(float), logits.vocab_size, stdout);
    }
    tokens = tokens.subspan(rows);
  }
  backend.Close(sequence);
  return absl::OkStatus();
}

absl::Status Run(const std::filesystem::path& path, WeightsChoice choice) {
  const int threads = std::max(1, static_cast<int>(std::thread::hardware_concurrency()));
  const cpu::Kernels& kernels = *cpu::SupportedKernels().front();
  ASSIGN_OR_RETURN(const ModelDescription model, ReadModelDescription(path));
  ASSIGN_OR_RETURN(const ModelWeights weights, OpenWeights(path, model.spec));
  ASSIGN_OR_RETURN(const auto packed, cpu::PackModel(kernels, model.spec, weights,
                                                     {.weights = choice, .threads = threads}));
  ASSIGN_OR_RETURN(const auto pool, cpu::ThreadPool::Create(threads));
  KvLedger ledger(int64_t{4} << 30);
  const auto backend = cpu::MakeCpuBackend(kernels, *pool, packed, ledger);
  for (std::string line; std::getline(std::cin, line);) {
    std::istringstream ids(line);
    const std::vector<TokenId> tokens(std::istream_iterator<TokenId>(ids), {});
    RETURN_IF_ERROR(WriteLogits(*backend, tokens));
  }
  return absl::OkStatus();
}

}  // namespace
}  // namespace anelmd

int main(int argc, char** argv) {
  using anelmd::WeightsChoice;
  const std::map<std::string, WeightsChoice> choices = {{"auto", WeightsChoice::kAuto},
                                                        {"fp16", WeightsChoice::kFp16},
                                                        {"int8", WeightsChoice::kInt8},
                                                        {"int4", WeightsChoice::kInt4}};
  const auto choice = argc == 3 ? choices.find(argv[2]) : choices.end();
  if (choice == choices.end()) {
    std::cerr << "usage: logits_driver MODEL auto|fp16|int8|int4\n";
    return 2;
  }
  const absl::Status status = anelmd::Run(argv[1], choice->second);
  if (!status.ok()) std::cerr << status.message() << '\n';
  return status.ok() ? 0 : 1;
}
