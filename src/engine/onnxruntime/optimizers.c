/* The runtime's levels of optimization and its passes, which it calls optimizers. */
#include "engine/onnxruntime/adapter.h"

static const char *const LEVELS[] = {"all", "extended", "basic", "none", NULL};
/* The runtime's own names and numbers for them. */
static const struct {
  const char *name;
  int number;
} RUNTIME_LEVELS[] = {{"ORT_ENABLE_ALL", 99},
                      {"ORT_ENABLE_EXTENDED", 2},
                      {"ORT_ENABLE_BASIC", 1},
                      {"ORT_DISABLE_ALL", 0}};

/* The rules inside the two rule-based transformers, which the log does not name. The runtime
 * ignores one that it lacks, and one that is missing here is reached through its transformer. */
static const char FUSING_RULES[] =
    "Pad_Fusion,FuseReluClip,GemmTransposeFusion,GemmSumFusion,DivMulFusion,NotWhereFusion,"
    "ConvAddFusion,ConvMulFusion,ConvBNFusion,MatMul_BatchNormalization_Fusion,LabelEncoderFusion,"
    "ClipQuantRewrite,ReluQuantRewrite";
static const char REMOVING_RULES[] =
    "NoopElimination,CastElimination,CastChainElimination,ExpandElimination,EliminateSlice,"
    "EliminateDropout,UnsqueezeElimination,PreShapeNodeElimination,EliminateIdentity";

/* Whether the pass is a general one. Those mostly just enable the faulty optimizer, and cost the
 * most to disable. */
static bool is_general(const char *name) {
  return oxr_mentions(
      name, "RuleBased ConstantFolding ConstantSharing CommonSubexpression Fp16Initializer");
}

static size_t position_of(const char *level) {
  size_t position = 0;
  while (level && LEVELS[position + 1] && !oxr_equal(LEVELS[position], level)) position++;
  return position;
}

int oxr_ort_level(const oxr_engine_settings *settings) {
  return RUNTIME_LEVELS[position_of(settings->mode == OXR_OPTIMIZED ? settings->level : "none")]
      .number;
}

const char *oxr_ort_disabled_passes(oxr_arena *arena, const oxr_ort_engine *engine,
                                    const oxr_names *more) {
  oxr_text text = {.arena = arena};
  /* The runtime's header says commas, but it splits this list at semicolons. */
  OXR_EACH (name, engine->disabled_passes) oxr_text_add(&text, "%s%s", text.size ? ";" : "", *name);
  OXR_EACH (name, *more) oxr_text_add(&text, "%s%s", text.size ? ";" : "", *name);
  return oxr_text_string(&text);
}

oxr_status oxr_ort_read_passes(oxr_compiled *compiled, const char *log) {
  static const char BEFORE[] = "GraphTransformer ", AFTER[] = " modified: ",
                    LETTERS[] = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789_";
  for (const char *at = log; (at = strstr(at, BEFORE));) {
    at += strlen(BEFORE);
    size_t length = strspn(at, LETTERS);
    if (strncmp(at + length, AFTER, strlen(AFTER)) != 0) continue;
    const char *name = oxr_copy_text(compiled->arena, at, length);
    OXR_NEED(name);
    OXR_TRY(oxr_names_add_once(compiled->arena, &compiled->offered_passes, name));
    if (at[length + strlen(AFTER)] != '0')
      OXR_TRY(oxr_names_add_once(compiled->arena, &compiled->applied_passes, name));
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

static oxr_status rank_passes(oxr_arena *arena, const oxr_compiled *faulty,
                              const oxr_names *offered, oxr_names *ranked) {
  OXR_TRY(oxr_split_list(arena, FUSING_RULES, ranked));
  OXR_TRY(add_names(arena, &faulty->applied_passes, false, ranked));
  OXR_TRY(oxr_split_list(arena, REMOVING_RULES, ranked));
  OXR_TRY(add_names(arena, offered, false, ranked));
  return add_names(arena, offered, true, ranked);
}

static void text_disabling(oxr_text *text, const oxr_names *passes) {
  static const char *const CALLS[] = {"Python: options.add_session_config_entry(",
                                      "C:      api->AddSessionConfigEntry(options, "};
  for (int language = 0; language < 2; language++) {
    oxr_text_add(text, "\n%s\"optimization.disable_specified_optimizers\", \"", CALLS[language]);
    OXR_EACH (name, *passes) oxr_text_add(text, "%s%s", name == passes->items ? "" : ";", *name);
    oxr_text_add(text, language ? "\");" : "\")");
  }
}

static void text_level(oxr_text *text, const char *level) {
  const char *name = RUNTIME_LEVELS[position_of(level)].name;
  oxr_text_add(text,
               "\nPython: options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.%s"
               "\nC:      api->SetSessionGraphOptimizationLevel(options, %s);",
               name, name);
}

const oxr_optimizer oxr_ort_optimizer = {LEVELS, rank_passes, text_disabling, text_level};
