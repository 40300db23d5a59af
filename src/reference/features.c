/* The operators of ai.onnx.ml that prepare features. Its trees and other models are not here. */
#include "reference/elementwise.h"
#include "reference/families.h"
#include "reference/indexing.h"

#include <stdio.h>

static void extract(oxr_call *call) {
  const oxr_array *x = oxr_ranked(call, 0, 1, OXR_MAX_RANK), *indices = call->inputs[1];
  if (x->rank == 1) x = oxr_unsqueezed(call, x, 0);
  oxr_give(call, 0,
           oxr_gathered(call, x, oxr_reshaped(call, indices, OXR_DIMS(indices->count)), -1));
}

static OXR_FORMULA(above, x > alpha);

static void binarize(oxr_call *call) {
  oxr_mapping mapping = {above, {oxr_float(call, "threshold", 0)}};
  oxr_give(call, 0, oxr_mapped(call, mapping, call->inputs[0], NULL));
}

static void scale(oxr_call *call) {
  const oxr_array *x = oxr_converted(call, call->inputs[0], OXR_FLOAT32, OXR_FLOAT64);
  x = oxr_combined(call, "Sub", x, oxr_array_attribute(call, "offset"));
  oxr_give(call, 0, oxr_combined(call, "Mul", x, oxr_array_attribute(call, "scale")));
}

/* Returns the first of the attributes PREFIX_SUFFIX that is there, made wide; or NULL. */
static const oxr_array *in_any_form(oxr_call *call, const char *prefix) {
  static const char *const forms[] = {"tensor", "strings", "int64s", "floats"};
  OXR_FOR (i, OXR_COUNT(forms)) {
    char name[32];
    (void)snprintf(name, sizeof name, "%s_%s", prefix, forms[i]);
    const oxr_array *found = oxr_array_attribute(call, name);
    if (found) return oxr_converted(call, found, found->dtype, oxr_wide(found->dtype));
  }
  return NULL;
}

static const oxr_array *default_label(oxr_call *call, oxr_dtype dtype) {
  const oxr_array *given = oxr_array_attribute(call, "default_tensor");
  if (given) return oxr_reshaped(call, given, 0, NULL);
  if (oxr_is_float(dtype)) return oxr_scalar(call, dtype, oxr_float(call, "default_float", -0.0));
  oxr_array *label = oxr_blank_array(call, dtype, oxr_wide(dtype), 0, NULL);
  const oxr_attribute *text = oxr_attribute_of(call, "default_string");
  if (dtype == OXR_STRING)
    *label->strings = text ? text->s : (oxr_span){(const uint8_t *)"_Unused", strlen("_Unused")};
  else
    *label->integers = oxr_int(call, "default_int64", -1);
  return label;
}

static void encode_labels(oxr_call *call) {
  if (call->opset < 2) oxr_decline(call, "version 1 of this operator");
  const oxr_array *x = call->inputs[0], *keys = in_any_form(call, "keys"),
                  *values = in_any_form(call, "values");
  OXR_REQUIRE(call, keys && values && keys->rank == 1, "its keys or its values are missing");
  oxr_shaped(call, values, 1, keys->dims);
  oxr_require_same_type(call, x, keys);
  OXR_FOR (i, 2)
    if ((i ? keys : values)->dtype != OXR_STRING) oxr_require_numbers(call, i ? keys : values);
  x = oxr_converted(call, x, x->dtype, keys->held);
  int64_t *positions = OXR_ROOM(call, int64_t, x->count);
  OXR_FOR (i, x->count) {
    positions[i] = keys->count - 1;
    while (positions[i] >= 0 && !oxr_same_element(x, i, keys, positions[i])) positions[i]--;
  }
  values = oxr_picked(call, values, 0, x->count, positions, default_label(call, values->dtype));
  oxr_give(call, 0, oxr_reshaped(call, values, x->rank, x->dims));
}

const oxr_operator oxr_ml_rows[] = {{"ArrayFeatureExtractor", extract, 2},
                                    {"Binarizer", binarize, 1},
                                    {"LabelEncoder", encode_labels, 1},
                                    {"Scaler", scale, 1},
                                    {0}};
