/* Finds the constants and declarations that tie a model to one size. */
#include "jobs/check/sizes.h"
#include "model/describe.h"
#include "tensor/describe.h"

/* Each trial runs the model until it fails. */
enum { MOST_CANDIDATES = 6, MOST_TRIALS = 48, LARGEST_CANDIDATE = 1 << 16 };

/* How a constant may hold a size: as it is, in a product such as batch times length, or not at all
 * if a size of 1 is broadcast to it. */
enum { EQUAL, MULTIPLE, ANY };

/* The dimensions of these operators' weights count features, not lengths of the input. */
static const char LAYERS[] = "MatMul Gemm Conv ConvTranspose Gather LayerNormalization "
                             "BatchNormalization DequantizeLinear";

/* Lists `step` and its ancestors, the nearest first. The walk stops at Shape nodes. */
static oxr_status list_ancestors(oxr_arena *arena, const oxr_program *program, const oxr_step *step,
                                 oxr_ids *steps) {
  bool *seen;
  OXR_NEW(arena, seen, program->steps.count);
  *steps = (oxr_ids){0};
  OXR_PUSH(arena, *steps, (int)(step - program->steps.items));
  for (size_t next = 0; next < steps->count; next++) {
    const oxr_step *own = &program->steps.items[steps->items[next]];
    if (oxr_node_is(own->node, "Shape Size")) continue;
    OXR_EACH (input, own->inputs) {
      int producer = *input < 0 ? -1 : oxr_value_at(program, *input)->producer;
      if (producer < 0 || seen[producer]) continue;
      seen[producer] = true;
      OXR_PUSH(arena, *steps, producer);
    }
  }
  return OXR_OK;
}

/* Lists the sizes that a constant could fix: the values of a short list, or else its dimensions. */
static size_t sizes_in(const oxr_step *reader, size_t position, const oxr_tensor *constant,
                       bool is_at_fault, int64_t sizes[OXR_MAX_RANK]) {
  bool is_list = oxr_is_integer(constant->dtype) && constant->rank <= 1 &&
                 constant->count <= OXR_TINY_TENSOR,
       is_axes = position == 1 ? oxr_node_is(reader->node, "Squeeze Unsqueeze") ||
                                     oxr_mentions(reader->node->op_type, "reduce")
                               : position > 2 && oxr_node_is(reader->node, "Slice");
  size_t count = 0;
  if (is_axes || (!is_at_fault && oxr_node_is(reader->node, LAYERS))) return count;
  for (size_t i = 0; is_list && i < constant->count; i++) {
    double size = oxr_tensor_at(constant, i);
    if (size > 0 && size <= LARGEST_CANDIDATE) sizes[count++] = (int64_t)size;
  }
  bool lists_sizes =
      is_list &&
      (oxr_node_is(
          reader->node,
          "Reshape Expand Slice Split Tile Range ConstantOfShape Concat Unsqueeze Cast Resize"));
  for (size_t i = 0; !lists_sizes && i < constant->rank; i++) sizes[count++] = constant->dims[i];
  return count;
}

oxr_status oxr_find_freezing_constant(oxr_arena *arena, const oxr_program *program,
                                      const oxr_step *step, int64_t size,
                                      oxr_constant_use *reading) {
  oxr_ids steps;
  OXR_TRY(list_ancestors(arena, program, step, &steps));
  *reading = (oxr_constant_use){0};
  for (int closeness = EQUAL; closeness <= ANY; closeness++)
    OXR_EACH (index, steps) {
      const oxr_step *reader = &program->steps.items[*index];
      for (size_t i = 0; i < reader->node->inputs.count; i++) {
        const oxr_tensor *constant = oxr_constant_operand(program, reader, i);
        int64_t sizes[OXR_MAX_RANK];
        for (size_t k = constant ? sizes_in(reader, i, constant, reader == step, sizes) : 0;
             k-- > 0;) {
          bool shapes = oxr_node_is(reader->node, "Reshape Expand"),
               fits = closeness == EQUAL ? sizes[k] == size && (size > 1 || shapes)
                      : closeness == MULTIPLE
                          ? size > 1 && sizes[k] % size == 0 && (shapes || reader == step)
                          : sizes[k] > 1 && reader == step;
          if (!fits) continue;
          *reading = (oxr_constant_use){reader, reader->inputs.items[i], closeness != ANY};
          return OXR_OK;
        }
      }
    }
  return OXR_OK;
}

oxr_status oxr_find_squeeze_without_axes(oxr_arena *arena, const oxr_program *program,
                                         const oxr_step *step, const oxr_step **squeeze) {
  oxr_ids steps;
  OXR_TRY(list_ancestors(arena, program, step, &steps));
  *squeeze = NULL;
  OXR_EACH (index, steps) {
    const oxr_step *own = &program->steps.items[*index];
    int input = oxr_operand(own, 0);
    const oxr_step *source = oxr_producer(program, input);
    if (!*squeeze && oxr_node_is(own->node, "Squeeze") && oxr_operand(own, 1) < 0 && input >= 0 &&
        !oxr_find_attribute(&own->node->attributes, "axes") &&
        !oxr_value_at(program, input)->is_fixed && !(source && oxr_node_is(source->node, "Shape")))
      *squeeze = own;
  }
  return OXR_OK;
}

static oxr_status list_candidates(oxr_arena *arena, const oxr_program *program,
                                  const oxr_step *step, oxr_ids *candidates) {
  oxr_ids steps;
  OXR_TRY(list_ancestors(arena, program, step, &steps));
  OXR_EACH (index, steps) {
    const oxr_step *reader = &program->steps.items[*index];
    for (size_t i = 0; i < reader->node->inputs.count; i++) {
      const oxr_tensor *constant = oxr_constant_operand(program, reader, i);
      int64_t sizes[OXR_MAX_RANK];
      size_t count = constant ? sizes_in(reader, i, constant, reader == step, sizes) : 0;
      for (size_t k = 0; k < count && candidates->count < MOST_CANDIDATES; k++)
        if (sizes[k] <= LARGEST_CANDIDATE)
          OXR_TRY(oxr_ids_add_once(arena, candidates, (int)sizes[k]));
    }
  }
  return OXR_OK;
}

static oxr_status runs_with(const oxr_checker *checker, const oxr_free_dims *dims, bool *runs) {
  oxr_arena scratch = {0};
  oxr_input_search inputs;
  oxr_segment whole;
  oxr_attempt attempt = {OXR_FAILED};
  oxr_status status = oxr_make_inputs(checker, &scratch, dims, 0, &inputs);
  if (!status) status = oxr_whole_segment(&scratch, checker->program, &inputs.feeds, &whole);
  if (!status)
    status =
        oxr_run_segment(checker->job, &scratch, &whole, checker->job->options->memory, &attempt);
  oxr_arena_free(&scratch);
  *runs = !status && !attempt.outcome;
  return oxr_is_refusal(status) ? OXR_OK : status;
}

oxr_status oxr_find_frozen_sizes(oxr_checker *checker, oxr_input_search *inputs, bool *found) {
  oxr_arena *arena = checker->arena;
  const oxr_failure *failure =
      checker->plain->failures.count ? checker->plain->failures.items : NULL;
  if (!failure || failure->outcome != OXR_FAILED || checker->job->options->dims.count)
    return OXR_OK;
  oxr_ids candidates = {0}, batch, group;
  OXR_TRY(list_candidates(arena, checker->program, &checker->program->steps.items[failure->step],
                          &candidates));
  OXR_TRY(oxr_dims_meaning(arena, &checker->inputs.dims, OXR_BATCH, &batch));
  size_t trials = 0;
  /* Try each size for one meaning at a time, the batch last. Then try again with each size for the
   * batch as well. */
  for (size_t rows = 0; rows <= (batch.count ? candidates.count : 0); rows++)
    for (int meaning = OXR_MEANINGS - 1; meaning >= (rows > 0); meaning--) {
      OXR_TRY(oxr_dims_meaning(arena, &checker->inputs.dims, (oxr_meaning)meaning, &group));
      for (size_t i = 0; group.count && i < candidates.count && trials++ < MOST_TRIALS; i++) {
        oxr_free_dims dims;
        OXR_TRY(oxr_resize(arena, &checker->inputs.dims, &group, candidates.items[i], &dims));
        if (rows) OXR_TRY(oxr_resize(arena, &dims, &batch, candidates.items[rows - 1], &dims));
        OXR_TRY(runs_with(checker, &dims, found));
        if (!*found) continue;
        OXR_TRY(oxr_make_inputs(checker, arena, &dims, 0, inputs));
        OXR_PUSH(arena, inputs->assumptions,
                 "these sizes are from the model's constants: it fails on the usual ones");
        return OXR_OK;
      }
    }
  return OXR_OK;
}

typedef struct search {
  oxr_checker *checker;
  const char *where;
  bool found;
} search;

static oxr_status compare_declaration(void *context, int value, const oxr_tensor *tensor) {
  search *self = context;
  const oxr_program *program = self->checker->program;
  const oxr_value *own = oxr_value_at(program, value);
  if (self->found || !tensor || oxr_is_sequence(tensor) || oxr_fits_shape(own->declared, tensor))
    return OXR_OK;
  self->found = true;
  oxr_text text = {.arena = self->checker->arena};
  oxr_text_misdeclared(&text, own, tensor, self->where, true);
  return oxr_add_to_stage(self->checker, OXR_SHAPES, true, OXR_WHY_WRONG_DECLARATION,
                          oxr_producer(program, value)->node, &text, NULL);
}

oxr_status oxr_find_stale_declaration(oxr_checker *checker, const oxr_feeds *feeds,
                                      const char *where, bool *stale) {
  search self = {checker, where};
  OXR_EACH (finding, checker->findings)
    self.found |= finding->is_fault && finding->reason == OXR_WHY_WRONG_DECLARATION;
  /* The survey has already checked the declarations on the checker's own inputs. */
  if (!self.found && *where) OXR_TRY(oxr_watch_all(checker, feeds, compare_declaration, &self));
  *stale = self.found;
  return OXR_OK;
}
