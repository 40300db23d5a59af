/* Codes of a few bits, packed into bytes from the low bit on. */
#include "reference/families.h"
#include "reference/indexing.h"
#include "reference/product.h"
#include "reference/quantization.h"

const uint8_t *oxr_bytes(oxr_call *call, const oxr_array *x) {
  OXR_REQUIRE(call, x->dtype == OXR_UINT8, "it got %s where bytes are needed",
              oxr_spelled(call, x));
  return x->held == OXR_UINT8 ? x->bytes : oxr_converted(call, x, OXR_UINT8, OXR_UINT8)->bytes;
}

typedef struct grouping {
  int64_t radix, size, width; /* `size` digits make a number of `width` bits */
} grouping;

static grouping grouping_of(oxr_call *call) {
  if (oxr_attribute_of(call, "bits")) {
    int64_t bits = oxr_int(call, "bits", 0);
    OXR_REQUIRE(call, bits >= 1 && bits <= 8, "bits is %" PRId64 ", but must be from 1 to 8", bits);
    return (grouping){INT64_C(1) << bits, 1, bits};
  }
  grouping result = {oxr_size(call, "radix", oxr_int(call, "radix", 0), 2),
                     oxr_count(call, "group_size", 0)};
  int64_t range = 1;
  OXR_FOR (i, result.size) range = oxr_times(call, range, result.radix);
  result.width = 64 - __builtin_clzll((uint64_t)range - 1);
  return result;
}

static int64_t words_for(grouping groups, int64_t count, int64_t word_bits) {
  return oxr_ceil_divide(oxr_ceil_divide(count, groups.size) * groups.width, word_bits);
}

enum { PACK, UNPACK };

static void convert_row(grouping groups, int64_t word_bits, int64_t *codes, int64_t count,
                        int64_t *words, bool packing) {
  OXR_FOR (group, oxr_ceil_divide(count, groups.size)) {
    int64_t *digits = codes + group * groups.size,
            size = OXR_MIN(groups.size, count - group * groups.size);
    uint64_t number = 0, radix = (uint64_t)groups.radix;
    for (int64_t i = size; packing && i-- > 0;) number = number * radix + (uint64_t)digits[i];
    OXR_FOR (bit, groups.width) {
      int64_t at = group * groups.width + bit;
      if (packing)
        words[at / word_bits] |= (int64_t)(number >> bit & 1) << at % word_bits;
      else
        number |= (uint64_t)(words[at / word_bits] >> at % word_bits & 1) << bit;
    }
    for (int64_t i = 0; !packing && i < size; i++, number /= radix)
      digits[i] = (int64_t)(number % radix);
  }
}

static void pack(oxr_call *call) {
  const oxr_array *x = call->inputs[0];
  bool packing = call->op->variant == PACK;
  grouping groups = grouping_of(call);
  oxr_dtype word = packing ? oxr_type_attribute(call, "output_type", OXR_UINT8) : x->dtype;
  OXR_REQUIRE(call, word == OXR_UINT8 || word == OXR_UINT32, "its words are %s",
              oxr_dtype_name(word));
  int64_t axis = oxr_axis(call, oxr_int(call, "axis", -1), x->rank),
          count =
              packing ? x->dims[axis] : oxr_size(call, "count", oxr_integer_input(call, 1, 0), 0),
          bits = oxr_dtype_of(word)->bits, words = words_for(groups, count, bits);
  OXR_REQUIRE(call, packing || words == x->dims[axis],
              "%" PRId64 " codes take %" PRId64 " words, not %" PRId64, count, words,
              x->dims[axis]);
  oxr_rows rows = oxr_rows_of(call, x, (uint64_t)1 << axis, OXR_INT64);
  oxr_dims dims = oxr_dims_of(rows.array);
  dims.at[dims.rank - 1] = packing ? words : count;
  oxr_array *y = oxr_new_integers(call, packing ? word : OXR_UINT8, dims.rank, dims.at);
  OXR_FOR (i, y->count ? rows.count : 0)
    convert_row(groups, bits, (packing ? rows.array : y)->integers + i * count, count,
                (packing ? y : rows.array)->integers + i * words, packing);
  oxr_give(call, 0, oxr_rows_restored(call, &rows, y));
}

const oxr_operator oxr_packing_rows[] = {{"Pack", pack, 1, PACK}, {"Unpack", pack, 2, UNPACK}, {0}};

/* A weight of [n, k], in blocks along k. */
typedef struct blocked_weight {
  int bits;
  int64_t block, blocks, row_bytes, zero_bytes;
  const uint8_t *codes, *packed_zeros;
  const double *scales, *zeros;
  const int64_t *groups; /* each column's block, if that is not by position */
} blocked_weight;

static void fetch_weight(const void *context, oxr_tile tile, double *numbers) {
  const blocked_weight *self = context;
  int bits = self->bits, mask = (1 << bits) - 1;
  for (int64_t row = tile.row; row < tile.row + tile.rows; row++) {
    const uint8_t *codes = self->codes + row * self->row_bytes;
    for (int64_t at = tile.column, last = at + tile.columns; at < last;) {
      int64_t block = self->groups ? self->groups[at] : at / self->block,
              end = self->groups ? at + 1 : OXR_MIN((block + 1) * self->block, last);
      double scale = self->scales[row * self->blocks + block],
             zero = self->zeros ? self->zeros[row * self->blocks + block]
                    : self->packed_zeros
                        ? (double)oxr_load_bits(self->packed_zeros + row * self->zero_bytes, bits,
                                                (size_t)block)
                        : 1 << (bits - 1);
      for (; at < end; at++)
        *numbers++ = ((codes[at * bits >> 3] >> (at * bits & 7) & mask) - zero) * scale;
    }
  }
}

static int code_bits(oxr_call *call) {
  int64_t bits = oxr_int(call, "bits", 4);
  if (bits != 2 && bits != 4 && bits != 8) oxr_decline(call, "codes of %" PRId64 " bits", bits);
  return (int)bits;
}

void oxr_matmul_n_bits(oxr_call *call) {
  enum { A, B, SCALES, ZEROS, GROUPS, BIAS };
  const oxr_array *a = oxr_ranked(call, A, 1, OXR_MAX_RANK), *zeros = oxr_optional(call, ZEROS);
  int64_t k = oxr_count(call, "K", 0), n = oxr_count(call, "N", 0);
  if (oxr_int(call, "weight_prepacked", 0) || !call->inputs[B]->count)
    oxr_decline(call, "a prepacked or empty weight");
  oxr_require_floats(call, a);
  blocked_weight weight = {code_bits(call), oxr_count(call, "block_size", 0)};
  weight.blocks = oxr_ceil_divide(k, weight.block);
  weight.row_bytes = weight.blocks * oxr_divided(call, weight.block * weight.bits, 8);
  weight.zero_bytes = oxr_ceil_divide(weight.blocks * weight.bits, 8);
  weight.codes =
      oxr_bytes(call, oxr_reshaped(call, call->inputs[B], OXR_DIMS(n, weight.row_bytes)));
  weight.scales = oxr_real_vector(call, SCALES, n * weight.blocks);
  if (zeros && zeros->dtype == OXR_UINT8)
    weight.packed_zeros =
        oxr_bytes(call, oxr_reshaped(call, zeros, OXR_DIMS(n, weight.zero_bytes)));
  else
    weight.zeros = oxr_real_vector(call, ZEROS, n * weight.blocks);
  oxr_list groups = oxr_list_of(call, GROUPS, NULL);
  OXR_FOR (i, groups.at ? k : 0)
    OXR_REQUIRE(call, i < groups.count && groups.at[i] >= 0 && groups.at[i] < weight.blocks,
                "g_idx names no block for column %" PRId64, i);
  weight.groups = groups.at;
  oxr_dims dims = oxr_dims_of(a);
  dims.at[dims.rank - 1] = k;
  oxr_shaped(call, a, dims.rank, dims.at);
  dims.at[dims.rank - 1] = n;
  oxr_array *y = oxr_blank_array(call, a->dtype, oxr_final(call, a->dtype), dims.rank, dims.at);
  oxr_multiply(call, &(oxr_product){1,
                                    a->count / k,
                                    n,
                                    k,
                                    {a},
                                    {.transposed = true, .fetch = fetch_weight, .context = &weight},
                                    1,
                                    oxr_real_vector(call, BIAS, n),
                                    .result = y});
  oxr_give(call, 0, y);
}

/* Unpacks the first `count` codes of the last axis. */
static const oxr_array *unpacked(oxr_call *call, const oxr_array *x, int bits, int64_t count) {
  const uint8_t *bytes = oxr_bytes(call, x);
  oxr_dims dims = oxr_dims_of(x);
  dims.at[oxr_axis(call, -1, dims.rank)] *= 8 / bits;
  oxr_array *y = oxr_new_integers(call, OXR_UINT8, dims.rank, dims.at);
  OXR_FOR (i, y->count) y->integers[i] = (int64_t)oxr_load_bits(bytes, bits, (size_t)i);
  return oxr_narrowed(call, y, -1, 0, count);
}

void oxr_gather_block_quantized(oxr_call *call) {
  enum { DATA, INDICES, SCALES, ZEROS };
  const oxr_array *data = call->inputs[DATA], *indices = call->inputs[INDICES],
                  *parts[ZEROS + 1] = {0};
  int64_t rank = data->rank, axis = oxr_axis(call, oxr_int(call, "gather_axis", 0), rank),
          blocked = oxr_axis(call, oxr_int(call, "quantize_axis", 1), rank);
  bool in_bytes = data->dtype == OXR_UINT8;
  if (axis == blocked || oxr_is_float(data->dtype) || (in_bytes && axis == rank - 1))
    oxr_decline(call, "float codes, or gathering along the quantized or packed axis");
  const oxr_array *flat = oxr_reshaped(call, indices, OXR_DIMS(indices->count));
  OXR_FOR (i, ZEROS + 1)
    if (i != INDICES && oxr_optional(call, i))
      parts[i] = oxr_gathered(call, oxr_ranked(call, i, rank, rank), flat, axis);
  int bits = in_bytes ? code_bits(call) : 0;
  if (in_bytes) {
    parts[DATA] = unpacked(call, parts[DATA], bits, data->dims[rank - 1] * 8 / bits);
    if (parts[ZEROS])
      parts[ZEROS] = unpacked(call, parts[ZEROS], bits, parts[SCALES]->dims[rank - 1]);
  }
  int64_t block = oxr_count(call, "block_size", 128);
  const oxr_array *y = parts[DATA],
                  *zero = parts[ZEROS] ? oxr_unblocked(call, parts[ZEROS], y, blocked, block)
                                       : oxr_scalar(call, OXR_INT64, (1 << bits) >> 1);
  y = oxr_combined(call, "Mul", oxr_unblocked(call, parts[SCALES], y, blocked, block),
                   oxr_combined(call, "Sub", y, zero));
  oxr_dims dims = {0};
  oxr_add_dims(call, &dims, axis, y->dims);
  oxr_add_dims(call, &dims, indices->rank, indices->dims);
  oxr_add_dims(call, &dims, rank - axis - 1, y->dims + axis + 1);
  oxr_give(call, 0, oxr_reshaped(call, y, dims.rank, dims.at));
}
