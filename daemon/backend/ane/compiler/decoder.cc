#include "daemon/backend/ane/compiler/decoder.h"

#include <cmath>
#include <map>
#include <string>
#include <utility>

// No call here has two arguments that both add to the graph, since the order in which a compiler
// evaluates them would then change the text.
namespace anelmd::ane {
namespace {

Value Weight(Graph& graph, const Projection& projection) {
  switch (projection.weight.format) {
    case WeightFormat::kInt8:
      return graph.Int8Weight(projection.weight, *projection.codebook);
    case WeightFormat::kInt4:
      return graph.Int4Weight(projection.weight, *projection.codebook);
    case WeightFormat::kFp16:
      break;
  }
  return graph.Constant(projection.weight);
}

Value Project(Graph& graph, const Value& input, const Projection& projection) {
  Value x = graph.Scale(input, projection.input_scale);
  if (projection.column_scales) x = graph.Mul(x, graph.Constant(*projection.column_scales));
  x = graph.MatMulTransposed(x, Weight(graph, projection));
  if (projection.row_scales) x = graph.Mul(x, graph.Constant(*projection.row_scales));
  if (projection.bias) x = graph.Add(x, graph.Constant(*projection.bias));
  return x;
}

class DecoderBuilder {
 public:
  DecoderBuilder(const ModelSpec& spec, const DecoderConstants& constants, Form form, Shape shape)
      : spec_(spec),
        constants_(constants),
        lean_(form == Form::kLean),
        rows_(shape.rows),
        slots_(shape.slots) {}

  Graph Build() && {
    Value x = graph_.Input({"hidden_in", Role::kHiddenIn, {rows_, spec_.hidden_size}});
    int index = constants_.first_layer;
    for (const LayerConstants& layer : constants_.layers) {
      x = graph_.Add(x, Attention(NormalizeResidual(x, layer.attention_norm), layer, index++));
      const Value normed = NormalizeResidual(x, layer.ffn_norm);
      for (const FeedForwardPart& part : layer.feed_forward) {
        x = graph_.Add(x, FeedForward(normed, part));
      }
    }
    graph_.Output(x, {"hidden_out", Role::kHiddenOut});
    return std::move(graph_);
  }

 private:
  // Declared at its first use, since the device refuses an input that nothing reads.
  Value SharedInput(const Port& port, const Dims& view = {}) {
    const auto [entry, is_new] = shared_inputs_.try_emplace(port.name);
    if (is_new) entry->second = graph_.Reshape(graph_.Input(port), view.empty() ? port.dims : view);
    return entry->second;
  }

  Value Angles(const char* name, Role role) {
    return SharedInput({name, role, {rows_, spec_.head_dim}}, {rows_, 1, spec_.head_dim});
  }

  Value Mask(int layer) {
    const int window = spec_.sliding_windows[layer];
    return SharedInput({.name = window == 0 ? "mask" : fmt::format("mask_{}", window),
                        .role = Role::kMask,
                        .dims = {1, rows_, lean_ ? slots_ + rows_ : slots_},
                        .window = window});
  }

  // `floor` in the shape of `lengths`, which are not negative. A constant of that shape would tie
  // the blob to the number of rows.
  Value FloorLike(const Value& lengths, float floor) {
    const auto [entry, is_new] = floors_.try_emplace({lengths.dims[0], floor});
    if (is_new) {
      const Value negated = graph_.Scale(lengths, -1);
      entry->second = graph_.Max(negated, graph_.Scalar(floor));
    }
    return entry->second;
  }

  Value Hypotenuse(const Value& a, const Value& b) { return graph_.L2Norm(graph_.Concat(a, b, 1)); }

  Value DivideAndGain(const Value& x, const Value& divisor, const Norm& norm) {
    const Value quotient = graph_.Div(x, divisor);
    return graph_.Mul(quotient, graph_.Constant(norm.gain));
  }

  Value Normalize(const Value& x, const Norm& norm) {
    const Value length = graph_.L2Norm(x);
    const Value total = Hypotenuse(length, FloorLike(length, norm.floor));
    return DivideAndGain(x, graph_.Scale(total, norm.shrink), norm);
  }

  // The residual's squares can be far beyond fp16, and the range inside reduce_l2_norm is not
  // documented. So the lean form gives it nothing above 1.
  Value NormalizeResidual(const Value& x, const Norm& norm) {
    if (!lean_) return Normalize(x, norm);
    const Value largest = graph_.Largest(graph_.Abs(x));
    const Value floor = FloorLike(largest, norm.floor);
    const Value unit = graph_.Max(largest, floor);
    const Value length = graph_.L2Norm(graph_.Div(x, unit));
    const Value total = Hypotenuse(length, graph_.Div(floor, unit));
    return DivideAndGain(x, graph_.Mul(graph_.Scale(total, norm.shrink), unit), norm);
  }

  // [rows, heads, head_dim]
  Value Heads(const Value& x, const Projection& projection, const std::optional<Norm>& norm) {
    const int heads = projection.weight.dims[0] / spec_.head_dim;
    Value y = Project(graph_, x, projection);
    if (norm) y = Normalize(graph_.Reshape(y, {rows_ * heads, spec_.head_dim}), *norm);
    return graph_.Reshape(y, {rows_, heads, spec_.head_dim});
  }

  // Slices of the last axis overflow early on some chips, so the lean form uses a matmul.
  Value QuarterTurn(const Value& x) {
    if (lean_) return graph_.MatMulTransposed(x, graph_.Constant(constants_.quarter_turn));
    const int half = spec_.head_dim / 2;
    const Value second = graph_.Scale(graph_.Slice(x, half, half), -1);
    return graph_.Concat(second, graph_.Slice(x, 0, half), 2);
  }

  Value Rotate(const Value& x, const Value& turned, const Value& cosines) {
    const Value along = graph_.Mul(x, cosines);
    return graph_.Add(along, graph_.Mul(turned, Angles("sines", Role::kSin)));
  }

  Value Rope(const Value& x) {
    const Value turned = QuarterTurn(x);
    return Rotate(x, turned, Angles("cosines", Role::kCos));
  }

  Value RotatedBias(const KeyBias& bias) {
    const Value plain = graph_.Constant(bias.plain);
    const Value turned = graph_.Constant(bias.turned);
    return Rotate(plain, turned, Angles("bias_cosines", Role::kBiasCos));
  }

  Value Clamp(Value x) {
    if (lean_) return graph_.Clip(x, kKvLimit);
    for (int side = 0; side < 2; ++side) {
      x = graph_.Scale(x, -1);
      x = graph_.Max(x, graph_.Scalar(-kKvLimit));
    }
    return x;
  }

  Value SwapRowsAndHeads(const Value& x) { return graph_.Transpose(x, {1, 0, 2}); }

  static Port LayerPort(std::string_view name, Role role, int layer, Dims dims = {}) {
    return {fmt::format("{}_{}", name, layer), role, std::move(dims), layer};
  }

  // A layer's keys or values.
  struct Cache {
    Value arena;  // [kv_heads, slots, head_dim]
    Value fresh;  // [kv_heads, rows, head_dim]
  };

  Value Attention(const Value& x, const LayerConstants& layer, int index) {
    // Scaling the queries, and not the scores, keeps the products below the matmul's ceiling.
    const float scale = 1 / std::sqrt(static_cast<float>(spec_.head_dim));
    const Value queries = graph_.Scale(
        SwapRowsAndHeads(Rope(Heads(x, layer.query, layer.query_norm))), lean_ ? scale : -scale);
    Value k = Rope(Heads(x, layer.key, layer.key_norm));
    if (layer.key_bias) k = graph_.Add(k, RotatedBias(*layer.key_bias));

    const Dims arena = {spec_.kv_heads, slots_, spec_.head_dim};
    const Cache keys{graph_.Input(LayerPort("keys", Role::kKeys, index, arena)),
                     Clamp(SwapRowsAndHeads(k))};
    const Cache values{graph_.Input(LayerPort("values", Role::kValues, index, arena)),
                       Clamp(SwapRowsAndHeads(Heads(x, layer.value, std::nullopt)))};
    const Value mixed = lean_ ? AttendLean(queries, keys, values, index)
                              : AttendConservative(queries, keys, values, index);
    return Project(graph_,
                   graph_.Reshape(SwapRowsAndHeads(mixed), {rows_, spec_.heads * spec_.head_dim}),
                   layer.attention_output);
  }

  // The query heads of a group count as more rows against their one key head.
  Value AttendLean(const Value& queries, const Cache& keys, const Cache& values, int layer) {
    graph_.Output(keys.fresh, LayerPort("new_keys", Role::kNewKeys, layer));
    graph_.Output(values.fresh, LayerPort("new_values", Role::kNewValues, layer));
    const int group_rows = spec_.heads / spec_.kv_heads * rows_;
    const int columns = slots_ + rows_;
    const Value grouped = graph_.Reshape(queries, {spec_.kv_heads, group_rows, spec_.head_dim});

    // Joining the keys or their scores gives the same numbers, so copy the smaller.
    Value scores;
    if (group_rows > spec_.head_dim) {
      scores = graph_.MatMulTransposed(grouped, graph_.Concat(keys.arena, keys.fresh, 1));
    } else {
      const Value earlier = graph_.MatMulTransposed(grouped, keys.arena);
      scores = graph_.Concat(earlier, graph_.MatMulTransposed(grouped, keys.fresh), 2);
    }
    scores = graph_.Reshape(scores, {spec_.heads, rows_, columns});
    const Value weights = graph_.Reshape(graph_.Softmax(graph_.Min(scores, Mask(layer))),
                                         {spec_.kv_heads, group_rows, columns});
    // One sum over both: two would be rounded apart, and results would depend on the chunking.
    const Value mixed = graph_.MatMul(weights, graph_.Concat(values.arena, values.fresh, 1));
    return graph_.Reshape(mixed, {spec_.heads, rows_, spec_.head_dim});
  }

  // Writes the new rows into the arena, and returns that with a copy for each query head.
  Value UpdateAndExpand(const Cache& cache, Port updated_port) {
    const Value kept = graph_.Mul(cache.arena, SharedInput({"keep", Role::kKeep, {1, slots_, 1}}));
    const Value placement =
        SharedInput({"placement", Role::kPlacement, {spec_.kv_heads, slots_, rows_}});
    Value updated = graph_.Add(kept, graph_.MatMul(placement, cache.fresh));
    graph_.Output(updated, std::move(updated_port));
    if (spec_.heads == spec_.kv_heads) return updated;
    const Value heads_last = graph_.Transpose(updated, {1, 2, 0});
    return graph_.Transpose(
        graph_.MatMulTransposed(heads_last, graph_.Constant(constants_.head_expansion)), {2, 0, 1});
  }

  Value AttendConservative(const Value& negated_queries, const Cache& keys, const Cache& values,
                           int layer) {
    const Value k = UpdateAndExpand(keys, LayerPort("updated_keys", Role::kUpdatedKeys, layer));
    const Value v =
        UpdateAndExpand(values, LayerPort("updated_values", Role::kUpdatedValues, layer));
    const Value negated = graph_.MatMul(negated_queries, graph_.Transpose(k, {0, 2, 1}));
    return graph_.MatMul(graph_.Softmax(graph_.Scale(graph_.Max(negated, Mask(layer)), -1)), v);
  }

  // The device's table for silu is poor near zero, where most gates lie; that for tanh is not.
  Value Silu(const Value& x) {
    if (!lean_) return graph_.Silu(x);
    const Value half = graph_.Scale(x, 0.5F);
    const Value tanh = graph_.Tanh(half);
    return graph_.Mul(half, graph_.Add(tanh, graph_.Scalar(1)));
  }

  Value FeedForward(const Value& x, const FeedForwardPart& part) {
    const Value gate = Silu(Project(graph_, x, part.gate));
    return Project(graph_, graph_.Mul(gate, Project(graph_, x, part.up)), part.down);
  }

  const ModelSpec& spec_;
  const DecoderConstants& constants_;
  const bool lean_;
  const int rows_;
  const int slots_;
  Graph graph_;
  std::map<std::string, Value> shared_inputs_;
  std::map<std::pair<int, float>, Value> floors_;
};

}  // namespace

Graph BuildDecoder(const ModelSpec& spec, const DecoderConstants& constants, Form form,
                   Shape shape) {
  return DecoderBuilder(spec, constants, form, shape).Build();
}

Graph BuildHead(const ModelSpec& spec, const HeadConstants& constants) {
  Graph graph;
  const Value state = graph.Input({"final_state", Role::kHeadIn, {kHeadRows, spec.hidden_size}});
  int token = constants.first_token;
  for (const Projection& tile : constants.tiles) {
    graph.Output(
        Project(graph, state, tile),
        {.name = fmt::format("logits_{}", token), .role = Role::kLogits, .first_token = token});
    token += tile.weight.dims[0];
  }
  return graph;
}

}  // namespace anelmd::ane
