// The compiler as a command, for Python:
//   ane_compiler_driver MODEL OUT CHIP FORMAT weights
//     writes each effective matrix to OUT/<name> as raw f32
//   ane_compiler_driver MODEL OUT CHIP FORMAT programs FORM ROWS SLOTS
//     writes a shape's and the head's folders to OUT, and prints the estimates. A MODEL that holds
//     no model.safetensors gives only the MIL text
//   ane_compiler_driver MODEL OUT CHIP FORMAT logits FORM ROWS SLOTS
//     runs OUT/tokens.i32 on the simulator, writes OUT/logits.f32, and prints the bytes in each
//     format, then what overflowed

#include <cstring>
#include <exception>
#include <stdexcept>
#include <string>
#include <vector>

#include "daemon/model/description.h"
#include "tests/backend/ane/compiler/simulated_model.h"

namespace anelmd::test {
namespace {

namespace fs = std::filesystem;
using ane::Compiler;

void Require(const absl::Status& status) {
  if (!status.ok()) throw std::runtime_error(std::string(MessageOf(status)));
}

template <typename T>
T Get(absl::StatusOr<T> result) {
  Require(result.status());
  return *std::move(result);
}

template <typename Enum>
Enum Parse(const std::string& text, std::string_view (*name)(Enum), Enum last) {
  for (int i = 0; i <= static_cast<int>(last); ++i) {
    if (name(static_cast<Enum>(i)) == text) return static_cast<Enum>(i);
  }
  throw std::runtime_error("unknown argument " + text);
}

void WriteFloats(const fs::path& path, const std::vector<float>& values) {
  Require(
      WriteFileAtomically(path, {reinterpret_cast<const char*>(values.data()), 4 * values.size()}));
}

void WriteWeights(const Compiler& compiler, const fs::path& out) {
  const auto write = [&](const Tensor& tensor, const std::string& name) {
    std::vector<float> values(static_cast<size_t>(tensor.rows) * tensor.columns);
    Require(tensor.ReadRows(0, values));
    WriteFloats(out / name, values);
  };
  const ModelWeights weights = compiler.EffectiveWeights();
  for (const LayerWeights& layer : weights.layers) {
    for (const Linear* linear : {&layer.query, &layer.key, &layer.value, &layer.attention_output,
                                 &layer.gate, &layer.up, &layer.down}) {
      write(linear->weight, linear->weight.name);
    }
  }
  write(*weights.head, "lm_head.weight");
}

void WritePrograms(const Compiler& compiler, bool with_weights, ane::Form form, ane::Shape shape,
                   const fs::path& out) {
  for (const auto& programs : {Get(compiler.Decoder(form, shape)), compiler.Head()}) {
    for (const ane::Program& program : programs) {
      if (with_weights) {
        Get(compiler.Write(program, out, {}, Cancellation()));
      } else {
        fs::create_directories(out / program.name);
        Require(WriteFileAtomically(out / program.name / "model.mil", program.mil));
      }
    }
  }
  fmt::print("{} {}\n", compiler.EstimateStepSeconds(form, shape), compiler.EstimateHeadSeconds());
}

void WriteLogits(SimulatedModel model, int chunk, const fs::path& out) {
  const std::string bytes = Slurp(out / "tokens.i32");
  std::vector<TokenId> tokens(bytes.size() / sizeof(TokenId));
  std::memcpy(tokens.data(), bytes.data(), tokens.size() * sizeof(TokenId));
  WriteFloats(out / "logits.f32", model.Feed(tokens, chunk));
  for (const std::string& place : model.non_finite()) fmt::print("{}\n", place);
}

void Run(const std::vector<std::string>& arguments) {
  const fs::path model = arguments.at(0);
  const fs::path out = arguments.at(1);
  const auto chip = Parse(arguments.at(2), ane::ChipName, ane::Chip::kM4);
  const auto format = Parse(arguments.at(3), ane::FormatName, ane::WeightFormat::kInt4);
  const std::string& command = arguments.at(4);
  const ModelSpec spec = Get(ParseModelConfig(Slurp(model / "config.json")));
  const bool with_weights = command != "programs" || fs::exists(model / "model.safetensors");
  const Compiler compiler = Get(with_weights ? Compiler::Create(spec, Get(OpenWeights(model, spec)),
                                                                chip, format, {}, Cancellation())
                                             : Compiler::WithoutWeights(spec, chip, format));
  fs::create_directories(out);
  if (command == "weights") return WriteWeights(compiler, out);

  const auto form = Parse(arguments.at(5), ane::FormName, ane::Form::kLean);
  const ane::Shape shape{std::stoi(arguments.at(6)), std::stoi(arguments.at(7))};
  if (command == "programs") return WritePrograms(compiler, with_weights, form, shape, out);
  if (command != "logits") throw std::runtime_error("unknown command " + command);
  const auto bytes = compiler.BytesByFormat();
  fmt::print("{} {} {}\n", bytes[0], bytes[1], bytes[2]);
  WriteLogits(SimulatedModel(compiler, form, shape, RulesOf(chip)), shape.rows, out);
}

}  // namespace
}  // namespace anelmd::test

int main(int argc, char** argv) {
  try {
    anelmd::test::Run({argv + 1, argv + argc});
    return 0;
  } catch (const std::exception& error) {
    fmt::print(stderr, "{}\n", error.what());
    return 1;
  }
}
