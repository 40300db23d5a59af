#include "report/xml.h"

#include <inttypes.h>

size_t oxr_xml_character(oxr_text *xml, const char *data, size_t size) {
  uint32_t point = 0;
  size_t length = oxr_decode_character(data, size, &point);
  if (!length)
    oxr_text_safe_bytes(xml, data, length = 1);
  else if (point == '<' || point == '>' || point == '&' || point == '"')
    oxr_text_add(xml, "&#%" PRIu32 ";", point);
  else if (point == 0xfffe || point == 0xffff)
    oxr_text_character(xml, 0xfffd);
  else if (point == '\n')
    oxr_text_bytes(xml, data, length);
  else
    oxr_text_safe_bytes(xml, data, length);
  return length;
}

void oxr_xml_bytes(oxr_text *xml, const char *data, size_t size) {
  for (size_t at = 0; at < size;) at += oxr_xml_character(xml, data + at, size - at);
}

void oxr_xml_string(oxr_text *xml, const char *string) {
  if (string) oxr_xml_bytes(xml, string, strlen(string));
}
