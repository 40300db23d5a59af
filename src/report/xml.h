/* Writes text from a user's file into XML, as the content of an element or of an attribute. */
#pragma once

#include "base/text.h"

/* Writes the first character of `data`, and returns its length. What XML 1.0 forbids becomes \xNN,
 * as on a terminal, or U+FFFD. A line break stays, so an attribute shows it as a space. */
size_t oxr_xml_character(oxr_text *xml, const char *data, size_t size);
void oxr_xml_bytes(oxr_text *xml, const char *data, size_t size);
/* Takes NULL as "". */
void oxr_xml_string(oxr_text *xml, const char *string);

#define OXR_XML_PROLOGUE "<?xml version=\"1.0\" encoding=\"UTF-8\"?>\n"
