/* The evaluator's side of the engine interface, and the nodes that it leaves to others. */
#include "reference/reference.h"

#include "engine/registry.h"
#include "reference/blas.h"
#include "reference/families.h"
#include "reference/interpreter.h"

typedef struct reference_engine {
  oxr_engine engine;
  oxr_arena *arena;
  oxr_interpreter interpreter;
  oxr_reference_settings settings;
  OXR_VECTOR(oxr_definition) definitions;
  oxr_engine *fallback; /* NULL until it is needed */
} reference_engine;

static const oxr_definition *definition_of(const reference_engine *self, const oxr_node *node) {
  const oxr_definition *latest = NULL;
  OXR_EACH (definition, self->definitions)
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
      status = OXR_FAIL(&attempt->cause, OXR_INVALID, "its kernel gave no output %" PRId64, i);
  }
  if (kept || status == OXR_CANCELLED || status == OXR_NO_MEMORY) return kept ? kept : status;
  attempt->outcome = status ? OXR_FAILED : OXR_RAN;
  return OXR_OK;
}

static oxr_status remark(reference_engine *self, oxr_reason reason, const char *text) {
  return oxr_remarks_add(self->arena, &self->engine.remarks, reason, text);
}

static oxr_status substitute(void *context, oxr_arena *arena, const oxr_segment *segment,
                             const char *lack, oxr_attempt *attempt, oxr_error *error) {
  reference_engine *self = context;
  if (!lack) return run_defined(self, arena, segment, attempt, error);
  const oxr_node *node = segment->program->steps.items[segment->steps.items[0]].node;
  if (!self->settings.falls_back) {
    attempt->lack = OXR_LACKS_OPERATOR;
    oxr_error_set(&attempt->cause, "the evaluator does not implement %s", lack);
    return OXR_FAIL(error, OXR_UNAVAILABLE,
                    "%s: node '%s' (%s%s%s): %s; --fallback onnxruntime would run it there",
                    segment->program->flat->model->label, oxr_node_label(node), node->domain,
                    *node->domain ? "." : "", node->op_type, attempt->cause.message);
  }
  if (!self->fallback)
    OXR_TRY(
        oxr_open_onnxruntime(self->arena, self->interpreter.options, NULL, &self->fallback, error));
  OXR_TRY(oxr_note_trust(self->arena, &self->engine, node, *lack ? OXR_BORROWED : OXR_DRAWN_ALIKE));
  OXR_TRY(remark(self, *lack ? OXR_WHY_BORROWED : OXR_WHY_RANDOM,
                 oxr_format(arena, "%s%s%s ran in ONNX Runtime, unchecked: %s%s", node->domain,
                            *node->domain ? "." : "", node->op_type,
                            *lack ? "the evaluator does not implement " : "it draws random numbers",
                            lack)));
  const oxr_job_context fallback = {self->fallback, self->interpreter.options, error};
  OXR_TRY(oxr_run_segment(&fallback, arena, segment, 0, attempt));
  if (attempt->outcome != OXR_REFUSED) return OXR_OK;
  /* The runtime may have refused an input that lost its type without rounding, which is not the
   * model's fault. */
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
  return remark(self, OXR_WHY_RANDOM,
                "the evaluator draws other random numbers than ONNX Runtime does");
}

static oxr_status define(oxr_engine *engine, oxr_definition definition) {
  reference_engine *self = (reference_engine *)engine;
  OXR_NEED(definition.domain = oxr_format(self->arena, "%s", definition.domain));
  OXR_NEED(definition.op_type = oxr_format(self->arena, "%s", definition.op_type));
  OXR_PUSH(self->arena, self->definitions, definition);
  self->interpreter.is_replaced = is_replaced;
  return OXR_OK;
}

static oxr_status run(oxr_compiled *compiled, oxr_arena *arena, const oxr_feeds *feeds,
                      oxr_error *error) {
  reference_engine *self = (reference_engine *)compiled->engine;
  oxr_segment segment = compiled->segment;
  segment.feeds = *feeds;
  OXR_TRY(oxr_interpret(&self->interpreter, arena, &segment, compiled->settings.memory_limit,
                        &compiled->attempt, error));
  if (oxr_opset_version(&segment.program->flat->opsets, "") > OXR_NEWEST_EVALUATED_OPSET)
    OXR_TRY(remark(self, OXR_WHY_NEWER_OPSET,
                   "the model's opset is newer than the evaluator, which took each operator "
                   "as it was last defined"));
  return oxr_blas_was_missed()
             ? remark(self, OXR_WHY_NO_BLAS,
                      "OpenBLAS was not found, so matrix products were slow; run `pip "
                      "install scipy-openblas32`, or install libopenblas")
             : OXR_OK;
}

oxr_status oxr_open_reference(oxr_arena *arena, const oxr_options *options,
                              oxr_reference_settings settings, oxr_engine **engine) {
  reference_engine *self;
  OXR_NEW(arena, self, 1);
  *self = (reference_engine){
      .engine = {.run = run,
                 .description = settings.precise ? "the float64 evaluator, unrounded"
                                                 : "the float64 evaluator",
                 .capabilities = OXR_CAN_OMIT_OPTIONALS,
                 .define = define},
      .arena = arena,
      .interpreter = {options, settings.precise, self, NULL, substitute, drew, settings.tilt},
      .settings = settings};
  *engine = &self->engine;
  return oxr_defer(arena, oxr_close_interpreter, &self->interpreter);
}

oxr_status oxr_open_evaluator(oxr_arena *arena, const oxr_options *options, const char *name,
                              oxr_engine **engine, oxr_error *error) {
  (void)name;
  (void)error;
  oxr_reference_settings settings = {oxr_equal(options->rounding, "none"),
                                     oxr_equal(options->fallback, "onnxruntime")};
  return oxr_open_reference(arena, options, settings, engine);
}
