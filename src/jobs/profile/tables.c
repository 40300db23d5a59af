/* A profile as a report: in seconds for programs, and in milliseconds on the screen. */
#include "base/sort.h"
#include "jobs/profile/rows.h"
#include "jobs/profile/timing.h"

#include <math.h>

/* On a quiet machine, the kernels' medians add up to a typical run. */
static const double STEADY_SHARE = 0.9, NOTICEABLE_SECONDS = 1e-4;

enum { NODES_SHOWN = 8, GROUPS_SHOWN = 5, APART_SHOWN = 3 };

static const oxr_column ROWS[OXR_ROW_WIDTH] = {{"seconds", true},
                                               {"share", true},
                                               {"calls", true},
                                               {"kernel"},
                                               {"origin"},
                                               {"provider"},
                                               {"flops", true},
                                               {"bytes", true},
                                               {"of_peak", true},
                                               {"nodes", .is_list = true},
                                               {"tensors", .is_list = true},
                                               {"module"},
                                               {"source"}};
static const oxr_column RESULT[] = {{"seconds", true},
                                    {"seconds_p10", true},
                                    {"seconds_p90", true},
                                    {"seconds_min", true},
                                    {"runs", true},
                                    {"warmup", true},
                                    {"load_seconds", true},
                                    {"kernel_seconds", true},
                                    {"peak_activation_bytes", true},
                                    {"machine_flops", true},
                                    {"machine_bandwidth", true}};
static const oxr_column SLOWEST[] = {{"ms", true},   {"%", true},         {"GFLOP/s", true},
                                     {"GB/s", true}, {"% of peak", true}, {"kernel"},
                                     {"node"}};
static const oxr_column GROUPS[] = {
    {"seconds", true}, {"share", true}, {"kernels", true}, {"name"}};
static const oxr_column SHOWN_GROUPS[] = {{"ms", true}, {"%", true}, {"kernels", true}, {"name"}};

oxr_status oxr_blame_kernels(const oxr_timing *timing, const oxr_ids *kernels,
                             oxr_finding *finding) {
  /* A finding about hundreds of kernels names the first. */
  enum { MOST_NODES = 256 };
  oxr_node_list nodes = {0};
  OXR_EACH (id, *kernels) {
    const oxr_kernel_time *kernel = &timing->kernels.items[*id];
    OXR_EACH (site, kernel->nodes)
      if (nodes.count < MOST_NODES)
        OXR_PUSH(timing->arena, nodes, timing->user->sites.items[*site].node);
    if (!kernel->nodes.count && kernel->near >= 0 && nodes.count < MOST_NODES)
      OXR_PUSH(timing->arena, nodes, timing->user->sites.items[kernel->near].node);
  }
  OXR_TRY(oxr_name_nodes(&timing->report->arena, &nodes, finding));
  if (nodes.count || !kernels->count) return OXR_OK;
  /* Without the model, a kernel's name may still spell out its module. */
  oxr_provenance provenance = {0};
  OXR_TRY(oxr_read_provenance(&timing->report->arena,
                              &(oxr_node){.name = timing->kernels.items[*kernels->items].name},
                              &provenance));
  finding->module = provenance.module;
  return OXR_OK;
}

static oxr_status list_of(oxr_report *report, const char *const *names, const oxr_names **list) {
  oxr_names *made;
  OXR_NEW(&report->arena, made, 1);
  *made = (oxr_names){(const char **)names};
  while (names[made->count]) made->count++;
  *list = made;
  return OXR_OK;
}

static oxr_status add_row(const oxr_timing *timing, int id, const oxr_kernel_time *whole,
                          double total) {
  oxr_report *report = timing->report;
  oxr_finding names = {0};
  OXR_TRY(oxr_blame_kernels(timing, &(oxr_ids){&id, 1}, &names));
  if (!whole->nodes.count) {
    const char **own;
    OXR_NEW(&report->arena, own, 2);
    OXR_NEED(own[0] = oxr_keep(report, whole->name));
    names.nodes = own;
  }
  double least = fmax(whole->flops / timing->peak_flops, whole->bytes / timing->peak_bandwidth);
  oxr_cell cells[] = {{.number = whole->seconds},
                      {.number = total > 0 ? whole->seconds / total : NAN},
                      {.number = whole->calls},
                      {oxr_keep(report, whole->op_type)},
                      {whole->inserted                ? "inserted"
                       : oxr_fell_back(timing, whole) ? "fallback"
                       : whole->nodes.count > 1       ? "fused"
                       : whole->nodes.count           ? "file"
                                                      : "unknown"},
                      {oxr_keep(report, whole->provider)},
                      {.number = whole->flops},
                      {.number = whole->bytes},
                      {.number = whole->seconds > 0 ? least / whole->seconds : NAN},
                      {0},
                      {0},
                      {names.module},
                      {names.source}};
  OXR_TRY(list_of(report, names.nodes, &cells[OXR_ROW_NODES].names));
  OXR_TRY(list_of(report, names.tensors, &cells[OXR_ROW_TENSORS].names));
  return oxr_add_row(report, &report->rows, cells);
}

static int slowest_first(const void *left, const void *right) {
  const oxr_cell *a = left, *b = right;
  return a->number != b->number
             ? (a->number < b->number ? 1 : -1)
             : strcmp(a[OXR_ROW_NODES].names->items[0], b[OXR_ROW_NODES].names->items[0]);
}

static oxr_status add_rows(const oxr_timing *timing, double *total) {
  oxr_table *rows = &timing->report->rows;
  oxr_kernel_time *wholes;
  OXR_NEW(timing->arena, wholes, timing->kernels.count);
  memcpy(wholes, timing->kernels.items, timing->kernels.count * sizeof *wholes);
  *total = 0;
  OXR_EACH (kernel, timing->kernels) {
    *total += kernel->seconds;
    if (kernel->part_of < 0) continue;
    oxr_kernel_time *whole = &wholes[kernel->part_of];
    whole->seconds += kernel->seconds;
    whole->bytes += fmax(kernel->bytes, 0);
    if (!isnan(kernel->flops)) whole->flops = fmax(whole->flops, 0) + kernel->flops;
    whole->op_type = timing->user->sites.items[whole->nodes.items[0]].node->op_type;
  }
  *rows = OXR_TABLE(ROWS);
  for (int i = 0; i < (int)timing->kernels.count; i++)
    if (wholes[i].part_of < 0 && wholes[i].calls > 0)
      OXR_TRY(add_row(timing, i, &wholes[i], *total));
  oxr_sort(rows->cells.items, rows->cells.count / OXR_ROW_WIDTH, sizeof(oxr_cell[OXR_ROW_WIDTH]),
           slowest_first);
  return OXR_OK;
}

static oxr_status add_slowest(const oxr_timing *timing) {
  oxr_report *report = timing->report;
  oxr_text text = {.arena = timing->arena};
  oxr_table *table;
  oxr_text_add(&text, "The slowest nodes");
  if (!isnan(timing->peak_flops + timing->peak_bandwidth))
    oxr_text_add(&text, "; this machine peaks at %.0f GFLOP/s and %.0f GB/s",
                 timing->peak_flops * 1e-9, timing->peak_bandwidth * 1e-9);
  oxr_text_add(&text, ":");
  OXR_TRY(oxr_add_section(report,
                          (oxr_section){NULL, oxr_keep_text(report, &text), OXR_TABLE(SLOWEST),
                                        oxr_rows_shown(timing->options, NODES_SHOWN)},
                          &table));
  for (size_t at = 0; at < report->rows.cells.count; at += OXR_ROW_WIDTH) {
    const oxr_cell *row = &report->rows.cells.items[at];
    const oxr_names *nodes = row[OXR_ROW_NODES].names;
    const char *module = row[OXR_ROW_MODULE].text;
    double seconds = row[OXR_ROW_SECONDS].number, giga = seconds > 0 ? 1e-9 / seconds : NAN;
    oxr_text_add(&text, "%s", nodes->items[0]);
    if (nodes->count > 1) oxr_text_add(&text, " +%zu", nodes->count - 1);
    if (oxr_among(row[OXR_ROW_ORIGIN].text, "inserted fallback"))
      oxr_text_add(&text, " (%s)", row[OXR_ROW_ORIGIN].text);
    /* TorchScript's node names spell out the module already. */
    if (module && *nodes->items[0] != '/') oxr_text_add(&text, " in %s", module);
    OXR_TRY(oxr_add_row(report, table,
                        (oxr_cell[]){{.number = seconds * 1e3},
                                     {.number = round(row[OXR_ROW_SHARE].number * 1e3) / 10},
                                     {.number = round(row[OXR_ROW_FLOPS].number * giga * 10) / 10},
                                     {.number = round(row[OXR_ROW_BYTES].number * giga * 10) / 10},
                                     {.number = round(row[OXR_ROW_OF_PEAK].number * 100)},
                                     row[OXR_ROW_KERNEL],
                                     {oxr_keep_text(report, &text)}}));
  }
  return OXR_OK;
}

static const struct grouping {
  const char *key, *title;
  int column;
  const char *origin; /* of the rows that count; NULL for all */
  size_t shown;
} GROUPINGS[] = {{"operators", "By operator:", OXR_ROW_KERNEL, NULL, GROUPS_SHOWN},
                 {"modules", "By module:", OXR_ROW_MODULE, NULL, GROUPS_SHOWN},
                 {"inserted", "Inserted by the runtime:", OXR_ROW_KERNEL, "inserted", APART_SHOWN},
                 {"fallbacks", "Fallen back to the CPU:", OXR_ROW_KERNEL, "fallback", APART_SHOWN}};

static oxr_status add_groups(const oxr_timing *timing, const struct grouping *by, double total) {
  oxr_report *report = timing->report;
  oxr_time_groups groups = {0};
  oxr_table *exact, *shown;
  for (size_t at = 0; at < report->rows.cells.count; at += OXR_ROW_WIDTH) {
    const oxr_cell *row = &report->rows.cells.items[at];
    if (!by->origin || oxr_equal(by->origin, row[OXR_ROW_ORIGIN].text))
      OXR_TRY(oxr_add_to_group(timing->arena, &groups, row[by->column].text, 1, row));
  }
  oxr_sort_groups(&groups);
  OXR_TRY(oxr_add_section(report, (oxr_section){by->key, NULL, OXR_TABLE(GROUPS)}, &exact));
  OXR_TRY(oxr_add_section(report,
                          (oxr_section){NULL, by->title, OXR_TABLE(SHOWN_GROUPS),
                                        oxr_rows_shown(timing->options, by->shown)},
                          &shown));
  OXR_EACH (group, groups.list) {
    oxr_cell cells[] = {{.number = group->seconds[1]},
                        {.number = group->seconds[1] / total},
                        {.number = group->kernels[1]},
                        {oxr_keep(report, group->name)}};
    OXR_TRY(oxr_add_row(report, exact, cells));
    cells[0].number *= 1e3;
    cells[1].number = round(cells[1].number * 1e3) / 10;
    OXR_TRY(oxr_add_row(report, shown, cells));
  }
  return OXR_OK;
}

static void text_latency(const oxr_timing *timing, oxr_text *text) {
  const oxr_numbers *latencies = &timing->latencies;
  if (latencies->count) {
    oxr_text_seconds(text, oxr_quantile(latencies, 0.5));
    oxr_text_add(text, " a run");
  }
  if (latencies->count > 1) {
    oxr_text_add(text, ", the median of %zu after %zu to warm up; 80%% took ", latencies->count,
                 timing->warmup);
    oxr_text_seconds(text, oxr_quantile(latencies, 0.1));
    oxr_text_add(text, " to ");
    oxr_text_seconds(text, oxr_quantile(latencies, 0.9));
  }
}

static void summarize(const oxr_timing *timing, double total, oxr_text *text) {
  size_t count = timing->kernels.count;
  text_latency(timing, text);
  oxr_text_add(text, "%s%zu kernel%s take%s ", timing->latencies.count ? "\n" : "", count,
               oxr_plural(count), count == 1 ? "s" : "");
  oxr_text_seconds(text, total);
  oxr_text_add(text, " under the profiler");
  if (!isnan(timing->peak_activations)) {
    oxr_text_add(text, "; activations peak at ");
    oxr_text_size(text, (uint64_t)timing->peak_activations);
  }
  if (isnan(timing->load_seconds)) return;
  oxr_text_add(text, "; loading takes ");
  oxr_text_seconds(text, timing->load_seconds);
}

static oxr_status add_result(const oxr_timing *timing, double kernel_seconds) {
  oxr_report *report = timing->report;
  const oxr_numbers *latencies = &timing->latencies;
  oxr_table *result;
  OXR_TRY(oxr_add_section(report, (oxr_section){"", NULL, OXR_TABLE(RESULT)}, &result));
  return oxr_add_row(report, result,
                     (oxr_cell[]){{.number = oxr_quantile(latencies, 0.5)},
                                  {.number = oxr_quantile(latencies, 0.1)},
                                  {.number = oxr_quantile(latencies, 0.9)},
                                  {.number = oxr_quantile(latencies, 0)},
                                  {.number = (double)latencies->count},
                                  {.number = (double)timing->warmup},
                                  {.number = timing->load_seconds},
                                  {.number = kernel_seconds},
                                  {.number = timing->peak_activations},
                                  {.number = timing->peak_flops},
                                  {.number = timing->peak_bandwidth}});
}

oxr_status oxr_add_latency(const oxr_timing *timing) {
  oxr_report *report = timing->report;
  oxr_text text = {.arena = &report->arena};
  report->rows = OXR_TABLE(ROWS);
  text_latency(timing, &text);
  oxr_text_add(&text, "\nthat is on %s, which does not tell the time of each node",
               report->runtime);
  OXR_NEED(report->summary = oxr_text_string(&text));
  return add_result(timing, NAN);
}

oxr_status oxr_add_time_tables(const oxr_timing *timing) {
  oxr_report *report = timing->report;
  double total, typical = timing->runs.items[timing->typical_run].kernel_seconds;
  OXR_TRY(add_result(timing, typical));
  OXR_TRY(add_rows(timing, &total));
  OXR_TRY(add_slowest(timing));
  for (size_t i = 0; i < OXR_COUNT(GROUPINGS); i++)
    OXR_TRY(add_groups(timing, &GROUPINGS[i], total));
  oxr_text text = {.arena = &report->arena};
  summarize(timing, total, &text);
  OXR_NEED(report->summary = oxr_text_string(&text));
  return total < STEADY_SHARE * typical && typical - total > NOTICEABLE_SECONDS
             ? oxr_add_remark(report, OXR_WHY_UNSTEADY_TIMES,
                              "the times vary from run to run; if other work was going on, "
                              "measure again without it")
             : OXR_OK;
}
