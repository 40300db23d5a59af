/* What the reports on narrow types and on quantized models share. */
#pragma once

#include "diagnose/findings.h"

/* "0.31%" */
void oxr_text_percent(oxr_text *text, double share);
/* "the outputs are off by 12%", or that they are no numbers. */
void oxr_text_harm(oxr_text *text, double error);

/* Adds the node's name to a list for another tool, or remarks that it has none to give. */
OXR_RESULT oxr_list_node(oxr_report *report, oxr_names *list, const oxr_node *node);
/* A section with `variable = ["a", "b"]`, to be pasted into Python. */
OXR_RESULT oxr_add_python_list(oxr_report *report, const char *title, const char *variable,
                               const oxr_names *list);
