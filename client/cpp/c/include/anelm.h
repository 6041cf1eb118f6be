// anelm's C API. Start at anelm_client_new().
//
// Ownership. Whoever gets a pointer to non-const from a function frees it, once, with its type's
// _free(), in any order: a reply or a session may outlive its client. A pointer to const is lent by
// the object that gave it, until that object is freed or as its function says. Arguments are
// copied, so they may be freed when the call returns; only a callback's `context` must last longer.
//
// Errors. A function that can fail takes `anelm_error** error` last, and returns NULL or false.
// Start with *error == NULL, and free what a failure leaves there; or pass NULL to do without.
// While *error is set, such a function fails at once and keeps it, so one check can follow several
// calls. A NULL object is INVALID_REQUEST there. Elsewhere it, or an index out of range, is
// harmless: a setter does nothing, and a getter gives 0, "" or NULL.
//
// Threads. Any thread may use an object through a pointer to const, several at once: so clients,
// sessions and finished options can be shared. Through a pointer to non-const, one thread at a
// time. Calls block, and callbacks run on the thread that waits. A callback may call this API, but
// not on the reply that runs it, and must not leave by longjmp(). Use nothing from a signal
// handler, or in the child of a fork() before exec(); do not pthread_cancel() a thread that is in a
// call.
//
// Text is UTF-8, and ends with a NUL. No exception leaves the library.
//
// Compatibility. Every struct is opaque, and a release only adds functions and constants, so a
// program keeps working with any later library of the same soname. Expect values that an enum
// lacks.
#ifndef ANELM_H_
#define ANELM_H_

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

// NOLINTBEGIN(bugprone-macro-parentheses)
#ifdef __clang__
#pragma clang diagnostic push
#pragma clang diagnostic ignored "-Wpedantic"
#pragma clang diagnostic ignored "-Wnullability-extension"
#pragma clang assume_nonnull begin
#define ANELM_NULLABLE _Nullable
#define ANELM_SWIFT(name) __attribute__((swift_name(#name)))
#define ANELM_ENUM(type)  \
  enum type : int32_t;    \
  typedef enum type type; \
  enum __attribute__((enum_extensibility(open))) type : int32_t
#else
#define ANELM_NULLABLE
#define ANELM_SWIFT(name)
#define ANELM_ENUM(type) \
  typedef int32_t type;  \
  enum type##_values
#endif
// NOLINTEND(bugprone-macro-parentheses)

#ifdef __cplusplus
extern "C" {
#endif

typedef struct anelm_cancel_token anelm_cancel_token;
typedef struct anelm_client anelm_client;
typedef struct anelm_delta anelm_delta;
typedef struct anelm_embeddings anelm_embeddings;
typedef struct anelm_error anelm_error;
typedef struct anelm_input anelm_input;
typedef struct anelm_message anelm_message;
typedef struct anelm_model anelm_model;
typedef struct anelm_model_list anelm_model_list;
typedef struct anelm_options anelm_options;
typedef struct anelm_reply anelm_reply;
typedef struct anelm_result anelm_result;
typedef struct anelm_session anelm_session;
typedef struct anelm_session_info anelm_session_info;
typedef struct anelm_session_list anelm_session_list;
typedef struct anelm_status anelm_status;
typedef struct anelm_tokens anelm_tokens;
typedef struct anelm_tool_output anelm_tool_output;

// clang-format off
ANELM_ENUM(anelm_role) {
  ANELM_ROLE_UNKNOWN ANELM_SWIFT(unknown) = 0,
  ANELM_ROLE_SYSTEM ANELM_SWIFT(system) = 1,
  ANELM_ROLE_USER ANELM_SWIFT(user) = 2,
  ANELM_ROLE_ASSISTANT ANELM_SWIFT(assistant) = 3,
  ANELM_ROLE_TOOL ANELM_SWIFT(tool) = 4
};

ANELM_ENUM(anelm_finish_reason) {
  ANELM_FINISH_UNKNOWN ANELM_SWIFT(unknown) = 0,
  ANELM_FINISH_STOP ANELM_SWIFT(stop) = 1,                // an end token or a stop string
  ANELM_FINISH_LENGTH ANELM_SWIFT(length) = 2,            // max_tokens, or a full context
  ANELM_FINISH_INTERRUPTED ANELM_SWIFT(interrupted) = 3,  // anelm_session_interrupt()
  ANELM_FINISH_TOOL_CALLS ANELM_SWIFT(toolCalls) = 4      // it waits for each call's result
};

ANELM_ENUM(anelm_priority) {
  ANELM_PRIORITY_INTERACTIVE ANELM_SWIFT(interactive) = 1,  // a person waits for each token
  ANELM_PRIORITY_NORMAL ANELM_SWIFT(normal) = 2,
  ANELM_PRIORITY_BACKGROUND ANELM_SWIFT(background) = 3     // nobody waits
};

ANELM_ENUM(anelm_tool_choice) {
  ANELM_TOOL_CHOICE_AUTO ANELM_SWIFT(auto) = 1,
  ANELM_TOOL_CHOICE_NONE ANELM_SWIFT(never) = 2,
  ANELM_TOOL_CHOICE_REQUIRED ANELM_SWIFT(required) = 3
};

ANELM_ENUM(anelm_stage) {
  ANELM_STAGE_UNKNOWN ANELM_SWIFT(unknown) = 0,
  ANELM_STAGE_DOWNLOADING ANELM_SWIFT(downloading) = 1,       // counts bytes
  ANELM_STAGE_LOADING ANELM_SWIFT(loading) = 2,               // counts bytes
  ANELM_STAGE_READING_PROMPT ANELM_SWIFT(readingPrompt) = 3,  // counts tokens
  ANELM_STAGE_COMPILING ANELM_SWIFT(compiling) = 4,           // counts programs
  ANELM_STAGE_CHECKING ANELM_SWIFT(checking) = 5              // counts checks
};
// clang-format on

// The library's release, such as "0.1.0".
const char* anelm_version(void);

// ---- Errors

// A stable name, such as "MODEL_NOT_FOUND" or "NO_DAEMON". Later releases may add names.
const char* anelm_error_reason(const anelm_error* ANELM_NULLABLE error);
bool anelm_error_is(const anelm_error* ANELM_NULLABLE error, const char* reason);
// The cause and the remedy, for people to read: the words may change.
const char* anelm_error_message(const anelm_error* ANELM_NULLABLE error);
// gRPC's status code.
int32_t anelm_error_code(const anelm_error* ANELM_NULLABLE error);
void anelm_error_free(anelm_error* ANELM_NULLABLE error);

// ---- Cancelling

// Fails the calls whose options have it, now and later, with CANCELLED. NULL without memory.
anelm_cancel_token* ANELM_NULLABLE anelm_cancel_token_new(void);
void anelm_cancel_token_cancel(const anelm_cancel_token* ANELM_NULLABLE token);
void anelm_cancel_token_free(anelm_cancel_token* ANELM_NULLABLE token);

// ---- Options
//
// One type holds every setting. Each call reads those that concern it, and takes NULL for all the
// defaults. A bad value fails the call, not the setter. proto/anelm/v1/ gives the ranges.

// NULL without memory.
anelm_options* ANELM_NULLABLE anelm_options_new(void);
void anelm_options_free(anelm_options* ANELM_NULLABLE options);

// For a client. The socket's default is ANELM_SOCKET, else the user's own, else the system's.
void anelm_options_set_socket(anelm_options* ANELM_NULLABLE options, const char* path);
// Owns the names of the client's sessions. Default: the executable's name.
void anelm_options_set_app(anelm_options* ANELM_NULLABLE options, const char* label);
// How long a call that is safe to repeat waits for a daemon that has gone away. Default 5000; 0
// never repeats.
void anelm_options_set_reconnect_timeout_ms(anelm_options* ANELM_NULLABLE options,
                                            int64_t milliseconds);
// Refuses a call that would have to download a model.
void anelm_options_set_no_downloads(anelm_options* ANELM_NULLABLE options, bool refuse);

// For any call, to the end of its stream. A client's is for each call that has none. Default: none.
void anelm_options_set_timeout_ms(anelm_options* ANELM_NULLABLE options, int64_t milliseconds);
// For any call. The token may be freed first.
void anelm_options_set_cancel_token(anelm_options* ANELM_NULLABLE options,
                                    const anelm_cancel_token* ANELM_NULLABLE token);
// For replies and pulls. `total` is 0 when unknown. `item` lasts until the function returns.
typedef void (*anelm_progress_function)(void* ANELM_NULLABLE context, anelm_stage stage,
                                        int64_t done, int64_t total, const char* item);
void anelm_options_set_progress(anelm_options* ANELM_NULLABLE options,
                                anelm_progress_function ANELM_NULLABLE function,
                                void* ANELM_NULLABLE context);
// For replies, appends and embeddings.
void anelm_options_set_priority(anelm_options* ANELM_NULLABLE options, anelm_priority priority);
// For a turn or an append: a repeat with the same id changes nothing. Default: a new id each time.
void anelm_options_set_request_id(anelm_options* ANELM_NULLABLE options, const char* id);
// For a one-shot reply or a new session: it shares cached prefixes only within this scope.
void anelm_options_set_cache_scope(anelm_options* ANELM_NULLABLE options, const char* scope);
// For a one-shot reply or a new session: a JSON object for the chat template.
void anelm_options_set_template_variables(anelm_options* ANELM_NULLABLE options, const char* json);

// For a reply. Sampling that is not set is the model's own.
void anelm_options_set_temperature(anelm_options* ANELM_NULLABLE options, float temperature);
void anelm_options_set_top_k(anelm_options* ANELM_NULLABLE options, int32_t top_k);
void anelm_options_set_top_p(anelm_options* ANELM_NULLABLE options, float top_p);
void anelm_options_set_min_p(anelm_options* ANELM_NULLABLE options, float min_p);
void anelm_options_set_repetition_penalty(anelm_options* ANELM_NULLABLE options, float penalty);
void anelm_options_set_presence_penalty(anelm_options* ANELM_NULLABLE options, float penalty);
void anelm_options_set_frequency_penalty(anelm_options* ANELM_NULLABLE options, float penalty);
void anelm_options_set_logit_bias(anelm_options* ANELM_NULLABLE options, int32_t token_id,
                                  float bias);
void anelm_options_set_seed(anelm_options* ANELM_NULLABLE options, uint64_t seed);
void anelm_options_set_max_tokens(anelm_options* ANELM_NULLABLE options, int32_t count);
void anelm_options_add_stop(anelm_options* ANELM_NULLABLE options, const char* text);
void anelm_options_set_reasoning(anelm_options* ANELM_NULLABLE options, bool enabled);
void anelm_options_set_reasoning_budget(anelm_options* ANELM_NULLABLE options, int32_t tokens);
// Asks for log-probabilities, with 0 to 20 alternatives to a token.
void anelm_options_set_logprobs(anelm_options* ANELM_NULLABLE options, int32_t alternatives);
// The start of the answer. The reply holds only what follows it.
void anelm_options_set_reply_start(anelm_options* ANELM_NULLABLE options, const char* text);

// For a reply: what its answer must look like. Each replaces the others. See anelm_reply_value().
void anelm_options_set_json_schema(anelm_options* ANELM_NULLABLE options, const char* schema);
void anelm_options_set_json_object(anelm_options* ANELM_NULLABLE options);
void anelm_options_set_regex(anelm_options* ANELM_NULLABLE options, const char* pattern);
void anelm_options_set_lark(anelm_options* ANELM_NULLABLE options, const char* grammar);
void anelm_options_add_choice(anelm_options* ANELM_NULLABLE options, const char* text);

// Answers one call: writes the result, and returns true. After false, what it wrote is told to the
// model as the cause of a failure. `arguments_json` and `output` last until it returns.
typedef bool (*anelm_tool_function)(void* ANELM_NULLABLE context, const char* arguments_json,
                                    anelm_tool_output* output);
// Appends.
void anelm_tool_output_write(anelm_tool_output* ANELM_NULLABLE output, const char* text);

// Offers a tool to a one-shot reply or a new session. `parameters_json` is a JSON Schema.
//
// If the tools of a reply's options have functions, reading the reply runs the tool loop: it calls
// them, gives the model their results, and goes on. So a turn's options need the tools too. If none
// has a function, the reply ends with ANELM_FINISH_TOOL_CALLS, for you to answer.
void anelm_options_add_tool(anelm_options* ANELM_NULLABLE options, const char* name,
                            const char* description, const char* parameters_json,
                            anelm_tool_function ANELM_NULLABLE function,
                            void* ANELM_NULLABLE context);
// A round answers one reply's calls. Calls after the last are TOOL_ROUNDS_EXCEEDED. Default 8.
void anelm_options_set_max_tool_rounds(anelm_options* ANELM_NULLABLE options, int32_t rounds);
// These two bind only a loop's first reply.
void anelm_options_set_tool_choice(anelm_options* ANELM_NULLABLE options, anelm_tool_choice choice);
void anelm_options_set_required_tool(anelm_options* ANELM_NULLABLE options, const char* name);
// At most one call to a reply.
void anelm_options_set_single_tool_call(anelm_options* ANELM_NULLABLE options, bool single);
// Refuses a tool's schema that cannot be wholly enforced, in place of a warning.
void anelm_options_set_strict_tools(anelm_options* ANELM_NULLABLE options, bool strict);

// For a new session or a fork. A persistent one outlives the daemon.
void anelm_options_set_session_name(anelm_options* ANELM_NULLABLE options, const char* name);
void anelm_options_set_persistent(anelm_options* ANELM_NULLABLE options, bool persistent);
// For a new session: when the context is full, its oldest messages go.
void anelm_options_set_drop_oldest(anelm_options* ANELM_NULLABLE options, bool drop);

// For an append: loads the model, and returns only once the KV cache holds the input.
void anelm_options_set_wait(anelm_options* ANELM_NULLABLE options, bool wait);

// For embeddings: keeps only the first so many values; puts the model's prompt of that name, such
// as "query", before each text; and cuts a text that would be CONTEXT_OVERFLOW.
void anelm_options_set_dimensions(anelm_options* ANELM_NULLABLE options, int32_t dimensions);
void anelm_options_set_prompt_name(anelm_options* ANELM_NULLABLE options, const char* name);
void anelm_options_set_truncate(anelm_options* ANELM_NULLABLE options, bool truncate);

// ---- Input: what a model reads, where one user message is not enough

// Messages, none yet. These four give NULL without memory.
anelm_input* ANELM_NULLABLE anelm_input_new(void);
// Text with no chat template.
anelm_input* ANELM_NULLABLE anelm_input_new_raw(const char* text);
anelm_input* ANELM_NULLABLE anelm_input_new_tokens(const int32_t* ANELM_NULLABLE ids, size_t count);
// A gap to fill, for a code model.
anelm_input* ANELM_NULLABLE anelm_input_new_infill(const char* prefix, const char* suffix);
void anelm_input_free(anelm_input* ANELM_NULLABLE input);

// These three are for an input from anelm_input_new().
void anelm_input_add_message(anelm_input* ANELM_NULLABLE input, anelm_role role, const char* text);
void anelm_input_add_tool_result(anelm_input* ANELM_NULLABLE input, const char* call_id,
                                 const char* text);
// Adds a reply that has ended, with all of its tool loop, so that the chat can go on.
void anelm_input_add_reply(anelm_input* ANELM_NULLABLE input,
                           const anelm_reply* ANELM_NULLABLE reply);

// ---- The client

// Reads the environment, but does not connect: the first call does, and a later one does again if
// the daemon has restarted.
anelm_client* ANELM_NULLABLE anelm_client_new(const anelm_options* ANELM_NULLABLE options,
                                              anelm_error* ANELM_NULLABLE* ANELM_NULLABLE error);
void anelm_client_free(anelm_client* ANELM_NULLABLE client);

// Asks the daemon about itself. NO_DAEMON if none answers.
anelm_status* ANELM_NULLABLE anelm_status_get(const anelm_client* ANELM_NULLABLE client,
                                              const anelm_options* ANELM_NULLABLE options,
                                              anelm_error* ANELM_NULLABLE* ANELM_NULLABLE error);
const char* anelm_status_version(const anelm_status* ANELM_NULLABLE status);
// Such as "ane" or "cpu".
bool anelm_status_has_backend(const anelm_status* ANELM_NULLABLE status, const char* backend);
void anelm_status_free(anelm_status* ANELM_NULLABLE status);

// ---- Replies
//
// A model is an alias, a Hub repo id or a path; "" is the alias "default". The daemon fetches and
// loads it on first use. A `prompt` is one user message.

// Starts a reply that belongs to no session.
anelm_reply* ANELM_NULLABLE anelm_generate(const anelm_client* ANELM_NULLABLE client,
                                           const char* model, const char* prompt,
                                           const anelm_options* ANELM_NULLABLE options,
                                           anelm_error* ANELM_NULLABLE* ANELM_NULLABLE error);
anelm_reply* ANELM_NULLABLE anelm_generate_input(const anelm_client* ANELM_NULLABLE client,
                                                 const char* model,
                                                 const anelm_input* ANELM_NULLABLE input,
                                                 const anelm_options* ANELM_NULLABLE options,
                                                 anelm_error* ANELM_NULLABLE* ANELM_NULLABLE error);

// Waits for the next piece, which lasts until the next read. NULL at the end, or after a failure,
// which every later read gives again.
const anelm_delta* ANELM_NULLABLE anelm_reply_next(
    anelm_reply* ANELM_NULLABLE reply, anelm_error* ANELM_NULLABLE* ANELM_NULLABLE error);
// Waits for the end, and gives the whole reply, with the pieces that were already read. Of a tool
// loop, that is the last reply.
const anelm_result* ANELM_NULLABLE anelm_reply_wait(
    anelm_reply* ANELM_NULLABLE reply, anelm_error* ANELM_NULLABLE* ANELM_NULLABLE error);
// Waits for the end, and gives the text only if the model itself ended it; else INCOMPLETE_OUTPUT.
// It begins with the reply's start, if one was set. Under a schema, it is JSON which conforms.
const char* ANELM_NULLABLE anelm_reply_value(anelm_reply* ANELM_NULLABLE reply,
                                             anelm_error* ANELM_NULLABLE* ANELM_NULLABLE error);
// Hangs up, also while another thread reads: reading is CANCELLED, and a session is left as it was.
void anelm_reply_cancel(const anelm_reply* ANELM_NULLABLE reply);
// Cancels a reply that has not ended.
void anelm_reply_free(anelm_reply* ANELM_NULLABLE reply);

// A piece holds whole characters, or none. A model may write a NUL, so texts also have a size.
const char* anelm_delta_text(const anelm_delta* ANELM_NULLABLE delta);
size_t anelm_delta_text_size(const anelm_delta* ANELM_NULLABLE delta);
const char* anelm_delta_reasoning(const anelm_delta* ANELM_NULLABLE delta);
size_t anelm_delta_reasoning_size(const anelm_delta* ANELM_NULLABLE delta);
const int32_t* ANELM_NULLABLE anelm_delta_token_ids(const anelm_delta* ANELM_NULLABLE delta);
size_t anelm_delta_token_count(const anelm_delta* ANELM_NULLABLE delta);

const char* anelm_result_text(const anelm_result* ANELM_NULLABLE result);
size_t anelm_result_text_size(const anelm_result* ANELM_NULLABLE result);
const char* anelm_result_reasoning(const anelm_result* ANELM_NULLABLE result);
size_t anelm_result_reasoning_size(const anelm_result* ANELM_NULLABLE result);
anelm_finish_reason anelm_result_finish_reason(const anelm_result* ANELM_NULLABLE result);
const int32_t* ANELM_NULLABLE anelm_result_token_ids(const anelm_result* ANELM_NULLABLE result);
size_t anelm_result_token_count(const anelm_result* ANELM_NULLABLE result);
int32_t anelm_result_prompt_tokens(const anelm_result* ANELM_NULLABLE result);
// Those of the prompt that needed no computing.
int32_t anelm_result_cached_tokens(const anelm_result* ANELM_NULLABLE result);
int32_t anelm_result_generated_tokens(const anelm_result* ANELM_NULLABLE result);
// From the first token to the last.
double anelm_result_generation_seconds(const anelm_result* ANELM_NULLABLE result);
const char* anelm_result_model(const anelm_result* ANELM_NULLABLE result);
// Such as "ane" or "cpu".
const char* anelm_result_backend(const anelm_result* ANELM_NULLABLE result);
// Repeats the reply.
uint64_t anelm_result_seed(const anelm_result* ANELM_NULLABLE result);
// Whether the session already held this turn.
bool anelm_result_replayed(const anelm_result* ANELM_NULLABLE result);
// What was not done as asked.
size_t anelm_result_warning_count(const anelm_result* ANELM_NULLABLE result);
const char* anelm_result_warning(const anelm_result* ANELM_NULLABLE result, size_t index);
size_t anelm_result_tool_call_count(const anelm_result* ANELM_NULLABLE result);
const char* anelm_result_tool_call_id(const anelm_result* ANELM_NULLABLE result, size_t index);
const char* anelm_result_tool_call_name(const anelm_result* ANELM_NULLABLE result, size_t index);
const char* anelm_result_tool_call_arguments(const anelm_result* ANELM_NULLABLE result,
                                             size_t index);
// If they were asked for, in nats. `position` counts the reply's tokens, and rank 0 is the
// likeliest.
float anelm_result_logprob(const anelm_result* ANELM_NULLABLE result, size_t position);
size_t anelm_result_top_count(const anelm_result* ANELM_NULLABLE result, size_t position);
int32_t anelm_result_top_token_id(const anelm_result* ANELM_NULLABLE result, size_t position,
                                  size_t rank);
float anelm_result_top_logprob(const anelm_result* ANELM_NULLABLE result, size_t position,
                               size_t rank);

// ---- Sessions: conversations that the daemon keeps, with their KV caches

// `messages` are its first ones, such as a system message, or NULL.
anelm_session* ANELM_NULLABLE anelm_session_create(
    const anelm_client* ANELM_NULLABLE client, const char* model,
    const anelm_input* ANELM_NULLABLE messages, const anelm_options* ANELM_NULLABLE options,
    anelm_error* ANELM_NULLABLE* ANELM_NULLABLE error);
anelm_session* ANELM_NULLABLE anelm_session_open(const anelm_client* ANELM_NULLABLE client,
                                                 const char* id_or_name,
                                                 const anelm_options* ANELM_NULLABLE options,
                                                 anelm_error* ANELM_NULLABLE* ANELM_NULLABLE error);
// Frees only the handle. anelm_session_delete() ends the session.
void anelm_session_free(anelm_session* ANELM_NULLABLE session);
const char* anelm_session_id(const anelm_session* ANELM_NULLABLE session);

// Takes a turn, which joins the session when its reply ends or is interrupted. SESSION_BUSY during
// another. A NULL `prompt` answers what the session already holds.
anelm_reply* ANELM_NULLABLE anelm_session_send(const anelm_session* ANELM_NULLABLE session,
                                               const char* ANELM_NULLABLE prompt,
                                               const anelm_options* ANELM_NULLABLE options,
                                               anelm_error* ANELM_NULLABLE* ANELM_NULLABLE error);
anelm_reply* ANELM_NULLABLE anelm_session_send_input(
    const anelm_session* ANELM_NULLABLE session, const anelm_input* ANELM_NULLABLE input,
    const anelm_options* ANELM_NULLABLE options, anelm_error* ANELM_NULLABLE* ANELM_NULLABLE error);
// Ends the turn in progress, if there is one, and keeps what was said.
bool anelm_session_interrupt(const anelm_session* ANELM_NULLABLE session,
                             const anelm_options* ANELM_NULLABLE options,
                             anelm_error* ANELM_NULLABLE* ANELM_NULLABLE error);
// Adds without asking for a reply, and has it computed ahead of the next turn.
bool anelm_session_append(const anelm_session* ANELM_NULLABLE session, const char* prompt,
                          const anelm_options* ANELM_NULLABLE options,
                          anelm_error* ANELM_NULLABLE* ANELM_NULLABLE error);
bool anelm_session_append_input(const anelm_session* ANELM_NULLABLE session,
                                const anelm_input* ANELM_NULLABLE input,
                                const anelm_options* ANELM_NULLABLE options,
                                anelm_error* ANELM_NULLABLE* ANELM_NULLABLE error);
// Drops the last so many turns. After CONNECTION_LOST, that may or may not have happened.
bool anelm_session_rewind(const anelm_session* ANELM_NULLABLE session, int32_t turns,
                          const anelm_options* ANELM_NULLABLE options,
                          anelm_error* ANELM_NULLABLE* ANELM_NULLABLE error);
// Keeps only the first so many messages.
bool anelm_session_truncate(const anelm_session* ANELM_NULLABLE session, int32_t messages,
                            const anelm_options* ANELM_NULLABLE options,
                            anelm_error* ANELM_NULLABLE* ANELM_NULLABLE error);
// Starts a session from a copy. The two share their KV cache until one writes to it.
anelm_session* ANELM_NULLABLE anelm_session_fork(const anelm_session* ANELM_NULLABLE session,
                                                 const anelm_options* ANELM_NULLABLE options,
                                                 anelm_error* ANELM_NULLABLE* ANELM_NULLABLE error);
bool anelm_session_delete(const anelm_session* ANELM_NULLABLE session,
                          const anelm_options* ANELM_NULLABLE options,
                          anelm_error* ANELM_NULLABLE* ANELM_NULLABLE error);

// The session as of its last finished turn.
anelm_session_info* ANELM_NULLABLE anelm_session_get(
    const anelm_session* ANELM_NULLABLE session, const anelm_options* ANELM_NULLABLE options,
    anelm_error* ANELM_NULLABLE* ANELM_NULLABLE error);
void anelm_session_info_free(anelm_session_info* ANELM_NULLABLE info);
const char* anelm_session_info_id(const anelm_session_info* ANELM_NULLABLE info);
const char* anelm_session_info_name(const anelm_session_info* ANELM_NULLABLE info);
const char* anelm_session_info_app(const anelm_session_info* ANELM_NULLABLE info);
const char* anelm_session_info_model(const anelm_session_info* ANELM_NULLABLE info);
int32_t anelm_session_info_token_count(const anelm_session_info* ANELM_NULLABLE info);
// 0 in a listing.
size_t anelm_session_info_message_count(const anelm_session_info* ANELM_NULLABLE info);
const anelm_message* ANELM_NULLABLE anelm_session_info_message(
    const anelm_session_info* ANELM_NULLABLE info, size_t index);

anelm_role anelm_message_role(const anelm_message* ANELM_NULLABLE message);
const char* anelm_message_text(const anelm_message* ANELM_NULLABLE message);
size_t anelm_message_text_size(const anelm_message* ANELM_NULLABLE message);

// The app's sessions, oldest first, without their messages.
anelm_session_list* ANELM_NULLABLE anelm_session_list_get(
    const anelm_client* ANELM_NULLABLE client, const anelm_options* ANELM_NULLABLE options,
    anelm_error* ANELM_NULLABLE* ANELM_NULLABLE error);
size_t anelm_session_list_count(const anelm_session_list* ANELM_NULLABLE list);
const anelm_session_info* ANELM_NULLABLE anelm_session_list_at(
    const anelm_session_list* ANELM_NULLABLE list, size_t index);
void anelm_session_list_free(anelm_session_list* ANELM_NULLABLE list);

// ---- Models

// Downloads a model, or brings it up to date. A pull that was cut short resumes.
anelm_model* ANELM_NULLABLE anelm_model_pull(const anelm_client* ANELM_NULLABLE client,
                                             const char* model,
                                             const anelm_options* ANELM_NULLABLE options,
                                             anelm_error* ANELM_NULLABLE* ANELM_NULLABLE error);
// Never downloads: MODEL_NOT_FOUND unless it is on this machine.
anelm_model* ANELM_NULLABLE anelm_model_get(const anelm_client* ANELM_NULLABLE client,
                                            const char* model,
                                            const anelm_options* ANELM_NULLABLE options,
                                            anelm_error* ANELM_NULLABLE* ANELM_NULLABLE error);
void anelm_model_free(anelm_model* ANELM_NULLABLE model);
const char* anelm_model_name(const anelm_model* ANELM_NULLABLE model);
int64_t anelm_model_disk_bytes(const anelm_model* ANELM_NULLABLE model);
// For a prompt and its reply together.
int32_t anelm_model_context_tokens(const anelm_model* ANELM_NULLABLE model);
bool anelm_model_can_chat(const anelm_model* ANELM_NULLABLE model);
bool anelm_model_can_call_tools(const anelm_model* ANELM_NULLABLE model);
bool anelm_model_can_reason(const anelm_model* ANELM_NULLABLE model);
// 0 unless it is an embedding model.
int32_t anelm_model_embedding_dimensions(const anelm_model* ANELM_NULLABLE model);

// The models on this machine.
anelm_model_list* ANELM_NULLABLE anelm_model_list_get(
    const anelm_client* ANELM_NULLABLE client, const anelm_options* ANELM_NULLABLE options,
    anelm_error* ANELM_NULLABLE* ANELM_NULLABLE error);
size_t anelm_model_list_count(const anelm_model_list* ANELM_NULLABLE list);
const anelm_model* ANELM_NULLABLE anelm_model_list_at(const anelm_model_list* ANELM_NULLABLE list,
                                                      size_t index);
void anelm_model_list_free(anelm_model_list* ANELM_NULLABLE list);

// The tokens that a reply to `input` would start from. Loads no weights.
anelm_tokens* ANELM_NULLABLE anelm_tokenize(const anelm_client* ANELM_NULLABLE client,
                                            const char* model,
                                            const anelm_input* ANELM_NULLABLE input,
                                            const anelm_options* ANELM_NULLABLE options,
                                            anelm_error* ANELM_NULLABLE* ANELM_NULLABLE error);
const int32_t* ANELM_NULLABLE anelm_tokens_ids(const anelm_tokens* ANELM_NULLABLE tokens);
size_t anelm_tokens_count(const anelm_tokens* ANELM_NULLABLE tokens);
void anelm_tokens_free(anelm_tokens* ANELM_NULLABLE tokens);

// A vector for each of `count` texts.
anelm_embeddings* ANELM_NULLABLE anelm_embed(const anelm_client* ANELM_NULLABLE client,
                                             const char* model,
                                             const char* ANELM_NULLABLE const* ANELM_NULLABLE texts,
                                             size_t count,
                                             const anelm_options* ANELM_NULLABLE options,
                                             anelm_error* ANELM_NULLABLE* ANELM_NULLABLE error);
size_t anelm_embeddings_count(const anelm_embeddings* ANELM_NULLABLE embeddings);
size_t anelm_embeddings_dimensions(const anelm_embeddings* ANELM_NULLABLE embeddings);
const float* ANELM_NULLABLE anelm_embeddings_vector(
    const anelm_embeddings* ANELM_NULLABLE embeddings, size_t index);
// Vectors can be compared only if this is the same.
const char* anelm_embeddings_fingerprint(const anelm_embeddings* ANELM_NULLABLE embeddings);
void anelm_embeddings_free(anelm_embeddings* ANELM_NULLABLE embeddings);

#ifdef __cplusplus
}
#endif

#ifdef __clang__
#pragma clang assume_nonnull end
#pragma clang diagnostic pop
#endif

#undef ANELM_ENUM
#undef ANELM_NULLABLE
#undef ANELM_SWIFT

#endif  // ANELM_H_
