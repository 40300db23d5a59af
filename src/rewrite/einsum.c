/* Einsum as Transposes, MatMuls and sums. The axes of an ellipsis get digits as their labels. */
#include "rewrite/forms.h"

#include <ctype.h>

enum { MOST_LABELS = 24, MOST_OPERANDS = 8, WIDEST_ELLIPSIS = 10, LONGEST_DIAGONAL = 1024 };

typedef struct labels {
  char text[MOST_LABELS + 1];
} labels;

typedef struct operand {
  const char *term;
  labels axes;
} operand;

static bool has(const labels *set, char label) { return label && strchr(set->text, label); }

static void add(labels *set, char label) {
  size_t count = strlen(set->text);
  if (count < MOST_LABELS) set->text[count] = label;
}

static int64_t place_of(const labels *set, char label) {
  return strchr(set->text, label) - set->text;
}

/* Reads one term, up to a comma or an arrow. `rank` is -1 if an ellipsis has `widest` axes. */
static labels read_labels(oxr_span equation, size_t *at, int rank, int *widest) {
  labels read = {0};
  size_t end = *at;
  int letters = 0, dots = 0;
  for (; end < equation.size && equation.data[end] != ',' && equation.data[end] != '-'; end++)
    letters += isalpha(equation.data[end]) != 0;
  int width = OXR_MIN(rank < 0 ? *widest : rank - letters, WIDEST_ELLIPSIS);
  for (; *at < end; ++*at) {
    if (isalpha(equation.data[*at])) add(&read, (char)equation.data[*at]);
    if (equation.data[*at] != '.' || dots++) continue;
    for (int i = width; i-- > 0;) add(&read, (char)('0' + i));
    *widest = OXR_MAX(*widest, width);
  }
  ++*at;
  return read;
}

static labels implicit_result(const operand *operands, size_t count, int widest) {
  labels result = {0};
  for (int i = widest; i-- > 0;) add(&result, (char)('0' + i));
  for (int label = 'A'; label <= 'z'; label++) {
    int uses = 0;
    for (size_t i = 0; i < count; i++)
      for (const char *each = operands[i].axes.text; *each; each++) uses += *each == label;
    if (uses == 1) add(&result, (char)label);
  }
  return result;
}

static void sum_over(oxr_rewriter *self, operand *x, int64_t axis) {
  x->term = oxr_set_axes(self, OXR_EMIT(self, "ReduceSum", x->term), 1, &axis);
  x->term = oxr_set_int(self, x->term, "keepdims", 0);
  memmove(x->axes.text + axis, x->axes.text + axis + 1, MOST_LABELS - (size_t)axis);
}

static void sum_all_but(oxr_rewriter *self, operand *x, const labels *needed) {
  for (size_t axis = strlen(x->axes.text); axis-- > 0;)
    if (!has(needed, x->axes.text[axis])) sum_over(self, x, (int64_t)axis);
}

/* Leaves one axis of each label, by masking with an identity matrix and summing over the other. */
static void take_diagonals(oxr_rewriter *self, operand *x, const oxr_fact *fact) {
  for (int64_t axis = fact->rank; axis-- > 0;) {
    int64_t first = place_of(&x->axes, x->axes.text[axis]), size = fact->dims[axis],
            dims[MOST_LABELS];
    size_t rank = strlen(x->axes.text);
    if (first == axis) continue;
    for (int64_t i = 0; i < (int64_t)rank; i++) dims[i] = i == axis || i == first ? size : 1;
    const oxr_tensor *mask = size > 0 && size <= LONGEST_DIAGONAL
                                 ? oxr_tensor_from(self, fact->dtype, (oxr_shape){rank, dims}, NULL)
                                 : NULL;
    for (int64_t i = 0; mask && i < size; i++)
      oxr_encode(mask->dtype, mask->data, (size_t)(i * (size + 1)), 1, &(double){1});
    x->term = OXR_EMIT(self, "Mul", x->term, oxr_emit_tensor(self, mask));
    sum_over(self, x, axis);
  }
}

/* Puts the axes into that order, with one of size 1 for each label that the operand lacks. */
static const char *align(oxr_rewriter *self, const operand *x, const labels *order) {
  int64_t moves[MOST_LABELS] = {0}, added[MOST_LABELS];
  size_t rank = 0, count = 0;
  for (int64_t i = 0; order->text[i]; i++)
    if (has(&x->axes, order->text[i]))
      moves[rank++] = place_of(&x->axes, order->text[i]);
    else
      added[count++] = i;
  const char *term = oxr_emit_transpose(self, x->term, rank, moves);
  return count ? oxr_set_axes(self, OXR_EMIT(self, "Unsqueeze", term), count, added) : term;
}

/* One label becomes the rows, one the columns and one the inner axis. The rest are broadcast. */
static operand multiply(oxr_rewriter *self, const operand *a, const operand *b,
                        const labels *needed) {
  char rows = '<', inner = 0, columns = '>';
  labels rest = {0};
  for (const char *each = a->axes.text; *each; each++) {
    if (!has(&b->axes, *each)) rows = *each;
    if (has(&b->axes, *each) && !has(needed, *each)) inner = *each;
  }
  for (const char *each = b->axes.text; *each; each++)
    if (!has(&a->axes, *each)) columns = *each;
  for (int side = 0; side < 2; side++)
    for (const char *each = (side ? b : a)->axes.text; *each; each++)
      if (!has(&rest, *each) && !(inner && (*each == rows || *each == inner || *each == columns)))
        add(&rest, *each);
  labels left = rest, right = rest;
  for (int i = 0; inner && i < 2; i++) {
    add(&left, (char)(i ? inner : rows));
    add(&right, (char)(i ? columns : inner));
    add(&rest, (char)(i ? columns : rows));
  }
  const char *first = align(self, a, &left);
  return (operand){OXR_EMIT(self, inner ? "MatMul" : "Mul", first, align(self, b, &right)), rest};
}

/* Lists the labels of the result, and of the operands from `first` on but for `skipped`. */
static labels needed_by(const operand *operands, size_t first, size_t count, size_t skipped,
                        labels result) {
  for (size_t i = first; i < count; i++)
    for (const char *each = operands[i].axes.text; i != skipped && *each; each++)
      if (!has(&result, *each)) add(&result, *each);
  return result;
}

const char *oxr_einsum_by_products(oxr_rewriter *self) {
  const oxr_attribute *equation = oxr_find_attribute(&self->node->attributes, "equation");
  operand operands[MOST_OPERANDS];
  size_t count = self->node->inputs.count, at = 0;
  int widest = 0;
  if (!equation || !count || count > MOST_OPERANDS) return NULL;
  for (size_t i = 0; i < count; i++) {
    int rank = oxr_input_fact(self, i).rank;
    operands[i] = (operand){oxr_input_at(self, i), read_labels(equation->s, &at, rank, &widest)};
    if ((int)strlen(operands[i].axes.text) != rank) return NULL;
  }
  const labels result = at <= equation->s.size ? read_labels(equation->s, &at, -1, &widest)
                                               : implicit_result(operands, count, widest);
  if (strlen(needed_by(operands, 0, count, count, result).text) > MOST_LABELS - 2) return NULL;
  for (size_t i = 0; i < count; i++) {
    const oxr_fact fact = oxr_input_fact(self, i);
    const labels needed = needed_by(operands, 0, count, i, result);
    take_diagonals(self, &operands[i], &fact);
    sum_all_but(self, &operands[i], &needed);
  }
  operand y = *operands;
  for (size_t i = 1; i < count; i++) {
    const labels needed = needed_by(operands, i + 1, count, count, result);
    y = multiply(self, &y, &operands[i], &needed);
    sum_all_but(self, &y, &needed);
  }
  return align(self, &y, &result);
}
