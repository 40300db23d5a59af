/* Measures this machine's peaks with the same runtime, provider and threads: on one large float32
 * product, and on one pass over more memory than a core's caches hold. */
#include "base/machine.h"
#include "engine/engine.h"
#include "jobs/profile/timing.h"

#include <math.h>

/* Short runs, of which one is likely to go undisturbed; more threads need a larger product. */
enum { SIDE = 512, STREAM_ROWS = 8192, STREAM_COLUMNS = 1024, RUNS = 8 };

/* Measures the best time of one node on a matrix of zeros, which a product takes as both inputs;
 * NaN if it fails. */
static oxr_status time_node(oxr_arena *arena, const oxr_job_context *job, const char *op_type,
                            const int64_t dims[2], double *seconds) {
  oxr_tensor *matrix = oxr_tensor_new(OXR_FLOAT32, (oxr_shape){2, dims});
  OXR_TRY(oxr_tensor_keep(arena, matrix));
  oxr_value_info input = {.name = "x"}, output = {.name = "y"};
  OXR_TRY(oxr_type_of(arena, matrix, true, &input.type));
  oxr_node node = {.op_type = op_type,
                   .inputs = {(const char *[]){"x", "x"}, 1 + oxr_equal(op_type, "MatMul")},
                   .outputs = {&output.name, 1}};
  oxr_graph graph = {.nodes = {&node, 1}, .inputs = {&input, 1}, .outputs = {&output, 1}};
  const oxr_model model = {.label = op_type,
                           .proto = {.ir_version = 7,
                                     .graph = &graph,
                                     .opsets = {&(oxr_opset){.domain = "", .version = 13}, 1}}};
  oxr_program *program;
  oxr_segment whole;
  oxr_compiled compiled;
  OXR_TRY(oxr_program_of_model(arena, &model, &program, job->error));
  oxr_feed feed = {program->inputs.items[0], matrix};
  OXR_TRY(oxr_whole_segment(arena, program, &(oxr_feeds){&feed, 1}, &whole));
  OXR_TRY(oxr_compile_and_run(job, arena, &whole,
                              &(oxr_engine_settings){OXR_OPTIMIZED, .warmup = 1, .repeat = RUNS},
                              &compiled));
  *seconds = NAN;
  OXR_EACH (time, compiled.seconds) *seconds = fmin(*seconds, *time);
  return OXR_OK;
}

oxr_status oxr_measure_machine(oxr_timing *timing, const oxr_job_context *job) {
  oxr_arena arena = {0};
  double product = NAN, stream = NAN;
  size_t threads = job->options->threads ? (size_t)job->options->threads : oxr_cores();
  int64_t side = SIDE * (int64_t)ceil(cbrt((double)threads / 2));
  oxr_status status = time_node(&arena, job, "MatMul", (int64_t[]){side, side}, &product);
  if (!status)
    status = time_node(&arena, job, "Relu", (int64_t[]){STREAM_ROWS, STREAM_COLUMNS}, &stream);
  oxr_arena_free(&arena);
  timing->peak_flops = 2 * pow((double)side, 3) / product;
  timing->peak_bandwidth = 2.0 * STREAM_ROWS * STREAM_COLUMNS * sizeof(float) / stream;
  if (status != OXR_NO_RESOURCES && status != OXR_NO_MEMORY) return status;
  return oxr_add_remark(timing->report, OXR_WHY_PEAKS_NOT_MEASURED,
                        "there was too little memory to measure this machine's peaks");
}
