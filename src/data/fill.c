/* The values of generated inputs. */
#include "data/generate.h"

#include <inttypes.h>
#include <math.h>

typedef struct pattern {
  enum { CONSTANT, NORMAL, BELL, UNIFORM, WHOLE, RAMP, MASK } kind;
  /* WHOLE draws from base to base + span - 1, and BELL from base to base + span. RAMP counts up. */
  double base, span;
  size_t row, masked_from, masked_to;
  uint64_t stream;
} pattern;

/* So many positions of a mask's last row are padded, so that a fault in masking can show. */
enum { PADDED_POSITIONS = 2 };
/* Integers that are no indices go from 1 to this, since a trip count or a divisor is useless at
 * 0. */
enum { SMALL_COUNT = 3 };

/* Calibration takes the extremes of much data, which lie about so many deviations apart. */
enum { DEVIATIONS = 10 };

static double normal(const pattern *how, size_t index) {
  return sqrt(-2 * log(oxr_uniform(oxr_mix(how->stream, index)))) *
         cos(2 * M_PI * oxr_uniform(oxr_mix(~how->stream, index)));
}

static double element(const pattern *how, size_t index) {
  double random = oxr_uniform(oxr_mix(how->stream, index));
  switch (how->kind) {
  case NORMAL: return normal(how, index);
  case BELL: return how->base + how->span * fmin(fmax(0.5 + normal(how, index) / DEVIATIONS, 0), 1);
  case UNIFORM: return random;
  case WHOLE: return how->base + floor(random * how->span);
  case RAMP: return fmod(how->base + (double)(index % how->row), how->span);
  case MASK: return index < how->masked_from || index >= how->masked_to;
  default: return how->base;
  }
}

static const char *choose_mask(const oxr_generator *generator, const oxr_input_plan *plan,
                               size_t count, pattern *how) {
  if (oxr_is_float(plan->dtype) && plan->dims.count == 4 &&
      oxr_mentions(plan->name, "attention attn causal"))
    return "zeros, as an additive mask";
  how->kind = MASK;
  bool room = plan->dims.count == 2 && count > how->row && how->row > 2 * (size_t)PADDED_POSITIONS;
  /* With an empty cache, padding on the left leaves tokens nothing to attend to, and what attention
   * gives then differs between correct implementations. */
  if (!room || !generator->may_pad ||
      (generator->has_cache && generator->sizes.past <= PADDED_POSITIONS))
    return "ones";
  how->masked_from = generator->has_cache ? count - how->row : count - PADDED_POSITIONS;
  how->masked_to = how->masked_from + PADDED_POSITIONS;
  return generator->has_cache ? "ones, the last row padded on the left"
                              : "ones, the last row padded on the right";
}

bool oxr_is_setting(const char *name, size_t rank) {
  return rank <= 1 && oxr_mentions(name, "scale speed temperature");
}

static const char *constant(oxr_arena *arena, pattern *how, int64_t value) {
  how->base = (double)value;
  return oxr_format(arena, "%" PRId64, value);
}

/* Returns the length of the data that a length belongs to: the input whose name starts its own, or
 * else the first that has a length. */
static int64_t length_of_data(const oxr_generator *generator, const oxr_input_plan *length) {
  int64_t found = -1;
  OXR_EACH (plan, generator->plans) {
    bool is_namesake = oxr_starts_any_case(length->name, plan->name);
    if (plan->role != OXR_ROLE_DATA || !plan->declared || (found >= 0 && !is_namesake)) continue;
    for (size_t axis = 1; axis < plan->dims.count; axis++)
      if (!oxr_dim_is_fixed(&plan->declared->dims.items[axis]) ||
          (is_namesake && plan->dims.count == 2))
        found = plan->dims.items[axis];
  }
  return found < 0 ? generator->sizes.sequence : found;
}

bool oxr_is_state(const char *name) {
  return oxr_mentions(name, "state") ? !oxr_mentions(name, "hidden_states")
                                     : oxr_among(name, "h c h0 c0 h_0 c_0 h_in c_in");
}

static bool starts_at_zero(const oxr_input_plan *plan) {
  return oxr_is_float(plan->dtype) ? oxr_is_state(plan->name)
                                   : oxr_mentions(plan->name, "token_type segment");
}

/* Chooses the pattern of an input's values, and returns its description; NULL when out of
 * memory. */
static const char *choose(const oxr_generator *generator, const oxr_input_plan *plan,
                          oxr_index_use use, size_t count, pattern *how) {
  oxr_arena *arena = generator->arena;
  const oxr_recipe *sizes = &generator->sizes;
  if (plan->role == OXR_ROLE_MASK) return choose_mask(generator, plan, count, how);
  if (plan->role == OXR_ROLE_POSITIONS) {
    *how = (pattern){RAMP, (double)sizes->past, use.rows ? (double)use.rows : INFINITY, how->row};
    return oxr_format(arena, "positions from %" PRId64, sizes->past);
  }
  if (plan->role == OXR_ROLE_LENGTHS)
    return constant(arena, how,
                    oxr_mentions(plan->name, "past")        ? sizes->past
                    : oxr_mentions(plan->name, "total")     ? sizes->past + sizes->sequence
                    : oxr_mentions(plan->name, "seqlens_k") ? sizes->past + sizes->sequence - 1
                                                            : length_of_data(generator, plan));
  if (generator->is_beside_data && starts_at_zero(plan)) return "zeros";
  if (oxr_is_float(plan->dtype)) {
    if (oxr_is_setting(plan->name, plan->dims.count)) return constant(arena, how, 1);
    if (plan->calibrated.high > plan->calibrated.low && !sizes->positive) {
      *how = (pattern){BELL, plan->calibrated.low, plan->calibrated.high - plan->calibrated.low,
                       .stream = how->stream};
      return oxr_format(arena, "normal within its quantizer's range, %.3g to %.3g", how->base,
                        plan->calibrated.high);
    }
    how->kind = sizes->positive ? UNIFORM : NORMAL;
    return sizes->positive ? "uniform from 0 to 1" : "standard normal";
  }
  if (plan->dtype == OXR_BOOL && count == 1) {
    how->base = !oxr_mentions(plan->name, "cache") || sizes->past > 0;
    return how->base ? "true" : "false";
  }
  if (oxr_among(plan->name, "sr sample_rate sampling_rate")) return constant(arena, how, 16000);
  if (count == 1 && !use.is_index) return constant(arena, how, SMALL_COUNT);
  how->kind = WHOLE;
  if (use.rows) {
    how->span = fmin((double)use.rows, oxr_largest(plan->dtype));
    return oxr_format(arena, "ids below %.0f, the size of their table", how->span);
  }
  if (use.is_index || plan->dtype == OXR_BOOL) {
    how->span = 2;
  } else if (oxr_dtype_of(plan->dtype)->bits <= 8) {
    how->base = oxr_lowest(plan->dtype);
    how->span = oxr_largest(plan->dtype) - how->base + 1;
  } else {
    how->base = 1;
    how->span = SMALL_COUNT;
  }
  return oxr_format(arena, "random from %.0f to %.0f", how->base, how->base + how->span - 1);
}

static oxr_status fill_strings(oxr_arena *arena, oxr_shape shape, size_t count, uint64_t stream,
                               oxr_tensor **tensor) {
  static const char *const WORDS[] = {"the", "quick", "brown", "fox"};
  oxr_span *strings;
  OXR_NEW(arena, strings, count);
  for (size_t i = 0; i < count; i++) {
    const char *word = WORDS[oxr_mix(stream, i) % OXR_COUNT(WORDS)];
    strings[i] = (oxr_span){(const uint8_t *)word, strlen(word)};
  }
  *tensor = oxr_tensor_of_strings(shape, strings);
  return oxr_tensor_keep(arena, *tensor);
}

/* Redraws the columns that a classical model tells about, and says how. */
static oxr_status draw_features(const oxr_generator *generator, const oxr_input_plan *plan,
                                uint64_t stream, const oxr_tensor **tensor, const char **how) {
  oxr_arena *arena = generator->arena;
  oxr_derivations columns = oxr_columns_of_input(&generator->features, plan->value, *tensor);
  oxr_names ways = {0};
  oxr_data data;
  bool is_known = false;
  OXR_EACH (column, columns) {
    const char *way = oxr_describe_feature(column->feature);
    OXR_TRY(oxr_names_add_once(arena, &ways, way ? way : *how));
    is_known |= way != NULL;
  }
  if (!is_known) return OXR_OK;
  OXR_TRY(oxr_read_data(arena, *tensor, &data));
  for (size_t i = 0; i < data.count; i++) {
    const oxr_feature *feature = columns.items[i % columns.count].feature;
    oxr_datum *datum = &data.items[i];
    OXR_TRY(oxr_draw_feature(arena, feature, oxr_mix(stream, feature->column),
                             stream % INT32_MAX + i / columns.count, datum));
    if (generator->sizes.positive && !feature->categories.count)
      datum->number = fabs(datum->number);
  }
  oxr_text text = {.arena = arena};
  OXR_EACH (way, ways) oxr_text_add(&text, "%s%s", way == ways.items ? "" : ", or ", *way);
  OXR_NEED(*how = oxr_text_string(&text));
  return oxr_write_data(arena, &data, tensor);
}

oxr_status oxr_fill_input(oxr_generator *generator, const oxr_input_plan *plan,
                          const oxr_tensor **tensor, const char **how) {
  oxr_arena *arena = generator->arena;
  oxr_shape shape = {plan->dims.count, plan->dims.items};
  size_t count;
  oxr_shape_count(shape, &count);
  /* Seed by position, so that a renamed model gets the same inputs. */
  pattern chosen = {.row = shape.rank && count ? (size_t)shape.dims[shape.rank - 1] : 1,
                    .stream = oxr_mix((uint64_t)generator->job->options->seed,
                                      (uint64_t)(plan - generator->plans.items))};
  oxr_tensor *result;
  if (plan->dtype == OXR_STRING) {
    *how = "short words";
    OXR_TRY(fill_strings(arena, shape, count, chosen.stream, &result));
    result->keys = oxr_tensor_retain(plan->keys);
    *tensor = result;
    return draw_features(generator, plan, chosen.stream, tensor, how);
  }
  oxr_index_use use = {0};
  if (oxr_is_integer(plan->dtype))
    OXR_TRY(
        oxr_find_index_use(arena, generator->program, plan->value, &use, generator->job->error));
  OXR_NEED(*how = count ? choose(generator, plan, use, count, &chosen) : "empty");
  OXR_TRY(oxr_tensor_keep(arena, result = oxr_tensor_new(plan->dtype, shape)));
  for (size_t first = 0; first < count; first += OXR_BLOCK) {
    double numbers[OXR_BLOCK];
    size_t size = OXR_MIN(count - first, OXR_BLOCK);
    for (size_t i = 0; i < size; i++) numbers[i] = element(&chosen, first + i);
    oxr_encode(plan->dtype, result->data, first, size, numbers);
  }
  result->keys = oxr_tensor_retain(plan->keys);
  *tensor = result;
  return draw_features(generator, plan, chosen.stream, tensor, how);
}
