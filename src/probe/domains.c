/* What each input of a model can be. */
#include "data/generate.h"
#include "probe/patterns.h"
#include "tensor/describe.h"

#include <math.h>

/* Pixels and 16-bit sound go up to these, and no float that we make goes further. */
static const double LARGEST_PIXEL = 255, LARGEST_SAMPLE = 32767;
/* Values up to this many times the user's largest are not far from the user's data. */
static const double NEAR_DATA = 4;
/* Timestamps in milliseconds go up to this. */
static const double LARGEST_INTEGER = 0x1p41;
/* Where no table limits them, positions reach the end of a long document. */
static const double LAST_POSITION = 8191;

static void bound_by_data(const oxr_tensor *tensor, oxr_input_domain *domain) {
  oxr_summary range = oxr_summarize(tensor);
  double size = fmax(fabs(range.min), fabs(range.max));
  if (!(size > 0)) size = 1;
  domain->unit = size / NEAR_DATA;
  domain->largest = NEAR_DATA * size;
  domain->lowest = range.min < 0 ? -domain->largest : 0;
}

static bool starts_with_ones(const oxr_tensor *mask) {
  size_t row = mask->rank ? (size_t)mask->dims[mask->rank - 1] : 1;
  for (size_t i = 0; i < mask->count; i += row)
    if (oxr_tensor_at(mask, i) == 0) return false;
  return true;
}

static oxr_status describe_integers(oxr_arena *arena, const oxr_input_search *start, oxr_feed feed,
                                    oxr_role role, oxr_input_domain *domain, oxr_error *error) {
  oxr_index_use use = {0};
  bool sets_sizes;
  OXR_TRY(oxr_find_index_use(arena, start->program, feed.value, &use, error));
  OXR_TRY(oxr_values_set_sizes(arena, start->program, &(oxr_ids){&feed.value, 1}, &sets_sizes));
  double own = oxr_summarize(feed.tensor).max, last = use.rows ? (double)use.rows - 1 : own;
  if (role == OXR_ROLE_POSITIONS && !sets_sizes) {
    *domain = (oxr_input_domain){OXR_POSITIONS, 0, use.is_index ? last : fmax(own, LAST_POSITION)};
  } else if (use.is_index) {
    *domain = (oxr_input_domain){OXR_IDS, 0, last};
  } else if (sets_sizes) {
    *domain =
        (oxr_input_domain){feed.tensor->count == 1 ? OXR_FLAG : OXR_FIXED_INPUT, 0, fmax(own, 1)};
  } else {
    *domain = (oxr_input_domain){feed.tensor->count == 1 ? OXR_FLAG : OXR_OTHER_INTEGERS,
                                 -LARGEST_INTEGER, LARGEST_INTEGER, 1};
    if (start->given) bound_by_data(feed.tensor, domain);
  }
  return OXR_OK;
}

static oxr_status describe(oxr_arena *arena, const oxr_input_search *start, oxr_feed feed,
                           bool is_classical, oxr_input_domain *domain, oxr_error *error) {
  const oxr_value *input = oxr_value_at(start->program, feed.value);
  const oxr_tensor *tensor = feed.tensor;
  oxr_role role = oxr_role_of(input->name, tensor->dtype, tensor->rank);
  if (!oxr_is_real(tensor->dtype) || !tensor->count || input->constant || !input->is_live)
    return OXR_OK;
  if (role == OXR_ROLE_LENGTHS) {
    /* A cache's lengths must add up to its shape. */
    if (tensor->count > 1 && !oxr_mentions(input->name, "past total seqlens_k"))
      *domain = (oxr_input_domain){OXR_LENGTHS, 0, oxr_summarize(tensor).max};
  } else if (role == OXR_ROLE_MASK) {
    /* An additive mask has no ones, and is left as it is. */
    oxr_summary range = oxr_summarize(tensor);
    if (range.min >= 0 && range.max == 1)
      *domain = (oxr_input_domain){OXR_MASK, 0, 1,
                                   .starts_with_one = start->given && starts_with_ones(tensor)};
  } else if (tensor->dtype == OXR_BOOL) {
    *domain = (oxr_input_domain){tensor->count == 1 ? OXR_FLAG : OXR_OTHER_INTEGERS, 0, 1, 1};
  } else if (oxr_is_integer(tensor->dtype)) {
    OXR_TRY(describe_integers(arena, start, feed, role, domain, error));
  } else if (!oxr_is_setting(input->name, tensor->rank)) {
    double largest = LARGEST_PIXEL;
    OXR_EACH (dim, start->dims)
      if (dim->value == feed.value && dim->meaning == OXR_SAMPLES) largest = LARGEST_SAMPLE;
    *domain = (oxr_input_domain){OXR_FLOATS, start->positive ? 0 : -largest, largest, 1};
    /* A classical model's generated features lie in its own ranges, as the user's would. */
    if (start->given || is_classical) bound_by_data(tensor, domain);
  }
  if (tensor->dtype == OXR_BOOL) return OXR_OK;
  domain->lowest = fmax(domain->lowest, oxr_lowest(tensor->dtype));
  domain->largest = fmin(domain->largest, oxr_largest(tensor->dtype));
  return OXR_OK;
}

oxr_status oxr_find_domains(oxr_arena *arena, const oxr_input_search *start,
                            oxr_input_domain **domains, oxr_error *error) {
  OXR_NEW(arena, *domains, start->feeds.count);
  oxr_features features;
  OXR_TRY(oxr_find_features(arena, start->program, &features));
  for (size_t i = 0; i < start->feeds.count; i++) {
    oxr_feed feed = start->feeds.items[i];
    OXR_TRY(describe(arena, start, feed, features.of_value, &(*domains)[i], error));
    (*domains)[i].columns = oxr_columns_of_input(&features, feed.value, feed.tensor);
  }
  return OXR_OK;
}
