#include <anelm.h>
#include <stdio.h>

int main(void) {
  const char* model = "HuggingFaceTB/SmolLM2-135M-Instruct";
  anelm_error* error = NULL;
  anelm_client* client = anelm_client_new(NULL, &error);
  anelm_reply* reply = anelm_generate(client, model, "Say hello.", NULL, &error);
  for (const anelm_delta* delta; (delta = anelm_reply_next(reply, &error)); fflush(stdout)) {
    fputs(anelm_delta_text(delta), stdout);
  }

  const int failed = error != NULL;
  if (failed) fprintf(stderr, "%s\n", anelm_error_message(error));
  anelm_error_free(error);
  anelm_reply_free(reply);
  anelm_client_free(client);
  return failed;
}
