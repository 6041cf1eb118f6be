// Takes the steps of scenarios.toml through the C SDK. See README.md.
//
// A scenario's objects are the variables below, which main() frees. Its calls share one error, so
// the first unexpected failure stops the rest, and main() reports it.

#include <anelm.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static anelm_error* error;
static anelm_client* client;
static anelm_options* options;
static anelm_session* session;
static anelm_reply* reply;

static void see(const char* key, const char* value) { printf("%s=%s\n", key, value); }
static void see_bool(const char* key, bool value) { see(key, value ? "true" : "false"); }
static void see_number(const char* key, int64_t value) { printf("%s=%" PRId64 "\n", key, value); }

// For a failure that the steps expect.
static void see_error(const char* key) {
  see(key, error ? anelm_error_reason(error) : "none");
  anelm_error_free(error);
  error = NULL;
}

static void request(const char* what) {
  char done[16];
  printf("!%s\n", what);
  fflush(stdout);
  if (!fgets(done, sizeof done, stdin)) exit(1);
}

static void keep(anelm_reply* next) {
  anelm_reply_free(reply);
  reply = next;
}

static const anelm_result* finish(void) { return anelm_reply_wait(reply, &error); }

static const anelm_result* ask_model(const char* model, const char* prompt) {
  keep(anelm_generate(client, model, prompt, options, &error));
  return finish();
}

static const anelm_result* ask(const char* prompt) { return ask_model("chat", prompt); }

static void create(const char* model) {
  session = anelm_session_create(client, model, NULL, options, &error);
}

static const anelm_result* turn(const char* prompt) {
  keep(anelm_session_send(session, prompt, options, &error));
  return finish();
}

// Goes on in another session.
static void move_to(anelm_session* other) {
  anelm_session_free(session);
  session = other;
}

static void start_rambling(void) {
  create("slow");
  keep(anelm_session_send(session, "Ramble", options, &error));
  anelm_reply_next(reply, &error);
}

static void see_text(const anelm_result* result) { see("text", anelm_result_text(result)); }

static void see_finish(const anelm_result* result) {
  static const char* const names[] = {"unknown", "stop", "length", "interrupted", "tool_calls"};
  see("finish_reason", names[anelm_result_finish_reason(result)]);
}

static const char* role_of(const anelm_message* message) {
  static const char* const names[] = {"unknown", "system", "user", "assistant", "tool"};
  return names[anelm_message_role(message)];
}

static void see_messages(const char* key, const anelm_session* of,
                         const char* (*part)(const anelm_message*)) {
  anelm_session_info* info = anelm_session_get(of, NULL, &error);
  printf("%s=", key);
  for (size_t i = 0; i < anelm_session_info_message_count(info); ++i) {
    printf("%s%s", i ? "," : "", part(anelm_session_info_message(info, i)));
  }
  puts("");
  anelm_session_info_free(info);
}

static void see_roles(void) { see_messages("roles", session, role_of); }
static void see_texts(void) { see_messages("texts", session, anelm_message_text); }

// What follows a member's name in a flat JSON object. An app would use a JSON library.
static const char* member(const char* json, const char* quoted_name) {
  const char* found = json ? strstr(json, quoted_name) : NULL;
  if (!found) return "";
  found += strlen(quoted_name);
  return found + strspn(found, ": \"");
}

static long number(const char* json, const char* quoted_name) {
  return strtol(member(json, quoted_name), NULL, 10);
}

// Replies

static void one_shot(void) {
  anelm_options_set_seed(options, 7);
  const anelm_result* result = ask("Hello");
  see_text(result);
  see_finish(result);
  see_number("seed", (int64_t)anelm_result_seed(result));
  see("backend", anelm_result_backend(result));
}

static void stream(void) {
  int pieces = 0;
  size_t tokens = 0;
  keep(anelm_generate(client, "slow", "Hello", NULL, &error));
  printf("text=");
  for (const anelm_delta* delta; (delta = anelm_reply_next(reply, &error));) {
    fputs(anelm_delta_text(delta), stdout);
    pieces += anelm_delta_text_size(delta) > 0;
    tokens += anelm_delta_token_count(delta);
  }
  puts("");
  see_bool("many", pieces > 1);
  see_bool("counted", tokens == (size_t)anelm_result_generated_tokens(finish()));
}

static void limits(void) {
  anelm_options_set_max_tokens(options, 3);
  see_finish(ask("Ramble"));
  see_number("generated_tokens", anelm_result_generated_tokens(finish()));
  anelm_options_free(options);
  options = anelm_options_new();
  anelm_options_add_stop(options, ",");
  see_text(ask("Hello"));
}

static void reasoning(void) {
  const char* thought = anelm_result_reasoning(ask("Ponder"));
  thought += strspn(thought, " \n");
  int size = (int)strlen(thought);
  while (size > 0 && strchr(" \n", thought[size - 1])) --size;
  printf("reasoning=%.*s\n", size, thought);
  see_text(finish());
}

static void model_path(void) {
  see("relative", anelm_result_text(ask_model("./local", "First")));
  see("bare", anelm_result_text(ask_model("local", "First")));
  see("home", anelm_result_text(ask_model("~/local", "First")));
}

static void errors(void) {
  ask_model("./missing", "Hello");
  see_error("model");
  session = anelm_session_open(client, "missing", NULL, &error);
  see_error("session");
  anelm_options_set_temperature(options, -1);
  ask("Hello");
  see_error("request");
}

static void cancel(void) {
  start_rambling();
  anelm_reply_cancel(reply);
  finish();
  see_error("error");
  see_text(turn("First"));
  see_roles();
}

static void abandon(void) {
  start_rambling();
  keep(NULL);
  see_text(turn("First"));
  see_roles();
}

static void timeout(void) {
  anelm_options_set_timeout_ms(options, 200);
  ask_model("slow", "Ramble");
  see_error("error");
}

// Sessions

static void named_session(void) {
  anelm_options_set_app(options, "notes");
  anelm_options_set_session_name(options, "trip");
  anelm_client_free(client);
  client = anelm_client_new(options, &error);
  anelm_input* first = anelm_input_new();
  anelm_input_add_message(first, ANELM_ROLE_SYSTEM, "Be brief.");
  session = anelm_session_create(client, "chat", first, options, &error);
  anelm_input_free(first);
  turn("First");
  see_text(turn("Second"));
  see_bool("cached", anelm_result_cached_tokens(finish()) > 0);

  move_to(anelm_session_open(client, "trip", NULL, &error));
  anelm_session_info* info = anelm_session_get(session, NULL, &error);
  see("app", anelm_session_info_app(info));
  anelm_session_info_free(info);
  see_texts();

  anelm_session_list* list = anelm_session_list_get(client, NULL, &error);
  for (size_t i = 0; i < anelm_session_list_count(list); ++i) {
    see("listed", anelm_session_info_name(anelm_session_list_at(list, i)));
  }
  anelm_session_list_free(list);
  anelm_session_delete(session, NULL, &error);
  list = anelm_session_list_get(client, NULL, &error);
  see_number("remaining", (int64_t)anelm_session_list_count(list));
  anelm_session_list_free(list);
}

static void interrupt(void) {
  start_rambling();
  anelm_session_interrupt(session, NULL, &error);
  see_finish(finish());
  see_roles();
}

static void forked(void) {
  create("chat");
  turn("First");
  anelm_session* original = session;
  session = anelm_session_fork(original, NULL, &error);
  turn("Second");
  see_messages("original", original, anelm_message_text);
  see_messages("fork", session, anelm_message_text);
  anelm_session_free(original);
}

static void take_two_turns(void) {
  create("chat");
  turn("First");
  turn("Second");
}

static void rewound(void) {
  take_two_turns();
  anelm_session_rewind(session, 1, NULL, &error);
  see_texts();
}

static void append(void) {
  create("chat");
  anelm_session_append(session, "First", NULL, &error);
  see_roles();
  see_text(turn(NULL));
}

// Typed output and the tool loop

#define OBJECT_OF(first, first_type, second)                                        \
  "{\"type\": \"object\", \"properties\": {\"" first "\": {\"type\": \"" first_type \
  "\"}, \"" second "\": {\"type\": \"integer\"}}, \"required\": [\"" first "\", \"" second "\"]}"

static const char* ask_for_person(void) {
  anelm_options_set_json_schema(options, OBJECT_OF("name", "string", "age"));
  keep(anelm_generate(client, "chat", "Person", options, &error));
  return anelm_reply_value(reply, &error);
}

static void typed(void) {
  const char* json = ask_for_person();
  const char* name = member(json, "\"name\"");
  printf("name=%.*s\n", (int)strcspn(name, "\""), name);
  see_number("age", number(json, "\"age\""));
}

static void typed_cut(void) {
  anelm_options_set_max_tokens(options, 3);
  ask_for_person();
  see_error("error");
}

static struct adder {
  int calls;
  long a, b;  // of the last
} adder;

static bool add(void* context, const char* arguments_json, anelm_tool_output* output) {
  struct adder* seen = context;
  *seen = (struct adder){seen->calls + 1, number(arguments_json, "\"a\""),
                         number(arguments_json, "\"b\"")};
  char total[32];
  snprintf(total, sizeof total, "total %ld", seen->a + seen->b);
  anelm_tool_output_write(output, seen->a < 0 ? "no negatives" : total);
  return seen->a >= 0;
}

static void offer_add(void) {
  anelm_options_add_tool(options, "add", "Adds two integers", OBJECT_OF("a", "integer", "b"), add,
                         &adder);
}

static void tools(void) {
  offer_add();
  see_text(ask("Sum"));
  printf("arguments=%ld,%ld\n", adder.a, adder.b);
}

static void tools_in_session(void) {
  offer_add();
  create("chat");
  see_text(turn("Sum"));
  see_roles();
}

static void tool_fails(void) {
  offer_add();
  see_text(ask("Break"));
}

static void tool_rounds(void) {
  offer_add();
  anelm_options_set_max_tool_rounds(options, 2);
  ask("Loop");
  see_error("error");
  see_number("calls", adder.calls);
}

// Models

static bool equals_first(const anelm_embeddings* vectors, size_t index) {
  for (size_t i = 0; i < anelm_embeddings_dimensions(vectors); ++i) {
    if (anelm_embeddings_vector(vectors, 0)[i] != anelm_embeddings_vector(vectors, index)[i]) {
      return false;
    }
  }
  return true;
}

static void embed(void) {
  const char* const texts[] = {"a", "b", "a"};
  anelm_options_set_dimensions(options, 8);
  anelm_embeddings* vectors = anelm_embed(client, "embedder", texts, 3, options, &error);
  printf("lengths=");
  for (size_t i = 0; i < anelm_embeddings_count(vectors); ++i) {
    printf("%s%zu", i ? "," : "", anelm_embeddings_dimensions(vectors));
  }
  puts("");
  see_bool("second", equals_first(vectors, 1));
  see_bool("third", equals_first(vectors, 2));
  anelm_embeddings_free(vectors);
}

static void watch(void* context, anelm_stage stage, int64_t done, int64_t total, const char* item) {
  (void)done, (void)total, (void)item;
  if (stage == ANELM_STAGE_DOWNLOADING) *(bool*)context = true;
}

static void pull(void) {
  static bool downloading;
  anelm_options_set_progress(options, watch, &downloading);
  anelm_model* model = anelm_model_pull(client, "test/tiny", options, &error);
  see("name", anelm_model_name(model));
  anelm_model_free(model);
  see_bool("progress", downloading);
  anelm_model_list* list = anelm_model_list_get(client, NULL, &error);
  bool listed = false;
  for (size_t i = 0; i < anelm_model_list_count(list); ++i) {
    listed |= strcmp(anelm_model_name(anelm_model_list_at(list, i)), "test/tiny") == 0;
  }
  see_bool("listed", listed);
  anelm_model_list_free(list);
}

// Connections

static void default_socket(void) { see_text(ask("First")); }

static void untrusted_socket(void) {
  ask("First");
  see_error("error");
}

static void missing_daemon(void) {
  request("stop");
  anelm_client_free(client);
  client = anelm_client_new(NULL, &error);
  ask("First");
  see_bool("names_socket", strstr(anelm_error_message(error), getenv("ANELM_SOCKET")) != NULL);
  see_error("error");
  request("start");
  see_text(ask("First"));
}

static void restart(void) {
  anelm_options_set_persistent(options, true);
  create("chat");
  turn("First");
  request("restart");
  turn("Second");
  see_texts();
}

static void killed(void) {
  keep(anelm_generate(client, "slow", "Ramble", NULL, &error));
  anelm_reply_next(reply, &error);
  request("kill");
  finish();
  see_error("error");
  request("start");
  see_text(ask("First"));
}

static void lost_turn(void) {
  create("chat");
  request("lose-answer");
  see_text(turn("First"));
  see_bool("replayed", anelm_result_replayed(finish()));
  see_texts();
}

static void lost_rewind(void) {
  take_two_turns();
  request("lose-answer");
  anelm_session_rewind(session, 1, NULL, &error);
  see_error("error");
  see_texts();
}

#define SCENARIO(name) {#name, name}

static const struct {
  const char* name;
  void (*run)(void);
} scenarios[] = {
    SCENARIO(one_shot),       SCENARIO(stream),
    SCENARIO(limits),         SCENARIO(reasoning),
    SCENARIO(model_path),     SCENARIO(errors),
    SCENARIO(cancel),         SCENARIO(abandon),
    SCENARIO(timeout),        {"session", named_session},
    SCENARIO(interrupt),      {"fork", forked},
    {"rewind", rewound},      SCENARIO(append),
    SCENARIO(typed),          SCENARIO(typed_cut),
    SCENARIO(tools),          SCENARIO(tools_in_session),
    SCENARIO(tool_fails),     SCENARIO(tool_rounds),
    SCENARIO(embed),          SCENARIO(pull),
    SCENARIO(default_socket), SCENARIO(untrusted_socket),
    SCENARIO(missing_daemon), SCENARIO(restart),
    SCENARIO(killed),         SCENARIO(lost_turn),
    SCENARIO(lost_rewind),
};

int main(int argc, char** argv) {
  if (argc != 2) return 2;
  const bool listing = strcmp(argv[1], "--list") == 0;
  bool known = listing;
  client = anelm_client_new(NULL, &error);
  options = anelm_options_new();
  for (size_t i = 0; i < sizeof scenarios / sizeof scenarios[0]; ++i) {
    if (listing) puts(scenarios[i].name);
    if (strcmp(argv[1], scenarios[i].name) != 0) continue;
    known = true;
    scenarios[i].run();
  }
  const bool failed = error != NULL || !known;
  if (error) fprintf(stderr, "%s: %s\n", anelm_error_reason(error), anelm_error_message(error));
  anelm_error_free(error);
  anelm_client_free(client);
  anelm_options_free(options);
  anelm_session_free(session);
  anelm_reply_free(reply);
  return failed;
}
