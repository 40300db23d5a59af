/* The kernels' and the optimizers' stages on a black-box engine. */
#include "jobs/check/checker.h"
#include "locate/black_box/deployed.h"

static oxr_status end_stages(oxr_checker *checker, const oxr_deployed_model *model) {
  const char *detail =
      model->is_located   ? oxr_format(model->arena, "the search took %zu compiles",
                                       checker->target.engine->compiles)
      : model->is_random  ? "the model draws random numbers, so its other nodes ran in parts"
      : model->error == 0 ? "the whole model's outputs are the reference's"
      : isfinite(model->error)
          ? oxr_format(model->arena, "the whole model's outputs are off by %.1g", model->error)
          : "the whole model gives no right result";
  int progress = model->is_settled ? OXR_DONE : OXR_NOT_DONE;
  bool has_kernels = model->is_located || model->is_random || model->results;
  OXR_TRY(oxr_end_stage(checker, OXR_KERNELS, has_kernels ? progress : OXR_NOT_DONE, detail));
  return oxr_end_stage(checker, OXR_OPTIMIZERS, progress, detail);
}

static oxr_status check(oxr_checker *checker, oxr_deployed_model *model) {
  OXR_TRY(oxr_judge_deployed(model));
  OXR_EACH (finding, model->findings) {
    bool is_of_a_kernel = finding->reason == OXR_WHY_LOWER_PRECISION ||
                          (model->is_located && finding->reason != OXR_WHY_WRONG_FUSION &&
                           finding->reason != OXR_WHY_OPTIMIZER_FAILS);
    finding->stage = is_of_a_kernel ? OXR_KERNELS : OXR_OPTIMIZERS;
    finding->order = (int)checker->findings.count;
    checker->stages[finding->stage].failed |= finding->is_fault;
    OXR_PUSH(checker->arena, checker->findings, *finding);
  }
  checker->benign_error = model->error;
  return end_stages(checker, model);
}

oxr_status oxr_check_black_box(oxr_checker *checker, bool is_first) {
  oxr_arena arena = {0};
  oxr_status status =
      check(checker, &(oxr_deployed_model){&arena, checker->arena, &checker->target, checker->job,
                                           checker->program, &checker->inputs.feeds, checker->sizes,
                                           checker->plain->values, checker->roundoff,
                                           &checker->reproducers, is_first});
  oxr_arena_free(&arena);
  return status;
}
