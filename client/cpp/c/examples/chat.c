// Answers each line of standard input. The daemon keeps the conversation.

#include <anelm.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

int main(void) {
  anelm_options* options = anelm_options_new();
  anelm_options_set_priority(options, ANELM_PRIORITY_INTERACTIVE);
  anelm_input* start = anelm_input_new();
  anelm_input_add_message(start, ANELM_ROLE_SYSTEM, "Be brief.");

  anelm_error* error = NULL;
  anelm_client* client = anelm_client_new(NULL, &error);
  anelm_session* session =
      anelm_session_create(client, "HuggingFaceTB/SmolLM2-135M-Instruct", start, NULL, &error);

  char* line = NULL;
  size_t capacity = 0;
  while (!error && getline(&line, &capacity, stdin) >= 0) {
    line[strcspn(line, "\r\n")] = '\0';
    anelm_reply* reply = anelm_session_send(session, line, options, &error);
    for (const anelm_delta* delta; (delta = anelm_reply_next(reply, &error)); fflush(stdout)) {
      fputs(anelm_delta_text(delta), stdout);
    }
    putchar('\n');
    anelm_reply_free(reply);
  }

  const int failed = error != NULL;
  if (failed) fprintf(stderr, "%s\n", anelm_error_message(error));
  anelm_session_delete(session, NULL, NULL);
  free(line);
  anelm_error_free(error);
  anelm_session_free(session);
  anelm_client_free(client);
  anelm_input_free(start);
  anelm_options_free(options);
  return failed;
}
