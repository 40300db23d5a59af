/* ONNX's Attention and RotaryEmbedding, for engines that are older than they are. */
#include "rewrite/forms.h"

enum { MASK = 3, PAST_KEY, PAST_VALUE, LENGTHS };
enum { HEADS = 1, POSITIONS, FEATURES, RANK, MOST_HEADS = 1024 };

/* A tensor of [batch, heads, positions, features]. A size is -1 if it is not fixed. */
typedef struct by_heads {
  const char *term;
  int64_t heads, size;
} by_heads;

static by_heads split_heads(oxr_rewriter *self, size_t position, const char *attribute) {
  const oxr_fact x = oxr_input_fact(self, position);
  const char *term = oxr_input_at(self, position);
  int64_t heads = oxr_int_attribute(self->node, attribute, 0);
  if (x.rank == RANK) return (by_heads){term, x.dims[HEADS], x.dims[FEATURES]};
  if (x.rank != RANK - 1 || heads < 1 || x.dims[2] < heads) return (by_heads){0};
  term = OXR_EMIT(self, "Reshape", term, OXR_INTEGERS(self, 0, 0, heads, x.dims[2] / heads));
  return (by_heads){oxr_emit_swap(self, term, RANK, HEADS, POSITIONS), heads, x.dims[2] / heads};
}

/* Gives the result the rank of the first input. */
static const char *merge_heads(oxr_rewriter *self, const char *y) {
  if (oxr_input_fact(self, 0).rank == RANK) return y;
  y = oxr_emit_swap(self, y, RANK, HEADS, POSITIONS);
  return OXR_EMIT(self, "Reshape", y, OXR_INTEGERS(self, 0, 0, -1));
}

/* Appends the keys or the values to their past, and repeats each head for its group of queries. */
static const char *read_cache(oxr_rewriter *self, size_t position, int64_t query_heads) {
  by_heads x = split_heads(self, position, "kv_num_heads");
  const char *past = oxr_input_at(self, position + MASK);
  int64_t sources[MOST_HEADS];
  if (*past) x.term = oxr_emit_concat(self, 2, (const char *[]){past, x.term}, POSITIONS);
  self->results[position] = x.term;
  if (x.heads < 1 || query_heads > MOST_HEADS || query_heads < x.heads) return NULL;
  if (x.heads == query_heads || x.heads == 1) return x.term;
  for (int64_t i = 0; i < query_heads; i++) sources[i] = i / (query_heads / x.heads);
  const char *indices = oxr_emit_integers(self, (size_t)query_heads, sources);
  return oxr_set_int(self, OXR_EMIT(self, "Gather", x.term, indices), "axis", HEADS);
}

static const char *length_of(oxr_rewriter *self, const char *x) {
  return OXR_EMIT(self, "Gather", OXR_EMIT(self, "Shape", x),
                  oxr_emit_number(self, OXR_INT64, POSITIONS));
}

/* Gives whether each key comes after each query. */
static const char *is_in_future(oxr_rewriter *self, const char *query, const char *key) {
  const char *zero = oxr_emit_number(self, OXR_INT64, 0),
             *one = oxr_emit_number(self, OXR_INT64, 1), *past = oxr_input_at(self, PAST_KEY),
             *rows = OXR_EMIT(self, "Range", zero, length_of(self, query), one),
             *columns = OXR_EMIT(self, "Range", zero, length_of(self, key), one);
  if (*past) rows = OXR_EMIT(self, "Add", rows, length_of(self, past));
  return OXR_EMIT(self, "Greater", columns, oxr_emit_along(self, rows, 0, 2));
}

static double real_attribute(const oxr_node *node, const char *name, double usual) {
  const oxr_attribute *given = oxr_find_attribute(&node->attributes, name);
  return given ? given->f : usual;
}

const char *oxr_write_attention(oxr_rewriter *self) {
  const oxr_node *node = self->node;
  oxr_dtype dtype = oxr_input_fact(self, 0).dtype;
  const by_heads query = split_heads(self, 0, "q_num_heads");
  double scale = real_attribute(node, "scale", 1 / sqrt((double)query.size)),
         cap = real_attribute(node, "softcap", 0);
  if (*node->domain || *oxr_input_at(self, LENGTHS) || !isfinite(scale) ||
      oxr_int_attribute(node, "left_window_size", -1) >= 0 ||
      oxr_int_attribute(node, "right_window_size", -1) >= 0)
    return NULL;
  const char *key = read_cache(self, 1, query.heads), *value = read_cache(self, 2, query.heads),
             *mask = oxr_input_at(self, MASK), *closed = oxr_emit_number(self, dtype, -INFINITY),
             *scores = OXR_EMIT(self, "Mul", query.term, oxr_emit_number(self, dtype, scale));
  scores = OXR_EMIT(self, "MatMul", scores, oxr_emit_swap(self, key, RANK, POSITIONS, FEATURES));
  if (cap != 0) {
    const char *limit = oxr_emit_number(self, dtype, cap);
    scores =
        OXR_EMIT(self, "Mul", OXR_EMIT(self, "Tanh", OXR_EMIT(self, "Div", scores, limit)), limit);
  }
  if (*mask)
    scores = oxr_input_fact(self, MASK).dtype == OXR_BOOL
                 ? OXR_EMIT(self, "Where", mask, scores, closed)
                 : OXR_EMIT(self, "Add", scores, mask);
  if (oxr_int_attribute(node, "is_causal", 0))
    scores = OXR_EMIT(self, "Where", is_in_future(self, query.term, key), closed, scores);
  const char *weights = OXR_EMIT(self, "Softmax", scores);
  /* A query that sees no key gives zeros. */
  if (*mask) {
    const char *top = oxr_set_axes(self, OXR_EMIT(self, "ReduceMax", scores), 1, (int64_t[]){-1}),
               *sees_any = OXR_EMIT(self, "Greater", top, closed);
    weights = OXR_EMIT(self, "Where", sees_any, weights, oxr_emit_number(self, dtype, 0));
  }
  return merge_heads(self, OXR_EMIT(self, "MatMul", weights, value));
}

/* Gives the cosines or the sines, for every head. */
static const char *read_table(oxr_rewriter *self, size_t position, int64_t pairs) {
  const char *table = oxr_input_at(self, position), *places = oxr_input_at(self, 3);
  if (*places) table = OXR_EMIT(self, "Gather", table, places);
  table = oxr_emit_slice(self, table, 2, 0, pairs, 1);
  return oxr_set_axes(self, OXR_EMIT(self, "Unsqueeze", table), 1, (int64_t[]){HEADS});
}

const char *oxr_write_rotation(oxr_rewriter *self) {
  const by_heads x = split_heads(self, 0, "num_heads");
  int64_t turned = oxr_int_attribute(self->node, "rotary_embedding_dim", 0);
  if (!turned) turned = x.size;
  if (*self->node->domain || turned < 2 || x.size < turned) return NULL;
  int64_t pairs = turned / 2, stride = oxr_int_attribute(self->node, "interleaved", 0) ? 2 : 1;
  const char *cosine = read_table(self, 1, pairs), *sine = read_table(self, 2, pairs),
             *a = oxr_emit_slice(self, x.term, FEATURES, 0, pairs * stride, stride),
             *b = oxr_emit_slice(self, x.term, FEATURES, stride > 1 ? 1 : pairs, turned, stride),
             *parts[2];
  for (int i = 0; i < 2; i++) {
    const char *first = OXR_EMIT(self, "Mul", a, i ? sine : cosine);
    parts[i] =
        OXR_EMIT(self, i ? "Add" : "Sub", first, OXR_EMIT(self, "Mul", b, i ? cosine : sine));
    if (stride > 1)
      parts[i] = oxr_set_axes(self, OXR_EMIT(self, "Unsqueeze", parts[i]), 1, (int64_t[]){RANK});
  }
  const char *y = oxr_emit_concat(self, 2, parts, stride > 1 ? RANK : FEATURES);
  if (stride > 1) y = OXR_EMIT(self, "Reshape", y, OXR_INTEGERS(self, 0, 0, 0, turned));
  if (turned < x.size)
    y = oxr_emit_concat(
        self, 2, (const char *[]){y, oxr_emit_slice(self, x.term, FEATURES, turned, x.size, 1)},
        FEATURES);
  return merge_heads(self, y);
}
