#include "tools/anelmctl/grammar.h"
#include "tools/anelmctl/values.h"

namespace anelmctl {
namespace {

using anelm::Role;

void AddSession(Syntax command) {
  command.Text("SESSION", "", command.arguments().session, "A name or an id").Required();
}

// The three ways to name a place in a session. `back` is the flag or argument that counts back.
void AddPoint(Syntax command, const std::string& back, const std::string& back_help) {
  Arguments& arguments = command.arguments();
  Option counted = command.Value(back, back.starts_with('-') ? "N" : "", back_help,
                                 [&](const std::string& text) {
                                   arguments.point = anelm::TurnsBack{ParseWhole<int32_t>(text, 1)};
                                 });
  Option kept =
      command.Value("--keep", "N", "Keep the first N messages, or tokens of a token session",
                    [&](const std::string& text) {
                      arguments.point = anelm::AtLength{ParseWhole<int32_t>(text, 0)};
                    });
  command
      .Value("--after", "ID", "Keep all up to this message, whose id `session show` gives",
             [&](const std::string& text) { arguments.point = anelm::AfterMessage{text}; })
      .Excludes(counted)
      .Excludes(kept.Excludes(counted));
}

// A text and its role, or a file. Gives those that another way to say it excludes.
std::vector<Option> AddContent(Syntax command, const std::string& usual_role) {
  Arguments& arguments = command.arguments();
  const Option text = command.Text("TEXT", "", arguments.text, "Default: standard input");
  const Option role =
      command.Choice("--role", std::vector{Role::kUser, Role::kAssistant, Role::kSystem},
                     arguments.role, "Who says it (default: " + usual_role + ")");
  return {text, role, AddMessages(command).Excludes(text).Excludes(role)};
}

void AddCreate(Syntax session) {
  Arguments& arguments = session.arguments();
  Syntax create =
      session.Add("create", CreateSession, "Start a session, and print its id",
                  R"(  anelmctl session create ./my-model --name notes --system "Be brief."
  anelmctl session create --name diary --persist --overflow drop-oldest
  anelmctl session create ./my-model --name restored --messages chat.json)");
  AddModel(create, kDefaultAlias);
  create.Text("--name", "NAME", arguments.new_name, "What to call it; else use its id");
  AddPersist(create);
  create.Flag("--tokens", arguments.token_session, "Keep raw text, not messages")
      .Excludes(AddSystem(create))
      .Excludes(AddMessages(create))
      .Excludes(AddTools(create))
      .Excludes(create.Flag("--no-think", arguments.no_think,
                            "Answer at once, unless a turn says --think"));
  AddOverflow(create);
  AddCacheScope(create);
}

void AddFork(Syntax session) {
  Arguments& arguments = session.arguments();
  Syntax fork = session.Add("fork", ForkSession, "Copy a session, and print the copy's id",
                            R"(  anelmctl session fork notes draft
  anelmctl session fork notes --name retry --back 1 --persist)");
  AddSession(fork);
  fork.Text("NAME", "", arguments.new_name, "What to call the copy; else use its id")
      .Excludes(fork.Text("--name", "NAME", arguments.new_name, "The same, as a flag"));
  AddPersist(fork);
  fork.Text("--model", "MODEL", arguments.model, "Go on with another model, sharing no cache");
  AddPoint(fork, "--back", "Leave out the last N turns, or tokens of a token session");
}

void AddEdits(Syntax session) {
  Arguments& arguments = session.arguments();
  Syntax rewind = session.Add("rewind", RewindSession, "Drop the end of a session",
                              R"(  anelmctl session rewind notes
  anelmctl session rewind notes 3
  anelmctl session rewind notes --keep 1)");
  AddSession(rewind);
  AddPoint(rewind, "N", "The turns to drop (default 1), or tokens of a token session");

  Syntax append =
      session.Add("append", AppendToSession, "Add to a session without asking for a reply",
                  R"(  anelmctl session append notes --wait < report.txt
  anelmctl session append notes "Understood." --role assistant)");
  AddSession(append);
  AddContent(append, "user");
  append.Flag("--wait", arguments.wait, "Load the model, and return once it has read the text");
  AddPriority(append, "normal with --wait, else background");
  AddRequestId(append);

  Syntax replace =
      session.Add("replace", ReplaceMessages, "Put a text in the place of some messages",
                  R"(  anelmctl session replace notes "$FIRST..$LAST" "In short: we chose blue."
  anelmctl session replace notes "$ID" --remove

`anelmctl session show` gives the ids of messages.)");
  AddSession(replace);
  replace.Text("RANGE", "", arguments.range, "A message's id, or FIRST..LAST").Required();
  const std::vector<Option> content = AddContent(replace, "the first message's");
  Option remove = replace.Flag("--remove", arguments.remove, "Put nothing in their place");
  for (const Option other : content) remove.Excludes(other);
}

}  // namespace

void AddSessionCommands(Syntax root) {
  Syntax session = root.Add("session", nullptr, "Manage the conversations that the daemon keeps",
                            R"(  anelmctl session create ./my-model --name notes --persist
  anelmctl run --session notes "Remember the number 7."
  anelmctl session show notes)");
  AddCreate(session);
  session
      .Add("list", ListSessions, "List sessions, oldest first",
           "  anelmctl session list --all-apps")
      .Flag("--all-apps", root.arguments().all, "Include those of your other apps");
  AddSession(session.Add("show", ShowSession, "Print a session and its content",
                         "  anelmctl session show notes --json > chat.json"));
  AddFork(session);
  AddEdits(session);
  session.Add("rm", RemoveSessions, "Delete sessions", "  anelmctl session rm notes drafts")
      .Words("SESSION", "Names or ids")
      .Required();
}

}  // namespace anelmctl
