// Usage: questions QUESTION... < DOCUMENT
//
// The model reads the document once, and each question has a fork of that session.

#include <anelm.h>
#include <stdio.h>
#include <stdlib.h>

int main(int argc, char** argv) {
  char* text = NULL;
  size_t capacity = 0;
  anelm_input* document = anelm_input_new();
  const bool empty = getdelim(&text, &capacity, '\0', stdin) < 0;
  anelm_input_add_message(document, ANELM_ROLE_SYSTEM, empty ? "" : text);
  free(text);

  anelm_options* options = anelm_options_new();
  anelm_options_set_temperature(options, 0);
  anelm_options_set_wait(options, true);

  anelm_error* error = NULL;
  anelm_client* client = anelm_client_new(NULL, &error);
  anelm_session* reader =
      anelm_session_create(client, "HuggingFaceTB/SmolLM2-135M-Instruct", NULL, NULL, &error);
  anelm_session_append_input(reader, document, options, &error);

  for (int i = 1; i < argc && !error; ++i) {
    anelm_session* fork = anelm_session_fork(reader, NULL, &error);
    anelm_reply* reply = anelm_session_send(fork, argv[i], options, &error);
    const anelm_result* answer = anelm_reply_wait(reply, &error);
    if (answer) {
      printf("%s (%d tokens reused)\n", anelm_result_text(answer),
             anelm_result_cached_tokens(answer));
    }
    anelm_reply_free(reply);
    anelm_session_delete(fork, NULL, NULL);
    anelm_session_free(fork);
  }

  const int failed = error != NULL;
  if (failed) fprintf(stderr, "%s\n", anelm_error_message(error));
  anelm_session_delete(reader, NULL, NULL);
  anelm_error_free(error);
  anelm_session_free(reader);
  anelm_client_free(client);
  anelm_options_free(options);
  anelm_input_free(document);
  return failed;
}
