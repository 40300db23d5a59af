/* Answers requests until the library hangs up. */
#include "base/machine.h"
#include "engine/engine.h"
#include "worker.h"

#include <errno.h>
#include <poll.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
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

/* Code that gets no memory often crashes, and that is not the model's doing. A stack that cannot
 * grow sets no errno, but leaves less room than this. */
enum { ROOM_TO_SPARE = 16 << 20 };

static void on_crash(int number) {
  if (errno == ENOMEM || !oxr_can_map(ROOM_TO_SPARE)) _exit(OXR_WORKER_OUT_OF_MEMORY);
  (void)raise(number);
}

static void on_exit_call(void) {
  if (errno == ENOMEM) _exit(OXR_WORKER_OUT_OF_MEMORY);
}

static void prepare_for_shortage(void) {
  static char stack[1 << 16];
  sigaltstack(&(stack_t){.ss_sp = stack, .ss_size = sizeof stack}, NULL);
  const struct sigaction crash = {.sa_handler = on_crash,
                                  .sa_flags = (int)SA_RESETHAND | SA_ONSTACK};
  sigaction(SIGSEGV, &crash, NULL);
  sigaction(SIGABRT, &crash, NULL);
  (void)atexit(on_exit_call);
  (void)signal(SIGXFSZ, SIG_IGN);
  /* If the kernel must kill a process for memory, it should be this one and not the caller. */
  FILE *score = fopen("/proc/self/oom_score_adj", "we");
  if (!score) return;
  (void)fputs("1000", score);
  (void)fclose(score);
}

static oxr_status answer(oxr_arena *arena) {
  oxr_request request = {0};
  errno = 0;
  OXR_TRY(oxr_receive(arena, OXR_WORKER_SOCKET, &oxr_request_schema, &request));
  oxr_response response = {.outcome = OXR_REFUSED};
  oxr_error error;
  oxr_status status = request.library ? oxr_load_runtime(&request, &response.text, &error)
                                      : oxr_serve_model(arena, &request, &response, &error);
  if (status && response.outcome != OXR_OVER_BUDGET &&
      (oxr_ends_job(status) || oxr_tells_of_shortage(error.message)))
    response.outcome = OXR_SHORT_OF_RESOURCES;
  if (status == OXR_NO_MEMORY) oxr_error_set(&error, "an allocation failed");
  if (status)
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
  prepare_for_shortage();
  pthread_t watcher;
  pthread_create(&watcher, NULL, watch_for_hangup, NULL);
  oxr_status status = OXR_OK;
  while (!status) {
    oxr_arena arena = {0};
    status = answer(&arena);
    oxr_arena_free(&arena);
  }
  _exit(status == OXR_NO_MEMORY ? OXR_WORKER_OUT_OF_MEMORY : 0);
}
