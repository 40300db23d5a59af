#include "engine/black_box/worker.h"

#include "base/machine.h"
#include "engine/shortage.h"
#include "os/channel.h"
#include "os/clock.h"

#include <inttypes.h>

void oxr_stop_black_box(void *worker) {
  oxr_os_stop_child(&((oxr_black_box_worker *)worker)->process, false);
}

/* Gives OXR_TIMED_OUT, with no message, after that many seconds unless they are 0. */
static oxr_status await_answer(const oxr_black_box_worker *self, double seconds, oxr_error *error) {
  oxr_watch watch = oxr_start_watch(self->options, NULL, 1);
  while (!oxr_os_wait_to_receive(self->process.channel, OXR_HEARTBEAT_MILLISECONDS)) {
    OXR_TRY(oxr_heartbeat(&watch, error));
    if (seconds > 0 && oxr_os_coarse_seconds() - watch.started > seconds) return OXR_TIMED_OUT;
  }
  return OXR_OK;
}

static oxr_status explain_silence(oxr_black_box_worker *self, oxr_arena *arena, oxr_status status,
                                  double seconds, oxr_attempt *attempt, oxr_error *error) {
  oxr_os_ending ending = oxr_os_stop_child(&self->process, status == OXR_IO);
  oxr_response response;
  attempt->outcome = OXR_CRASHED;
  if (status == OXR_TIMED_OUT) {
    attempt->hangs = true;
    oxr_error_set(&attempt->cause, "it gives no answer in %g s", seconds);
    return OXR_OK;
  }
  if (status == OXR_INVALID) {
    oxr_error_set(&attempt->cause, OXR_DAMAGED_ANSWER);
    return OXR_OK;
  }
  if (status != OXR_IO) return status;
  OXR_TRY(oxr_explain_ending(arena, ending, NULL, &response, error));
  attempt->outcome = (oxr_outcome)response.outcome;
  oxr_error_set(&attempt->cause, "%s", response.text);
  return OXR_OK;
}

oxr_status oxr_ask_black_box(oxr_black_box_worker *self, oxr_arena *arena, const oxr_names *request,
                             double seconds, oxr_names *answer, oxr_attempt *attempt,
                             oxr_error *error) {
  oxr_status status = oxr_send_fields(arena, self->process.channel, request);
  *attempt = (oxr_attempt){OXR_RAN};
  if (!status) status = await_answer(self, seconds, error);
  if (!status) status = oxr_receive_fields(arena, self->process.channel, answer);
  if (status || answer->count < OXR_ANSWER_FIELDS) {
    OXR_TRY(explain_silence(self, arena, status ? status : OXR_INVALID, seconds, attempt, error));
  } else if (!oxr_equal(answer->items[OXR_ANSWER_OUTCOME], "ran")) {
    bool refused = oxr_equal(answer->items[OXR_ANSWER_OUTCOME], "refused");
    attempt->outcome = refused ? OXR_REFUSED : OXR_FAILED;
    oxr_error_set(&attempt->cause, "%s", answer->items[OXR_ANSWER_TEXT]);
    if (oxr_tells_of_shortage(attempt->cause.message)) attempt->outcome = OXR_SHORT_OF_RESOURCES;
  }
  if (attempt->outcome != OXR_SHORT_OF_RESOURCES) return OXR_OK;
  return OXR_FAIL(error, OXR_NO_RESOURCES,
                  "the runtime is short of memory, threads or disk (%s); %s",
                  attempt->cause.message, oxr_describe_limits().text);
}

oxr_status oxr_start_black_box(oxr_black_box_worker *self, oxr_arena *arena, oxr_names *answer,
                               oxr_error *error) {
  *answer = (oxr_names){0};
  if (self->process.id) return OXR_OK;
  oxr_os_error failure = oxr_os_start_child(&self->process, self->line, -1);
  if (failure)
    return OXR_FAIL(error, OXR_UNAVAILABLE, "%s: cannot start: %s", self->line[0],
                    strerror(failure));
  oxr_names request = {0};
  oxr_attempt attempt;
  OXR_PUSH(arena, request, self->engine);
  OXR_PUSH(arena, request, oxr_format(arena, "%" PRId64, self->options->threads));
  OXR_EACH (setting, self->settings) OXR_PUSH(arena, request, *setting);
  OXR_TRY(oxr_ask_black_box(self, arena, &request, 0, answer, &attempt, error));
  if (!attempt.outcome && answer->count == OXR_STARTED_FIELDS) return OXR_OK;
  oxr_stop_black_box(self);
  if (!*attempt.cause.message)
    return OXR_FAIL(error, OXR_UNAVAILABLE, "%s: " OXR_DAMAGED_ANSWER, self->engine);
  if (attempt.outcome == OXR_CRASHED)
    return OXR_FAIL(error, OXR_UNAVAILABLE,
                    "%s: %s ended as it started (%s); is onnxray installed there?", self->engine,
                    self->line[0], attempt.cause.message);
  return OXR_FAIL(error, OXR_UNAVAILABLE, "%s", attempt.cause.message);
}
