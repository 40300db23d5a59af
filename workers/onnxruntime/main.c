/* Answers requests until the library hangs up. */
#include "../openvino/serve.h"
#include "base/machine.h"
#include "engine/engine.h"
#include "os/child.h"
#include "worker.h"

#include <stdio.h>
#include <stdlib.h>

static oxr_status answer(oxr_arena *arena) {
  oxr_request request = {0};
  oxr_os_forget_failures();
  OXR_TRY(oxr_receive(arena, oxr_os_parent_channel(), &oxr_request_schema, &request));
  oxr_response response = {.outcome = OXR_REFUSED};
  oxr_error error;
  oxr_status status = request.library ? oxr_load_runtime(&request, &response, &error)
                                      : oxr_serve_model(arena, &request, &response, &error);
  if (status && response.outcome != OXR_OVER_BUDGET &&
      (oxr_ends_job(status) || oxr_tells_of_shortage(error.message)))
    response.outcome = OXR_SHORT_OF_RESOURCES;
  if (status == OXR_NO_MEMORY) oxr_error_set(&error, "an allocation failed");
  if (status)
    response = (oxr_response){.outcome = response.outcome ? response.outcome : OXR_FAILED,
                              .text = error.message,
                              .machine_lacks = oxr_machine_lacks(error.message),
                              .log = response.log,
                              .placements = response.placements,
                              .load_nanoseconds = response.load_nanoseconds};
  else
    response.outcome = OXR_RAN;
  return oxr_send(arena, oxr_os_parent_channel(), &oxr_response_schema, &response);
}

int main(int count, char **words) {
  if (!oxr_os_become_child(OXR_WORKER_OUT_OF_MEMORY)) {
    (void)fputs("onnxray-worker is started by onnxray; run `onnxray --help`\n", stderr);
    return 2;
  }
  bool is_openvino = count > 1 && oxr_equal(words[1], "openvino");
  oxr_status status = OXR_OK;
  while (!status) {
    oxr_arena arena = {0};
    status = is_openvino ? oxr_answer_for_openvino(&arena) : answer(&arena);
    oxr_arena_free(&arena);
  }
  _Exit(status == OXR_NO_MEMORY ? OXR_WORKER_OUT_OF_MEMORY : 0);
}
