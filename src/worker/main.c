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

static oxr_status answer(oxr_arena *arena) {
  oxr_request request = {0};
  OXR_TRY(oxr_receive(arena, OXR_WORKER_SOCKET, &oxr_request_schema, &request));
  oxr_response response = {.outcome = OXR_REFUSED};
  oxr_error error;
  oxr_status status = request.library ? oxr_load_runtime(&request, &response.text, &error)
                                      : oxr_serve_model(arena, &request, &response, &error);
  if (oxr_finish(status, &error))
    response = (oxr_response){.outcome = response.outcome ? response.outcome : OXR_FAILED,
                              .text = error.message,
                              .log = response.log,
                              .load_nanoseconds = response.load_nanoseconds};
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
