/* LinearAttention: a recurrence on one matrix for each head. */
#include "reference/families.h"
#include "reference/layout.h"

enum { QUERY, KEY, VALUE, PAST, DECAY, BETA };
enum { GATED_DELTA, GATED, DELTA, LINEAR };

typedef struct head {
  int64_t rows, columns; /* the sizes of a key and of a value */
  double *state, *update;
} head;

/* Updates a head's state with one key and value. `decay` advances by `decay_step` for each row; it
 * and `beta` may be NULL. */
static void absorb(const head *self, const double *key, const double *value, const double *decay,
                   int64_t decay_step, const double *beta) {
  int64_t columns = self->columns;
  OXR_FOR (i, columns) self->update[i] = value[i];
  OXR_FOR (row, self->rows) {
    double *state = self->state + row * columns, kept = decay ? exp(decay[row * decay_step]) : 1;
    OXR_FOR (i, columns) state[i] *= kept;
    OXR_FOR (i, beta ? columns : 0) self->update[i] -= key[row] * state[i];
  }
  OXR_FOR (row, self->rows) {
    double rate = key[row] * (beta ? *beta : 1);
    OXR_FOR (i, columns) self->state[row * columns + i] += rate * self->update[i];
  }
}

static void read_out(const head *self, const double *query, double scale, double *output) {
  OXR_FOR (row, self->rows)
    OXR_FOR (i, self->columns)
      output[i] += scale * query[row] * self->state[row * self->columns + i];
}

/* Reads a gate of [batch, steps, either width] if the update rule needs it, and sets `*width`. */
static const double *gate(oxr_call *call, int64_t input, bool needed, int64_t *width,
                          int64_t other_width) {
  if (!needed) return NULL;
  const oxr_array *x = oxr_ranked(call, input, 3, 3), *query = call->inputs[QUERY];
  if (x->dims[2] == other_width) *width = other_width;
  return oxr_reals(call, oxr_shaped(call, x, OXR_DIMS(query->dims[0], query->dims[1], *width)));
}

static void linear_attention(oxr_call *call) {
  const oxr_array *query = oxr_ranked(call, QUERY, 3, 3), *past = oxr_optional(call, PAST);
  int64_t batch = query->dims[0], steps = query->dims[1],
          query_heads = oxr_count(call, "q_num_heads", 0),
          key_heads = oxr_count(call, "kv_num_heads", 0),
          heads = oxr_int(call, "v_num_heads", 0) ? oxr_count(call, "v_num_heads", 0) : key_heads,
          readers = oxr_divided(call, query_heads, key_heads),
          sharers = oxr_divided(call, heads, key_heads);
  OXR_REQUIRE(call, readers == 1 || sharers == 1, "it has more queries and more values than keys");
  const oxr_array *value = oxr_shaped(call, call->inputs[VALUE], OXR_DIMS(batch, steps, -1));
  head self = {oxr_size(call, "a key's size", oxr_divided(call, query->dims[2], query_heads), 1),
               oxr_size(call, "a value's size", oxr_divided(call, value->dims[2], heads), 1)};
  int64_t rows = self.rows, columns = self.columns, decay_width = heads, beta_width = heads;
  int rule = oxr_choice(call, "update_rule", "gated_delta gated delta linear");
  const double *queries = oxr_reals(call, query), *values = oxr_reals(call, value),
               *keys = oxr_reals(call, oxr_shaped(call, call->inputs[KEY],
                                                  OXR_DIMS(batch, steps, key_heads * rows))),
               *decay = gate(call, DECAY, rule <= GATED, &decay_width, heads * rows),
               *beta = gate(call, BETA, rule == GATED_DELTA || rule == DELTA, &beta_width, 1);
  double scale = oxr_float(call, "scale", 0);
  const int64_t dims[] = {batch, heads, rows, columns};
  oxr_array *y = oxr_new_reals(call, query->dtype,
                               OXR_DIMS(batch, steps, heads * readers * columns)),
            *state = past ? oxr_converted(call, oxr_shaped(call, past, 4, dims), past->dtype,
                                          OXR_FLOAT64)
                          : oxr_new_reals(call, query->dtype, 4, dims),
            *states =
                oxr_new_reals(call, state->dtype,
                              OXR_DIMS(batch, steps * oxr_wants(call, 2), heads, rows, columns));
  self.update = OXR_ROOM(call, double, columns);
  OXR_FOR (i, batch * steps * heads) {
    int64_t token = i / heads, own = (token / steps * heads + i % heads) * rows * columns;
    self.state = state->reals + own;
    absorb(&self, keys + i / sharers * rows, values + i * columns,
           decay ? decay + i * (decay_width / heads) : NULL, decay_width != heads,
           beta ? beta + (beta_width == heads ? i : token) : NULL);
    OXR_FOR (reader, readers)
      read_out(&self, queries + (i / sharers * readers + reader) * rows,
               scale != 0 ? scale : 1 / sqrt((double)rows),
               y->reals + (i * readers + reader) * columns);
    if (states->count) oxr_move(states, i * rows * columns, state, own, rows * columns);
  }
  oxr_give(call, 0, y);
  oxr_give(call, 1, state);
  oxr_give(call, 2, states);
}

const oxr_operator oxr_linear_attention_rows[] = {{"LinearAttention", linear_attention, 3}, {0}};
