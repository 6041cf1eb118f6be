#include "daemon/loader/ane_probes.h"

#include <fmt/format.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cmath>

#include "daemon/base/half.h"
#include "daemon/base/units.h"
#include "daemon/loader/ane_probe_program.h"
#include "daemon/loader/random_model.h"

namespace anelmd {
namespace {

using ane::Blob;
using ane::Graph;
using ane::Value;
using ane::WeightFormat;
using Loaded = std::unique_ptr<ProbeProgram>;

constexpr int kTimedRuns = 21;
constexpr std::array<float, 1> kOnes = {1.0F};
constexpr std::string_view kNotWhileServing =
    "not tried while models are being served; restart anelmd, and run the self-test first";
constexpr std::string_view kNoTimes = "times on a simulator would mean nothing";

absl::StatusOr<Loaded> Load(const ProbeBench& bench, const std::string& name, const Graph& graph,
                            const Blob& blob = {}, bool alias = false) {
  const std::filesystem::path folder = bench.folder / ("probe-" + name);
  RETURN_IF_ERROR(ProbeProgram::Write(graph, blob, folder, bench.cancellation));
  return ProbeProgram::Load(bench.device, graph, folder, alias, bench.cancellation);
}

// Given ones, the whole of the first output must be `expected`.
absl::Status Expect(ProbeProgram& program, float expected) {
  ASSIGN_OR_RETURN(const std::vector<float> output, program.Run(kOnes));
  for (const float value : output) {
    if (value != expected) {
      return Error(Reason::kBackendFailed, "a program gave {} in place of {}", value, expected);
    }
  }
  return absl::OkStatus();
}

absl::Status LoadAndExpect(const ProbeBench& bench, const std::string& name, const Graph& graph,
                           float expected, const Blob& blob = {}) {
  ASSIGN_OR_RETURN(const Loaded program, Load(bench, name, graph, blob));
  return Expect(*program, expected);
}

// Each of `pairs` outputs is its own input plus `addend`.
Graph Adder(float addend, int pairs = 1) {
  Graph graph;
  for (int i = 0; i < pairs; ++i) {
    const Value x = graph.Input({.name = fmt::format("x{}", i), .dims = {8, 64}});
    graph.Output(graph.Add(x, graph.Scalar(addend)), {.name = fmt::format("y{}", i)});
  }
  return graph;
}

absl::StatusOr<std::vector<float>> ValuesOf(const Tensor& tensor) {
  std::vector<float> values(static_cast<size_t>(tensor.rows) * tensor.columns);
  RETURN_IF_ERROR(tensor.ReadRows(0, values));
  for (float& value : values) value = HalfToFloat(FloatToHalf(value));
  return values;
}

absl::StatusOr<Answer> Reach(const ProbeBench& bench) {
  ASSIGN_OR_RETURN(const Loaded program, Load(bench, "reach", Adder(2)));
  RETURN_IF_ERROR(Expect(*program, 3));
  std::string text = fmt::format("yes, running {} and started by {}",
                                 geteuid() == 0 ? "as the superuser" : "without privileges",
                                 getppid() == 1 ? "process 1" : "another program");
  if (bench.timed) {
    ASSIGN_OR_RETURN(const double time, program->Milliseconds(kTimedRuns));
    text += fmt::format("; an empty dispatch takes {:.3f} ms", time);
  }
  return Answer{Outcome::kPassed, text};
}

absl::StatusOr<Answer> ProgramCap(const ProbeBench& bench) {
  if (!bench.idle) return Answer{Outcome::kUnsettled, std::string(kNotWhileServing)};
  const int most = bench.exceed_limits ? kProbedPrograms : ane::kProgramBudget;
  std::vector<Loaded> programs;
  for (int count = 0; count < most; ++count) {
    const auto addend = static_cast<float>(count + 1);
    absl::StatusOr<Loaded> program = Load(bench, fmt::format("cap-{}", count), Adder(addend));
    const absl::Status status = program.ok() ? Expect(**program, addend + 1) : program.status();
    if (!status.ok() && count < ane::kProgramBudget) {
      return WithContext(
          status, fmt::format("only {}, and anelm counts on {}", count, ane::kProgramBudget));
    }
    if (!status.ok()) return Answer{Outcome::kMeasured, fmt::format("{}, and no more", count)};
    programs.push_back(*std::move(program));
  }
  return Answer{bench.exceed_limits ? Outcome::kMeasured : Outcome::kUnsettled,
                fmt::format("at least {}; no more were tried", most)};
}

absl::Status RunManyPorts(const ProbeBench& bench, int ports) {
  return LoadAndExpect(bench, fmt::format("ports-{}", ports), Adder(2, ports / 2), 3);
}

// Products with the identity, kept apart so that no compiler can merge them.
absl::Status RunManyOps(const ProbeBench& bench, int ops) {
  constexpr int kWidth = 32;
  std::vector<float> identity(size_t{kWidth} * kWidth);
  for (int i = 0; i < kWidth; ++i) identity[i * kWidth + i] = 1;
  Blob blob;
  Graph graph;
  const Value weight = graph.Constant(blob.Add({kWidth, kWidth}, identity));
  Value x = graph.Input({.name = "x", .dims = {1, kWidth}});
  for (int op = 0; op < ops; op += 2) x = graph.Abs(graph.MatMulTransposed(x, weight));
  graph.Output(x, {.name = "y"});
  return LoadAndExpect(bench, fmt::format("ops-{}", ops), graph, 1, blob);
}

// A published decoder ran with 127 ports and about 1,900 ops, and failed with 135 and about 2,100.
absl::StatusOr<Answer> PortsOrOps(const ProbeBench& bench) {
  if (!bench.idle) return Answer{Outcome::kUnsettled, std::string(kNotWhileServing)};
  RETURN_IF_ERROR(RunManyPorts(bench, 126));
  RETURN_IF_ERROR(RunManyOps(bench, 1800));
  const std::string within = "126 ports work, and so do 1800 ops";
  if (!bench.exceed_limits) return Answer{Outcome::kUnsettled, within + "; no more were tried"};
  const bool ports = RunManyPorts(bench, 140).ok();
  const bool ops = RunManyOps(bench, 2400).ok();
  return Answer{Outcome::kMeasured, fmt::format("{}; 140 ports {}; 2400 ops {}", within,
                                                ports ? "work" : "fail", ops ? "work" : "fail")};
}

absl::StatusOr<Answer> BundleReuse(const ProbeBench& bench) {
  const Graph graph = Adder(4);
  RETURN_IF_ERROR(LoadAndExpect(bench, "reuse", graph, 5));
  ASSIGN_OR_RETURN(const auto other, bench.workers.Start());
  ASSIGN_OR_RETURN(const Loaded program,
                   ProbeProgram::Load(*other, graph, bench.folder / "probe-reuse",
                                      /*alias=*/false, bench.cancellation));
  RETURN_IF_ERROR(Expect(*program, 5));
  return Answer{Outcome::kMeasured, program->reused() ? "yes" : "no, it had to compile again"};
}

// One step's time with a cache of `slots`, which it either rewrites in place or only reads.
absl::StatusOr<double> CacheStep(const ProbeBench& bench, int slots, bool alias) {
  constexpr int kHeads = 8;
  constexpr int kHeadDim = 128;
  Graph graph;
  Value cache = graph.Input({.name = "cache", .dims = {kHeads, slots, kHeadDim}});
  const Value row = graph.Input({.name = "row", .dims = {kHeads, 1, kHeadDim}});
  if (alias) {
    const Value keep = graph.Input({.name = "keep", .dims = {1, slots, 1}});
    graph.Output(graph.Add(graph.Mul(cache, keep), row), {.name = "updated"});
  } else {
    graph.Output(graph.MatMulTransposed(row, cache), {.name = "scores"});
  }
  const std::string name = fmt::format("{}-{}", alias ? "alias" : "read", slots);
  ASSIGN_OR_RETURN(const Loaded program, Load(bench, name, graph, {}, alias));
  RETURN_IF_ERROR(Expect(*program, alias ? 2 : kHeadDim));
  return program->Milliseconds(bench.timed ? kTimedRuns : 1);
}

absl::StatusOr<Answer> AliasedCache(const ProbeBench& bench) {
  std::vector<std::string> parts;
  for (const int slots : bench.timed ? std::vector{256, 1024, 4096} : std::vector{32}) {
    ASSIGN_OR_RETURN(const double rewritten, CacheStep(bench, slots, /*alias=*/true));
    ASSIGN_OR_RETURN(const double read, CacheStep(bench, slots, /*alias=*/false));
    parts.push_back(fmt::format("{}: {:.3f} ms rewritten, {:.3f} ms only read",
                                FormatBytes(slots * 2 * kKiB), rewritten, read));
  }
  if (!bench.timed) return Answer{Outcome::kUnsettled, fmt::format("it works; {}", kNoTimes)};
  return Answer{Outcome::kMeasured, fmt::format("{}", fmt::join(parts, "; "))};
}

// Eight rows times a random square matrix. A 4-bit one has a copy of its table for each group.
absl::StatusOr<Loaded> LoadProduct(const ProbeBench& bench, int size, WeightFormat format,
                                   int groups = 1) {
  ASSIGN_OR_RETURN(const auto matrix,
                   ane::Matrix::Fit(RandomTensor(size, size, 1, 0.02F), format,
                                    /*feeds_residual=*/false, 1.0F, bench.cancellation));
  if (matrix->format() != format) {
    return Error(Reason::kInternal, "a random matrix did not pass as {}", ane::FormatName(format));
  }
  Blob blob;
  Graph graph;
  const Value x = graph.Input({.name = "x", .dims = {8, size}});
  const ane::BlobRef stored = blob.Add(matrix, {.rows = size, .columns = size});
  Value weight;
  if (format == WeightFormat::kFp16) {
    weight = graph.Constant(stored);
  } else if (format == WeightFormat::kInt8) {
    weight = graph.Int8Weight(stored, blob.Add({size}, matrix->row_scales()));
  } else {
    std::vector<float> tables;
    for (int i = 0; i < groups; ++i) {
      tables.insert(tables.end(), matrix->table().begin(), matrix->table().end());
    }
    weight = graph.Int4Weight(stored, blob.Add({groups, 1, 16, 1}, tables));
  }
  graph.Output(graph.MatMulTransposed(x, weight), {.name = "y"});
  return Load(bench, fmt::format("{}-{}-{}", ane::FormatName(format), size, groups), graph, blob);
}

absl::StatusOr<Answer> WeightSpeed(const ProbeBench& bench) {
  const int size = bench.timed ? 4096 : 128;
  std::vector<std::string> parts;
  for (const WeightFormat format :
       {WeightFormat::kFp16, WeightFormat::kInt8, WeightFormat::kInt4}) {
    ASSIGN_OR_RETURN(const Loaded program, LoadProduct(bench, size, format));
    RETURN_IF_ERROR(program->Run(kOnes).status());
    ASSIGN_OR_RETURN(const double time, program->Milliseconds(kTimedRuns));
    parts.push_back(fmt::format("{} {:.3f} ms", ane::FormatName(format), time));
  }
  if (!bench.timed) return Answer{Outcome::kUnsettled, fmt::format("all run; {}", kNoTimes)};
  return Answer{Outcome::kMeasured,
                fmt::format("8 rows by a {0} x {0} matrix: {1}", size, fmt::join(parts, ", "))};
}

absl::StatusOr<Answer> GroupedTables(const ProbeBench& bench) {
  if (!bench.idle) return Answer{Outcome::kUnsettled, std::string(kNotWhileServing)};
  const auto product = [&](int groups) -> absl::StatusOr<std::vector<float>> {
    ASSIGN_OR_RETURN(const Loaded program, LoadProduct(bench, 256, WeightFormat::kInt4, groups));
    return program->Run(kOnes);
  };
  ASSIGN_OR_RETURN(const std::vector<float> expected, product(1));
  const absl::StatusOr<std::vector<float>> grouped = product(8);
  if (!grouped.ok()) return Answer{Outcome::kMeasured, "no"};
  return Answer{Outcome::kMeasured, *grouped == expected ? "yes, with the results of one table"
                                                         : "yes, but with other results"};
}

absl::StatusOr<Answer> NormRange(const ProbeBench& bench) {
  // A row of 64 equal values has 8 times their size as its norm. Squares overflow fp16 from 256.
  constexpr int kWidth = 64;
  constexpr std::array<float, 8> kSizes = {1, 16, 64, 250, 512, 2048, 4096, 8000};
  Graph graph;
  graph.Output(graph.L2Norm(graph.Input({.name = "x", .dims = {8, kWidth}})), {.name = "y"});
  std::vector<float> input;
  for (const float size : kSizes) input.insert(input.end(), kWidth, size);
  ASSIGN_OR_RETURN(const Loaded program, Load(bench, "norm", graph));
  ASSIGN_OR_RETURN(const std::vector<float> norms, program->Run(input));
  size_t right = 0;
  while (right < kSizes.size() && std::abs(norms[right] / (8 * kSizes[right]) - 1) < 0.01F) ++right;
  if (right == 0) return Error(Reason::kBackendFailed, "the norm of 64 ones was {}", norms[0]);
  std::string text = fmt::format("within 1% up to a norm of {}", 8 * kSizes[right - 1]);
  if (right < kSizes.size())
    text += fmt::format("; {} came out as {}", 8 * kSizes[right], norms[right]);
  return Answer{Outcome::kMeasured, text};
}

absl::StatusOr<double> ProductError(const ProbeBench& bench, int terms) {
  constexpr int kRows = 8;
  constexpr int kColumns = 64;
  ASSIGN_OR_RETURN(const auto x, ValuesOf(RandomTensor(kRows, terms, 2, 1.0F)));
  ASSIGN_OR_RETURN(const auto w, ValuesOf(RandomTensor(kColumns, terms, 3, 0.02F)));
  Blob blob;
  Graph graph;
  const Value input = graph.Input({.name = "x", .dims = {kRows, terms}});
  graph.Output(graph.MatMulTransposed(input, graph.Constant(blob.Add({kColumns, terms}, w))),
               {.name = "y"});
  ASSIGN_OR_RETURN(const Loaded program, Load(bench, fmt::format("sum-{}", terms), graph, blob));
  ASSIGN_OR_RETURN(const std::vector<float> y, program->Run(x));
  double errors = 0;
  double squares = 0;
  for (int i = 0; i < kRows * kColumns; ++i) {
    double exact = 0;
    for (int k = 0; k < terms; ++k) {
      exact += double{x[i / kColumns * terms + k]} * w[i % kColumns * terms + k];
    }
    errors += (y[i] - exact) * (y[i] - exact);
    squares += exact * exact;
  }
  return std::sqrt(errors / squares);
}

absl::StatusOr<Answer> MatmulError(const ProbeBench& bench) {
  std::vector<std::string> parts;
  for (const int terms : {512, 2048, 8192}) {
    ASSIGN_OR_RETURN(const double error, ProductError(bench, terms));
    parts.push_back(fmt::format("{:.1e} at K = {}", error, terms));
  }
  return Answer{Outcome::kMeasured, fmt::format("relative RMS error {}", fmt::join(parts, ", "))};
}

// Those that may upset the system's compiler come last.
constexpr std::array<Probe, 9> kProbes = {{
    {"reach", "Does this process reach the Neural Engine?", Reach},
    {"bundle-reuse", "Can a new worker reuse a compiled program?", BundleReuse},
    {"aliased-cache", "What does an aliased cache cost at each step?", AliasedCache},
    {"weight-speed", "Are int8 and 4-bit weights faster than fp16?", WeightSpeed},
    {"norm-range", "What is the range of reduce_l2_norm?", NormRange},
    {"matmul-error", "How exact is a matmul with a long sum?", MatmulError},
    {"grouped-tables", "Do 4-bit tables compile in groups of rows?", GroupedTables},
    {"program-cap", "How many programs can be loaded at once?", ProgramCap},
    {"ports-or-ops", "Do ports or ops limit a program?", PortsOrOps},
}};

}  // namespace

std::span<const Probe> Probes() { return kProbes; }

}  // namespace anelmd
