/* Checks the file itself: its weights, its wiring and its declarations. */
#include "graph/index.h"
#include "jobs/check/checker.h"
#include "jobs/check/validity.h"
#include "model/describe.h"
#include "tensor/describe.h"

enum { NAMES_SHOWN = 4 };

/* A mask fills at least this share of a tensor, while damage affects a few elements. */
static const double LEAST_MASKED = 0.1;

/* Operators for which NaN is an ordinary value to fill with or to compare to. */
static const char FILLERS[] = "Where Pad Expand Equal Cast CastLike Identity Concat ScatterND "
                              "ScatterElements OneHot Tile Reshape Unsqueeze";

static const char MOVERS[] = "Identity Cast Reshape Squeeze Unsqueeze Flatten Expand Slice Split "
                             "Transpose Tile Gather GatherElements GatherND Concat";
/* Bounds are rearranged by a few nodes at most before they are compared with. */
enum { MOST_MOVES = 6 };

/* Whether the step takes the value as a bound, so that an infinity of these signs stays out of its
 * result. */
static bool reads_as_bound(const oxr_step *step, int value, bool has_high, bool has_low) {
  if (oxr_node_is(step->node, "Less LessOrEqual Greater GreaterOrEqual Equal IsInf Shape Size"))
    return true;
  bool clips = oxr_node_is(step->node, "Clip");
  if (oxr_node_is(step->node, "Min") || (clips && oxr_operand(step, 2) == value)) return !has_low;
  return (oxr_node_is(step->node, "Max") || (clips && oxr_operand(step, 1) == value)) && !has_high;
}

static bool is_only_a_bound(const oxr_program *program, int value, bool has_high, bool has_low,
                            int moves) {
  if (moves > MOST_MOVES || oxr_value_at(program, value)->is_output) return false;
  OXR_EACH (consumer, oxr_value_at(program, value)->consumers) {
    const oxr_step *step = &program->steps.items[*consumer];
    if (!step->is_live || reads_as_bound(step, value, has_high, has_low)) continue;
    if (!oxr_node_is(step->node, MOVERS)) return false;
    OXR_EACH (output, step->outputs)
      if (*output >= 0 && !is_only_a_bound(program, *output, has_high, has_low, moves + 1))
        return false;
  }
  return true;
}

static bool holds_bounds(const oxr_program *program, const oxr_value *weight) {
  bool has_high = false, has_low = false;
  for (size_t i = 0; i < weight->constant->count; i++) {
    double number = oxr_tensor_at(weight->constant, i);
    has_high |= number == INFINITY;
    has_low |= number == -INFINITY;
  }
  return is_only_a_bound(program, (int)(weight - program->values.items), has_high, has_low, 0);
}

static bool is_meant(const oxr_program *program, const oxr_value *weight, oxr_summary summary) {
  const oxr_tensor *tensor = weight->constant;
  if (summary.nans) {
    bool fills = tensor->count == summary.nans;
    OXR_EACH (step, weight->consumers)
      fills &= oxr_node_is(program->steps.items[*step].node, FILLERS);
    return fills;
  }
  return tensor->count <= 2 || !(summary.min < summary.max) ||
         (double)summary.infinities >= LEAST_MASKED * (double)tensor->count ||
         holds_bounds(program, weight);
}

static oxr_status check_weights(oxr_checker *self) {
  const oxr_program *program = self->program;
  size_t bytes = 0;
  OXR_EACH (value, program->values) {
    const oxr_tensor *tensor = value->constant;
    bytes += tensor ? tensor->size : 0;
    if (!tensor || !value->is_live || !oxr_is_float(tensor->dtype)) continue;
    oxr_summary summary = oxr_summarize(tensor);
    oxr_storage_evict(tensor->storage, tensor->data, tensor->size);
    if (!(summary.nans + summary.infinities) || is_meant(program, value, summary)) continue;
    oxr_text text = {.arena = self->arena};
    size_t at = 0;
    while (isfinite(oxr_tensor_at(tensor, at))) at++;
    oxr_text_add(&text, "the weight '");
    oxr_text_safe(&text, value->name);
    oxr_text_add(&text, "' is not finite%s", tensor->rank ? ", first at " : "");
    if (tensor->rank) oxr_text_position(&text, tensor, at);
    oxr_text_add(&text, ": ");
    oxr_text_tensor(&text, tensor);
    oxr_draft_finding *finding;
    OXR_TRY(
        oxr_add_to_stage(self, OXR_FILE, true, OXR_WHY_WEIGHT_NOT_FINITE, NULL, &text, &finding));
    OXR_EACH (step, value->consumers)
      OXR_TRY(oxr_blame_node(self->arena, finding, program->steps.items[*step].node));
  }
  /* Prepacking and fusions each copy a part of the weights. */
  self->lean = bytes > self->job->options->memory / 2;
  return OXR_OK;
}

static oxr_status note_names(oxr_checker *self, oxr_reason reason, const oxr_names *names,
                             const char *what) {
  if (!names->count) return OXR_OK;
  oxr_text text = {.arena = self->arena};
  oxr_text_add(&text, "%s: ", what);
  oxr_text_list(&text, names, NAMES_SHOWN);
  return oxr_add_to_stage(self, OXR_FILE, false, reason, NULL, &text, NULL);
}

static oxr_status note_unused(oxr_checker *self) {
  const oxr_program *program = self->program;
  oxr_names inputs = {0};
  OXR_EACH (input, program->inputs) {
    const oxr_value *value = oxr_value_at(program, *input);
    if (!value->is_live && !value->constant) OXR_PUSH(self->arena, inputs, value->name);
  }
  OXR_TRY(note_names(self, OXR_WHY_UNUSED_INPUT, &inputs, "no output depends on these inputs"));
  oxr_draft_finding *finding = NULL;
  OXR_EACH (step, program->steps) {
    if (step->is_live) continue;
    oxr_text text = {.arena = self->arena};
    oxr_text_add(&text, "dead: no output depends on it");
    if (!finding)
      OXR_TRY(oxr_add_to_stage(self, OXR_FILE, false, OXR_WHY_DEAD_NODE, NULL, &text, &finding));
    OXR_PUSH(self->arena, finding->nodes, step->node);
  }
  return OXR_OK;
}

/* Notes shadowed names. onnx.checker lets a subgraph's inputs and initializers shadow a name, but
 * not a node's outputs. */
static oxr_status note_hidden_names(oxr_checker *self) {
  const oxr_model *model = self->program->flat->model;
  oxr_index index;
  oxr_names hiding = {0};
  OXR_TRY(oxr_index_proto(self->arena, model, &model->proto, &index));
  OXR_EACH (symbol, index.symbols)
    if (symbol->shadows >= 0 && (symbol->producer < 0 || !self->is_invalid))
      OXR_TRY(oxr_names_add_once(self->arena, &hiding, symbol->name));
  return note_names(self, OXR_WHY_HIDDEN_NAME, &hiding,
                    "these names hide an earlier tensor of the same name, which tools resolve "
                    "differently");
}

static oxr_status check_validity(oxr_checker *self) {
  const oxr_model *model = self->program->flat->model;
  oxr_violations violations;
  OXR_TRY(oxr_find_violations(self->arena, model, &model->proto, &violations));
  OXR_EACH (violation, violations) {
    bool is_fault = violation->severity != OXR_TOLERATED;
    oxr_text text = {.arena = self->arena};
    oxr_text_add(&text, "onnx.checker rejects the file: %s", violation->message);
    if (violation->places > 1) oxr_text_add(&text, " (and %zu more)", violation->places - 1);
    oxr_draft_finding *finding;
    OXR_TRY(
        oxr_add_to_stage(self, OXR_FILE, is_fault, OXR_WHY_INVALID_FILE, NULL, &text, &finding));
    finding->nodes = violation->nodes;
    self->is_invalid |= is_fault;
  }
  return OXR_OK;
}

oxr_status oxr_blame_miswired(oxr_checker *checker, const oxr_model *model,
                              oxr_draft_finding *finding) {
  oxr_flat_model flat;
  oxr_error ignored;
  oxr_status status = oxr_flatten(checker->arena, model, &flat, &ignored);
  if (status != OXR_INVALID) return status == OXR_NO_MEMORY ? status : OXR_OK;
  oxr_violations violations;
  OXR_TRY(oxr_find_violations(checker->arena, model, &model->proto, &violations));
  size_t places = 0;
  OXR_EACH (violation, violations)
    if (violation->severity == OXR_MISWIRED) places += violation->places;
  OXR_EACH (violation, violations)
    if (violation->severity == OXR_MISWIRED && places == 1) finding->nodes = violation->nodes;
  return OXR_OK;
}

oxr_status oxr_check_file(oxr_checker *checker) {
  if (!checker->is_reproducer) OXR_TRY(check_validity(checker));
  OXR_TRY(check_weights(checker));
  OXR_TRY(note_unused(checker));
  return note_hidden_names(checker);
}

int64_t oxr_size_of_symbol(const oxr_program *program, const oxr_feeds *feeds, const char *symbol) {
  if (oxr_blank(symbol) || oxr_equal(symbol, "?")) return -1;
  OXR_EACH (feed, *feeds) {
    const oxr_tensor_type *type = oxr_declared_tensor(oxr_value_at(program, feed->value)->declared);
    for (size_t i = 0;
         type && type->shape && i < OXR_MIN(type->shape->dims.count, feed->tensor->rank); i++)
      if (oxr_equal(type->shape->dims.items[i].symbol, symbol)) return feed->tensor->dims[i];
  }
  return -1;
}

void oxr_text_misdeclared(oxr_text *text, const oxr_value *value, const oxr_tensor *tensor,
                          const char *where, bool is_fault) {
  oxr_text_add(text, "the file declares '");
  oxr_text_safe(text, value->name);
  oxr_text_add(text, "' as ");
  oxr_text_declared_type(text, value->declared);
  oxr_text_add(text, ", but%s it is ", where);
  oxr_text_type(text, tensor);
  if (is_fault)
    oxr_text_add(text, "\nruntimes and optimizers rely on this; correct or delete the declaration");
}

bool oxr_is_loosely_declared(const oxr_program *program, int value) {
  const oxr_value *own = oxr_value_at(program, value);
  bool is_classical = false;
  if (!own->is_output || own->consumers.count) return false;
  OXR_EACH (step, program->steps) is_classical |= oxr_equal(step->node->domain, "ai.onnx.ml");
  return is_classical;
}

oxr_status oxr_check_declaration(oxr_checker *checker, const oxr_program *program, int value,
                                 const oxr_tensor *tensor) {
  const oxr_value *own = oxr_value_at(program, value);
  const oxr_tensor_type *type = oxr_declared_tensor(own->declared);
  if (!type || oxr_is_sequence(tensor)) return OXR_OK;
  bool other_type = type->dtype && type->dtype != tensor->dtype,
       other_size = !oxr_fits_shape(own->declared, tensor), other_symbol = false;
  for (size_t i = 0; !other_size && type->shape && i < tensor->rank; i++) {
    int64_t size = oxr_size_of_symbol(checker->program, &checker->inputs.feeds,
                                      type->shape->dims.items[i].symbol);
    other_symbol |= size >= 0 && size != tensor->dims[i];
  }
  if (!other_type && !other_size && !other_symbol) return OXR_OK;
  /* Exporters reuse the names of dimensions loosely, and a body's shapes may hold for one iteration
   * only. */
  bool is_fault = other_type || (other_size && program == checker->program &&
                                 !oxr_is_loosely_declared(program, value));
  const oxr_node *node = oxr_producer(program, value)->node;
  OXR_EACH (finding, checker->findings)
    if (finding->reason == OXR_WHY_WRONG_DECLARATION && finding->is_fault == is_fault)
      return oxr_blame_node(checker->arena, finding, node);
  oxr_text text = {.arena = checker->arena};
  oxr_text_misdeclared(&text, own, tensor, "", is_fault);
  return oxr_add_to_stage(checker, OXR_FILE, is_fault, OXR_WHY_WRONG_DECLARATION, node, &text,
                          NULL);
}
