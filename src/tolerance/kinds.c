/* Infers what each output is. */
#include "tensor/describe.h"
#include "tolerance/boxes.h"
#include "tolerance/loss.h"

#include <math.h>

/* The thresholds at which the usual readers decide. */
static const double PROBABILITY_THRESHOLD = 0.5, BOX_THRESHOLD = 0.25;
/* How far from 1 a quantized distribution may add up, or a unit vector's length lie. */
static const double SLACK = 0.02;
enum { SMALLEST_SIDE = 16, SHORTEST_SOUND = 2000, SHORTEST_EMBEDDING = 16 };

#define CLASSIFIERS "Softmax ZipMap LinearClassifier SVMClassifier TreeEnsembleClassifier"
#define REGRESSORS "LinearRegressor SVMRegressor TreeEnsembleRegressor"

oxr_picture oxr_as_picture(const oxr_tensor *tensor) {
  if (tensor->rank < 3 || tensor->rank > 4 || !tensor->count || !oxr_is_real(tensor->dtype))
    return (oxr_picture){0};
  const int64_t *last = tensor->dims + tensor->rank - 3;
  bool channels_first = last[0] == 3 || (last[0] == 1 && tensor->rank == 4 && last[2] > 4);
  oxr_picture picture = {(size_t)last[channels_first], (size_t)last[channels_first + 1],
                         (size_t)last[channels_first ? 0 : 2], channels_first};
  bool is_one = (picture.channels == 1 || picture.channels == 3) &&
                OXR_MIN(picture.height, picture.width) >= SMALLEST_SIDE;
  return is_one ? picture : (oxr_picture){0};
}

/* Whether the first vector's elements, raised to `power`, add up to 1. */
static bool adds_up_to_one(const oxr_reading *reading, const oxr_tensor *tensor, int power) {
  const oxr_vectors vectors = oxr_vectors_of(reading, tensor);
  double sum = 0;
  for (size_t i = 0; i < vectors.length; i++)
    sum += pow(oxr_tensor_at(tensor, i * vectors.stride), power);
  return vectors.length > 1 && fabs(sum - 1) < (power == 1 ? SLACK : SLACK * SLACK);
}

static bool takes_tokens(const oxr_program *program) {
  OXR_EACH (input, program->inputs) {
    const oxr_tensor_type *type = oxr_declared_tensor(oxr_value_at(program, *input)->declared);
    if (type && oxr_is_integer((oxr_dtype)type->dtype) && oxr_dtype_of(type->dtype)->bits > 8)
      return true;
  }
  return false;
}

static bool ends_in_projection(const oxr_program *program, int value) {
  const oxr_step *step = oxr_producer(program, value);
  bool adds_bias = step && oxr_node_is(step->node, "Add") && oxr_constant_operand(program, step, 1);
  return oxr_comes_from(program, adds_bias ? oxr_operand(step, 0) : value, "MatMul Gemm");
}

static oxr_answer_kind kind_of_choices(const oxr_tensor *tensor) {
  return tensor->rank == 3 ? OXR_LOGITS : OXR_SCORES;
}

static oxr_answer_kind infer_kind(const oxr_program *program, int value, const oxr_tensor *tensor,
                                  const oxr_reading *reading) {
  const char *name = oxr_value_at(program, value)->name;
  const oxr_picture picture = oxr_as_picture(tensor);
  if (!oxr_is_float(tensor->dtype))
    return picture.channels == 3 && tensor->dtype == OXR_UINT8         ? OXR_IMAGE
           : oxr_is_real(tensor->dtype) || tensor->dtype == OXR_STRING ? OXR_LABELS
                                                                       : OXR_VALUES;
  const oxr_summary range = oxr_summarize(tensor);
  size_t length = oxr_vectors_of(reading, tensor).length;
  bool is_share = range.min >= 0 && range.max <= 1;
  if (picture.channels == 3 && !oxr_mentions(name, "logit seg prob")) return OXR_IMAGE;
  if (is_share && oxr_comes_from(program, value, "Sigmoid HardSigmoid")) return OXR_PROBABILITIES;
  if (length > 1 && (oxr_comes_from(program, value, CLASSIFIERS) || reading->is_distribution ||
                     oxr_mentions(name, "logit")))
    return kind_of_choices(tensor);
  if (is_share && oxr_mentions(name, "prob")) return OXR_PROBABILITIES;
  if (oxr_mentions(name, "present past cache") || oxr_comes_from(program, value, REGRESSORS))
    return OXR_VALUES;
  if (picture.channels) return OXR_IMAGE;
  if (length > 1 && tensor->rank <= 3 && oxr_mentions(name, "embed hidden feature pooler encod"))
    return OXR_EMBEDDING;
  bool is_wave = length >= SHORTEST_SOUND && length * (size_t)tensor->dims[0] >= tensor->count &&
                 range.min >= -1.5 && range.max <= 1.5 && !ends_in_projection(program, value);
  if (is_wave || oxr_mentions(name, "wav audio")) return OXR_SOUND;
  if (length < 2 || oxr_mentions(name, "state") || oxr_among(name, "hn cn variable"))
    return OXR_VALUES;
  if (tensor->rank > 3) return oxr_mentions(name, "seg") ? OXR_SCORES : OXR_VALUES;
  if (length >= SHORTEST_EMBEDDING &&
      (adds_up_to_one(reading, tensor, 2) ||
       oxr_comes_from(program, value, "LayerNormalization LpNormalization")))
    return OXR_EMBEDDING;
  if (tensor->rank == 2) return OXR_SCORES;
  return tensor->rank == 3 && takes_tokens(program) && ends_in_projection(program, value)
             ? OXR_LOGITS
             : OXR_VALUES;
}

/* Reads one [OUTPUT=]KIND. Sets `*kind` if it is about the output at `position`; one without a name
 * is about the first. */
static oxr_status read_flag(const char *flag, const oxr_program *program, const oxr_ids *values,
                            size_t position, int *kind, oxr_error *error) {
  const char *sign = strrchr(flag, '='), *word = sign ? sign + 1 : flag;
  size_t length = sign ? (size_t)(sign - flag) : 0, named = sign ? values->count : 0;
  int told = 0;
  while (told < OXR_ANSWER_KINDS && !oxr_equal(word, oxr_kind_names[told])) told++;
  if (told == OXR_ANSWER_KINDS)
    return OXR_FAIL(error, OXR_INVALID, "--read-as takes one of " OXR_KIND_NAMES ", not '%s'",
                    word);
  for (size_t i = 0; sign && i < values->count; i++) {
    const char *name = oxr_value_at(program, values->items[i])->name;
    if (strlen(name) == length && strncmp(name, flag, length) == 0) named = i;
  }
  if (named == values->count)
    return OXR_FAIL(error, OXR_INVALID, "%s: --read-as %s names no output of it",
                    program->flat->model->label, flag);
  if (named == position) *kind = told;
  return OXR_OK;
}

static oxr_status read_output(const oxr_options *options, const oxr_program *program,
                              const oxr_ids *values, const oxr_tensor *const *tensors,
                              size_t position, oxr_reading *reading, oxr_error *error) {
  const oxr_tensor *tensor = tensors[position];
  int told = -1;
  *reading = (oxr_reading){.part_of = -1};
  OXR_EACH (flag, options->read_as)
    OXR_TRY(read_flag(*flag, program, values, position, &told, error));
  if (!tensor) return OXR_OK;
  bool has_boxes = (told < 0 || told == OXR_BOXES) &&
                   oxr_find_box_layout(program, values, tensors, position, told >= 0, reading);
  if (told == OXR_BOXES && !has_boxes)
    return OXR_FAIL(error, OXR_INVALID,
                    "%s: its output '%s' has no layout of boxes that is known; see docs/data.md",
                    program->flat->model->label,
                    oxr_value_at(program, values->items[position])->name);
  reading->threshold = options->threshold > 0 ? options->threshold
                       : has_boxes            ? BOX_THRESHOLD
                                              : PROBABILITY_THRESHOLD;
  reading->kind = OXR_BOXES;
  if (has_boxes) return OXR_OK;
  /* A map of classes has fewer of them than pixels on a side. */
  reading->channels_first = tensor->rank == 4 && (tensor->dims[2] == tensor->dims[3] ||
                                                  tensor->dims[1] < tensor->dims[3]);
  reading->is_distribution = oxr_is_float(tensor->dtype) && oxr_summarize(tensor).min >= 0 &&
                             adds_up_to_one(reading, tensor, 1);
  reading->kind = told >= 0 ? (oxr_answer_kind)told
                            : infer_kind(program, values->items[position], tensor, reading);
  return OXR_OK;
}

oxr_status oxr_read_outputs(const oxr_options *options, const oxr_program *program,
                            const oxr_ids *values, const oxr_tensor *const *tensors,
                            oxr_reading *readings, oxr_error *error) {
  for (size_t i = 0; i < values->count; i++)
    OXR_TRY(read_output(options, program, values, tensors, i, &readings[i], error));
  for (size_t i = 0; i < values->count; i++) {
    if (readings[i].kind != OXR_BOXES || readings[i].part_of >= 0) continue;
    const int parts[] = {readings[i].layout.scores, readings[i].layout.labels};
    for (size_t k = 0; k < OXR_COUNT(parts); k++)
      if (parts[k] >= 0 && readings[parts[k]].kind != OXR_BOXES)
        readings[parts[k]] = (oxr_reading){OXR_BOXES, .part_of = (int)i};
  }
  return OXR_OK;
}
