/* Dimensions that exporters write as arithmetic on other dimensions. */
#include "data/generate.h"

#include <ctype.h>
#include <stdlib.h>

enum { DEEPEST_PARENTHESES = 32 };

typedef struct parser {
  const char *at;
  oxr_symbol_size size_of;
  void *context;
  bool invalid;
} parser;

static int64_t read_sum(parser *self, int depth);

static bool take(parser *self, const char *token) {
  self->at += strspn(self->at, " ");
  if (strncmp(self->at, token, strlen(token)) != 0) return false;
  self->at += strlen(token);
  return true;
}

/* Keeps every product within 64 bits. */
static int64_t bounded(parser *self, int64_t number) {
  self->invalid |= number > INT32_MAX || number < INT32_MIN;
  return self->invalid ? 1 : number;
}

static int64_t read_factor(parser *self, int depth) {
  self->invalid |= depth > DEEPEST_PARENTHESES;
  if (self->invalid) return 1;
  if (take(self, "(")) {
    int64_t inner = read_sum(self, depth + 1);
    self->invalid |= !take(self, ")");
    return inner;
  }
  const char *start = self->at;
  while (isalnum((unsigned char)*self->at) || *self->at == '_') self->at++;
  int64_t size = self->at == start ? -1
                 : isdigit((unsigned char)*start)
                     ? strtoll(start, NULL, 10)
                     : self->size_of(self->context, start, (size_t)(self->at - start));
  self->invalid |= size < 0;
  return bounded(self, size);
}

static int64_t read_product(parser *self, int depth) {
  for (int64_t product = read_factor(self, depth);;) {
    bool times = take(self, "*");
    if (!times && !take(self, "//") && !take(self, "/")) return product;
    int64_t factor = read_factor(self, depth);
    self->invalid |= !times && !factor;
    product = bounded(self, times || !factor ? product * factor : product / factor);
  }
}

static int64_t read_sum(parser *self, int depth) {
  for (int64_t sum = read_product(self, depth);;) {
    bool plus = take(self, "+");
    if (!plus && !take(self, "-")) return sum;
    sum = bounded(self, sum + (plus ? 1 : -1) * read_product(self, depth));
  }
}

int64_t oxr_evaluate_dim(const char *expression, oxr_symbol_size size_of, void *context) {
  parser self = {expression, size_of, context, false};
  int64_t size = strpbrk(expression, "+-*/") ? read_sum(&self, 0) : -1;
  return self.invalid || *self.at || size < 0 ? -1 : size;
}
