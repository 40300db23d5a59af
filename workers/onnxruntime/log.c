/* The runtime's log. */
#include "os/thread.h"
#include "worker.h"

/* Where the runtime's messages go while a session whose log is wanted loads. */
static struct {
  oxr_os_mutex lock;
  oxr_text *text;
} listener;

void oxr_hear_log(void *context, int severity, const char *category, const char *logger,
                  const char *place, const char *message) {
  (void)context, (void)severity, (void)category, (void)logger, (void)place;
  oxr_os_lock(&listener.lock);
  if (listener.text) oxr_text_add(listener.text, "%s\n", message);
  oxr_os_unlock(&listener.lock);
}

void oxr_collect_log(oxr_text *text) {
  oxr_os_lock(&listener.lock);
  listener.text = text;
  oxr_os_unlock(&listener.lock);
}
