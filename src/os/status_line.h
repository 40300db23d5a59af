/* A line of status on standard error, with the seconds that have passed. */
#pragma once

/* Shows the line if standard error is a terminal. It is redrawn every second, so work that ends
 * sooner shows nothing. */
void oxr_os_start_status_line(const char *text);
void oxr_os_update_status_line(const char *text);
/* Clears the line. It does nothing if none was started. */
void oxr_os_stop_status_line(void);
