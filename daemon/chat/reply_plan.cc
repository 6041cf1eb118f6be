#include "daemon/chat/reply_plan.h"

#include <algorithm>
#include <utility>

#include "daemon/store/digest.h"
#include "daemon/text/constraint.h"

namespace anelmd {
namespace {

constexpr size_t kMaxStops = 64;
constexpr size_t kMaxStopBytes = 1024;
constexpr int kMaxLogprobs = 20;

bool MustCall(const ToolUse& use) {
  return use.choice == ToolChoice::kRequired || !use.name.empty();
}

absl::Status CheckStops(const std::vector<std::string>& stops) {
  if (stops.size() > kMaxStops) {
    return Error(Reason::kInvalidRequest, "there are {} stop strings; give at most {}",
                 stops.size(), kMaxStops);
  }
  for (const std::string& stop : stops) {
    if (stop.empty() || stop.size() > kMaxStopBytes) {
      return Error(Reason::kInvalidRequest, "a stop string has {} bytes; give 1 to {}", stop.size(),
                   kMaxStopBytes);
    }
  }
  return absl::OkStatus();
}

absl::Status Conflict(std::string_view one, std::string_view other) {
  return Error(Reason::kInvalidRequest, "{} and {} rule each other out; leave one out", one, other);
}

class Planner {
 public:
  Planner(const Model& model, const GenerateRequest& request, ReplyPlan& plan)
      : model_(model), tokenizer_(*model.tokenizer), request_(request), plan_(plan) {}

  void AddEnds() {
    plan_.form.end_tokens = model_.defaults.end_tokens;
    plan_.form.stop = request_.stop;
    if (!std::holds_alternative<InfillInput>(request_.input)) return;
    const InfillMarkers& gap = *model_.capabilities.infill;
    for (const std::string_view end :
         {gap.prefix, gap.suffix, gap.middle, gap.ends[0], gap.ends[1], gap.ends[2]}) {
      if (const auto token = tokenizer_.Find(end)) plan_.form.end_tokens.push_back(*token);
    }
  }

  absl::Status AddThought(Thought thought) {
    if (thought == Thought::kOver) return absl::OkStatus();
    const auto open = tokenizer_.Find(kOpenThought);
    const auto close = tokenizer_.Find(kCloseThought);
    if (!open || !close) return absl::OkStatus();
    plan_.form.thought = thought;
    plan_.form.thought_open = *open;
    plan_.form.thought_close = *close;
    rules_.thought_budget = request_.reasoning.budget_tokens;
    ASSIGN_OR_RETURN(rules_.line_end, tokenizer_.Encode("\n", /*start=*/false));
    ASSIGN_OR_RETURN(rules_.after_thought, tokenizer_.Encode(kAfterThought, /*start=*/false));
    return absl::OkStatus();
  }

  absl::Status AddConstraint() {
    if (!request_.constraint) return absl::OkStatus();
    if (plan_.form.end_tokens.empty()) {
      return Error(Reason::kCapabilityMissing,
                   "{} names no end token, so a constrained reply could not end; set eos_token_id "
                   "in its config.json",
                   model_.name());
    }
    ASSIGN_OR_RETURN(Matcher answer,
                     CompileConstraint(tokenizer_.grammars(), *request_.constraint));
    if (!request_.reply_start.empty() && !answer.TakeText(request_.reply_start).ok()) {
      return Error(Reason::kInvalidConstraint,
                   "the constraint allows no answer that begins with reply_start; change either");
    }
    branches_.free = false;
    branches_.answer = std::move(answer);
    return absl::OkStatus();
  }

  absl::Status AddTools(std::span<const std::string> tools_json) {
    const ToolUse& use = request_.tool_use;
    ASSIGN_OR_RETURN(std::vector<Tool> tools, ReadTools(tools_json));
    if (!use.name.empty())
      std::erase_if(tools, [&](const Tool& tool) { return tool.name != use.name; });
    if (tools.empty() && MustCall(use)) {
      return Error(Reason::kInvalidRequest,
                   "the reply is to call {}, but the chat offers no such tool; add it to the tools",
                   use.name.empty() ? "a tool" : fmt::format("'{:.128}'", use.name));
    }
    if (tools.empty()) return absl::OkStatus();
    if (!model_.capabilities.calls) return DoWithoutTools();

    for (Tool& tool : tools) tool.strict = tool.strict || use.strict;
    ASSIGN_OR_RETURN(CallSyntax syntax,
                     CallSyntax::Create(tokenizer_, *model_.capabilities.calls, std::move(tools)));
    // A bare call is a whole answer, and a constraint leaves no room for one after any text.
    const bool too_late =
        !request_.reply_start.empty() && (!syntax.needs_marker() || request_.constraint);
    if (use.choice == ToolChoice::kNone || too_late) {
      rules_.forbidden = syntax.marker();
      return absl::OkStatus();
    }
    ASSIGN_OR_RETURN(branches_.calls,
                     syntax.CompileCalls(use.single_call || !use.name.empty(), plan_.warnings));
    if (MustCall(use)) {
      branches_.free = false;
      branches_.answer.reset();
    } else if (branches_.free && !syntax.needs_marker()) {
      branches_.free = false;
      ASSIGN_OR_RETURN(branches_.other_text, syntax.CompileOtherText());
    }
    plan_.form.calls = std::move(syntax);
    return absl::OkStatus();
  }

  void AddGuide() {
    plan_.form.exact = !branches_.free;
    if (branches_.answer) plan_.form.continues = true;
    if (branches_.free && !branches_.calls && !rules_.forbidden && !rules_.thought_budget) return;
    plan_.guide.emplace(tokenizer_.vocabulary(), plan_.form, std::move(rules_),
                        std::move(branches_));
  }

 private:
  absl::Status DoWithoutTools() {
    const ToolUse& use = request_.tool_use;
    if (use.drop_if_unsupported && !MustCall(use)) {
      plan_.warnings.push_back("the model cannot call tools, so they were left out");
      return absl::OkStatus();
    }
    return Error(
        Reason::kCapabilityMissing,
        "{} cannot call tools: its chat template takes none, or none in a format that anelm "
        "knows; use a model such as Qwen3 or Llama 3.2{}",
        model_.name(), MustCall(use) ? "" : ", or ask to have the tools dropped");
  }

  const Model& model_;
  const Tokenizer& tokenizer_;
  const GenerateRequest& request_;
  ReplyPlan& plan_;
  Guide::Rules rules_;
  Guide::Branches branches_;
};

}  // namespace

absl::Status CheckReplyOptions(const GenerateRequest& request) {
  if (request.max_tokens.value_or(1) < 1) {
    return Error(Reason::kInvalidRequest, "max_tokens is {}; give at least 1, or leave it out",
                 *request.max_tokens);
  }
  if (request.logprobs && (*request.logprobs < 0 || *request.logprobs > kMaxLogprobs)) {
    return Error(Reason::kInvalidRequest, "logprobs is {}; ask for 0 to {} alternatives",
                 *request.logprobs, kMaxLogprobs);
  }
  if (request.reasoning.budget_tokens.value_or(0) < 0) {
    return Error(Reason::kInvalidRequest, "the reasoning budget is {}; give 0 tokens or more",
                 *request.reasoning.budget_tokens);
  }
  const ToolUse& use = request.tool_use;
  if (!use.name.empty() && use.choice && use.choice != ToolChoice::kRequired) {
    return Conflict("a tool's name", "a tool choice of auto or none");
  }
  if (MustCall(use) && !request.reply_start.empty())
    return Conflict("a required call", "reply_start");
  if (request.ignore_end_tokens && (request.constraint || MustCall(use))) {
    return Conflict("ignore_end_tokens", "a constraint or a required call");
  }
  return CheckStops(request.stop);
}

Opening OpeningOf(const GenerateRequest& request) {
  const Reasoning& reasoning = request.reasoning;
  return {reasoning.budget_tokens == 0 ? false : reasoning.enabled, request.reply_start};
}

absl::StatusOr<std::unique_ptr<ReplyPlan>> PlanReply(const Model& model,
                                                     const GenerateRequest& request,
                                                     const TemplateOptions* chat,
                                                     const Prompt& prompt, uint64_t seed) {
  if (chat == nullptr && !request.reply_start.empty()) {
    return Error(Reason::kInvalidRequest,
                 "reply_start is for a chat; add it to the end of the text");
  }
  auto plan = std::make_unique<ReplyPlan>();
  plan->form.continues = chat == nullptr || !request.reply_start.empty();
  // So that the seed repeats the ids too, and no two turns share one.
  plan->form.call_id_seed =
      fmt::format("{} ", Digest(std::as_bytes(std::span(prompt.tokens)), seed));
  Planner planner(model, request, *plan);
  planner.AddEnds();
  RETURN_IF_ERROR(planner.AddThought(prompt.thought));
  RETURN_IF_ERROR(planner.AddConstraint());
  RETURN_IF_ERROR(planner.AddTools(chat != nullptr ? std::span(chat->tools_json)
                                                   : std::span<const std::string>()));
  planner.AddGuide();
  return plan;
}

}  // namespace anelmd
