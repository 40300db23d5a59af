#include "commands/suggestion.h"

#include <ctype.h>
#include <stdbool.h>
#include <stdint.h>
#include <string.h>

enum { LONGEST_WORD = 31 };

static size_t least(size_t a, size_t b) { return a < b ? a : b; }

/* Insertions, deletions, replacements and swaps of neighbours. */
static size_t distance(const char *typed, size_t length, const char *known) {
  size_t width = strlen(known), steps[LONGEST_WORD + 1][LONGEST_WORD + 1];
  if (length > LONGEST_WORD || width > LONGEST_WORD) return SIZE_MAX;
  for (size_t i = 0; i <= length; i++)
    for (size_t k = 0; k <= width; k++) {
      steps[i][k] = i + k;
      if (!i || !k) continue;
      bool differs = tolower((unsigned char)typed[i - 1]) != known[k - 1];
      steps[i][k] =
          least(least(steps[i - 1][k], steps[i][k - 1]) + 1, steps[i - 1][k - 1] + differs);
      if (i > 1 && k > 1 && typed[i - 1] == known[k - 2] && typed[i - 2] == known[k - 1])
        steps[i][k] = least(steps[i][k], steps[i - 2][k - 2] + 1);
    }
  return steps[length][width];
}

void oxr_consider_word(oxr_suggestion *suggestion, const char *known) {
  size_t length = suggestion->length, steps = distance(suggestion->typed, length, known);
  if (length >= 3 && strncmp(suggestion->typed, known, length) == 0) steps = 1;
  if (steps > (length + 1) / 3 || (suggestion->best && steps >= suggestion->steps)) return;
  suggestion->best = known;
  suggestion->steps = steps;
}
