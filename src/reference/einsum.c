/* Einsum, as a chain of batched matrix products. */
#include "reference/families.h"
#include "reference/product.h"

/* Letters in the order of their codes, after the axes that an ellipsis stands for. */
enum { LETTERS = 26, UNNAMED = OXR_MAX_RANK - 2 * LETTERS };

typedef struct term {
  const oxr_array *array;
  oxr_dims labels;
  uint64_t mask;
} term;

static void add_label(oxr_call *call, term *self, int64_t label) {
  oxr_add_dims(call, &self->labels, 1, &label);
  self->mask |= (uint64_t)1 << label;
}

/* Parses one term. An ellipsis stands for the axes of `array` that have no letter, or without an
 * array, for `unnamed` axes. */
static term parse_term(oxr_call *call, const char *text, size_t size, const oxr_array *array,
                       int64_t unnamed) {
  term result = {array};
  if (array) unnamed = array->rank - ((int64_t)size - 3);
  for (size_t i = 0; i < size; i++) {
    char letter = text[i];
    if (strncmp(text + i, "...", 3) == 0) {
      if (unnamed > UNNAMED) oxr_decline(call, "an ellipsis of more than %d axes", UNNAMED);
      OXR_FOR (k, unnamed) add_label(call, &result, UNNAMED - unnamed + k);
      i += 2;
      continue;
    }
    bool lower = letter >= 'a' && letter <= 'z';
    OXR_REQUIRE(call, lower || (letter >= 'A' && letter <= 'Z'), "its equation has a stray '%c'",
                letter);
    add_label(call, &result, UNNAMED + (lower ? LETTERS + letter - 'a' : letter - 'A'));
  }
  OXR_REQUIRE(call, !array || array->rank == result.labels.rank, "'%.*s' does not describe %s",
              (int)size, text, oxr_spelled(call, array));
  return result;
}

static void add_labels(oxr_call *call, term *self, uint64_t mask) {
  OXR_FOR (label, OXR_MAX_RANK)
    if (mask >> label & 1) add_label(call, self, label);
}

/* Returns the term with exactly these labels: diagonals are taken, and missing labels broadcast. */
static const oxr_array *arranged(oxr_call *call, const term *self, const oxr_dims *labels,
                                 const int64_t *sizes) {
  oxr_view view = {self->array};
  oxr_dims dims = {labels->rank};
  OXR_FOR (i, labels->rank) {
    int64_t stride = 0;
    OXR_FOR (axis, self->labels.rank)
      if (self->labels.at[axis] == labels->at[i] && self->array->dims[axis] != 1)
        stride += oxr_stride(self->array, axis);
    oxr_view_axis(&view, dims.at[i] = sizes[labels->at[i]], stride);
  }
  return oxr_view_array(call, &view, dims.rank, dims.at);
}

static const oxr_array *as_matrices(oxr_call *call, const term *self, const uint64_t groups[3],
                                    const int64_t *sizes) {
  term order = {0};
  int64_t ends[3], dims[3];
  OXR_FOR (i, 3) {
    add_labels(call, &order, groups[i]);
    ends[i] = order.labels.rank;
  }
  const oxr_array *array = arranged(call, self, &order.labels, sizes);
  OXR_FOR (i, 3) dims[i] = oxr_span_of(array->dims, i ? ends[i - 1] : 0, ends[i]);
  return oxr_reshaped(call, array, 3, dims);
}

static term contract(oxr_call *call, const term *left, const term *right, uint64_t needed,
                     const int64_t *sizes) {
  uint64_t shared = left->mask & right->mask & needed, rows = left->mask & needed & ~shared,
           columns = right->mask & needed & ~shared, summed = (left->mask | right->mask) & ~needed;
  const oxr_array *a = as_matrices(call, left, (uint64_t[]){shared, rows, summed}, sizes),
                  *b = as_matrices(call, right, (uint64_t[]){shared, summed, columns}, sizes),
                  *c = (oxr_is_float(a->dtype) ? oxr_matmul : oxr_exact_matmul)(
                      call, a, b, (oxr_matmul_form){0});
  term result = {0};
  add_labels(call, &result, shared);
  add_labels(call, &result, rows);
  add_labels(call, &result, columns);
  oxr_dims dims = result.labels;
  OXR_FOR (i, dims.rank) dims.at[i] = sizes[dims.at[i]];
  result.array = oxr_reshaped(call, c, dims.rank, dims.at);
  return result;
}

static void einsum(oxr_call *call) {
  char *text = (char *)oxr_string(call, "equation", NULL), *end = text;
  OXR_REQUIRE(call, text, "the attribute equation is missing");
  for (const char *at = text; (*end = *at); at++) end += *at != ' ';
  int64_t count = call->input_count, sizes[OXR_MAX_RANK];
  term *terms = OXR_ROOM(call, term, count + 1);
  uint64_t seen = 0, repeated = 0;
  OXR_FOR (i, count) {
    size_t size = strcspn(text, ",-");
    oxr_require_same_type(call, call->inputs[0], oxr_input(call, i));
    terms[i] = parse_term(call, text, size, call->inputs[i], -1);
    OXR_REQUIRE(call, (text[size] == ',') == (i + 1 < count),
                "its equation is not for %" PRId64 " input%s", count, oxr_plural((size_t)count));
    text += size + (i + 1 < count);
    OXR_FOR (axis, terms[i].labels.rank) {
      int64_t label = terms[i].labels.at[axis], own = call->inputs[i]->dims[axis];
      uint64_t bit = (uint64_t)1 << label;
      if (!(seen & bit) || sizes[label] == 1) sizes[label] = own;
      OXR_REQUIRE(call, own == 1 || own == sizes[label],
                  "one label has the sizes %" PRId64 " and %" PRId64, sizes[label], own);
      repeated |= seen & bit;
      seen |= bit;
    }
  }
  uint64_t unnamed = seen & oxr_axes_from(0, UNNAMED);
  OXR_REQUIRE(call, !*text || text[1] == '>', "its equation has a stray '-'");
  term output = {0};
  if (*text)
    output = parse_term(call, text + 2, strlen(text + 2), NULL, __builtin_popcountll(unnamed));
  else
    add_labels(call, &output, unnamed | (seen & ~repeated));
  OXR_REQUIRE(call,
              !(output.mask & ~seen) && __builtin_popcountll(output.mask) == output.labels.rank,
              "a label of its result is repeated, or in no input");
  if (count == 1 && seen != output.mask)
    terms[count++].array = oxr_scalar(call, call->inputs[0]->dtype, 1);
  for (int64_t i = 1; i < count; i++) {
    uint64_t needed = output.mask;
    for (int64_t later = i + 1; later < count; later++) needed |= terms[later].mask;
    terms[0] = contract(call, &terms[0], &terms[i], needed, sizes);
  }
  oxr_give(call, 0, arranged(call, &terms[0], &output.labels, sizes));
}

const oxr_operator oxr_einsum_rows[] = {{"Einsum", einsum, 1}, {0}};
