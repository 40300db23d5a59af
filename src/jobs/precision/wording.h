/* What the reports on narrow types and on quantized models share. */
#pragma once

#include "jobs/job.h"
#include "tolerance/loss.h"

/* Writes "the outputs are off by 12%", or that they are not finite. */
void oxr_text_output_error(oxr_text *text, double error);

/* Writes `variable = ["a", "b"]` in lines that fit a terminal. */
void oxr_text_python_list(oxr_text *text, const char *variable, const oxr_names *list);
/* Adds a section of Python that can be pasted as it is printed. Each line ends with a newline. If
 * the script is long, the short report shows only its first line. */
OXR_RESULT oxr_add_script(oxr_report *report, oxr_text *script);
