/* DequantizePacked: the block formats of GGUF, but for those with large codebooks. Their arithmetic
 * is defined in float32. */
#include "reference/families.h"
#include "reference/quantization.h"

static float half_at(const uint8_t *bytes) {
  double number;
  oxr_decode(OXR_FLOAT16, bytes, 0, 1, &number);
  return (float)number;
}

static int signed_byte(uint8_t byte) { return byte - (byte & 128) * 2; }

/* Extracts code `i` of `bits` bits, where each run of `span` bytes holds its codes one plane after
 * another. */
static int planar(const uint8_t *bytes, int i, int bits, int span) {
  int each = span * 8 / bits;
  return bytes[i / each * span + i % span] >> (i % each / span * bits) & ((1 << bits) - 1);
}

static int five_bits(const uint8_t *bytes, int i) {
  return planar(bytes + 4, i, 4, 16) | planar(bytes, i, 1, 1) << 4;
}

static float scaled(const uint8_t *scale, int code) { return half_at(scale) * (float)code; }

/* Decodes an element of a block that has eight scales and eight minima of six bits, in the twelve
 * bytes after two float16. */
static float with_minimum(const uint8_t *block, int i, int code) {
  const uint8_t *at = block + 4 + i / 32 % 4;
  int scale = i < 128 ? at[0] & 63 : (at[8] & 15) | at[0] >> 6 << 4,
      minimum = i < 128 ? at[4] & 63 : at[8] >> 4 | at[4] >> 6 << 4;
  return scaled(block, scale) * (float)code - scaled(block + 2, minimum);
}

static const int NONLINEAR[] = {-127, -104, -83, -65, -49, -35, -22, -10,
                                1,    13,   25,  38,  53,  69,  89,  113};
static const int DOUBLED_FLOAT4[] = {0, 1, 2, 3, 4, 6, 8, 12, 0, -1, -2, -3, -4, -6, -8, -12};

/* Element `i` of the block `b`. */
#define FORMAT(name, expression)                                                                   \
  static float name(const uint8_t *b, int i) { return expression; }

FORMAT(q4_0, scaled(b, planar(b + 2, i, 4, 16) - 8));
FORMAT(q4_1, scaled(b, planar(b + 4, i, 4, 16)) + half_at(b + 2));
FORMAT(q5_0, scaled(b, five_bits(b + 2, i) - 16));
FORMAT(q5_1, scaled(b, five_bits(b + 4, i)) + half_at(b + 2));
FORMAT(q8_0, scaled(b, signed_byte(b[2 + i])));
FORMAT(q8_1, scaled(b, signed_byte(b[4 + i])));
FORMAT(q2_k, scaled(b + 80, b[i / 16] & 15) * (float)planar(b + 16, i, 2, 32) -
                 scaled(b + 82, b[i / 16] >> 4));
FORMAT(q3_k,
       scaled(b + 108, (planar(b + 96, i / 16, 4, 8) | planar(b + 104, i / 16, 2, 4) << 4) - 32) *
           (float)(planar(b + 32, i, 2, 32) - 4 * !planar(b, i, 1, 32)));
FORMAT(q4_k, with_minimum(b, i, planar(b + 16, i, 4, 32)));
FORMAT(q5_k, with_minimum(b, i, planar(b + 48, i, 4, 32) | planar(b + 16, i, 1, 32) << 4));
FORMAT(q6_k, scaled(b + 208, signed_byte(b[192 + i / 16])) *
                 (float)((planar(b, i, 4, 64) | planar(b + 128, i, 2, 32) << 4) - 32));
FORMAT(iq4_nl, scaled(b, NONLINEAR[planar(b + 2, i, 4, 16)]));
FORMAT(iq4_xs, scaled(b, (planar(b + 4, i / 32, 4, 1) | planar(b + 2, i / 32, 2, 1) << 4) - 32) *
                   (float)NONLINEAR[planar(b + 8, i, 4, 16)]);
FORMAT(tq2_0, scaled(b + 64, planar(b, i, 2, 32) - 1));
FORMAT(mxfp4, ldexpf((float)DOUBLED_FLOAT4[planar(b + 1, i, 4, 16)], *b - 128));

static const struct format {
  const char *name;
  int elements, bytes;
  float (*element)(const uint8_t *block, int i);
} FORMATS[] = {{"gguf:q4_0", 32, 18, q4_0},       {"gguf:q4_1", 32, 20, q4_1},
               {"gguf:q5_0", 32, 22, q5_0},       {"gguf:q5_1", 32, 24, q5_1},
               {"gguf:q8_0", 32, 34, q8_0},       {"gguf:q8_1", 32, 36, q8_1},
               {"gguf:q2_k", 256, 84, q2_k},      {"gguf:q3_k", 256, 110, q3_k},
               {"gguf:q4_k", 256, 144, q4_k},     {"gguf:q5_k", 256, 176, q5_k},
               {"gguf:q6_k", 256, 210, q6_k},     {"gguf:iq4_nl", 32, 18, iq4_nl},
               {"gguf:iq4_xs", 256, 136, iq4_xs}, {"gguf:tq2_0", 256, 66, tq2_0},
               {"gguf:mxfp4", 32, 17, mxfp4},     {0}};

static void dequantize_packed(oxr_call *call) {
  const char *name = oxr_string(call, "format", "");
  const struct format *format = FORMATS;
  while (format->name && !oxr_equal(format->name, name)) format++;
  if (!format->name) oxr_decline(call, "the format '%s'", name);
  oxr_list shape = oxr_list_of(call, -1, "shape");
  OXR_REQUIRE(call, shape.count && shape.at[shape.count - 1] % format->elements == 0,
              "the last size of its shape is not a multiple of %d", format->elements);
  oxr_array *y = oxr_new_reals(call, oxr_type_attribute(call, "output_dtype", OXR_FLOAT32),
                               shape.count, shape.at);
  const uint8_t *bytes =
      oxr_bytes(call, oxr_shaped(call, call->inputs[0],
                                 OXR_DIMS(y->count / format->elements * format->bytes)));
  OXR_FOR (i, y->count)
    y->reals[i] =
        format->element(bytes + i / format->elements * format->bytes, (int)(i % format->elements));
  oxr_give(call, 0, y);
}

const oxr_operator oxr_gguf_rows[] = {{"DequantizePacked", dequantize_packed, 1}, {0}};
