#include <fmt/core.h>

#include <algorithm>
#include <set>

#include "tools/anelmctl/commands.h"
#include "tools/anelmctl/json_output.h"
#include "tools/anelmctl/render.h"

namespace anelmctl {
namespace {

std::string Listing(const std::vector<anelm::Alias>& aliases) {
  Rows rows = {{"ALIAS", "MODEL", "BACKEND", "WEIGHTS", "CONTEXT", "KEEP-ALIVE", "DRAFT"}};
  for (const anelm::Alias& alias : aliases) {
    const std::string stay = alias.keep_alive ? FormatSpan(*alias.keep_alive) : "-";
    rows.push_back({alias.name, alias.model.empty() ? "(a private folder)" : alias.model,
                    OrDash(alias.backend), OrDash(alias.weights),
                    alias.context_tokens > 0 ? std::to_string(alias.context_tokens) : "-",
                    alias.pinned ? "pinned" : stay, OrDash(alias.draft_model)});
  }
  return Table(rows);
}

anelm::Alias Find(const std::vector<anelm::Alias>& aliases, const std::string& name) {
  const auto found = std::find_if(aliases.begin(), aliases.end(),
                                  [&](const anelm::Alias& alias) { return alias.name == name; });
  if (found != aliases.end()) return *found;
  throw anelm::Error(
      anelm::Code::kNotFound, anelm::Reason::kModelNotFound,
      fmt::format("there is no alias '{}'; `anelmctl alias` lists them", OneLine(name)));
}

}  // namespace

int Alias(const Arguments& arguments, const anelm::Client& client, Console& console) {
  const anelm::Alias& given = arguments.alias;
  if (given.name.empty() && given.model.empty()) return ListAliases(arguments, client, console);
  const anelm::Alias alias =
      given.model.empty() ? Find(client.ListAliases(), given.name) : client.SetAlias(given);
  console.Print(console.json() ? ToJson(alias).Dump() + '\n' : Listing({alias}));
  return 0;
}

int ListAliases(const Arguments& /*arguments*/, const anelm::Client& client, Console& console) {
  const std::vector<anelm::Alias> aliases = client.ListAliases();
  if (console.json()) {
    console.PrintLine(Json::Object({{"aliases", ToJson(aliases)}}).Dump());
  } else if (aliases.empty()) {
    console.Note("No aliases. Try: anelmctl alias default HuggingFaceTB/SmolLM2-135M-Instruct");
  } else {
    console.Print(Listing(aliases));
  }
  return 0;
}

int RemoveAliases(const Arguments& arguments, const anelm::Client& client, Console& console) {
  // Finds them all first, so that a mistyped name removes nothing.
  const std::vector<anelm::Alias> aliases = client.ListAliases();
  std::set<std::string> names;
  for (const std::string& name : arguments.words) names.insert(Find(aliases, name).name);
  for (const std::string& name : names) client.DeleteAlias(name);
  if (console.json()) {
    console.PrintLine(Json::Object({{"deleted", std::vector(names.begin(), names.end())}}).Dump());
  }
  return 0;
}

}  // namespace anelmctl
