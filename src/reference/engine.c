/* The evaluator's side of the engine interface, and the nodes that it leaves to others. */
#include "reference/reference.h"

#include "reference/blas.h"
#include "reference/families.h"
#include "reference/interpreter.h"

typedef struct reference_engine {
  oxr_engine engine;
  oxr_arena *arena;
  oxr_interpreter interpreter;
  oxr_reference_settings settings;
  oxr_engine *fallback; /* NULL until it is needed */
} reference_engine;

static const oxr_definition *definition_of(const reference_engine *self, const oxr_node *node) {
  const oxr_definition *latest = NULL;
  OXR_EACH (definition, *self->settings.definitions)
    if (oxr_equal(definition->op_type, node->op_type) &&
        oxr_equal(oxr_domain(definition->domain), node->domain))
      latest = definition;
  return latest;
}

static bool is_replaced(void *self, const oxr_node *node) { return definition_of(self, node); }

static oxr_status run_defined(const reference_engine *self, oxr_arena *arena,
                              const oxr_segment *segment, oxr_attempt *attempt, oxr_error *error) {
  const oxr_program *program = segment->program;
  const oxr_step *step = &program->steps.items[segment->steps.items[0]];
  const oxr_node *node = step->node;
  oxr_graph graph = {.nodes = {(oxr_node *)node, 1}};
  oxr_span bytes;
  OXR_TRY(oxr_segment_bytes(arena, program->flat->model,
                            &(oxr_model_proto){.graph = &graph, .opsets = program->flat->opsets},
                            &bytes, error));
  const oxr_tensor **inputs;
  oxr_tensor **outputs;
  OXR_NEW(arena, inputs, node->inputs.count);
  OXR_NEW(arena, outputs, node->outputs.count);
  OXR_NEW(arena, attempt->results, segment->wanted.count);
  OXR_FOR (i, node->inputs.count) {
    inputs[i] = oxr_constant_operand(program, step, (size_t)i);
    OXR_EACH (feed, segment->feeds)
      if (feed->value == step->inputs.items[i]) inputs[i] = feed->tensor;
  }
  const oxr_definition *definition = definition_of(self, node);
  oxr_status status = definition->kernel(definition->context, bytes.data, bytes.size, inputs,
                                         node->inputs.count, outputs, node->outputs.count,
                                         &attempt->cause),
             kept = OXR_OK;
  oxr_tensor **next = attempt->results;
  OXR_FOR (i, node->outputs.count) {
    if (outputs[i] && oxr_tensor_keep(arena, outputs[i])) kept = OXR_NO_MEMORY;
    if (step->outputs.items[i] >= 0 && !(*next++ = outputs[i]) && !status)
      status = OXR_FAIL(&attempt->cause, OXR_INVALID, "its kernel gave no output %ld", i);
  }
  if (kept || status == OXR_CANCELLED || status == OXR_NO_MEMORY) return kept ? kept : status;
  attempt->outcome = status ? OXR_FAILED : OXR_RAN;
  return OXR_OK;
}

static oxr_status remark(reference_engine *self, const char *text) {
  return text ? oxr_names_add_once(self->arena, &self->engine.remarks, text) : OXR_NO_MEMORY;
}

static oxr_status substitute(void *context, oxr_arena *arena, const oxr_segment *segment,
                             const char *lack, oxr_attempt *attempt, oxr_error *error) {
  reference_engine *self = context;
  if (!lack) return run_defined(self, arena, segment, attempt, error);
  const oxr_node *node = segment->program->steps.items[segment->steps.items[0]].node;
  if (!self->settings.falls_back)
    return OXR_FAIL(error, OXR_UNAVAILABLE,
                    "%s: node '%s' (%s%s%s): the evaluator does not implement %s; "
                    "--fallback onnxruntime would run it there",
                    segment->program->flat->model->label, oxr_node_label(node), node->domain,
                    *node->domain ? "." : "", node->op_type, lack);
  if (!self->fallback)
    OXR_TRY(oxr_open_ort(self->arena, self->interpreter.options, &self->fallback, error));
  OXR_TRY(oxr_note_trust(self->arena, &self->engine, node, *lack ? OXR_BORROWED : OXR_DRAWN_ALIKE));
  OXR_TRY(remark(self,
                 oxr_format(arena, "%s%s%s ran in ONNX Runtime, unchecked: %s%s", node->domain,
                            *node->domain ? "." : "", node->op_type,
                            *lack ? "the evaluator does not implement " : "it draws random numbers",
                            lack)));
  OXR_TRY(self->fallback->run(self->fallback, arena, segment, OXR_TO_RUN, 0, attempt, error));
  if (attempt->outcome != OXR_REFUSED) return OXR_OK;
  /* It may have been refused for an input that has lost its type, which is not the model's fault.
   */
  if (self->settings.precise)
    return OXR_FAIL(error, OXR_UNAVAILABLE,
                    "%s: node '%s' (%s) cannot fall back with --rounding none: %s",
                    segment->program->flat->model->label, oxr_node_label(node), node->op_type,
                    attempt->cause.message);
  if (!*lack) return OXR_OK;
  oxr_error_set(&attempt->cause, "the evaluator does not implement %s, and ONNX Runtime says: %s",
                lack, attempt->cause.message);
  return OXR_OK;
}

static oxr_status drew(void *context, const oxr_node *node, bool *again) {
  reference_engine *self = context;
  *again = self->settings.falls_back;
  if (*again) return OXR_OK;
  OXR_TRY(oxr_note_trust(self->arena, &self->engine, node, OXR_ARBITRARY));
  return remark(self, "the evaluator draws other random numbers than ONNX Runtime does");
}

static oxr_status run(oxr_engine *engine, oxr_arena *arena, const oxr_segment *segment,
                      oxr_segment_use use, size_t memory_limit, oxr_attempt *attempt,
                      oxr_error *error) {
  reference_engine *self = (reference_engine *)engine;
  if (use == OXR_TO_LOAD) return OXR_OK;
  const oxr_definitions *definitions = self->settings.definitions;
  self->interpreter.is_replaced = definitions && definitions->count ? is_replaced : NULL;
  OXR_TRY(oxr_interpret(&self->interpreter, arena, segment, memory_limit, attempt, error));
  if (oxr_opset_version(&segment->program->flat->opsets, "") > OXR_NEWEST_OPSET)
    OXR_TRY(remark(self, "the model's opset is newer than the evaluator, which took each operator "
                         "as it was last defined"));
  return oxr_blas_was_missed()
             ? remark(self, "OpenBLAS was not found, so matrix products were slow; run `pip "
                            "install scipy-openblas32`, or install libopenblas")
             : OXR_OK;
}

oxr_status oxr_open_reference(oxr_arena *arena, const oxr_options *options,
                              oxr_reference_settings settings, oxr_engine **engine) {
  reference_engine *self;
  OXR_NEW(arena, self, 1);
  *self = (reference_engine){
      .engine = {run,
                 settings.precise ? "the float64 evaluator, unrounded" : "the float64 evaluator"},
      .arena = arena,
      .interpreter = {options, settings.precise, self, NULL, substitute, drew, settings.tilt},
      .settings = settings};
  *engine = &self->engine;
  return OXR_OK;
}

oxr_status oxr_open_engine(oxr_arena *arena, const oxr_options *options, const char *runtime,
                           const oxr_definitions *definitions, oxr_engine **engine,
                           oxr_error *error) {
  if ((options->rounding || options->fallback) && !oxr_equal(runtime, "ref") &&
      !oxr_equal(options->runtime, "ref") && !oxr_equal(options->reference_runtime, "ref"))
    return OXR_FAIL(error, OXR_INVALID, "--%s is for the float64 evaluator; add --runtime ref",
                    options->rounding ? "rounding" : "fallback");
  if (!oxr_equal(runtime, "ref")) return oxr_open_ort(arena, options, engine, error);
  oxr_reference_settings settings = {oxr_equal(options->rounding, "none"),
                                     oxr_equal(options->fallback, "onnxruntime"), definitions};
  return oxr_open_reference(arena, options, settings, engine);
}
