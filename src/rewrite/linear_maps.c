/* Operators that are linear along each axis. The evaluator gives their weights, as its result for
 * an identity matrix, so that no rule of theirs is written a second time. */
#include "engine/execution.h"
#include "rewrite/forms.h"

/* A longer axis would take too large a matrix. With few weights for each result, gathering them is
 * quicker than a product. */
enum { LONGEST_AXIS = 2048, MOST_TAPS = 4, DFT_AXIS_INPUT = 20 };

/* Runs the step's node on other operands, of which NULL is left out. */
static oxr_status run_node(const oxr_rewriter *self, oxr_node node, size_t count,
                           const oxr_tensor *const *operands, const oxr_tensor **result) {
  static const char *const NAMES[] = {"a", "b", "c", "d"};
  oxr_model model = *self->builder->base->flat->model;
  oxr_graph graph = {.nodes = {&node, 1}};
  oxr_program *program;
  oxr_execution *run;
  node.inputs = node.outputs = (oxr_names){0};
  for (size_t i = 0; i < count; i++) {
    OXR_PUSH(self->arena, node.inputs, operands[i] ? NAMES[i] : "");
    oxr_initializer *made = operands[i] ? OXR_APPEND(self->arena, graph.initializers) : NULL;
    if (operands[i]) OXR_NEED(made);
    if (made) OXR_TRY(oxr_make_initializer(self->arena, NAMES[i], operands[i], made));
  }
  OXR_PUSH(self->arena, node.outputs, "y");
  OXR_PUSH(self->arena, graph.outputs, (oxr_value_info){.name = "y"});
  model.proto.graph = &graph;
  OXR_TRY(oxr_program_of_model(self->arena, &model, &program, self->evaluator->error));
  OXR_TRY(oxr_execute(self->arena, self->evaluator, program, &(oxr_feeds){0}, &run));
  *result = run->values[*program->outputs.items];
  return OXR_OK;
}

/* Runs it without the attributes that are `dropped`, and gives NULL if that fails. */
static const oxr_tensor *respond(oxr_rewriter *self, const char *dropped, size_t count,
                                 const oxr_tensor *const *operands) {
  oxr_node node = {.op_type = self->node->op_type};
  const oxr_tensor *result = NULL;
  node.attributes.items =
      oxr_rewriter_room(self, self->node->attributes.count, sizeof(oxr_attribute));
  if (!node.attributes.items || !*operands) return NULL;
  OXR_EACH (attribute, self->node->attributes)
    if (!oxr_among(attribute->name, dropped))
      node.attributes.items[node.attributes.count++] = *attribute;
  return oxr_goes_on(self, run_node(self, node, count, operands, &result)) ? result : NULL;
}

/* Makes an identity matrix in a shape that starts with its number of rows. */
static const oxr_tensor *identity(oxr_rewriter *self, oxr_shape shape) {
  size_t rows = (size_t)*shape.dims;
  const oxr_tensor *matrix = *shape.dims > 0 && rows <= LONGEST_AXIS
                                 ? oxr_tensor_from(self, OXR_FLOAT64, shape, NULL)
                                 : NULL;
  for (size_t i = 0; matrix && i < rows; i++)
    oxr_encode(OXR_FLOAT64, matrix->data, i * (rows + 1), 1, &(double){1});
  return matrix;
}

static const char *emit_matrix(oxr_rewriter *self, const oxr_tensor *weights, oxr_dtype dtype) {
  const int64_t dims[] = {*weights->dims, (int64_t)weights->count / *weights->dims};
  return oxr_emit_tensor(
      self, oxr_tensor_from(self, dtype, (oxr_shape){2, dims}, (const double *)weights->data));
}

typedef struct taps {
  size_t count, length;
  int64_t *sources; /* tap after tap */
  double *weights;
} taps;

/* Lists the weights of each column that are not zero. `count` passes MOST_TAPS if they are more. */
static taps find_taps(oxr_rewriter *self, const oxr_tensor *matrix) {
  taps found = {0, (size_t)matrix->dims[1]};
  found.sources = oxr_rewriter_room(self, MOST_TAPS * found.length, sizeof(int64_t));
  found.weights = oxr_rewriter_room(self, MOST_TAPS * found.length, sizeof(double));
  for (size_t column = 0; found.sources && found.weights && column < found.length; column++) {
    size_t used = 0;
    for (int64_t row = 0; row < matrix->dims[0]; row++) {
      double weight = oxr_tensor_at(matrix, (size_t)row * found.length + column);
      if (weight == 0 || ++used > MOST_TAPS) continue;
      found.weights[(used - 1) * found.length + column] = weight;
      for (size_t tap = used - 1; tap < MOST_TAPS; tap++)
        found.sources[tap * found.length + column] = row;
    }
    found.count = OXR_MAX(found.count, used);
  }
  return found;
}

static const char *map_axis(oxr_rewriter *self, const char *x, const oxr_fact *fact, int64_t axis,
                            const oxr_tensor *matrix) {
  size_t rank = (size_t)fact->rank;
  const taps found = find_taps(self, matrix);
  const char *y = NULL;
  if (found.count > 1 && !oxr_is_float(fact->dtype)) return NULL;
  if (found.count > MOST_TAPS) {
    x = oxr_emit_swap(self, x, rank, axis, fact->rank - 1);
    x = OXR_EMIT(self, "MatMul", x, emit_matrix(self, matrix, fact->dtype));
    return oxr_emit_swap(self, x, rank, axis, fact->rank - 1);
  }
  int64_t dims[OXR_MAX_RANK] = {(int64_t)found.length};
  for (size_t i = 1; i < rank; i++) dims[i] = 1;
  for (size_t tap = 0; tap < found.count; tap++) {
    const char *sources = oxr_emit_integers(self, found.length, found.sources + tap * found.length),
               *part = oxr_set_int(self, OXR_EMIT(self, "Gather", x, sources), "axis", axis);
    const oxr_tensor *weights =
        oxr_tensor_from(self, fact->dtype, (oxr_shape){rank - (size_t)axis, dims},
                        found.weights + tap * found.length);
    if (found.count > 1) part = OXR_EMIT(self, "Mul", part, oxr_emit_tensor(self, weights));
    y = tap ? OXR_EMIT(self, "Add", y, part) : part;
  }
  return y;
}

/* Finds an axis's scale: 0 if the node has sizes instead, and NaN if it is not known. */
static double scale_of(const oxr_rewriter *self, int rank, int64_t axis) {
  int64_t axes[OXR_MAX_RANK];
  int named = oxr_given_integers(self, "axes", SIZE_MAX, axes);
  const oxr_tensor *scales = oxr_input_fact(self, self->opset < OXR_RESIZE_WITH_ROI ? 1 : 2).value;
  if (*oxr_input_at(self, 3) && !(scales && scales->count)) return 0;
  if (!scales || scales->count != (size_t)(named > 0 ? named : rank)) return NAN;
  for (int i = 0; i < named; i++)
    if (oxr_from_front(axes[i], rank) == axis) return oxr_tensor_at(scales, (size_t)i);
  return named > 0 ? 1 : oxr_tensor_at(scales, (size_t)axis);
}

const char *oxr_resize_by_weights(oxr_rewriter *self) {
  const oxr_fact x = oxr_input_fact(self, 0), y = oxr_output_fact(self, 0);
  if (x.rank < 1 || y.rank != x.rank || !x.seen || !y.seen ||
      oxr_attribute_is(self->node, "coordinate_transformation_mode", "tf_crop_and_resize"))
    return NULL;
  const char *term = oxr_input_at(self, 0);
  bool has_own_sizes = oxr_input_fact(self, 3).value &&
                       !oxr_find_attribute(&self->node->attributes, "keep_aspect_ratio_policy");
  const oxr_shape pair = {1, &(int64_t){2}};
  for (int64_t axis = 0; axis < x.rank; axis++) {
    double scale = scale_of(self, x.rank, axis);
    int64_t from = x.dims[axis], to = has_own_sizes ? y.seen[axis] : y.dims[axis];
    if (scale == 1 || (scale == 0 && x.seen[axis] == y.seen[axis])) continue;
    if (isnan(scale) || (scale == 0 && to < 1)) return NULL;
    const oxr_tensor *operands[4] = {identity(self, (oxr_shape){2, (int64_t[]){from, from}})};
    size_t last = scale == 0 ? 3 : self->opset < OXR_RESIZE_WITH_ROI ? 1 : 2;
    operands[last] =
        scale == 0 ? oxr_tensor_from(self, OXR_INT64, pair, (double[]){(double)from, (double)to})
                   : oxr_tensor_from(self, OXR_FLOAT32, pair, (double[]){1, scale});
    const oxr_tensor *matrix = respond(self, "axes keep_aspect_ratio_policy", last + 1, operands);
    if (!matrix || matrix->dtype != OXR_FLOAT64) return NULL;
    term = map_axis(self, term, &x, axis, matrix);
  }
  return term;
}

const char *oxr_dft_by_matrix(oxr_rewriter *self) {
  const oxr_fact x = oxr_input_fact(self, 0);
  const oxr_tensor *length = oxr_input_fact(self, 1).value;
  int64_t given[OXR_MAX_RANK] = {oxr_int_attribute(self->node, "axis",
                                                   self->opset < DFT_AXIS_INPUT ? 1 : -2)},
          shape[OXR_MAX_RANK] = {0};
  if (x.rank < 3 || oxr_given_integers(self, "", 2, given) < 0 ||
      (*oxr_input_at(self, 1) && !length))
    return NULL;
  size_t rank = (size_t)x.rank;
  int64_t axis = oxr_from_front(*given, x.rank), parts = x.dims[rank - 1];
  if (axis < 0 || x.dims[axis] < 1 || parts < 1) return NULL;
  const oxr_tensor *operands[] = {
      identity(self, (oxr_shape){3, (int64_t[]){x.dims[axis] * parts, x.dims[axis], parts}}),
      length};
  const oxr_tensor *matrix = respond(self, "axis", length ? 2 : 1, operands);
  if (!matrix || matrix->dtype != OXR_FLOAT64 || matrix->rank != 3) return NULL;
  const char *y = oxr_emit_swap(self, oxr_input_at(self, 0), rank, axis, x.rank - 2);
  shape[rank - 2] = *matrix->dims;
  y = OXR_EMIT(self, "Reshape", y, oxr_emit_integers(self, rank - 1, shape));
  y = OXR_EMIT(self, "MatMul", y, emit_matrix(self, matrix, x.dtype));
  memcpy(shape + rank - 2, matrix->dims + 1, 2 * sizeof *shape);
  y = OXR_EMIT(self, "Reshape", y, oxr_emit_integers(self, rank, shape));
  return oxr_emit_swap(self, y, rank, axis, x.rank - 2);
}

const char *oxr_stft_by_convolution(oxr_rewriter *self) {
  enum { STEP = 1, WINDOW, LENGTH };
  const oxr_fact x = oxr_input_fact(self, 0);
  const oxr_tensor *operands[LENGTH + 1] = {0};
  for (size_t i = STEP; i <= LENGTH; i++)
    if (*oxr_input_at(self, i) &&
        !((operands[i] = oxr_input_fact(self, i).value) && operands[i]->count))
      return NULL;
  /* PyTorch's older exporter leaves out the last axis of a real signal. */
  int64_t parts = x.rank == 2 ? 1 : x.rank == 3 ? x.dims[2] : 0;
  if (parts < 1 || !operands[STEP] || !(operands[WINDOW] || operands[LENGTH])) return NULL;
  int64_t step = (int64_t)oxr_tensor_at(operands[STEP], 0),
          length = operands[WINDOW]
                       ? (int64_t)operands[WINDOW]->count
                       : (int64_t)fmin(oxr_tensor_at(operands[LENGTH], 0), LONGEST_AXIS + 1);
  *operands = identity(self, (oxr_shape){3, (int64_t[]){length * parts, length, parts}});
  const oxr_tensor *matrix = respond(self, "", OXR_COUNT(operands), operands);
  if (!matrix || matrix->dtype != OXR_FLOAT64 || matrix->rank != 4) return NULL;
  int64_t bins = matrix->dims[2];
  double *filters = oxr_rewriter_room(self, matrix->count, sizeof *filters);
  if (!filters) return NULL;
  for (int64_t i = 0; i < (int64_t)matrix->count; i++) {
    int64_t row = i / (2 * bins);
    filters[(i % (2 * bins) * parts + row % parts) * length + row / parts] =
        oxr_tensor_at(matrix, (size_t)i);
  }
  const oxr_tensor *weight =
      oxr_tensor_from(self, x.dtype, (oxr_shape){3, (int64_t[]){2 * bins, parts, length}}, filters);
  const char *y = oxr_input_at(self, 0);
  y = x.rank == 2 ? oxr_set_axes(self, OXR_EMIT(self, "Unsqueeze", y), 1, (int64_t[]){1})
                  : oxr_emit_swap(self, y, 3, 1, 2);
  y = OXR_EMIT(self, "Conv", y, oxr_emit_tensor(self, weight));
  y = oxr_set_ints(self, oxr_set_ints(self, y, "strides", 1, &step), "kernel_shape", 1, &length);
  y = oxr_emit_swap(self, y, 3, 1, 2);
  return OXR_EMIT(self, "Reshape", y, OXR_INTEGERS(self, 0, 0, bins, 2));
}
