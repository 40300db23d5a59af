#include "reference/attention.h"

#include "reference/families.h"
#include "reference/indexing.h"

/* Heads are processed in groups of about this many scores, which bounds the memory of long
 * sequences. */
enum { SCORES_A_TURN = 1 << 21, NANOSECONDS_A_SCORE = 8 };

/* Masks write "minus infinity" as this or lower. Added to a score in float32, it takes the score's
 * digits with it, which shows if every key of a query has it. */
static const double MASK_LEVEL = -9000;

typedef struct turn {
  const oxr_attention *attention;
  int64_t first_row, queries, heads;
  oxr_view bias;
  double *biases; /* room for the turn's */
  oxr_array *shown;
  bool marks_masked_rows;
} turn;

static void show(const turn *self, oxr_score_stage stage, int64_t index, const double *row,
                 int64_t length) {
  if (self->shown && self->attention->stage == stage)
    oxr_store_reals(self->shown, index * length, length, row);
}

static void weigh_row(void *context, int64_t local, double *row, int64_t length) {
  const turn *self = context;
  const oxr_attention *attention = self->attention;
  int64_t index = self->first_row + local, sample = index / self->queries / self->heads,
          position = index % self->queries +
                     (attention->offsets ? attention->offsets[sample] : attention->offset),
          count = attention->lengths ? attention->lengths[sample] : length;
  show(self, OXR_RAW_SCORES, index, row, length);
  OXR_FOR (i, attention->softcap != 0 ? length : 0)
    row[i] = attention->softcap * tanh(row[i] / attention->softcap);
  show(self, OXR_CAPPED, index, row, length);
  double *bias = attention->bias ? self->biases + local * length : NULL;
  if (bias) oxr_view_read(&self->bias, index * length, length, bias);
  bool any = false, any_open = false;
  OXR_FOR (i, length) {
    bool seen = i < count && (attention->left < 0 || position - i <= attention->left) &&
                (attention->right < 0 || i - position <= attention->right) &&
                !(bias && bias[i] == -INFINITY);
    row[i] = !seen ? -INFINITY : bias ? row[i] + bias[i] : row[i];
    any |= seen;
    any_open |= seen && !(bias && bias[i] <= MASK_LEVEL);
  }
  OXR_FOR (i, self->marks_masked_rows && any && !any_open ? length : 0) row[i] = NAN;
  show(self, OXR_BIASED, index, row, length);
  if (any)
    oxr_softmax_row(row, length,
                    attention->sinks ? attention->sinks[index / self->queries % self->heads]
                                     : -INFINITY);
  else
    memset(row, 0, (size_t)length * sizeof *row);
  show(self, OXR_PROBABILITIES, index, row, length);
}

/* Returns the matrices of `x` that are used by `count` query heads, starting at `first`. */
static oxr_matrices of_heads(oxr_call *call, const oxr_array *x, int64_t heads, int64_t first,
                             int64_t count) {
  int64_t *offsets = oxr_new_integers(call, OXR_INT64, 1, &count)->integers;
  OXR_FOR (i, count) offsets[i] = (first + i) / (heads / x->dims[1]) * oxr_stride(x, 1);
  return (oxr_matrices){x, offsets};
}

static void check_operands(oxr_call *call, const oxr_attention *self) {
  const oxr_array *query = oxr_shaped(call, self->query, OXR_DIMS(-1, -1, -1, -1)),
                  *key =
                      oxr_shaped(call, self->key, OXR_DIMS(query->dims[0], -1, -1, query->dims[3]));
  oxr_shaped(call, self->value, OXR_DIMS(query->dims[0], key->dims[1], key->dims[2], -1));
  oxr_divided(call, query->dims[1], key->dims[1]);
  oxr_require_floats(call, query);
  oxr_require_floats(call, key);
  oxr_require_floats(call, self->value);
}

static double scale_of(const oxr_attention *self) {
  return self->scale != 0 ? self->scale : 1 / sqrt((double)self->query->dims[3]);
}

oxr_array *oxr_attend(oxr_call *call, const oxr_attention *attention) {
  check_operands(call, attention);
  const oxr_array *query = attention->query;
  int64_t batch = query->dims[0], heads = query->dims[1], queries = query->dims[2],
          keys = attention->key->dims[2], size = attention->value->dims[3];
  const int64_t dims[] = {batch, heads, queries, keys};
  oxr_array *y = oxr_new_reals(call, query->dtype, OXR_DIMS(batch, heads, queries, size));
  turn self = {attention, .queries = queries, .heads = heads, .marks_masked_rows = call->tilt};
  if (attention->bias)
    oxr_view_stretched(call, &self.bias,
                       oxr_converted(call, attention->bias, OXR_FLOAT64, OXR_FLOAT64), 4, dims);
  if (attention->shown && oxr_wants(call, attention->shown))
    self.shown = oxr_new_reals(call, query->dtype, 4, dims);
  int64_t each = oxr_times(call, queries, keys),
          most = OXR_MAX(SCORES_A_TURN / OXR_MAX(each, 1), 1);
  for (int64_t first = 0; each && first < batch * heads; first += most) {
    const oxr_array *mark = call->newest;
    int64_t count = OXR_MIN(most, batch * heads - first);
    oxr_array *scores = oxr_blank_array(call, OXR_FLOAT64, OXR_FLOAT64, OXR_DIMS(count, each)),
              *part = oxr_new_reals(call, OXR_FLOAT64, OXR_DIMS(count, queries, size));
    oxr_product product = {count,
                           queries,
                           keys,
                           query->dims[3],
                           of_heads(call, query, heads, first, count),
                           of_heads(call, attention->key, heads, first, count),
                           scale_of(attention),
                           .result = scores};
    product.b.transposed = true;
    oxr_multiply(call, &product);
    self.first_row = first * queries;
    if (attention->bias) self.biases = oxr_new_reals(call, OXR_FLOAT64, 2, scores->dims)->reals;
    oxr_each_row(call, &(oxr_rows){scores, count * queries, keys}, NANOSECONDS_A_SCORE, weigh_row,
                 &self);
    oxr_multiply(call, &(oxr_product){count,
                                      queries,
                                      size,
                                      keys,
                                      {scores},
                                      of_heads(call, attention->value, heads, first, count),
                                      1,
                                      .result = part});
    oxr_move(y, first * queries * size, part, 0, part->count);
    oxr_release_since(call, mark);
  }
  if (self.shown) oxr_give(call, attention->shown, self.shown);
  return y;
}

const oxr_array *oxr_split_heads(oxr_call *call, const oxr_array *x, int64_t heads) {
  oxr_shaped(call, x, OXR_DIMS(-1, -1, -1));
  int64_t size = oxr_divided(call, x->dims[2], heads);
  return oxr_moved_axis(call, oxr_reshaped(call, x, OXR_DIMS(x->dims[0], x->dims[1], heads, size)),
                        2, 1);
}

const oxr_array *oxr_merge_heads(oxr_call *call, const oxr_array *x) {
  return oxr_reshaped(call, oxr_moved_axis(call, x, 1, 2),
                      OXR_DIMS(x->dims[0], x->dims[2], x->dims[1] * x->dims[3]));
}

const oxr_array *oxr_after_past(oxr_call *call, const oxr_array *past, const oxr_array *x) {
  return past ? oxr_joined(call, 2, (const oxr_array *[]){past, x}, 2, false) : x;
}

const oxr_array *oxr_rotated(oxr_call *call, const oxr_array *x, const oxr_array *cosines,
                             const oxr_array *sines, bool interleaved) {
  int64_t heads = x->dims[1], positions = x->dims[2], size = x->dims[3],
          pairs = cosines->dims[oxr_axis(call, -1, cosines->rank)];
  OXR_REQUIRE(call, 2 * pairs <= size, "%" PRId64 " pairs do not fit a head of size %" PRId64,
              pairs, size);
  oxr_shaped(call, sines, cosines->rank, cosines->dims);
  const int64_t dims[] = {x->dims[0], positions, pairs};
  const double *cosine = oxr_reals(call, oxr_stretched(call, cosines, 3, dims)),
               *sine = oxr_reals(call, oxr_stretched(call, sines, 3, dims));
  oxr_array *y = oxr_converted(call, x, x->dtype, OXR_FLOAT64);
  OXR_FOR (row, y->count ? y->count / size : 0) {
    int64_t angles = (row / positions / heads * positions + row % positions) * pairs;
    OXR_FOR (i, pairs) {
      double *first = y->reals + row * size + (interleaved ? 2 * i : i),
             *second = first + (interleaved ? 1 : pairs), a = *first, b = *second;
      *first = a * cosine[angles + i] - b * sine[angles + i];
      *second = a * sine[angles + i] + b * cosine[angles + i];
    }
  }
  return y;
}

const oxr_array *oxr_rotated_at(oxr_call *call, const oxr_array *x, int64_t first_table,
                                const oxr_array *positions, bool interleaved) {
  const oxr_array *tables[2];
  int64_t turned = oxr_int(call, "rotary_embedding_dim", 0);
  OXR_FOR (i, 2) {
    tables[i] = oxr_ranked(call, first_table + i, 3 - !!positions, 3 - !!positions);
    if (positions) tables[i] = oxr_gathered(call, tables[i], positions, 0);
    if (turned) tables[i] = oxr_narrowed(call, tables[i], -1, 0, turned / 2);
  }
  return oxr_rotated(call, x, tables[0], tables[1], interleaved);
}

static void rotary_embedding(oxr_call *call) {
  const oxr_array *given = oxr_ranked(call, 0, 3, 4), *x = given;
  if (given->rank == 3) x = oxr_split_heads(call, x, oxr_count(call, "num_heads", 0));
  if (!oxr_int(call, "rotary_embedding_dim", 0)) {
    const oxr_array *table = oxr_ranked(call, 1, 2, 3);
    OXR_REQUIRE(call, table->dims[table->rank - 1] == x->dims[3] / 2,
                "%s is not for heads of size %" PRId64, oxr_spelled(call, table), x->dims[3]);
  }
  x = oxr_rotated_at(call, x, 1, oxr_optional(call, 3), oxr_int(call, "interleaved", 0));
  oxr_give(call, 0, given->rank == 3 ? oxr_merge_heads(call, x) : x);
}

static OXR_FORMULA(closed_where_false, x != 0 ? 0 : -INFINITY);

static const oxr_array *mask_as_bias(oxr_call *call, const oxr_array *mask, int64_t keys) {
  if (mask->dtype == OXR_BOOL)
    mask = oxr_mapped(call, (oxr_mapping){closed_where_false, .dtype = OXR_FLOAT64}, mask, NULL);
  int64_t last = mask->rank - 1;
  if (last < 0 || mask->dims[last] >= keys || (mask->dims[last] == 1 && call->opset < 24))
    return mask;
  int64_t *sources = OXR_ROOM(call, int64_t, keys);
  OXR_FOR (i, keys) sources[i] = i < mask->dims[last] ? i : -1;
  return oxr_picked(call, oxr_converted(call, mask, OXR_FLOAT64, OXR_FLOAT64), last, keys, sources,
                    oxr_scalar(call, OXR_FLOAT64, -INFINITY));
}

static void attention(oxr_call *call) {
  enum { MASK = 3, PAST_KEY, PAST_VALUE, LENGTHS };
  const oxr_array *operands[3], *past = oxr_optional(call, PAST_KEY);
  OXR_FOR (i, 3) {
    operands[i] = oxr_ranked(call, i, 3, 4);
    if (operands[i]->rank == 3)
      operands[i] = oxr_split_heads(call, operands[i],
                                    oxr_count(call, i ? "kv_num_heads" : "q_num_heads", 0));
  }
  int64_t batch = operands[0]->dims[0], stage = oxr_int(call, "qk_matmul_output_mode", 0);
  OXR_REQUIRE(call, stage >= 0 && stage <= OXR_PROBABILITIES, "qk_matmul_output_mode is %" PRId64,
              stage);
  oxr_attention self = {
      .query = operands[0],
      .key = oxr_after_past(call, past, operands[1]),
      .value = oxr_after_past(call, oxr_optional(call, PAST_VALUE), operands[2]),
      .scale = oxr_float(call, "scale", 0),
      .softcap = oxr_float(call, "softcap", 0),
      .lengths = oxr_index_vector(call, LENGTHS, batch),
      .left = oxr_int(call, "left_window_size", -1),
      .right = oxr_int(call, "is_causal", 0) ? 0 : oxr_int(call, "right_window_size", -1),
      .shown = 3,
      .stage = (oxr_score_stage)stage};
  self.offset = self.key->dims[2] - operands[1]->dims[2];
  if (self.scale == 0 && oxr_attribute_of(call, "scale"))
    self.query = oxr_combined(call, "Mul", self.query, oxr_scalar(call, OXR_FLOAT64, 0));
  if (oxr_optional(call, MASK))
    self.bias = mask_as_bias(call, call->inputs[MASK], self.key->dims[2]);
  if (self.lengths && !past) {
    int64_t *offsets = OXR_ROOM(call, int64_t, batch);
    OXR_FOR (i, batch)
      offsets[i] = oxr_size(call, "a length", self.lengths[i], 0) - self.query->dims[2];
    self.offsets = offsets;
  }
  const oxr_array *y = oxr_attend(call, &self);
  oxr_give(call, 0, call->inputs[0]->rank == 3 ? oxr_merge_heads(call, y) : y);
  oxr_give(call, 1, self.key);
  oxr_give(call, 2, self.value);
}

const oxr_operator oxr_attention_rows[] = {
    {"Attention", attention, 3}, {"RotaryEmbedding", rotary_embedding, 3}, {0}};

static const oxr_array *modified(oxr_call *call, const char *attribute, const oxr_array *x) {
  if (!oxr_attribute_of(call, attribute)) return x;
  oxr_dtype dtype = oxr_type_attribute(call, "softmax_precision",
                                       x->dtype == OXR_FLOAT64 ? OXR_FLOAT64 : OXR_FLOAT32);
  oxr_body *body = oxr_open_body(call, attribute, 1);
  OXR_REQUIRE(call, body->output_count == 1, "%s must have one output", attribute);
  body->inputs[0] = oxr_converted(call, x, dtype, oxr_final(call, dtype));
  oxr_run_body(call, body);
  oxr_require_floats(call, body->outputs[0]);
  return oxr_converted(call, oxr_shaped(call, body->outputs[0], x->rank, x->dims), x->dtype,
                       OXR_FLOAT64);
}

static void flex_attention(oxr_call *call) {
  oxr_attention self = {call->inputs[0], call->inputs[1], call->inputs[2],
                        .scale = oxr_float(call, "scale", 0)};
  check_operands(call, &self);
  int64_t heads = self.query->dims[1], *shared = OXR_ROOM(call, int64_t, heads);
  OXR_FOR (i, heads) shared[i] = i / (heads / self.key->dims[1]);
  oxr_matmul_form form = {.transpose_b = true, .alpha = &(double){scale_of(&self)}};
  const oxr_array *scores =
      oxr_matmul(call, self.query, oxr_picked(call, self.key, 1, heads, shared, NULL), form);
  scores = oxr_softmax(call, modified(call, "score_mod", scores), oxr_axes_from(3, 4));
  oxr_give(call, 0,
           oxr_matmul(call, modified(call, "prob_mod", scores),
                      oxr_picked(call, self.value, 1, heads, shared, NULL), (oxr_matmul_form){0}));
}

const oxr_operator oxr_preview_rows[] = {
    {"FlexAttention", flex_attention, 3, .most = 3, "prob_mod scale score_mod softmax_precision"},
    {0}};
