/* Which layers of a quantized model cost its outputs most, and which to leave in float. */
#include "base/sort.h"
#include "data/inputs.h"
#include "jobs/precision/confirming.h"
#include "jobs/precision/layers.h"
#include "jobs/precision/options.h"
#include "jobs/precision/search.h"
#include "jobs/precision/tracing.h"
#include "jobs/precision/unreached.h"
#include "jobs/precision/wording.h"

#include <math.h>

/* With every layer excluded, the outputs should be within this of the float model's. */
static const double RESIDUE = 1e-3;
enum { LAYERS_SHOWN = 10 };

static const oxr_column ROWS[] = {
    {"status"},  {"effect", true},       {"error", true}, {"accumulated", true},
    {"op_type"}, {"weight_bytes", true}, {"tensor"},      {"node"},
    {"module"}};
static const oxr_column RANKING[] = {{"alone", true}, {"left", true}, {"float_bytes", true},
                                     {"op_type"},     {"node"},       {"module"}};
static const oxr_column RESULT[] = {
    {"max_error", true},       {"error", true},
    {"repaired_error", true},  {"nodes_to_exclude", .is_list = true},
    {"quantizer_error", true}, {"written"}};

typedef struct rank {
  int layer;
  double effect; /* on the outputs, when no other layer is quantized */
} rank;

typedef struct ranking {
  oxr_baseline *baseline;
  oxr_layering layering;
  size_t count;
  rank *ranks;
  bool *excluded;              /* for each layer */
  double *local, *accumulated; /* for each value of the float model */
  double plain_error, residue, error;
  size_t unexamined; /* quantized layers and nodes that are not ranked */
} ranking;

/* Whether the last variant failed for a fault of its own. With control flow, rounding can make a
 * Loop endless or change the shape of a result, and that is a loss like any other. */
static bool is_broken(const oxr_baseline *baseline) {
  return *baseline->cause.message && (baseline->was_refused || baseline->nest->graphs.count == 1);
}

static oxr_status measure(ranking *self, double *error) {
  oxr_arena arena = {0};
  oxr_model_builder builder;
  oxr_status status = oxr_exclude_layers(&self->layering, self->excluded, &arena, &builder);
  if (!status) status = oxr_measure_built(self->baseline, &builder, error);
  oxr_arena_free(&arena);
  if (status || !is_broken(self->baseline)) return status;
  return OXR_FAIL(self->baseline->job->error, OXR_INVALID,
                  "%s: with layers of the float model put back, it fails %s; compare the two with "
                  "`onnxray sbs`",
                  self->layering.quantized->flat->model->label, self->baseline->cause.message);
}

static oxr_status exclude_ranked(ranking *self, const bool *kept) {
  for (size_t i = 0; i < self->count; i++) self->excluded[self->ranks[i].layer] = kept[i];
  return oxr_complete_exclusion(&self->layering, self->excluded);
}

static oxr_status measure_ranked(void *context, const bool *kept, double *error) {
  OXR_TRY(exclude_ranked(context, kept));
  return measure(context, error);
}

static oxr_status measure_first(ranking *self, size_t count, double *error) {
  for (size_t i = 0; i < self->count; i++) self->excluded[self->ranks[i].layer] = i < count;
  OXR_TRY(oxr_complete_exclusion(&self->layering, self->excluded));
  return measure(self, error);
}

static int most_harmful_first(const void *left, const void *right) {
  const rank *a = left, *b = right;
  return a->effect != b->effect ? (a->effect < b->effect ? 1 : -1) : a->layer - b->layer;
}

/* Measures each layer as the only quantized one. Excluding one layer of many would not work: that
 * changes the others' rounding about as much as the error itself. */
static oxr_status rank_layers(ranking *self) {
  for (size_t i = 0; i < self->count; i++) self->excluded[i] = true;
  OXR_TRY(measure(self, &self->residue));
  for (size_t i = 0; i < self->count; i++) {
    self->ranks[i].layer = (int)i;
    self->excluded[i] = false;
    OXR_TRY(measure(self, &self->ranks[i].effect));
    self->excluded[i] = true;
  }
  oxr_sort(self->ranks, self->count, sizeof *self->ranks, most_harmful_first);
  return OXR_OK;
}

static oxr_status trace(ranking *self) {
  const oxr_layering *layering = &self->layering;
  size_t count = layering->original->values.count;
  const oxr_model *model = layering->quantized->flat->model;
  oxr_map partners = {0};
  OXR_NEW(self->baseline->arena, self->local, count);
  OXR_NEW(self->baseline->arena, self->accumulated, count);
  for (int id = 0; id < (int)count; id++)
    if (layering->forms[id].real >= 0)
      OXR_TRY(oxr_map_put(self->baseline->arena, &partners,
                          oxr_value_at(layering->quantized, layering->forms[id].real)->name, id));
  OXR_TRY(oxr_trace_variant(self->baseline, model, &partners, true, self->local));
  return oxr_trace_variant(self->baseline, model, &partners, false, self->accumulated);
}

static oxr_status add_tradeoff(ranking *self) {
  oxr_report *report = self->baseline->report;
  oxr_table *table;
  double bytes = 0;
  OXR_TRY(oxr_add_section(report,
                          (oxr_section){"ranking",
                                        "The error that each layer causes alone, and what is left "
                                        "with it and those above in float:",
                                        OXR_TABLE(RANKING), LAYERS_SHOWN},
                          &table));
  for (size_t i = 0; i < OXR_MIN(self->count, LAYERS_SHOWN); i++) {
    const oxr_layer *layer = &self->layering.layers.items[self->ranks[i].layer];
    const oxr_node *node = layer->nodes.items[0];
    oxr_provenance provenance = {0};
    double left;
    /* TorchScript's node names spell out the module already. */
    if (*oxr_node_label(node) != '/')
      OXR_TRY(oxr_read_provenance(&report->arena, node->origin->written, &provenance));
    OXR_TRY(measure_first(self, i + 1, &left));
    OXR_TRY(oxr_add_row(report, table,
                        (oxr_cell[]){{.number = self->ranks[i].effect},
                                     {.number = left},
                                     {.number = bytes += (double)layer->weight_bytes},
                                     {oxr_keep(report, node->op_type)},
                                     {oxr_keep(report, oxr_node_label(node))},
                                     {provenance.module}}));
  }
  return OXR_OK;
}

static oxr_status choose(ranking *self) {
  oxr_baseline *baseline = self->baseline;
  int64_t top = oxr_get_option(baseline->job->options, &oxr_precision_command, "top").integer;
  if (top >= 0 || self->plain_error <= baseline->bound)
    return measure_first(self, top < 0 ? 0 : (size_t)top, &self->error);
  /* Independent errors add up in their squares. */
  oxr_search search = {self->count, self->count, NULL, oxr_aim_of(baseline), measure_ranked, self};
  for (double squares = 0; search.first_guess > 1; search.first_guess--) {
    squares += pow(self->ranks[search.first_guess - 1].effect, 2);
    if (squares > baseline->bound * baseline->bound) break;
  }
  OXR_TRY(oxr_find_fewest(baseline->arena, &search));
  OXR_TRY(exclude_ranked(self, search.kept));
  self->error = search.error;
  return search.exhausted ? oxr_add_remark(baseline->report, OXR_WHY_SEARCH_EXHAUSTED,
                                           "the search ran out of trials, so fewer "
                                           "layers may be enough")
                          : OXR_OK;
}

static oxr_status confirm(ranking *self, oxr_arena *arena, bool *added) {
  oxr_model_builder builder;
  oxr_model *model;
  double error;
  OXR_TRY(oxr_exclude_layers(&self->layering, self->excluded, arena, &builder));
  OXR_TRY(oxr_build_tidy_model(&builder, &model, self->baseline->job->error));
  return oxr_confirm_variant(self->baseline, model, &error, added);
}

/* Chooses again with each sample of the user's that the choice fails on. */
static oxr_status choose_and_confirm(ranking *self) {
  oxr_baseline *baseline = self->baseline;
  bool has_top = oxr_get_option(baseline->job->options, &oxr_precision_command, "top").text;
  baseline->data->adds_no_more |= has_top;
  for (bool added = true; added;) {
    OXR_TRY(choose(self));
    if (!baseline->data->is_streamed || (!has_top && self->plain_error <= baseline->bound)) break;
    oxr_arena arena = {0};
    oxr_status status = confirm(self, &arena, &added);
    oxr_arena_free(&arena);
    OXR_TRY(status);
  }
  return OXR_OK;
}

static oxr_status write_mixed(ranking *self, oxr_arena *arena) {
  oxr_baseline *baseline = self->baseline;
  oxr_model_builder builder;
  oxr_model *model;
  oxr_attempt loading;
  OXR_TRY(oxr_exclude_layers(&self->layering, self->excluded, arena, &builder));
  OXR_TRY(oxr_build_tidy_model(&builder, &model, baseline->job->error));
  OXR_TRY(oxr_measure_model(baseline, baseline->job, model, &self->error));
  OXR_TRY(oxr_load_variant(baseline, arena, model, &loading));
  if (!loading.outcome) return oxr_write_variant(baseline, model);
  return OXR_FAIL(baseline->job->error, OXR_INVALID,
                  "%s: not written, as the runtime refuses the mixed model: %s", baseline->path,
                  loading.cause.message);
}

static int result_of(const ranking *self, const oxr_layer *layer) {
  const oxr_quantized_form *forms = self->layering.forms;
  int last = layer->steps.items[layer->steps.count - 1];
  OXR_EACH (output, self->layering.original->steps.items[last].outputs)
    if (*output >= 0 && (forms[*output].real >= 0 || forms[*output].whole >= 0)) return *output;
  return -1;
}

/* Returns the name of the layer's result in the quantized file. */
static const char *tensor_of(const ranking *self, const oxr_layer *layer) {
  const oxr_quantized_form *form = &self->layering.forms[result_of(self, layer)];
  return oxr_keep(
      self->baseline->report,
      oxr_written_name(self->layering.quantized_nest, form->real >= 0 ? form->real : form->whole));
}

static oxr_status add_finding(const ranking *self, rank own, bool is_fault) {
  oxr_report *report = self->baseline->report;
  const oxr_layer *layer = &self->layering.layers.items[own.layer];
  oxr_finding finding = {.is_fault = is_fault,
                         .reason = oxr_reason_code(OXR_WHY_QUANTIZATION),
                         .error = self->local[result_of(self, layer)],
                         .effect = own.effect};
  oxr_text text = {.arena = &report->arena};
  const char **tensors;
  oxr_text_add(&text, "with only this layer quantized, ");
  oxr_text_output_error(&text, own.effect);
  oxr_text_surroundings(&text, layer->nodes.items[0]);
  OXR_NEED(finding.message = oxr_text_string(&text));
  OXR_TRY(oxr_name_nodes(&report->arena, &layer->nodes, &finding));
  OXR_NEW(&report->arena, tensors, 2);
  OXR_NEED(tensors[0] = tensor_of(self, layer));
  finding.tensors = tensors;
  OXR_TRY(oxr_copy_finding(report, finding));
  /* The short report shows the ranking instead of the findings. */
  return oxr_fold_finding(report, report->findings.count - 1, NULL);
}

static oxr_status add_findings(const ranking *self) {
  bool harmed = self->plain_error > self->baseline->bound;
  for (int excluded = 1; excluded >= 0; excluded--)
    for (size_t i = 0; i < self->count; i++)
      if (self->excluded[self->ranks[i].layer] == excluded && (excluded || i < LAYERS_SHOWN))
        OXR_TRY(add_finding(self, self->ranks[i], harmed && excluded));
  return OXR_OK;
}

/* Lists the nodes to exclude. The list stays empty if one of them cannot be named to the
 * quantizer. */
static oxr_status list_excluded(const ranking *self, oxr_names *list) {
  oxr_report *report = self->baseline->report;
  for (size_t i = 0; i < self->count; i++) {
    const oxr_layer *layer = &self->layering.layers.items[self->ranks[i].layer];
    if (!self->excluded[self->ranks[i].layer]) continue;
    OXR_EACH (node, layer->nodes) {
      const char *name = (*node)->origin->written->name;
      if (oxr_blank(name) || !oxr_is_utf8(name) || oxr_is_in_function(*node)) {
        list->count = 0;
        return oxr_add_remark(report, OXR_WHY_NO_EXCLUSION_LIST,
                              "there is no nodes_to_exclude, as some of those nodes have "
                              "no name or are in a function; use -o FILE.onnx");
      }
      OXR_NEED(name = oxr_keep(report, name));
      OXR_TRY(oxr_names_add_once(&report->arena, list, name));
    }
    if (!layer->as_matmul) continue;
    const char *name =
        oxr_format(&report->arena, "%s_MatMul", oxr_node_label(layer->nodes.items[0]));
    OXR_NEED(name);
    OXR_TRY(oxr_names_add_once(&report->arena, list, name));
  }
  return OXR_OK;
}

/* Prints the list. `error` is set only if the quantizer will make the model that was measured. */
static oxr_status advise_quantizer(const ranking *self, oxr_names *list, double *error) {
  oxr_text script = {.arena = self->baseline->arena};
  const oxr_node *recalibrated;
  OXR_TRY(list_excluded(self, list));
  if (!list->count) return OXR_OK;
  OXR_TRY(oxr_find_new_range(script.arena, &self->layering, self->excluded, &recalibrated));
  if (self->residue > RESIDUE) {
    oxr_text_add(&script, "# For ONNX Runtime's quantizer. Measure its result, as the two models "
                          "differ in more than that");
  } else if (recalibrated) {
    oxr_text_add(&script, "# For ONNX Runtime's quantizer. Measure its result, as it will choose a "
                          "new range at a ");
    oxr_text_safe(&script, recalibrated->op_type);
  } else {
    oxr_text_add(&script, "# With ONNX Runtime's quantizer, called as before but with this list, ");
    oxr_text_output_error(&script, *error = self->error);
  }
  oxr_text_add(&script, ":\n");
  oxr_text_python_list(&script, "nodes_to_exclude", list);
  return oxr_add_script(self->baseline->report, &script);
}

/* Adds the rows, in the order of the model. */
static oxr_status add_rows(const ranking *self) {
  oxr_report *report = self->baseline->report;
  double *effects;
  OXR_NEW(self->baseline->arena, effects, self->count);
  for (size_t i = 0; i < self->count; i++) effects[self->ranks[i].layer] = self->ranks[i].effect;
  report->rows = OXR_TABLE(ROWS);
  for (size_t i = 0; i < self->count; i++) {
    const oxr_layer *layer = &self->layering.layers.items[i];
    const oxr_node *node = layer->nodes.items[0];
    oxr_provenance provenance = {0};
    OXR_TRY(oxr_read_provenance(&report->arena, node->origin->written, &provenance));
    OXR_TRY(oxr_add_row(report, &report->rows,
                        (oxr_cell[]){{self->excluded[i] ? "kept" : "quantized"},
                                     {.number = effects[i]},
                                     {.number = self->local[result_of(self, layer)]},
                                     {.number = self->accumulated[result_of(self, layer)]},
                                     {oxr_keep(report, node->op_type)},
                                     {.number = (double)layer->weight_bytes},
                                     {tensor_of(self, layer)},
                                     {oxr_keep(report, oxr_node_label(node))},
                                     {provenance.module}}));
  }
  return OXR_OK;
}

static oxr_status summarize(const ranking *self) {
  const oxr_baseline *baseline = self->baseline;
  oxr_text text = {.arena = &baseline->report->arena};
  size_t excluded = 0;
  for (size_t i = 0; i < self->count; i++) excluded += self->excluded[i];
  if (baseline->report->verdict == OXR_VERDICT_UNCHECKED)
    oxr_text_add(&text, "%zu of %zu layers are not examined; ", self->unexamined,
                 baseline->report->total);
  oxr_text_add(&text, "quantized, ");
  oxr_text_output_error(&text, self->plain_error);
  if (excluded) {
    oxr_text_add(&text, "; with %zu of %zu layers in float ", excluded, self->count);
    oxr_text_output_error(&text, self->error);
  }
  oxr_text_standing(&text, baseline, self->error);
  if (baseline->path) oxr_text_add(&text, "\nwrote and verified ");
  oxr_text_safe(&text, baseline->path);
  OXR_NEED(baseline->report->summary = oxr_text_string(&text));
  if (self->residue <= RESIDUE) return OXR_OK;
  text = (oxr_text){.arena = baseline->arena};
  oxr_text_add(&text, "even with every layer in float ");
  oxr_text_output_error(&text, self->residue);
  oxr_text_add(&text, ", which blurs the ranking; `onnxray sbs` finds what else differs");
  return oxr_add_remark(baseline->report, OXR_WHY_DIFFERS_IN_FLOAT, oxr_text_string(&text));
}

static oxr_status tell(const ranking *self) {
  const oxr_baseline *baseline = self->baseline;
  oxr_report *report = baseline->report;
  oxr_names *list;
  oxr_table *result;
  OXR_NEW(&report->arena, list, 1);
  double promised = NAN;
  OXR_TRY(add_findings(self));
  OXR_TRY(advise_quantizer(self, list, &promised));
  OXR_TRY(add_rows(self));
  OXR_TRY(oxr_add_section(report, (oxr_section){"", NULL, OXR_TABLE(RESULT)}, &result));
  OXR_TRY(oxr_add_row(report, result,
                      (oxr_cell[]){{.number = baseline->bound},
                                   {.number = self->plain_error},
                                   {.number = self->error},
                                   {.names = list},
                                   {.number = promised},
                                   {oxr_keep(report, baseline->path)}}));
  if (self->plain_error > baseline->bound)
    OXR_TRY(oxr_report_excess_loss(baseline, OXR_WHY_QUANTIZATION, self->plain_error));
  if (self->unexamined) OXR_TRY(oxr_leave_unchecked(report, OXR_WHY_NODES_NOT_EXAMINED));
  return summarize(self);
}

/* Leaves out the layers that no sample runs, and fills the coverage. */
static oxr_status keep_reached_layers(ranking *self) {
  const oxr_baseline *baseline = self->baseline;
  size_t apart = oxr_count_quantized_apart(&self->layering), *left;
  OXR_NEW(baseline->arena, left, baseline->nest->graphs.count);
  baseline->report->total = self->layering.layers.count + apart;
  oxr_drop_unreached_layers(&self->layering, baseline, left);
  baseline->report->compared = self->count = self->layering.layers.count;
  self->unexamined = baseline->report->total - self->count;
  return oxr_remark_on_unreached(baseline, left, apart, "quantized");
}

static oxr_status check_interface(const oxr_baseline *baseline, const oxr_program *quantized) {
  oxr_ids inputs;
  const char *odd = NULL;
  OXR_TRY(oxr_required_inputs(baseline->arena, quantized, &inputs));
  OXR_EACH (input, inputs) {
    const char *name = oxr_value_at(quantized, *input)->name;
    if (oxr_ids_find(&baseline->program->inputs, oxr_map_get(&baseline->program->by_name, name)) <
        0)
      odd = name;
  }
  OXR_EACH (output, baseline->program->outputs) {
    const char *name = oxr_value_at(baseline->program, *output)->name;
    if (oxr_ids_find(&quantized->outputs, oxr_map_get(&quantized->by_name, name)) < 0) odd = name;
  }
  return odd ? OXR_FAIL(baseline->job->error, OXR_INVALID,
                        "%s: only one of the two models has '%s' in its interface; pass the float "
                        "model that was quantized",
                        quantized->flat->model->label, odd)
             : OXR_OK;
}

oxr_status oxr_analyze_quantized(oxr_baseline *baseline, const oxr_model *quantized) {
  oxr_error *error = baseline->job->error;
  oxr_program *program;
  oxr_nest *nest;
  OXR_TRY(oxr_program_of_model(baseline->arena, quantized, &program, error));
  OXR_TRY(check_interface(baseline, program));
  OXR_TRY(oxr_open_nest(baseline->arena, program, &nest, error));
  ranking self = {baseline, {baseline->nest, nest, &baseline->nest->whole, &nest->whole}};
  OXR_TRY(oxr_find_layers(baseline->arena, &self.layering));
  if (!self.layering.layers.count)
    return OXR_FAIL(
        error, OXR_INVALID, "%s: it has no quantized layer of %s; %s", quantized->label,
        baseline->program->flat->model->label,
        oxr_count_quantized_apart(&self.layering)
            ? "its quantized nodes are in subgraphs that cannot be paired with that model's"
            : "name the float model first, or compare other pairs with `onnxray sbs`");
  OXR_TRY(oxr_run_baseline(baseline));
  if (!baseline->samples.count) return OXR_OK;
  double on_all;
  OXR_TRY(oxr_reach_other_bodies(baseline));
  OXR_TRY(oxr_take_other_branches(baseline));
  OXR_TRY(oxr_confirm_variant(baseline, quantized, &on_all, &(bool){false}));
  OXR_TRY(oxr_probe_variant(baseline, quantized, 0, &(bool){false}));
  OXR_TRY(oxr_measure_model(baseline, baseline->job, quantized, &self.plain_error));
  self.plain_error = fmax(self.plain_error, on_all);
  if (is_broken(baseline))
    return OXR_FAIL(error, OXR_INVALID, "%s: it fails %s", quantized->label,
                    baseline->cause.message);

  OXR_TRY(keep_reached_layers(&self));
  OXR_NEW(baseline->arena, self.ranks, self.count);
  OXR_NEW(baseline->arena, self.excluded, self.count);
  OXR_TRY(trace(&self));
  OXR_TRY(rank_layers(&self));
  OXR_TRY(add_tradeoff(&self));
  OXR_TRY(choose_and_confirm(&self));
  oxr_arena arena = {0};
  oxr_status status = baseline->path ? write_mixed(&self, &arena) : OXR_OK;
  oxr_arena_free(&arena);
  self.error = fmax(self.error, oxr_confirmed_error(baseline));
  return status ? status : tell(&self);
}
