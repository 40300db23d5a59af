/* The line is drawn from a thread of its own, since a job may wait long for the disk or the
 * runtime. */
#include "os/status_line.h"

#include "os/console.h"
#include "os/thread.h"

#define CLEAR_LINE "\r\033[K"

static struct {
  oxr_os_mutex lock;
  bool running;
  int seconds;
  char text[64];
} line;

static void redraw(void) {
  oxr_os_lock(&line.lock);
  (void)fprintf(stderr, CLEAR_LINE "%s, %d s", line.text, ++line.seconds);
  oxr_os_unlock(&line.lock);
}

void oxr_os_start_status_line(const char *text) {
  if (!oxr_os_is_terminal(stderr)) return;
  oxr_os_update_status_line(text);
  line.seconds = 0;
  line.running = oxr_os_start_ticking(redraw);
}

void oxr_os_update_status_line(const char *text) {
  oxr_os_lock(&line.lock);
  (void)snprintf(line.text, sizeof line.text, "%s", text);
  oxr_os_unlock(&line.lock);
}

void oxr_os_stop_status_line(void) {
  if (!line.running) return;
  oxr_os_stop_ticking();
  line.running = false;
  if (line.seconds) (void)fputs(CLEAR_LINE, stderr);
}
