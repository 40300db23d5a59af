/* Finds the node_block_list for ONNX Runtime's converter: the kept nodes, and the others that it
 * must not convert. A list is printed only with the error that was measured for it. */
#include "jobs/precision/converter.h"
#include "jobs/precision/wording.h"
#include "reference/reference.h"

#include <math.h>

/* ONNX's shape inference serializes the model, so it stops a little below 2 GiB. */
static const double MOST_INFERRED_BYTES = 2e9;

/* If the kept nodes are not enough, the others are added in so many steps. */
enum { MOST_ADDITIONS = 16 };

typedef struct list_search {
  const oxr_narrowing *plan;
  oxr_arena *arena;
  oxr_map listed;
  oxr_node_list nodes;  /* as they are written */
  const char *obstacle; /* why no list can work, or NULL */
} list_search;

static bool has_ambiguous_label(const oxr_map *names, const oxr_node *node) {
  return oxr_blank(node->origin->written->name) &&
         (!node->outputs.count || !*node->outputs.items[0] ||
          oxr_map_get(names, oxr_node_label(node)) >= 0);
}

/* Whether two graphs may have a tensor of one name, for which flattening has added a number. */
static bool shares_names(const oxr_nest *nest) {
  OXR_EACH (value, nest->whole.values)
    if (nest->graphs.count > 1 && strchr(value->name, '#')) return true;
  return false;
}

/* Sets `obstacle` to why no list can work for this model, or NULL. */
static oxr_status find_obstacle(const oxr_narrowing *plan, const char **obstacle) {
  const oxr_program *program = plan->program;
  const oxr_nest *nest = plan->baseline->nest;
  oxr_map names = {0};
  *obstacle = NULL;
  OXR_EACH (node, program->graph->nodes)
    if (!oxr_blank(node->origin->written->name))
      OXR_TRY(oxr_map_put(plan->baseline->arena, &names, node->origin->written->name, 0));
  OXR_EACH (node, program->graph->nodes)
    if (has_ambiguous_label(&names, node) || !oxr_is_utf8(oxr_node_label(node)))
      *obstacle = "cannot be given the name of every node";
  for (int id = 0; id < (int)program->values.count; id++) {
    const oxr_value *value = oxr_value_at(program, id);
    if (value->is_live && !plan->ranges[id].dtype &&
        oxr_is_entered(plan->baseline, nest->value_graphs.items[id]))
      *obstacle = "cannot keep sequences in float32";
    if (value->is_output && plan->ranges[id].dtype == OXR_FLOAT32 && value->producer < 0 &&
        !value->holder)
      *obstacle = "loses an output that no node computes";
  }
  if (shares_names(nest)) *obstacle = "confuses tensors of one name in different subgraphs";
  OXR_EACH (graph, nest->graphs) {
    if (graph->program->graph->sparse_initializers.count)
      *obstacle = "does not convert sparse initializers";
    OXR_EACH (node, graph->program->graph->nodes) {
      if (!oxr_blank(node->domain) && !oxr_among(node->domain, "ai.onnx.ml com.microsoft"))
        *obstacle = "cannot infer the types of custom operators";
      if (oxr_subgraph(node, 0) && !oxr_first_body(nest, node))
        *obstacle = "would convert a subgraph that was not examined";
      if (oxr_is_in_function(node)) *obstacle = "does not convert functions";
    }
  }
  if (plan->to != OXR_FLOAT16) *obstacle = "makes only float16";
  return OXR_OK;
}

/* Lists a node. For one in a body it lists the holder, since the converter would put the casts of a
 * blocked node into the main graph. */
static oxr_status block(list_search *self, const oxr_node *node) {
  node = oxr_outermost_node(node);
  if (oxr_converter_blocks(&self->listed, node)) return OXR_OK;
  OXR_PUSH(self->arena, self->nodes, node);
  return oxr_map_put(self->arena, &self->listed, oxr_node_label(node), 0);
}

static bool is_float32(const list_search *self, int value) {
  return value >= 0 && self->plan->ranges[value].dtype == OXR_FLOAT32;
}

static bool is_exact_in_float16(const oxr_tensor *tensor) {
  for (size_t i = 0; i < tensor->count; i++) {
    double number = oxr_tensor_at(tensor, i), rounded;
    uint16_t half;
    oxr_encode(OXR_FLOAT16, &half, 0, 1, &number);
    oxr_decode(OXR_FLOAT16, &half, 0, 1, &rounded);
    if (rounded != number) return false;
  }
  return true;
}

/* Keeps the constants of a float32 node exact. A shared initializer stays exact only with all its
 * readers blocked, which is done if it does not fit float16 or if `thorough`. */
static oxr_status protect_constants(list_search *self, const oxr_step *step, bool is_wide,
                                    bool thorough) {
  const oxr_program *program = self->plan->program;
  for (size_t i = 0; i < step->inputs.count; i++) {
    int id = step->inputs.items[i];
    const oxr_value *value = id < 0 ? NULL : oxr_value_at(program, id);
    if (!value || !value->constant || value->constant->dtype != OXR_FLOAT32) continue;
    /* The converter handles a Constant only if it holds a dense tensor. */
    if (value->holder && !value->holder->attributes.items->t) OXR_TRY(block(self, value->holder));
    if (!(is_wide || oxr_converter_widens(program, step->node, i)) ||
        is_exact_in_float16(value->constant))
      continue;
    if (value->holder)
      OXR_TRY(block(self, value->holder));
    else if (thorough || oxr_fit_of(self->plan, id) != OXR_FITS)
      OXR_EACH (consumer, value->consumers)
        OXR_TRY(block(self, program->steps.items[*consumer].node));
  }
  return OXR_OK;
}

/* Whether the converter would add a cast for this step. */
static bool gets_casts(const list_search *self, const oxr_step *step) {
  bool blocked = oxr_converter_blocks(&self->listed, step->node), casts = false;
  for (size_t i = 0; i < step->inputs.count; i++)
    casts |= is_float32(self, step->inputs.items[i]) &&
             (blocked || oxr_converter_widens(self->plan->program, step->node, i));
  OXR_EACH (output, step->outputs) casts |= blocked && is_float32(self, *output);
  return casts;
}

/* Blocks the holders of the bodies that the converter cannot convert, or must not. */
static oxr_status block_bodies(list_search *self) {
  const oxr_nest *nest = self->plan->baseline->nest;
  for (int i = 1; i < (int)nest->graphs.count; i++) {
    const oxr_program *body = nest->graphs.items[i].program;
    bool stays = !oxr_is_entered(self->plan->baseline, i);
    /* The converter leaves an initializer that no node reads, but declares it float16. */
    OXR_EACH (output, body->outputs) {
      const oxr_value *value = oxr_value_at(body, *output);
      stays |= value->constant && value->constant->dtype == OXR_FLOAT32;
    }
    if (stays) OXR_TRY(block(self, oxr_holder_of(nest, i)));
  }
  /* A holder that is listed may share its name with a node in another body. */
  for (size_t before = SIZE_MAX; before != self->nodes.count;) {
    before = self->nodes.count;
    OXR_EACH (step, nest->whole.steps)
      if (step->node->origin->inside && gets_casts(self, step)) OXR_TRY(block(self, step->node));
  }
  return OXR_OK;
}

/* Whether a blocked body still finds this value in float32, under its name. */
static bool stays_float32(const list_search *self, int id) {
  const oxr_program *program = self->plan->program;
  const oxr_value *value = oxr_value_at(program, id);
  const oxr_node *maker = value->producer < 0 ? value->holder : oxr_producer(program, id)->node;
  return maker ? oxr_converter_skips(&self->listed, maker)
               : !oxr_converter_narrows(self->plan, &self->listed, id);
}

/* Sets the obstacle if the blocked holders make the list useless. */
static void check_blocked_bodies(list_search *self) {
  const oxr_narrowing *plan = self->plan;
  bool skips = false, converts = false;
  for (size_t i = 0; i < plan->program->steps.count; i++) {
    const oxr_step *step = &plan->program->steps.items[i];
    if (!oxr_converter_skips(&self->listed, step->node)) {
      converts |=
          plan->roles[i] == OXR_MAY_NARROW && !oxr_converter_blocks(&self->listed, step->node);
      continue;
    }
    skips = true;
    OXR_EACH (input, step->inputs)
      if (is_float32(self, *input) && !stays_float32(self, *input))
        self->obstacle = "keeps a subgraph in float32 only whole, and not one that reads converted "
                         "tensors from outside";
  }
  if (skips && !converts)
    self->obstacle = "keeps a subgraph in float32 only whole, which leaves nothing to convert";
}

/* Lists the kept nodes, and those of the search's first `parts` parts. */
static oxr_status choose(list_search *self, bool thorough, size_t parts) {
  const oxr_narrowing *plan = self->plan;
  for (size_t i = 0; i < plan->program->steps.count; i++) {
    const oxr_step *step = &plan->program->steps.items[i];
    bool is_wide = plan->kept[i] || plan->roles[i] == OXR_STAYS_WIDE ||
                   (plan->parts[i] >= 0 && (size_t)plan->parts[i] < parts);
    if (is_wide) OXR_TRY(block(self, step->node));
    if (step->is_live) OXR_TRY(protect_constants(self, step, is_wide, thorough));
  }
  OXR_TRY(block_bodies(self));
  check_blocked_bodies(self);
  return OXR_OK;
}

/* Measures the converted model twice, since kernels that sum in another order round differently:
 * with the runtime's kernels between casts, and in the evaluator. Gives the larger error, or NaN if
 * the runtime refuses the model. */
static oxr_status measure(const list_search *self, oxr_arena *arena, double *error) {
  oxr_baseline *baseline = self->plan->baseline;
  oxr_job_context evaluator = *baseline->job;
  oxr_model *model;
  oxr_attempt loading;
  double evaluated = NAN;
  OXR_TRY(oxr_model_converted(self->plan, &self->listed, OXR_EMULATED, arena, &model));
  OXR_TRY(oxr_measure_model(baseline, baseline->job, model, error));
  if (*error > baseline->bound) return OXR_OK;
  oxr_arena_free(arena);
  OXR_TRY(oxr_model_converted(self->plan, &self->listed, OXR_REAL, arena, &model));
  OXR_TRY(oxr_load_variant(baseline, arena, model, &loading));
  OXR_TRY(oxr_open_reference(arena, evaluator.options, (oxr_reference_settings){.falls_back = true},
                             &evaluator.engine));
  if (!loading.outcome) OXR_TRY(oxr_measure_model(baseline, &evaluator, model, &evaluated));
  *error = loading.outcome ? NAN : fmax(*error, evaluated);
  return OXR_OK;
}

/* Lengthens the list until the converted model is within the bound, or all is listed. */
static oxr_status search(list_search *self, double *error) {
  const oxr_narrowing *plan = self->plan;
  size_t measured = SIZE_MAX;
  *error = INFINITY;
  for (size_t round = 0, parts = 0; *error > plan->baseline->bound; round++) {
    OXR_TRY(choose(self, round > 0, parts));
    if (self->obstacle) break;
    if (self->nodes.count != measured) {
      oxr_arena arena = {0};
      oxr_status status = measure(self, &arena, error);
      oxr_arena_free(&arena);
      OXR_TRY(status);
    }
    measured = self->nodes.count;
    if (parts >= plan->search.count) break;
    if (round) parts += plan->search.count / MOST_ADDITIONS + 1;
  }
  return OXR_OK;
}

static bool needs_symbolic_inference(const oxr_program *program) {
  double bytes = 0;
  OXR_EACH (value, program->values) bytes += value->constant ? (double)value->constant->size : 0;
  OXR_EACH (step, program->steps)
    if (oxr_equal(step->node->domain, "com.microsoft")) return true;
  return bytes > MOST_INFERRED_BYTES;
}

/* Whether an initializer stays in float32. The converter wrongly declares it float16, like every
 * tensor. */
static bool declares_wide_initializer(const list_search *self) {
  const oxr_program *program = self->plan->program;
  OXR_EACH (info, program->graph->value_infos) {
    int id = info->name ? oxr_map_get(&program->by_name, info->name) : -1;
    const oxr_value *value = id < 0 ? NULL : oxr_value_at(program, id);
    if (value && value->constant && !value->holder && value->constant->dtype == OXR_FLOAT32 &&
        !oxr_converter_narrows(self->plan, &self->listed, id))
      return true;
  }
  return false;
}

static oxr_status add_script(const list_search *self, const oxr_names *list, bool has_unnamed,
                             double error) {
  const oxr_model *model = self->plan->program->flat->model;
  bool symbolic = needs_symbolic_inference(self->plan->program);
  oxr_text text = {.arena = self->arena};
  oxr_text_add(&text, "# With ONNX Runtime's converter, called like this, ");
  oxr_text_output_error(&text, error);
  oxr_text_add(&text, ":\n");
  oxr_text_python_list(&text, "node_block_list", list);
  oxr_text_add(&text, "\nimport onnx\nfrom onnxruntime.transformers.onnx_model import OnnxModel\n");
  if (symbolic)
    oxr_text_add(&text,
                 "from onnxruntime.tools.symbolic_shape_infer import SymbolicShapeInference\n");
  oxr_text_add(&text, "mixed = OnnxModel(onnx.load(");
  oxr_text_json(&text, model->path ? model->label : "model.onnx");
  oxr_text_add(&text, "))\n");
  if (has_unnamed)
    oxr_text_add(&text,
                 "for node in mixed.nodes():\n    node.name = node.name or node.output[0]\n");
  if (declares_wide_initializer(self))
    oxr_text_add(&text, "mixed.model.graph.ClearField(\"value_info\")\n");
  /* When its own inference fails, the converter goes on and converts blocked nodes too. */
  if (symbolic)
    oxr_text_add(&text, "SymbolicShapeInference.infer_shapes(mixed.model, auto_merge=True)"
                        "  # has to succeed\n");
  oxr_text_add(&text,
               "mixed.convert_float_to_float16(use_symbolic_shape_infer=%s, "
               "node_block_list=node_block_list)\nmixed.topological_sort()\n",
               symbolic ? "True" : "False");
  return oxr_add_script(self->plan->baseline->report, &text);
}

oxr_status oxr_advise_converter(const oxr_narrowing *plan, oxr_names *list, double *error) {
  oxr_report *report = plan->baseline->report;
  list_search self = {plan, plan->baseline->arena};
  OXR_TRY(find_obstacle(plan, &self.obstacle));
  if (!self.obstacle) OXR_TRY(search(&self, error));
  const char *obstacle = self.obstacle;
  if (!obstacle && !(*error <= plan->baseline->bound))
    obstacle = isnan(*error) ? "would make a model that does not load"
                             : "misses the allowed error with any list";
  if (obstacle) {
    *error = NAN;
    return oxr_add_remark(report, OXR_WHY_NO_BLOCK_LIST,
                          oxr_format(self.arena,
                                     "there is no node_block_list, as ONNX Runtime's "
                                     "converter %s; use -o FILE.onnx",
                                     obstacle));
  }
  bool has_unnamed = false;
  OXR_EACH (node, self.nodes) {
    has_unnamed |= oxr_blank((*node)->name);
    OXR_PUSH(&report->arena, *list, oxr_keep(report, oxr_node_label(*node)));
  }
  /* If the list is used without naming the nodes first, this blocks all that have no name. */
  if (has_unnamed) OXR_PUSH(&report->arena, *list, "");
  return report->lacks_memory ? OXR_NO_MEMORY : add_script(&self, list, has_unnamed, *error);
}
