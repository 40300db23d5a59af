#include "report/formats.h"

#include "base/output.h"

#include <onnxray/inspect.h>

static const struct format {
  const char *name;
  oxr_status (*print)(const oxr_printing *printing);
} FORMATS[] = {{"pretty", oxr_print_listing}, {"raw", oxr_print_raw},
               {"text", oxr_print_lanes},     {"printer", oxr_print_syntax},
               {"shape", oxr_print_shapes},   {"dot", oxr_print_dot}};

oxr_status oxr_model_render(const oxr_model *model, const char *format, const oxr_options *options,
                            oxr_writer write, void *context, oxr_error *error) {
  const struct format *chosen = FORMATS;
  while (chosen < FORMATS + OXR_COUNT(FORMATS) && !oxr_equal(chosen->name, format)) chosen++;
  if (chosen == FORMATS + OXR_COUNT(FORMATS))
    return OXR_FAIL(error, OXR_INVALID,
                    "there is no format '%s'; use pretty, raw, text, printer, shape or dot",
                    format);
  oxr_arena arena = {0};
  oxr_text text = {.arena = &arena, .write = write, .context = context};
  const oxr_printing printing = {&text, model, oxr_options_or_default(options), error};
  oxr_status status = oxr_verify_model(model, error);
  if (!status) status = chosen->print(&printing);
  if (status != OXR_CANCELLED && oxr_verify_model(model, error)) status = OXR_CHANGED;
  if (!status) status = oxr_text_flush(&text);
  oxr_arena_free(&arena);
  return oxr_finish(status, error);
}

oxr_status oxr_model_render_file(const oxr_model *model, const char *format,
                                 const oxr_options *options, const char *path, oxr_error *error) {
  oxr_arena arena = {0};
  oxr_output *output;
  oxr_status status = oxr_spare_model(model, path, error);
  if (!status) status = oxr_output_open(&arena, path, &output, error);
  if (!status) status = oxr_model_render(model, format, options, oxr_output_writer, output, error);
  if (!status) status = oxr_output_commit(output, error);
  oxr_arena_free(&arena);
  return oxr_finish(status, error);
}
