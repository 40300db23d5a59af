/* ONNX Runtime's attention operators. */
#include "reference/attention.h"
#include "reference/families.h"
#include "reference/quantization.h"

/* Turns a padding mask into a bias. The mask has lengths, ends and starts, or a flag for each
 * key. */
static const oxr_array *padding_bias(oxr_call *call, const oxr_array *mask, int64_t batch,
                                     int64_t keys) {
  if (!mask) return NULL;
  double closed = oxr_float(call, "mask_filter_value", -10000);
  const int64_t *given = oxr_whole_numbers(call, mask);
  if (mask->rank < 1 || mask->rank > 3 ||
      (mask->rank == 1 && mask->count != batch && mask->count != 2 * batch))
    oxr_decline(call, "a mask like %s", oxr_spelled(call, mask));
  oxr_array *bias = oxr_new_reals(call, OXR_FLOAT64,
                                  OXR_DIMS(mask->rank == 1 ? batch : mask->dims[0], 1,
                                           mask->rank == 3 ? mask->dims[1] : 1,
                                           mask->rank == 1 ? keys : mask->dims[mask->rank - 1]));
  OXR_FOR (i, bias->count) {
    bool open = mask->rank > 1 ? given[i] > 0
                               : i % keys < given[i / keys] &&
                                     (mask->count == batch || i % keys >= given[batch + i / keys]);
    bias->reals[i] = open ? 0 : closed;
  }
  return bias;
}

/* Computes the part that Attention and MultiHeadAttention share. The operands have their heads
 * split. */
static oxr_attention attend(oxr_call *call, const oxr_array *const operands[3],
                            const oxr_array *const past[2], const oxr_array *mask,
                            const oxr_array *bias, int64_t shown) {
  oxr_attention self = {operands[0],
                        oxr_after_past(call, past[0], operands[1]),
                        oxr_after_past(call, past[1], operands[2]),
                        .scale = oxr_float(call, "scale", 0),
                        .left = -1,
                        .right = oxr_int(call, "unidirectional", 0) ? 0 : -1,
                        .shown = shown,
                        .stage = OXR_BIASED};
  self.offset = self.key->dims[2] - operands[1]->dims[2];
  if (!self.right && operands[1]->dims[2] != self.query->dims[2])
    oxr_decline(call, "unidirectional with keys of another length than the queries");
  mask = padding_bias(call, mask, self.query->dims[0], self.key->dims[2]);
  self.bias = mask ? oxr_combined(call, "Add", mask, bias) : bias;
  oxr_give(call, 0, oxr_merge_heads(call, oxr_attend(call, &self)));
  return self;
}

/* Computes attention from a packed projection of [batch, positions, query + key + value]. */
static void attend_projected(oxr_call *call, const oxr_array *all, const oxr_array *mask,
                             const oxr_array *past, const oxr_array *bias) {
  if (oxr_int(call, "do_rotary", 0) || oxr_int(call, "past_present_share_buffer", 0))
    oxr_decline(call, "do_rotary or past_present_share_buffer");
  oxr_list sizes = oxr_list_of(call, -1, "qkv_hidden_sizes");
  OXR_REQUIRE(call, !sizes.count || sizes.count == 3, "qkv_hidden_sizes must have three entries");
  const oxr_array *operands[3], *caches[2] = {0};
  int64_t first = 0;
  OXR_FOR (i, 3) {
    int64_t size = sizes.count ? sizes.at[i] : oxr_divided(call, all->dims[2], 3);
    operands[i] = oxr_split_heads(call, oxr_narrowed(call, all, 2, first, size),
                                  oxr_count(call, "num_heads", 0));
    first += size;
  }
  OXR_FOR (i, past ? 2 : 0) caches[i] = oxr_selected(call, past, 0, i);
  oxr_attention done = attend(call, operands, caches, mask, bias, 0);
  if (oxr_wants(call, 1))
    oxr_give(call, 1, oxr_joined(call, 2, (const oxr_array *[]){done.key, done.value}, 0, true));
}

static void projected_attention(oxr_call *call) {
  const oxr_array *weights = oxr_ranked(call, 1, 2, 2);
  oxr_matmul_form form = {.column_bias = oxr_real_vector(call, 2, weights->dims[1])};
  attend_projected(call, oxr_matmul(call, oxr_ranked(call, 0, 3, 3), weights, form),
                   oxr_optional(call, 3), oxr_optional(call, 4), oxr_optional(call, 5));
}

static void quantized_attention(oxr_call *call) {
  enum { BIAS = 2, INPUT_SCALE, WEIGHT_SCALE, MASK, INPUT_ZERO, WEIGHT_ZERO, PAST };
  const oxr_array *weights = oxr_ranked(call, 1, 2, 2),
                  *x = oxr_real_valued(call, oxr_ranked(call, 0, 3, 3), INPUT_SCALE, INPUT_ZERO, 0);
  oxr_matmul_form form = {.column_bias = oxr_real_vector(call, BIAS, weights->dims[1])};
  weights = oxr_real_valued(call, weights, WEIGHT_SCALE, WEIGHT_ZERO, 1);
  attend_projected(call, oxr_matmul(call, x, weights, form), oxr_optional(call, MASK),
                   oxr_optional(call, PAST), NULL);
}

static void multi_head_attention(oxr_call *call) {
  enum { BIAS = 3, MASK, ATTENTION_BIAS, PAST_KEY, PAST_VALUE };
  int64_t heads = oxr_count(call, "num_heads", 0), first = 0;
  const oxr_array *operands[3], *bias = oxr_optional(call, BIAS), *packed = NULL;
  OXR_FOR (i, 3) {
    const oxr_array *x = packed ? packed : oxr_ranked(call, i, 3, 5);
    bool is_cached = x->rank == 4;
    if (x->rank == 5) {
      packed = oxr_shaped(call, x, OXR_DIMS(-1, -1, heads, packed ? -1 : 3 - i, -1));
      x = oxr_moved_axis(call, oxr_selected(call, x, 3, i - (3 - x->dims[3])), 2, 1);
    } else if (!is_cached) {
      x = oxr_split_heads(call, x, heads);
    }
    int64_t size = x->dims[3], width = oxr_times(call, heads, size);
    if (bias && !is_cached)
      x = oxr_combined(
          call, "Add", x,
          oxr_reshaped(call, oxr_narrowed(call, bias, 0, first, width), OXR_DIMS(heads, 1, size)));
    first += width;
    operands[i] = x;
  }
  const oxr_array *past[] = {oxr_optional(call, PAST_KEY), oxr_optional(call, PAST_VALUE)};
  oxr_attention done =
      attend(call, operands, past, oxr_optional(call, MASK), oxr_optional(call, ATTENTION_BIAS), 3);
  oxr_give(call, 1, done.key);
  oxr_give(call, 2, done.value);
}

/* Makes positions of [batch, count], counting on from each sample's start. */
static const oxr_array *positions_from(oxr_call *call, const int64_t *starts, int64_t batch,
                                       int64_t count) {
  oxr_array *positions = oxr_new_integers(call, OXR_INT64, OXR_DIMS(batch, count));
  OXR_FOR (i, positions->count)
    positions->integers[i] = oxr_size(call, "a position", starts[i / count], 0) + i % count;
  return positions;
}

/* Builds a cache of `room` positions: each sample's first `starts` of the past, then the new
 * entries. */
static const oxr_array *extended_cache(oxr_call *call, const oxr_array *past, const oxr_array *x,
                                       const int64_t *starts, int64_t room) {
  int64_t heads = x->dims[1], count = x->dims[2], size = x->dims[3];
  const oxr_array *both[] = {x, oxr_shaped(call, past, OXR_DIMS(x->dims[0], heads, -1, size))};
  oxr_hold_alike(call, past ? 2 : 1, both);
  oxr_array *cache =
      oxr_blank_array(call, x->dtype, both[0]->held, OXR_DIMS(x->dims[0], heads, room, size));
  memset(cache->data, 0, (size_t)(cache->count * cache->width));
  int64_t held = past ? past->dims[2] : 0;
  OXR_FOR (head, x->dims[0] * heads) {
    int64_t start = starts[head / heads];
    OXR_REQUIRE(call, start <= held && start + count <= room,
                "%" PRId64 " cached and %" PRId64 " new positions do not fit a past of %" PRId64
                " and a total of %" PRId64,
                start, count, held, room);
    if (past) oxr_move(cache, head * room * size, both[1], head * held * size, start * size);
    oxr_move(cache, (head * room + start) * size, both[0], head * count * size, count * size);
  }
  return cache;
}

enum { PAST_KEY = 3, PAST_VALUE, LAST_KEYS, TOTAL, COSINES, POSITIONS = 9, BIAS, SINKS };
enum { KEY_SCALE = 12, VALUE_SCALE, QUERY_NORM };

static void read_grouped_operands(oxr_call *call, const oxr_array *operands[3]) {
  int64_t heads = oxr_count(call, "num_heads", 0), shared = oxr_count(call, "kv_num_heads", 0);
  if (oxr_optional(call, KEY_SCALE) || oxr_optional(call, VALUE_SCALE) ||
      oxr_int(call, "sliding_window_cache", 0))
    oxr_decline(call, "a quantized or sliding cache");
  const oxr_array *packed =
      oxr_optional(call, 1) ? NULL : oxr_split_heads(call, call->inputs[0], heads + 2 * shared);
  OXR_FOR (i, 3) {
    int64_t own = i ? shared : heads;
    operands[i] = packed ? oxr_narrowed(call, packed, 1, i ? heads + (i - 1) * shared : 0, own)
                         : oxr_split_heads(call, oxr_input(call, i), own);
    oxr_shaped(call, operands[i], OXR_DIMS(operands[0]->dims[0], -1, -1, -1));
    if (i == 2 || !oxr_optional(call, QUERY_NORM + i)) continue;
    double epsilon = oxr_float(call, i ? "k_norm_epsilon" : "q_norm_epsilon",
                               oxr_float(call, "qk_norm_epsilon", 1e-6F));
    operands[i] = oxr_combined(
        call, "Mul", oxr_standardize(call, operands[i], oxr_axes_from(3, 4), false, epsilon).result,
        oxr_shaped(call, call->inputs[QUERY_NORM + i], 1, operands[i]->dims + 3));
  }
  if (operands[1]->dims[2] != operands[0]->dims[2])
    oxr_decline(call, "keys of another length than the queries");
}

static void group_query_attention(oxr_call *call) {
  const oxr_array *operands[3], *past = oxr_optional(call, PAST_KEY);
  read_grouped_operands(call, operands);
  int64_t batch = operands[0]->dims[0], heads = operands[0]->dims[1], count = operands[0]->dims[2],
          total = oxr_size(call, "total_sequence_length", oxr_integer_input(call, TOTAL, -1), 0),
          room = past ? OXR_MAX(total, oxr_ranked(call, PAST_KEY, 4, 4)->dims[2]) : total,
          window = oxr_int(call, "local_window_size", -1),
          *lengths = OXR_ROOM(call, int64_t, batch), *starts = OXR_ROOM(call, int64_t, batch);
  oxr_input(call, LAST_KEYS);
  const int64_t *last_keys = oxr_index_vector(call, LAST_KEYS, batch);
  OXR_FOR (i, batch) {
    lengths[i] = oxr_index(call, oxr_size(call, "seqlens_k", last_keys[i], 0), room) + 1;
    starts[i] = OXR_MAX(lengths[i] - count, 0);
  }
  const oxr_array *positions = oxr_optional(call, POSITIONS), *bias = oxr_optional(call, BIAS);
  if (!positions)
    positions = positions_from(call, starts, batch, count);
  else if (total == count && positions->count) /* A first prompt counts on from the first id. */
    positions = positions_from(call, oxr_whole_numbers(call, positions), 1, count);
  OXR_FOR (i, oxr_int(call, "do_rotary", 0) ? 2 : 0)
    operands[i] = oxr_rotated_at(call, operands[i], COSINES, positions,
                                 oxr_int(call, "rotary_interleaved", 0));
  oxr_attention self = {
      .query = operands[0],
      .key = extended_cache(call, past, operands[1], starts, room),
      .value = extended_cache(call, oxr_optional(call, PAST_VALUE), operands[2], starts, room),
      .bias = bias ? oxr_narrowed(call, bias, -1, 0, total) : NULL,
      .scale = oxr_float(call, "scale", 0),
      .softcap = oxr_float(call, "softcap", 0),
      .offsets = starts,
      .lengths = lengths,
      .left = window > 0 ? window - 1 : -1,
      .right = oxr_int(call, "causal", 1) ? 0 : -1,
      .sinks = oxr_real_vector(call, SINKS, heads)};
  if (!self.sinks && oxr_int(call, "smooth_softmax", 0) == 1)
    self.sinks = OXR_ROOM(call, double, heads);
  oxr_give(call, 1, self.key);
  oxr_give(call, 2, self.value);
  self.key = oxr_narrowed(call, self.key, 2, 0, total);
  self.value = oxr_narrowed(call, self.value, 2, 0, total);
  oxr_give(call, 0, oxr_merge_heads(call, oxr_attend(call, &self)));
}

static void rotary_embedding(oxr_call *call) {
  const oxr_array *given = oxr_ranked(call, 0, 3, 4), *x = given, *positions = call->inputs[1];
  if (oxr_int(call, "is_packed_batching", 0) || oxr_float(call, "scale", 1) != 1)
    oxr_decline(call, "is_packed_batching or a scale");
  int64_t heads = oxr_int(call, "num_heads", 0);
  if (given->rank == 3)
    x = oxr_split_heads(
        call, x,
        heads ? heads : oxr_divided(call, x->dims[2], 2 * oxr_ranked(call, 2, 2, 2)->dims[1]));
  if (positions->rank < 2)
    positions = positions_from(call, oxr_index_vector(call, 1, 1), 1, x->dims[2]);
  x = oxr_rotated_at(call, x, 2, positions, oxr_int(call, "interleaved", 0));
  oxr_give(call, 0, given->rank == 3 ? oxr_merge_heads(call, x) : x);
}

#define SHARED "mask_filter_value num_heads scale unidirectional "

const oxr_operator oxr_fused_attention_rows[] = {
    {"Attention", projected_attention, 2, .most = 6,
     SHARED "do_rotary past_present_share_buffer qkv_hidden_sizes rotary_embedding_dim"},
    {"GroupQueryAttention", group_query_attention, 1, .most = 16,
     "causal do_rotary k_norm_epsilon k_quant_type kv_cache_bit_width kv_num_heads "
     "local_window_size num_heads q_norm_epsilon qk_norm_epsilon qk_output rotary_interleaved "
     "scale "
     "sliding_window_cache smooth_softmax softcap v_quant_type"},
    {"MultiHeadAttention", multi_head_attention, 1, .most = 8, SHARED},
    {"QAttention", quantized_attention, 5, .most = 9, SHARED "do_rotary past_present_share_buffer"},
    {"RotaryEmbedding", rotary_embedding, 4, .most = 4,
     "interleaved is_packed_batching num_heads rotary_embedding_dim scale"},
    {0}};
