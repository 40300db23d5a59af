/* Inputs that the reference takes and the candidate refuses. */
#include "jobs/sbs/probing.h"
#include "model/describe.h"
#include "reduce/reproducer.h"

/* Looks for another size of a dimension at which the reference runs. */
static oxr_status find_other_size(const oxr_model_comparison *comparison,
                                  const oxr_input_search *alone, int position, oxr_free_dims *dims,
                                  bool *runs) {
  const oxr_free_dim *dim = &alone->dims.items[position];
  const int64_t sizes[] = {oxr_nearby_size(dim), 2 * dim->size};
  oxr_arena *arena = comparison->locator.arena;
  /* It changes alone, with those that are fixed like it, or with all of its size. */
  oxr_ids groups[3] = {{&position, 1}};
  OXR_EACH (other, alone->dims) {
    if (other->size != dim->size || other->is_derived || other->is_dictated) continue;
    if (other->is_narrowed && other->meaning == dim->meaning)
      OXR_PUSH(arena, groups[1], (int)(other - alone->dims.items));
    OXR_PUSH(arena, groups[2], (int)(other - alone->dims.items));
  }
  *runs = false;
  for (size_t group = 0; group < OXR_COUNT(groups); group++) {
    if (group && groups[group].count <= groups[group - 1].count) continue;
    for (size_t i = 0; i < OXR_COUNT(sizes) && !*runs; i++) {
      OXR_TRY(oxr_resize(arena, &alone->dims, &groups[group], sizes[i], dims));
      OXR_TRY(oxr_runs_at(comparison->locator.reference_job, alone, dims, runs));
    }
  }
  return OXR_OK;
}

static int counterpart_of(const oxr_scope *scope, int input) {
  OXR_EACH (feed, scope->candidate.feeds)
    if (scope->links[feed->value].partner == input) return feed->value;
  return -1;
}

static oxr_status add_finding(const oxr_model_comparison *comparison, int input, bool is_fault,
                              const char *consequence, oxr_draft_finding **added) {
  oxr_scope *scope = comparison->scope;
  oxr_report *report = comparison->locator.report;
  const oxr_value *own = oxr_value_at(comparison->candidate, counterpart_of(scope, input));
  oxr_text text = {.arena = &report->arena};
  oxr_text_add(&text, "its input '");
  oxr_text_safe(&text, own->name);
  oxr_text_add(&text, "' is ");
  oxr_text_declared_type(&text, own->declared);
  oxr_text_add(&text, ", the reference has ");
  oxr_text_declared_type(&text, oxr_value_at(comparison->reference, input)->declared);
  oxr_text_add(&text, "\n%s", consequence);
  oxr_draft_finding finding =
      oxr_new_finding(OXR_WHY_INPUT_NARROWED, is_fault, oxr_text_string(&text));
  OXR_NEED(finding.message && (finding.tensor = oxr_keep(report, own->name)));
  OXR_PUSH(&report->arena, scope->findings, finding);
  *added = &scope->findings.items[scope->findings.count - 1];
  return OXR_OK;
}

/* A size that the user's own inputs or --dim have is taken to be fixed on purpose. */
static oxr_status check_sizes(oxr_model_comparison *comparison) {
  const oxr_job_context *job = comparison->locator.reference_job;
  oxr_arena *arena = comparison->locator.arena;
  oxr_input_search alone = comparison->inputs, witness;
  alone.other = NULL;
  oxr_ids lost = {0};
  oxr_free_dims other_sizes = {0};
  bool is_fault = false;
  for (int i = 0; i < (int)alone.dims.count; i++) {
    const oxr_free_dim *dim = &alone.dims.items[i];
    oxr_free_dims dims;
    bool runs = false;
    if (dim->is_narrowed && !dim->is_derived && counterpart_of(comparison->scope, dim->value) >= 0)
      OXR_TRY(find_other_size(comparison, &alone, i, &dims, &runs));
    if (!runs) continue;
    if (!is_fault) other_sizes = dims;
    is_fault |= !dim->is_given && !alone.given;
    OXR_PUSH(arena, lost, i);
  }
  if (!lost.count) return OXR_OK;
  oxr_text text = {.arena = arena};
  oxr_text_add(&text, "it takes only ");
  oxr_text_sizes(&text, &alone.dims, &lost);
  oxr_text_add(&text, ", where the reference runs at other sizes too");
  if (is_fault) oxr_text_add(&text, "\nif that is meant, give each of these sizes with --dim");
  oxr_draft_finding *finding;
  OXR_NEED(oxr_text_string(&text));
  OXR_TRY(add_finding(comparison, alone.dims.items[lost.items[0]].value, is_fault, text.data,
                      &finding));
  OXR_TRY(oxr_resize_inputs(arena, job, &alone, &other_sizes, 0, &witness));
  return oxr_keep_witness(job, arena, comparison->reference, &witness.feeds, finding);
}

/* Ids, masks and positions fit any integer type that tools choose. Other numbers may not. */
static oxr_status check_integers(const oxr_model_comparison *comparison, const oxr_prober *prober) {
  for (size_t i = 0; i < comparison->inputs.feeds.count; i++) {
    const oxr_input_domain *domain = &prober->domains[i];
    int input = comparison->inputs.feeds.items[i].value,
        own = counterpart_of(comparison->scope, input);
    oxr_dtype dtype = own < 0 ? OXR_UNDEFINED : comparison->scope->links[own].natural.dtype;
    oxr_draft_finding *finding;
    if (oxr_is_integer(dtype) && domain->kind != OXR_FIXED_INPUT &&
        domain->largest > oxr_largest(dtype))
      OXR_TRY(add_finding(comparison, input, false,
                          "it cannot take all the numbers that the reference does", &finding));
  }
  return OXR_OK;
}

oxr_status oxr_check_narrowed_inputs(oxr_model_comparison *comparison, const oxr_prober *prober) {
  bool narrowed = false, known;
  OXR_EACH (feed, comparison->scope->candidate.feeds) {
    const oxr_tensor_type *own = oxr_declared_tensor(
                              oxr_value_at(comparison->candidate, feed->value)->declared),
                          *other = oxr_declared_tensor(
                              oxr_value_at(comparison->reference,
                                           comparison->scope->links[feed->value].partner)
                                  ->declared);
    for (size_t i = 0; own && own->shape && other && other->shape &&
                       i < OXR_MIN(own->shape->dims.count, other->shape->dims.count);
         i++)
      narrowed |= oxr_dim_is_fixed(&own->shape->dims.items[i]) &&
                  !oxr_dim_is_fixed(&other->shape->dims.items[i]);
  }
  if (narrowed) {
    OXR_TRY(oxr_learn_dims(comparison->locator.arena, comparison->locator.reference_job,
                           &comparison->inputs, &known));
    OXR_TRY(check_sizes(comparison));
  }
  return check_integers(comparison, prober);
}
