/* What a mistyped command or flag may have meant. */
#pragma once

#include <stddef.h>

/* Start one with the first two members. */
typedef struct oxr_suggestion {
  const char *typed;
  size_t length;
  const char *best; /* stays NULL unless a known word is close enough */
  size_t steps;
} oxr_suggestion;

/* Makes `known` the best word if it is the closest so far. */
void oxr_consider_word(oxr_suggestion *suggestion, const char *known);
