/* The runtime's log. */
#include "os/thread.h"
#include "worker.h"

/* Where the runtime's messages go while a session whose log is wanted loads. */
static struct {
  oxr_os_mutex lock;
  oxr_log *log;
} listener;

void oxr_hear_log(void *context, int severity, const char *category, const char *logger,
                  const char *place, const char *message) {
  (void)context, (void)category, (void)logger;
  oxr_os_lock(&listener.lock);
  oxr_log *log = listener.log;
  if (log && severity > ORT_LOG_VERBOSE)
    oxr_text_add(&log->messages, "%s\n", message);
  else if (log && strstr(place, "VerifyEachNodeIsAssignedToAnEp"))
    oxr_text_add(&log->placements, "%.*s\n", (int)strcspn(message, "\n"), message);
  oxr_os_unlock(&listener.lock);
}

void oxr_collect_log(oxr_log *log) {
  oxr_os_lock(&listener.lock);
  listener.log = log;
  oxr_os_unlock(&listener.lock);
}
