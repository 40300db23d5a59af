/* Answers requests until the library hangs up. */
#include "runtime/runner.h"
#include "worker/worker.h"

#include <poll.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

/* A run can be long, and must not outlive the program that asked for it. */
static void *watch_for_hangup(void *unused) {
  struct pollfd library = {.fd = OXR_WORKER_SOCKET, .events = POLLRDHUP};
  while (poll(&library, 1, -1) <= 0) continue;
  _exit(0);
  return unused;
}

static oxr_status run_session(oxr_arena *arena, const oxr_request *request, oxr_response *response,
                              oxr_error *error) {
  void *session;
  oxr_allocator_begin(request);
  response->outcome = OXR_REFUSED;
  ORT_TRY(CreateSessionFromArray(oxr_runtime.environment, request->model.data, request->model.size,
                                 oxr_runtime.session_options, &session));
  OXR_TRY(oxr_defer(arena, oxr_runtime.api.ReleaseSession, session));
  size_t input_count = request->inputs.count, output_count = request->outputs.count;
  if (!output_count) return OXR_OK;

  response->outcome = OXR_FAILED;
  const char **names;
  ort_value **inputs, **outputs;
  OXR_NEW(arena, names, input_count);
  OXR_NEW(arena, inputs, input_count);
  OXR_NEW(arena, outputs, output_count);
  for (size_t i = 0; i < input_count; i++) {
    names[i] = request->inputs.items[i].name;
    OXR_TRY(oxr_value_from_parcel(arena, &request->inputs.items[i], &inputs[i], error));
  }
  ort_status *failure =
      oxr_runtime.api.Run(session, oxr_runtime.run_options, names, inputs, input_count,
                          request->outputs.items, output_count, outputs);
  if (failure && oxr_allocator_passed_limit()) response->outcome = OXR_OVER_BUDGET;
  OXR_TRY(oxr_ort_check(failure, error));
  for (size_t i = 0; i < output_count; i++)
    OXR_TRY(oxr_defer(arena, oxr_runtime.api.ReleaseValue, outputs[i]));
  OXR_NEW(arena, response->outputs.items, response->outputs.count = output_count);
  for (size_t i = 0; i < output_count; i++)
    OXR_TRY(oxr_parcel_from_value(arena, outputs[i], &response->outputs.items[i], error));
  return OXR_OK;
}

static oxr_status answer(oxr_arena *arena) {
  oxr_request request = {0};
  OXR_TRY(oxr_receive(arena, OXR_WORKER_SOCKET, &oxr_request_schema, &request));
  oxr_response response = {.outcome = OXR_REFUSED};
  oxr_error error;
  oxr_status status = request.library ? oxr_load_runtime(arena, &request, &response.text, &error)
                                      : run_session(arena, &request, &response, &error);
  if (oxr_finish(status, &error))
    response = (oxr_response){.outcome = response.outcome ? response.outcome : OXR_FAILED,
                              .text = error.message};
  else
    response.outcome = OXR_RAN;
  return oxr_send(arena, OXR_WORKER_SOCKET, &oxr_response_schema, &response);
}

int main(void) {
  struct stat facts;
  if (fstat(OXR_WORKER_SOCKET, &facts) || !S_ISSOCK(facts.st_mode)) {
    (void)fputs("onnxray-worker is started by onnxray; run `onnxray --help`\n", stderr);
    return 2;
  }
  /* Ctrl-C reaches the whole process group. It is the caller's to handle, and is not a crash. */
  (void)signal(SIGINT, SIG_IGN);
  setrlimit(RLIMIT_CORE, &(struct rlimit){0, 0});
  pthread_t watcher;
  pthread_create(&watcher, NULL, watch_for_hangup, NULL);
  for (oxr_status status = OXR_OK; !status;) {
    oxr_arena arena = {0};
    status = answer(&arena);
    oxr_arena_free(&arena);
  }
  _exit(0);
}
