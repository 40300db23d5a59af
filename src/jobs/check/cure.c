/* Which optimizers to disable. */
#include "jobs/check/trials.h"

/* The rules inside the two rule-based transformers, which the log does not name. The runtime
 * ignores one that it lacks, and one that is missing here is reached through its transformer. */
static const char FUSING_RULES[] =
    "Pad_Fusion,FuseReluClip,GemmTransposeFusion,GemmSumFusion,DivMulFusion,NotWhereFusion,"
    "ConvAddFusion,ConvMulFusion,ConvBNFusion,MatMul_BatchNormalization_Fusion,LabelEncoderFusion,"
    "ClipQuantRewrite,ReluQuantRewrite";
static const char REMOVING_RULES[] =
    "NoopElimination,CastElimination,CastChainElimination,ExpandElimination,EliminateSlice,"
    "EliminateDropout,UnsqueezeElimination,PreShapeNodeElimination,EliminateIdentity";

/* These mostly prepare the way for the optimizer that is at fault, and cost the most to lose. */
static bool is_general(const char *name) {
  return oxr_mentions(
      name, "RuleBased ConstantFolding ConstantSharing CommonSubexpression Fp16Initializer");
}

oxr_status oxr_logged_optimizers(oxr_arena *arena, const char *log, bool only_applied,
                                 oxr_names *names) {
  static const char LEAD[] = "GraphTransformer ", TAIL[] = " modified: ",
                    LETTERS[] = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789_";
  for (const char *at = log; (at = strstr(at, LEAD));) {
    at += strlen(LEAD);
    size_t length = strspn(at, LETTERS);
    if (strncmp(at + length, TAIL, strlen(TAIL)) != 0 ||
        (only_applied && at[length + strlen(TAIL)] == '0'))
      continue;
    const char *name = oxr_copy_text(arena, at, length);
    OXR_NEED(name);
    OXR_TRY(oxr_names_add_once(arena, names, name));
  }
  return OXR_OK;
}

static oxr_status add_names(oxr_arena *arena, const oxr_names *names, bool general,
                            oxr_names *suspects) {
  for (size_t i = names->count; i-- > 0;)
    if (is_general(names->items[i]) == general)
      OXR_TRY(oxr_names_add_once(arena, suspects, names->items[i]));
  return OXR_OK;
}

/* The likeliest first. A load that fails cuts its log short, so an empty model gives the list. */
static oxr_status list_suspects(const oxr_lab *lab, oxr_arena *scratch, const oxr_trial *trial,
                                oxr_names *suspects) {
  oxr_arena *arena = lab->arena;
  const oxr_session_settings logged = {OXR_LEVEL_ALL, .load_only = true, .keep_log = true};
  oxr_segment empty = {.program = trial->segment.program};
  OXR_PUSH(scratch, empty.feeds, (oxr_feed){trial->segment.wanted.items[0], trial->plain[0]});
  oxr_session sessions[2];
  OXR_TRY(oxr_run_session(lab->checker->job, scratch, &trial->segment, &logged, &sessions[0]));
  OXR_TRY(oxr_run_session(lab->checker->job, scratch, &empty, &logged, &sessions[1]));
  oxr_names applied = {0}, offered = {0};
  OXR_TRY(oxr_logged_optimizers(arena, sessions[0].log, true, &applied));
  for (int i = 0; i < 2; i++)
    OXR_TRY(oxr_logged_optimizers(arena, sessions[i].log, false, &offered));
  OXR_TRY(oxr_split_list(arena, FUSING_RULES, suspects));
  OXR_TRY(add_names(arena, &applied, false, suspects));
  OXR_TRY(oxr_split_list(arena, REMOVING_RULES, suspects));
  OXR_TRY(add_names(arena, &offered, false, suspects));
  return add_names(arena, &offered, true, suspects);
}

static oxr_status search(const oxr_lab *lab, const oxr_trial *trial, oxr_names suspects,
                         oxr_names *cure) {
  bool shows;
  OXR_EACH (name, suspects) {
    *cure = (oxr_names){name, 1};
    OXR_TRY(oxr_trial_shows(lab, trial, OXR_LEVEL_ALL, *cure, &shows));
    if (!shows) return OXR_OK;
  }
  *cure = (oxr_names){0};
  OXR_TRY(oxr_trial_shows(lab, trial, OXR_LEVEL_ALL, suspects, &shows));
  if (shows) return OXR_OK;
  /* Enables each again unless it is needed, the least likely first. Those that are kept gather at
   * the end of the list, in their order. */
  for (size_t i = suspects.count; i-- > 0;) {
    const char *name = suspects.items[i];
    size_t after = --suspects.count - i;
    memmove(suspects.items + i, suspects.items + i + 1, after * sizeof name);
    OXR_TRY(oxr_trial_shows(lab, trial, OXR_LEVEL_ALL, suspects, &shows));
    if (!shows) continue;
    memmove(suspects.items + i + 1, suspects.items + i, after * sizeof name);
    suspects.items[i] = name;
    suspects.count++;
  }
  *cure = suspects;
  return OXR_OK;
}

oxr_status oxr_find_cure(const oxr_lab *lab, const oxr_trial *trial, oxr_names *cure,
                         oxr_level *level) {
  oxr_arena scratch = {0};
  oxr_names suspects = {0};
  oxr_status status = list_suspects(lab, &scratch, trial, &suspects);
  oxr_arena_free(&scratch);
  OXR_TRY(status);
  OXR_TRY(search(lab, trial, suspects, cure));
  *level = OXR_LEVEL_ALL;
  for (bool shows = !cure->count; shows && *level != OXR_LEVEL_NONE;) {
    *level = *level == OXR_LEVEL_ALL ? OXR_LEVEL_EXTENDED : *level - 1;
    OXR_TRY(oxr_trial_shows(lab, trial, *level, (oxr_names){0}, &shows));
  }
  return OXR_OK;
}

void oxr_text_cure(oxr_text *text, const oxr_names *cure, const oxr_names *setting,
                   oxr_level level) {
  if (!cure->count) {
    const char *name = level == OXR_LEVEL_EXTENDED ? "ORT_ENABLE_EXTENDED"
                       : level == OXR_LEVEL_BASIC  ? "ORT_ENABLE_BASIC"
                                                   : "ORT_DISABLE_ALL";
    oxr_text_add(
        text,
        "\nno set of optimizers was found whose disabling cures it, but a lower level does:"
        "\nPython: options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.%s"
        "\nC:      api->SetSessionGraphOptimizationLevel(options, %s);",
        name, name);
    return;
  }
  static const char *const CALLS[] = {"Python: options.add_session_config_entry(",
                                      "C:      api->AddSessionConfigEntry(options, "};
  oxr_text_add(text, "\ndisabling ");
  OXR_EACH (name, *cure) oxr_text_add(text, "%s%s", name == cure->items ? "" : " and ", *name);
  oxr_text_add(text, " cures it:");
  for (int language = 0; language < 2; language++) {
    oxr_text_add(text, "\n%s\"optimization.disable_specified_optimizers\", \"", CALLS[language]);
    OXR_EACH (name, *setting) oxr_text_add(text, "%s%s", name == setting->items ? "" : ";", *name);
    oxr_text_add(text, language ? "\");" : "\")");
  }
}
