#include "data/features.h"

#include "base/sort.h"
#include "data/map_inputs.h"
#include "data/uses.h"
#include "tensor/maps.h"

#include <math.h>

/* The trail ends after so many columns of all tensors together. */
enum { MOST_COLUMNS = 1 << 20 };
/* Converters write a split that only tells NaN from numbers with a threshold beyond this. */
static const double ENDLESS = 1e30;

typedef struct tracer {
  oxr_arena *arena;
  const oxr_program *program;
  oxr_features *features;
  size_t room;
  oxr_error ignored;
  /* The step at hand, with the columns of its first input and of its first output: */
  const oxr_step *step;
  oxr_derivations in, *out;
} tracer;

static bool same_datum(oxr_datum a, oxr_datum b) {
  return (a.number == b.number || (isnan(a.number) && isnan(b.number))) &&
         !oxr_order_of_strings(a.string, b.string);
}

double oxr_derive(const oxr_derivation *column, oxr_datum datum) {
  if (column->is_imputed && same_datum(datum, (oxr_datum){column->feature->missing}))
    return column->imputed;
  double number = column->keys ? column->other_code : datum.number;
  for (size_t i = 0; column->keys && i < column->key_count; i++)
    if (same_datum(column->keys[i], datum)) number = column->codes[i];
  return number * column->scale + column->shift;
}

const oxr_derivation *oxr_tested_column(const oxr_ensemble *ensemble, const oxr_tree_node *node) {
  if (node->test == OXR_LEAF || (size_t)node->feature >= ensemble->columns.count) return NULL;
  const oxr_derivation *column = &ensemble->columns.items[node->feature];
  return column->feature ? column : NULL;
}

static bool is_numeric(const oxr_derivation *column) { return column->feature && !column->keys; }
static bool is_unscaled(const oxr_derivation *column) {
  return is_numeric(column) && column->scale == 1 && column->shift == 0;
}

/* Makes columns of which nothing is known. Fails with OXR_INVALID if there would be too many. */
static oxr_status new_columns(tracer *self, size_t count, oxr_derivations *columns) {
  if (count > self->room) return OXR_INVALID;
  self->room -= count;
  *columns = (oxr_derivations){.count = count, .is_whole = true};
  OXR_NEW(self->arena, columns->items, count);
  return OXR_OK;
}

static oxr_status copy_columns(tracer *self, oxr_derivations from) {
  OXR_TRY(new_columns(self, from.count, self->out));
  if (from.count) memcpy(self->out->items, from.items, from.count * sizeof *from.items);
  self->out->is_whole = from.is_whole;
  self->out->is_deep = from.is_deep;
  return OXR_OK;
}

static oxr_derivations columns_at(const tracer *self, size_t position) {
  int value = oxr_operand(self->step, position);
  return value < 0 ? (oxr_derivations){0} : self->features->of_value[value];
}

static oxr_status numbers_in(tracer *self, const char *names, oxr_numbers *numbers) {
  return oxr_read_numbers(self->arena, self->program->flat->model, self->step->node, names, numbers,
                          &self->ignored);
}

static oxr_status data_in(tracer *self, const char *names, oxr_data *data) {
  const oxr_tensor *tensor;
  OXR_TRY(oxr_read_attribute(self->arena, self->program->flat->model, self->step->node, names,
                             &tensor, &self->ignored));
  if (!tensor || !tensor->count || !(oxr_is_real(tensor->dtype) || tensor->dtype == OXR_STRING))
    return OXR_INVALID;
  return oxr_read_data(self->arena, tensor, data);
}

static oxr_status constant_at(const tracer *self, size_t position, oxr_numbers *numbers) {
  const oxr_tensor *tensor = oxr_constant_operand(self->program, self->step, position);
  if (!tensor || !tensor->count || tensor->count > MOST_COLUMNS || !oxr_is_real(tensor->dtype))
    return OXR_INVALID;
  OXR_NEW(self->arena, numbers->items, numbers->count = tensor->count);
  oxr_decode(tensor->dtype, tensor->data, 0, tensor->count, numbers->items);
  return OXR_OK;
}

/* Whether there is one number for all columns, or one for each. */
static bool broadcasts(oxr_numbers numbers, oxr_derivations columns) {
  return numbers.count == 1 ||
         (numbers.count && numbers.count == columns.count && !columns.is_deep);
}

static oxr_status pass_on(tracer *self) {
  *self->out = self->in;
  return OXR_OK;
}

static oxr_status keep_width(tracer *self) {
  return self->in.is_whole ? new_columns(self, self->in.count, self->out) : OXR_OK;
}

static oxr_status cast(tracer *self) {
  oxr_dtype to = (oxr_dtype)oxr_int_attribute(self->step->node, "to", 0);
  if (to == OXR_FLOAT32 || to == OXR_FLOAT64) return pass_on(self);
  if (!oxr_is_float(to) && !oxr_is_integer(to)) return keep_width(self);
  OXR_TRY(copy_columns(self, self->in));
  OXR_EACH (column, *self->out) column->is_rounded = true;
  return OXR_OK;
}

static oxr_status flatten(tracer *self) {
  if (oxr_int_attribute(self->step->node, "axis", 1) != 1) return OXR_OK;
  *self->out = self->in;
  self->out->is_deep = false;
  return OXR_OK;
}

static oxr_status unsqueeze(tracer *self) { return self->in.count == 1 ? pass_on(self) : OXR_OK; }

/* The first size counts the rows. A shape that splits or merges rows ends the trail. */
static oxr_status reshape(tracer *self) {
  oxr_numbers shape;
  OXR_TRY(constant_at(self, 1, &shape));
  double width = 1, last = shape.items[shape.count - 1];
  for (size_t i = 1; i < shape.count; i++) width *= shape.items[i] > 0 ? shape.items[i] : NAN;
  bool keeps_rows = shape.count == 2 && shape.items[0] == 0 && last == -1;
  if (keeps_rows || (self->in.is_whole && width == (double)self->in.count)) {
    *self->out = self->in;
    self->out->is_deep = shape.count > 2 && last != width;
    return OXR_OK;
  }
  return width <= MOST_COLUMNS ? new_columns(self, (size_t)width, self->out) : OXR_OK;
}

static oxr_status concatenate(tracer *self) {
  size_t inputs = 0, count = 0;
  bool is_whole = true;
  if (!oxr_int_attribute(self->step->node, "axis", 1)) return OXR_OK;
  for (; is_whole && inputs < self->step->node->inputs.count; inputs++) {
    oxr_derivations part = columns_at(self, inputs);
    if (part.is_deep) return OXR_OK;
    count += part.count;
    is_whole = part.is_whole;
  }
  OXR_TRY(new_columns(self, count, self->out));
  self->out->is_whole = is_whole;
  for (size_t i = 0, next = 0; i < inputs; i++) {
    oxr_derivations part = columns_at(self, i);
    OXR_EACH (column, part) self->out->items[next++] = *column;
  }
  return OXR_OK;
}

static oxr_status vectorize_features(tracer *self) {
  oxr_numbers sizes;
  OXR_TRY(numbers_in(self, "inputdimensions", &sizes));
  for (size_t i = 0; i < sizes.count; i++)
    if (sizes.items[i] != (double)columns_at(self, i).count) return OXR_OK;
  return concatenate(self);
}

static oxr_status select_columns(tracer *self) {
  int64_t axis = oxr_int_attribute(self->step->node, "axis", -oxr_is_classical(self->step->node));
  oxr_numbers indices;
  if (self->in.is_deep || (axis != 1 && axis != -1)) return OXR_OK;
  OXR_TRY(constant_at(self, 1, &indices));
  OXR_TRY(new_columns(self, indices.count, self->out));
  for (size_t i = 0; i < indices.count; i++) {
    double index = indices.items[i];
    if (index < 0 && self->in.is_whole) index += (double)self->in.count;
    if (index >= 0 && index < (double)self->in.count)
      self->out->items[i] = self->in.items[(size_t)index];
  }
  return OXR_OK;
}

static oxr_status slice(tracer *self) {
  oxr_numbers lists[3];
  double width = (double)self->in.count;
  size_t ends[2];
  if (self->in.is_deep || !self->in.is_whole || oxr_operand(self->step, 4) >= 0) return OXR_OK;
  for (size_t i = 0; i < OXR_COUNT(lists); i++) OXR_TRY(constant_at(self, i + 1, &lists[i]));
  if (lists[2].count != 1 || fabs(*lists[2].items) != 1) return OXR_OK;
  for (size_t i = 0; i < 2; i++)
    ends[i] = (size_t)fmin(fmax(*lists[i].items + (*lists[i].items < 0 ? width : 0), 0), width);
  if (ends[1] > ends[0])
    *self->out = (oxr_derivations){self->in.items + ends[0], ends[1] - ends[0], true};
  return OXR_OK;
}

/* Scales and shifts a column. The model is taken to expect about a standard normal afterwards. */
static void rescale(oxr_derivation *column, double factor, double offset, bool by_scaler) {
  column->scale *= factor;
  column->shift = column->shift * factor + offset;
  column->imputed = column->imputed * factor + offset;
  column->is_rounded = true;
  if (!isnormal(column->scale) || !isfinite(column->shift)) column->feature = NULL;
  if (!is_numeric(column) || column->feature->is_scaled) return;
  column->feature->centre = oxr_in_input_units(column, 0);
  column->feature->spread = fabs(1 / column->scale);
  column->feature->is_scaled = by_scaler;
}

static oxr_status scale(tracer *self) {
  oxr_numbers offsets, factors;
  OXR_TRY(numbers_in(self, "offset", &offsets));
  OXR_TRY(numbers_in(self, "scale", &factors));
  if (!broadcasts(offsets, self->in) || !broadcasts(factors, self->in)) return OXR_OK;
  OXR_TRY(copy_columns(self, self->in));
  for (size_t i = 0; i < self->in.count; i++) {
    double factor = factors.items[i % factors.count];
    rescale(&self->out->items[i], factor, -offsets.items[i % offsets.count] * factor, true);
  }
  return OXR_OK;
}

static oxr_status compute(tracer *self) {
  const oxr_node *node = self->step->node;
  bool is_product = oxr_node_is(node, "Mul Div"), is_inverse = oxr_node_is(node, "Sub Div");
  oxr_numbers operand;
  OXR_TRY(constant_at(self, 1, &operand));
  if (!broadcasts(operand, self->in)) return OXR_OK;
  OXR_TRY(copy_columns(self, self->in));
  for (size_t i = 0; i < self->in.count; i++) {
    double number = operand.items[i % operand.count];
    if (is_inverse) number = is_product ? 1 / number : -number;
    rescale(&self->out->items[i], is_product ? number : 1, is_product ? 0 : number, false);
  }
  return OXR_OK;
}

static oxr_status impute(tracer *self) {
  oxr_numbers fillers, replaced;
  OXR_TRY(numbers_in(self, "imputed_value_floats imputed_value_int64s", &fillers));
  const oxr_attribute *floats =
      oxr_find_attribute(&self->step->node->attributes, "imputed_value_floats");
  OXR_TRY(numbers_in(
      self, floats && floats->floats.count ? "replaced_value_float" : "replaced_value_int64",
      &replaced));
  if (!broadcasts(fillers, self->in)) return OXR_OK;
  OXR_TRY(copy_columns(self, self->in));
  for (size_t i = 0; i < self->in.count; i++) {
    oxr_derivation *column = &self->out->items[i];
    if (!is_numeric(column) || column->is_imputed) continue;
    column->feature->may_be_missing = column->is_imputed = true;
    column->feature->missing = oxr_in_input_units(column, replaced.count ? *replaced.items : 0);
    column->imputed = fillers.items[i % fillers.count];
  }
  return OXR_OK;
}

/* A Where with one constant side replaces some values, as an imputer does, and leaves the rest. */
static oxr_status replace(tracer *self) {
  for (size_t side = 1; side <= 2; side++)
    if (oxr_constant_operand(self->program, self->step, 3 - side))
      *self->out = columns_at(self, side);
  return OXR_OK;
}

/* Of several lists for one feature, a closed one counts, and otherwise the longest. */
static void note_categories(const oxr_derivation *column, oxr_data categories, bool is_closed) {
  oxr_feature *feature = column->feature;
  if (!is_unscaled(column) || feature->is_closed ||
      (!is_closed && categories.count <= feature->categories.count))
    return;
  feature->categories = categories;
  feature->is_closed = is_closed;
}

static oxr_derivation encoded(const oxr_derivation *column, const oxr_datum *keys,
                              const double *codes, size_t count, double other_code) {
  return (oxr_derivation){
      is_unscaled(column) ? column->feature : NULL, keys, codes, count, other_code, .scale = 1};
}

static oxr_status encode_one_hot(tracer *self) {
  static const double HOT = 1;
  oxr_data keys;
  OXR_TRY(data_in(self, "cats_strings cats_int64s", &keys));
  OXR_EACH (column, self->in)
    note_categories(column, keys, !oxr_int_attribute(self->step->node, "zeros", 1));
  if (!self->in.is_whole) return OXR_OK;
  OXR_TRY(new_columns(self, self->in.count * keys.count, self->out));
  self->out->is_deep = self->in.count > 1;
  for (size_t i = 0; i < self->out->count; i++)
    self->out->items[i] =
        encoded(&self->in.items[i / keys.count], &keys.items[i % keys.count], &HOT, 1, 0);
  return OXR_OK;
}

static bool has_strings(const tracer *self, const oxr_feature *feature) {
  const oxr_type *declared = oxr_value_at(self->program, feature->input)->declared;
  return (declared->map ? oxr_map_values(declared) : declared->tensor)->dtype == OXR_STRING;
}

/* CategoryMapper and the first LabelEncoder translate either way, by the type of their input. */
static oxr_status read_translation(tracer *self, oxr_data *keys, oxr_numbers *codes) {
  bool from_strings = false;
  OXR_EACH (column, self->in) from_strings |= column->feature && has_strings(self, column->feature);
  if (oxr_node_is(self->step->node, "CategoryMapper")) {
    OXR_TRY(data_in(self, from_strings ? "cats_strings" : "cats_int64s", keys));
    return from_strings ? numbers_in(self, "cats_int64s", codes) : OXR_OK;
  }
  if (!oxr_find_attribute(&self->step->node->attributes, "classes_strings")) {
    OXR_TRY(data_in(self, "keys_tensor keys_strings keys_int64s keys_floats", keys));
    oxr_status status = numbers_in(self, "values_tensor values_int64s values_floats", codes);
    return oxr_is_refusal(status) ? OXR_OK : status;
  }
  OXR_TRY(data_in(self, "classes_strings", keys));
  for (size_t i = 0; i < keys->count; i++)
    if (from_strings)
      OXR_PUSH(self->arena, *codes, (double)i);
    else
      keys->items[i] = (oxr_datum){(double)i};
  return OXR_OK;
}

static oxr_status encode_labels(tracer *self) {
  oxr_data keys;
  oxr_numbers codes = {0};
  OXR_TRY(read_translation(self, &keys, &codes));
  OXR_EACH (column, self->in) note_categories(column, keys, false);
  if (codes.count != keys.count) return keep_width(self);
  OXR_TRY(copy_columns(self, self->in));
  OXR_EACH (column, *self->out) *column = encoded(column, keys.items, codes.items, keys.count, NAN);
  return OXR_OK;
}

static oxr_status vectorize_map(tracer *self) {
  const oxr_tensor *places;
  OXR_TRY(oxr_read_vocabulary(self->arena, self->program, self->step, &places));
  if (!places || places->count != self->in.count) return OXR_OK;
  size_t width = 0;
  for (size_t i = 0; i < places->count; i++)
    width = OXR_MAX(width, (size_t)oxr_tensor_at(places, i) + 1);
  OXR_TRY(new_columns(self, width, self->out));
  for (size_t i = 0; i < places->count; i++)
    self->out->items[(size_t)oxr_tensor_at(places, i)] = self->in.items[i];
  return OXR_OK;
}

static oxr_status tokenize(tracer *self) {
  OXR_TRY(copy_columns(self, self->in));
  self->out->is_whole = false;
  OXR_EACH (column, *self->out) column->is_tokenized = true;
  return OXR_OK;
}

static oxr_status count_words(tracer *self) {
  oxr_data pool;
  oxr_numbers places;
  double width = 0;
  OXR_TRY(data_in(self, "pool_strings pool_int64s", &pool));
  OXR_TRY(numbers_in(self, "ngram_indexes", &places));
  OXR_EACH (column, self->in)
    if (column->feature && column->is_tokenized)
      column->feature->words = pool;
    else
      note_categories(column, pool, false);
  OXR_EACH (place, places) width = fmax(width, *place + 1);
  return width <= MOST_COLUMNS ? new_columns(self, (size_t)width, self->out) : OXR_OK;
}

static oxr_status note_split(const tracer *self, const oxr_derivation *column, double threshold) {
  if (is_numeric(column) && fabs(threshold) < ENDLESS &&
      fabs(oxr_in_input_units(column, threshold)) < ENDLESS)
    OXR_PUSH(self->arena, column->feature->splits, oxr_in_input_units(column, threshold));
  return OXR_OK;
}

/* One column may be compared with all the edges of its bins at once. */
static oxr_status compare(tracer *self) {
  oxr_numbers bounds = {0};
  if (oxr_is_classical(self->step->node))
    OXR_TRY(numbers_in(self, "threshold", &bounds));
  else
    OXR_TRY(constant_at(self, 1, &bounds));
  if (!bounds.count) OXR_PUSH(self->arena, bounds, 0);
  if (self->in.count != 1 && !broadcasts(bounds, self->in)) return OXR_OK;
  for (size_t i = 0; self->in.count && i < OXR_MAX(self->in.count, bounds.count); i++)
    OXR_TRY(note_split(self, &self->in.items[i % self->in.count], bounds.items[i % bounds.count]));
  return bounds.count <= self->in.count ? keep_width(self) : OXR_OK;
}

/* Far from its support vectors, a machine gives one answer for every row. */
static oxr_status measure_support(tracer *self) {
  oxr_numbers vectors;
  size_t width = self->in.count;
  OXR_TRY(numbers_in(self, "support_vectors", &vectors));
  if (!self->in.is_whole || !width || vectors.count % width) return OXR_OK;
  double count = (double)vectors.count / (double)width;
  for (size_t i = 0; i < width; i++) {
    const oxr_derivation *column = &self->in.items[i];
    double mean = 0, variance = 0;
    for (size_t k = i; k < vectors.count; k += width) mean += vectors.items[k] / count;
    for (size_t k = i; k < vectors.count; k += width)
      variance += pow(vectors.items[k] - mean, 2) / count;
    if (!is_numeric(column) || !isnormal(variance)) continue;
    column->feature->centre = oxr_in_input_units(column, mean);
    column->feature->spread = sqrt(variance) / fabs(column->scale);
  }
  return OXR_OK;
}

static oxr_status add_ensemble(tracer *self) {
  oxr_ensemble ensemble = {.columns = self->in};
  const oxr_trees *trees = &ensemble.trees;
  bool has_nan_rule = false;
  OXR_TRY(oxr_read_trees(self->arena, self->program->flat->model, self->step->node, &ensemble.trees,
                         &self->ignored));
  OXR_PUSH(self->arena, self->features->ensembles, ensemble);
  /* Converters fill the attribute with zeros for an estimator that takes no NaN. */
  OXR_EACH (node, trees->nodes) has_nan_rule |= node->nan_passes && node->test != OXR_LEAF;
  OXR_EACH (position, trees->reachable) {
    const oxr_tree_node *node = &trees->nodes.items[*position];
    const oxr_derivation *column = oxr_tested_column(&ensemble, node);
    if (!column) continue;
    oxr_numbers thresholds = oxr_tested_numbers(trees, node);
    OXR_EACH (threshold, thresholds) {
      OXR_TRY(note_split(self, column, *threshold));
      column->feature->is_whole |=
          node->test >= OXR_EQUAL_TO && is_unscaled(column) && *threshold == floor(*threshold);
    }
    if (!has_nan_rule || !is_numeric(column) || column->feature->may_be_missing) continue;
    column->feature->may_be_missing = true;
    column->feature->missing = NAN;
  }
  return OXR_OK;
}

/* Each may fail with OXR_INVALID, which leaves the output's columns unknown. */
static const struct {
  const char *op_types;
  oxr_status (*trace)(tracer *self);
} TRACERS[] = {
    {"Identity Squeeze StringNormalizer", pass_on},
    {"Normalizer Abs Neg Log Exp Sqrt Sigmoid Relu Clip IsNaN", keep_width},
    {"Cast", cast},
    {"Flatten", flatten},
    {"Unsqueeze", unsqueeze},
    {"Reshape", reshape},
    {"Concat", concatenate},
    {"FeatureVectorizer", vectorize_features},
    {"Gather ArrayFeatureExtractor", select_columns},
    {"Slice", slice},
    {"Scaler", scale},
    {"Add Sub Mul Div", compute},
    {"Imputer", impute},
    {"Where", replace},
    {"OneHotEncoder", encode_one_hot},
    {"LabelEncoder CategoryMapper", encode_labels},
    {"DictVectorizer", vectorize_map},
    {"Tokenizer StringSplit", tokenize},
    {"TfIdfVectorizer", count_words},
    {"Binarizer Less LessOrEqual Greater GreaterOrEqual", compare},
    {"SVMClassifier SVMRegressor", measure_support},
    {"TreeEnsemble TreeEnsembleClassifier TreeEnsembleRegressor", add_ensemble},
};

/* Finds the number of columns of an input, or 0. A vector of open length is one column. */
static oxr_status width_of_input(const tracer *self, int input, double *width) {
  const oxr_type *declared = oxr_value_at(self->program, input)->declared;
  *width = 0;
  if (oxr_map_values(declared)) {
    const oxr_tensor *keys;
    OXR_TRY(oxr_usual_keys(self->arena, self->program, input, &keys));
    *width = keys ? (double)keys->count : 0;
  }
  if (!declared || declared->map || !declared->tensor) return OXR_OK;
  const oxr_declared_shape *shape = declared->tensor->shape;
  size_t rank = shape ? shape->dims.count : 2;
  *width = 1;
  for (size_t axis = rank > 1; axis < rank; axis++) {
    int64_t size = shape && oxr_dim_is_fixed(&shape->dims.items[axis])
                       ? shape->dims.items[axis].size
                       : oxr_size_from_weights(self->program, input, axis, rank);
    *width *= (double)OXR_MAX(size, rank == 1);
  }
  return OXR_OK;
}

static oxr_status add_input(tracer *self, int input) {
  const oxr_value *value = oxr_value_at(self->program, input);
  oxr_derivations *columns = &self->features->of_value[input];
  oxr_feature *features;
  double width;
  OXR_TRY(width_of_input(self, input, &width));
  if (value->constant || !(width > 0 && width <= (double)self->room)) return OXR_OK;
  OXR_TRY(new_columns(self, (size_t)width, columns));
  OXR_NEW(self->arena, features, columns->count);
  const oxr_tensor_type *type = value->declared->tensor;
  columns->is_deep = type && type->shape && type->shape->dims.count > 2;
  for (size_t i = 0; i < columns->count; i++) {
    features[i] = (oxr_feature){input, i};
    columns->items[i] = (oxr_derivation){&features[i], .scale = 1};
  }
  return OXR_OK;
}

static int by_value(const void *left, const void *right) {
  double a = *(const double *)left, b = *(const double *)right;
  return (a > b) - (a < b);
}

static void sort_splits(oxr_numbers *splits) {
  size_t count = 0;
  oxr_sort(splits->items, splits->count, sizeof *splits->items, by_value);
  OXR_EACH (split, *splits)
    if (!count || *split != splits->items[count - 1]) splits->items[count++] = *split;
  splits->count = count;
}

oxr_status oxr_find_features(oxr_arena *arena, const oxr_program *program, oxr_features *features) {
  bool is_classical = false;
  *features = (oxr_features){0};
  OXR_EACH (step, program->steps)
    is_classical |= oxr_is_classical(step->node) || oxr_node_is(step->node, "TfIdfVectorizer");
  if (!is_classical) return OXR_OK;
  tracer self = {arena, program, features, MOST_COLUMNS};
  OXR_NEW(arena, features->of_value, program->values.count);
  OXR_EACH (input, program->inputs) OXR_TRY(add_input(&self, *input));
  OXR_EACH (step, program->steps) {
    oxr_derivations out = {0};
    self.step = step;
    self.in = columns_at(&self, 0);
    self.out = &out;
    for (size_t i = 0; step->is_live && i < OXR_COUNT(TRACERS); i++) {
      oxr_status status =
          oxr_node_is(step->node, TRACERS[i].op_types) ? TRACERS[i].trace(&self) : OXR_OK;
      if (!oxr_is_refusal(status)) OXR_TRY(status);
    }
    if (step->outputs.count && step->outputs.items[0] >= 0)
      features->of_value[step->outputs.items[0]] = out;
  }
  OXR_EACH (input, program->inputs)
    OXR_EACH (column, features->of_value[*input]) sort_splits(&column->feature->splits);
  return OXR_OK;
}
