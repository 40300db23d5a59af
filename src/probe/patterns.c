#include "probe/patterns.h"

#include <math.h>

/* A block is a square or a stretch of about this share of a row. */
enum { BLOCKS_PER_ROW = 4 };

static double draw(const oxr_element *at, uint64_t key) {
  return oxr_uniform(oxr_mix(at->stream, key));
}

static double between_ends(const oxr_element *at, double share) {
  return at->domain->lowest + floor(share * (at->domain->largest - at->domain->lowest + 1));
}

/* Numbers the blocks of an input, as squares over its last two axes that all channels share. */
static uint64_t block_of(const oxr_element *at, size_t side) {
  return oxr_mix(at->index / at->row % at->column / side, at->index % at->row / side);
}

static bool in_last_row(const oxr_element *at) { return at->index >= at->count - at->row; }

static double zero(const oxr_element *at) { return 0 * (double)at->index; }
static double quiet(const oxr_element *at) { return at->value / 1024; }
static double quieter(const oxr_element *at) { return at->value / 16; }
static double loud(const oxr_element *at) { return 4 * at->value; }
static double very_loud(const oxr_element *at) { return 32 * at->value; }
static double negative(const oxr_element *at) { return -4 * fabs(at->value); }

static double halves(const oxr_element *at) {
  double half = exp2(round(log2(at->domain->unit))) / 2;
  return half * round(at->value / half);
}

static double pixel(const oxr_element *at) {
  double level = draw(at, at->index) * at->domain->largest;
  return at->domain->largest > 1 ? round(level) : level;
}

static double bright_blocks(const oxr_element *at) {
  double share = draw(at, block_of(at, at->row / BLOCKS_PER_ROW / BLOCKS_PER_ROW + 1));
  return share < 0.5 ? at->domain->lowest : at->domain->largest;
}

/* Real data changes slowly, and at edges. Noise has neither. */
static double patches(const oxr_element *at) {
  double sum = 0;
  for (size_t side = 4; side <= 64; side *= 4) sum += draw(at, oxr_mix(block_of(at, side), side));
  return 2 * at->domain->unit * (sum - 1.5);
}

static double strokes(const oxr_element *at) {
  bool in_line = at->index / at->row % at->column / 24 % 2 == 0;
  return in_line && draw(at, block_of(at, 3)) < 0.4 ? -at->domain->unit : at->domain->unit;
}

static double wave(const oxr_element *at) {
  return 3 * at->domain->unit * sin(0.3 * (double)(at->index % at->row));
}

/* Shifts or scales some blocks of a random size. */
static double new_block(const oxr_element *at) {
  size_t side = (size_t)pow((double)at->row, draw(at, 0)) / 2 + 1;
  uint64_t block = block_of(at, side);
  if (draw(at, block) > 1.0 / BLOCKS_PER_ROW) return at->value;
  double size = fmax(fabs(at->value), at->domain->unit) * pow(4, draw(at, 1));
  return draw(at, ~block) < 0.5 ? -size : size;
}

/* Every other element becomes one of the input's special numbers, or its neighbour. */
static double special(const oxr_element *at) {
  size_t count = at->domain->numbers.count, turn = at->index / 2;
  if (!count || at->index % 2) return at->value;
  double step = at->domain->kind == OXR_FLOATS ? at->domain->unit / 64 : 1;
  return at->domain->numbers.items[turn % count] + step * (double)((turn / count + 1) % 3) - step;
}

static double table_ends(const oxr_element *at) {
  double turn = floor((double)(at->index % 8) / 2);
  return at->index % 2 ? turn : at->domain->largest - turn;
}

static double one_id(const oxr_element *at) { return between_ends(at, draw(at, 0)); }
static double padded(const oxr_element *at) {
  return at->index % at->row >= at->row / 2 ? 0 : at->value;
}

static double new_ids(const oxr_element *at) {
  return draw(at, at->index) < 0.5 ? at->value : between_ends(at, draw(at, ~at->index));
}

static double last_positions(const oxr_element *at) {
  return at->domain->largest - (double)(at->row - 1 - at->index % at->row);
}

static double unpadded(const oxr_element *at) { return 1 + zero(at); }
static double first_token(const oxr_element *at) {
  return !in_last_row(at) || at->index % at->row == 0;
}
static double left_padded(const oxr_element *at) {
  if (at->domain->starts_with_one) return at->value;
  return !in_last_row(at) || at->index % at->row >= at->row / 2;
}
static double masked_row(const oxr_element *at) {
  return at->domain->starts_with_one ? at->value : !in_last_row(at);
}

static double last_half(const oxr_element *at) {
  return at->index + 1 < at->count ? at->value : ceil(at->value / 2);
}

static double small_numbers(const oxr_element *at) { return (double)(at->index % 7) - 3; }

/* Powers of two and their neighbours, past which narrower types round or wrap. */
static double large_numbers(const oxr_element *at) {
  static const int BITS[] = {31, 24, 11, 8, 15, 40, 32, 16};
  return ldexp(1, BITS[at->index % OXR_COUNT(BITS)]) + 1 + 2 * floor(4 * draw(at, at->index));
}

const oxr_pattern oxr_patterns[] = {
    {"at both ends of the table", table_ends, OXR_IDS},
    {"at the ids that the graph treats specially", special, OXR_IDS},
    {"one id, repeated", one_id, OXR_IDS},
    {"padded with zeros", padded, OXR_IDS},
    {"at the last positions", last_positions, OXR_POSITIONS},
    {"half as long in the last row", last_half, OXR_LENGTHS},
    {"padded on the left in the last row", left_padded, OXR_MASK},
    {"all ones", unpadded, OXR_MASK},
    {"padded after the first token of the last row", first_token, OXR_MASK},
    {"from -3 to 3", small_numbers, OXR_OTHER_INTEGERS},
    {"at the numbers that the graph compares with", special, OXR_OTHER_INTEGERS},
    {"past powers of two, up to 2^40", large_numbers, OXR_OTHER_INTEGERS},
    {"at the numbers that the graph compares with", special, OXR_FLOATS, true},
    {"rounded to halves, with ties and zeros", halves, OXR_FLOATS, true},
    {"in patches of random levels", patches, OXR_FLOATS, true},
    {"in strokes of two levels, as print is", strokes, OXR_FLOATS, true},
    {"a sine wave", wave, OXR_FLOATS, true},
    {"padded with zeros", padded, OXR_FLOATS, true},
    {"4 times as large", loud, OXR_FLOATS, true},
    {"all zeros", zero, OXR_FLOATS, true},
    {"1,024 times smaller", quiet, OXR_FLOATS, true},
    {"all negative", negative, OXR_FLOATS, true},
    {"up to 32 times as large", very_loud, OXR_FLOATS, true},
    {"uniform from 0 to its largest value, as pixels are", pixel, OXR_FLOATS, true},
    {"in blocks of its extreme values", bright_blocks, OXR_FLOATS, true},
    {"with its last row fully masked", masked_row, OXR_MASK, true, true},
};
const size_t oxr_pattern_count = OXR_COUNT(oxr_patterns);

static const char SEARCHED[] = "as a search found";
const oxr_pattern oxr_enlarging = {SEARCHED, loud, OXR_FLOATS, true},
                  oxr_shrinking = {SEARCHED, quieter, OXR_FLOATS, true},
                  oxr_new_block = {SEARCHED, new_block, OXR_FLOATS, true},
                  oxr_new_ids = {SEARCHED, new_ids, OXR_IDS};

static bool is_category(const oxr_element *at) {
  const oxr_derivations *columns = &at->domain->columns;
  const oxr_feature *feature =
      columns->count ? columns->items[at->index % columns->count].feature : NULL;
  return feature && (feature->is_whole || feature->categories.count);
}

static oxr_status apply(oxr_arena *arena, const oxr_pattern *pattern, oxr_element at,
                        const oxr_tensor **tensor) {
  const oxr_tensor *old = *tensor;
  oxr_tensor *result = oxr_tensor_like(old, old->dtype);
  OXR_TRY(oxr_tensor_keep(arena, result));
  at.count = old->count;
  at.row = old->rank ? (size_t)old->dims[old->rank - 1] : 1;
  at.column = old->rank > 1 ? (size_t)old->dims[old->rank - 2] : 1;
  for (size_t first = 0; first < old->count; first += OXR_BLOCK) {
    double numbers[OXR_BLOCK];
    size_t count = OXR_MIN(old->count - first, OXR_BLOCK);
    oxr_decode(old->dtype, old->data, first, count, numbers);
    for (size_t i = 0; i < count; i++) {
      at.index = first + i;
      at.value = numbers[i];
      if (isfinite(at.value) && !is_category(&at))
        numbers[i] = fmin(fmax(pattern->change(&at), at.domain->lowest), at.domain->largest);
    }
    oxr_encode(old->dtype, result->data, first, count, numbers);
  }
  if (!oxr_tensor_identical(old, result)) *tensor = result;
  return OXR_OK;
}

oxr_status oxr_apply_pattern(oxr_arena *arena, const oxr_pattern *pattern,
                             const oxr_input_domain *domains, uint64_t stream, oxr_feeds *feeds,
                             oxr_ids *changed) {
  const oxr_feeds old = *feeds;
  *feeds = (oxr_feeds){0};
  *changed = (oxr_ids){0};
  for (size_t i = 0; i < old.count; i++) {
    oxr_feed feed = old.items[i];
    if (domains[i].kind == pattern->kind)
      OXR_TRY(apply(arena, pattern, (oxr_element){&domains[i], .stream = oxr_mix(stream, i)},
                    &feed.tensor));
    if (feed.tensor != old.items[i].tensor) OXR_PUSH(arena, *changed, (int)i);
    OXR_PUSH(arena, *feeds, feed);
  }
  return OXR_OK;
}
