#include "data/decoder.h"

#include "data/generate.h"
#include "data/sound_window.h"
#include "engine/frames.h"
#include "engine/installation.h"
#include "engine/watch.h"
#include "format/json.h"
#include "os/channel.h"

#include <inttypes.h>
#include <math.h>

/* Unlike `python -m`, this does not look for the package in the current folder. */
static const char BOOTSTRAP[] = "import sys\n"
                                "if not sys.path[0]: del sys.path[0]\n"
                                "from onnxray._decode.serve import main\n"
                                "main()\n";

static const oxr_dim *dim_at(const oxr_value *value, size_t rank, size_t axis) {
  const oxr_tensor_type *type = value ? oxr_declared_tensor(value->declared) : NULL;
  return type && type->shape && type->shape->dims.count == rank ? &type->shape->dims.items[axis]
                                                                : NULL;
}

/* Writes the size that either model or --dim gives an axis, or else its name. */
static void write_dim(oxr_text *text, const oxr_options *options, const oxr_value *value,
                      const oxr_value *twin, size_t rank, size_t axis) {
  const oxr_dim *own = dim_at(value, rank, axis), *other = dim_at(twin, rank, axis);
  const oxr_integers *whole = oxr_shape_from_options(options, value->name);
  const char *unnamed = oxr_format(text->arena, "%s.%zu", value->name, axis);
  int64_t size = other && oxr_dim_is_fixed(other) ? other->size : -1;
  if (whole && whole->count == rank) size = whole->items[axis];
  OXR_EACH (dim, options->dims)
    if (oxr_equal(dim->name, unnamed) || (own && oxr_equal(dim->name, own->symbol)))
      size = dim->size;
  if (own && oxr_dim_is_fixed(own)) size = own->size;
  if (size >= 0)
    oxr_text_add(text, "%" PRId64, size);
  else
    oxr_text_json(text, own && !oxr_blank(own->symbol) ? own->symbol : NULL);
}

static void write_value(oxr_text *text, const oxr_options *options, const oxr_value *value,
                        const oxr_value *twin, bool is_taken) {
  const oxr_tensor_type *type = oxr_declared_tensor(value->declared);
  const oxr_integers *whole = oxr_shape_from_options(options, value->name);
  oxr_text_add(text, "{\"given\": %s, \"name\": ", is_taken ? "true" : "false");
  oxr_text_json(text, value->name);
  if (value->declared && value->declared->sequence) {
    oxr_text_add(text, ", \"type\": \"float32\", \"dims\": [null, null]}");
    return;
  }
  oxr_text_add(text, ", \"type\": \"%s\", \"dims\": ",
               type && type->dtype                       ? oxr_dtype_name((oxr_dtype)type->dtype)
               : value->declared && value->declared->map ? "map"
                                                         : "float32");
  bool has_rank = (type && type->shape) || whole;
  size_t rank = type && type->shape ? type->shape->dims.count : whole ? whole->count : 0;
  oxr_text_add(text, has_rank ? "[" : "null");
  for (size_t axis = 0; axis < rank; axis++) {
    if (axis) oxr_text_add(text, ", ");
    write_dim(text, options, value, twin, rank, axis);
  }
  oxr_text_add(text, has_rank ? "]}" : "}");
}

static oxr_status write_values(oxr_text *text, const oxr_decoding *self,
                               const oxr_options *options) {
  oxr_ids values = self->program->outputs, others, twins = {0};
  if (!self->of_outputs) OXR_TRY(oxr_required_inputs(text->arena, self->program, &values));
  if (!self->of_outputs && self->other) {
    OXR_TRY(oxr_required_inputs(text->arena, self->other, &others));
    OXR_TRY(oxr_match_interface(text->arena, self->program, &values, self->other, &others, &twins));
  }
  for (size_t i = 0; i < values.count; i++) {
    const oxr_value *value = oxr_value_at(self->program, values.items[i]);
    bool is_taken = false, has_twin = twins.count && twins.items[i] >= 0;
    OXR_EACH (name, self->taken) is_taken |= oxr_equal(*name, value->name);
    if (i) oxr_text_add(text, ", ");
    write_value(text, options, value, has_twin ? oxr_value_at(self->other, twins.items[i]) : NULL,
                is_taken);
  }
  return OXR_OK;
}

static void write_integers(oxr_text *text, const oxr_decoding *self) {
  size_t written = 0;
  OXR_EACH (entry, self->constants) {
    if (entry->tensor->count != 1 || !oxr_is_integer(entry->tensor->dtype)) continue;
    if (written++) oxr_text_add(text, ", ");
    oxr_text_json(text, entry->name);
    oxr_text_add(text, ": %" PRId64, (int64_t)fmin(oxr_tensor_at(entry->tensor, 0), INT32_MAX));
  }
}

/* Writes the classes of a classical model's last classifier. */
static void write_classes(oxr_text *text, const oxr_program *program) {
  const oxr_attribute *classes = NULL;
  OXR_EACH (step, program->steps)
    OXR_EACH (each, step->node->attributes)
      if (oxr_among(each->name, "classlabels_strings classlabels_ints classlabels_int64s") &&
          each->strings.count + each->ints.count)
        classes = each;
  for (size_t i = 0; classes && i < classes->strings.count; i++) {
    if (i) oxr_text_add(text, ", ");
    oxr_text_json_bytes(text, (const char *)classes->strings.items[i].data,
                        classes->strings.items[i].size);
  }
  for (size_t i = 0; classes && !classes->strings.count && i < classes->ints.count; i++)
    oxr_text_add(text, "%s%" PRId64, i ? ", " : "", classes->ints.items[i]);
}

/* Whether an enlarged picture may meet one that was never shrunk, as in a U-Net or a detector's
 * neck. Their sizes then agree only if the strides divide the input's. */
static bool has_skips(const oxr_program *program) {
  bool shrinks = false, grows = false;
  OXR_EACH (step, program->steps) {
    const oxr_attribute *strides = oxr_find_attribute(&step->node->attributes, "strides");
    if (grows && oxr_node_is(step->node, "Concat Add")) return true;
    grows |= shrinks && oxr_node_is(step->node, "Resize Upsample ConvTranspose");
    shrinks |= strides && strides->ints.count && strides->ints.items[0] > 1;
  }
  return false;
}

static oxr_status write_request(oxr_text *text, const oxr_decoding *self,
                                const oxr_options *options) {
  const char *const settings[][2] = {{"tokenizer", options->tokenizer},
                                     {"preprocessor", options->preprocessor},
                                     {"scale", options->scale},
                                     {"mean", options->mean},
                                     {"std", options->std},
                                     {"channels", options->channels},
                                     {"rate", options->rate}};
  oxr_text_add(text, "{\"role\": \"%s\", \"name\": ", self->of_outputs ? "outputs" : "inputs");
  oxr_text_json(text, self->name);
  oxr_text_add(text, ", \"tensors\": [");
  OXR_TRY(write_values(text, self, options));
  oxr_text_add(text, "], \"classes\": [");
  if (self->of_outputs) write_classes(text, self->program);
  oxr_text_add(text, "], \"integers\": {");
  write_integers(text, self);
  oxr_text_add(text, "}, \"has_skips\": %s, \"options\": {",
               has_skips(self->program) ? "true" : "false");
  for (size_t i = 0, written = 0; !self->of_outputs && i < OXR_COUNT(settings); i++) {
    if (!settings[i][1]) continue;
    oxr_text_add(text, "%s\"%s\": ", written++ ? ", " : "", settings[i][0]);
    oxr_text_json(text, settings[i][1]);
  }
  oxr_text_add(text, "}}");
  return text->status;
}

static void add_path(oxr_text *text, const char *path) {
  oxr_text_bytes(text, path ? path : "", path ? strlen(path) + 1 : 1);
}

static bool send_text(const oxr_decoder *self, const oxr_text *text) {
  return !oxr_send_frame(self->process.channel,
                         (oxr_span){(const uint8_t *)text->data, text->size});
}

static void stop(void *decoder) { oxr_os_stop_child(&((oxr_decoder *)decoder)->process, false); }

static oxr_status explain_loss(oxr_decoder *self, const char *path) {
  oxr_os_ending ending = oxr_os_stop_child(&self->process, false);
  if (ending.kind == OXR_OS_CRASHED)
    return OXR_FAIL(self->job->error, OXR_INVALID, "%s: its decoder crashed (%s)", path,
                    ending.description);
  return OXR_FAIL(self->job->error, OXR_UNAVAILABLE,
                  "%s: decoding it needs onnxray's Python package, and %s did not answer; install "
                  "it there, or name another with --python",
                  path, self->python);
}

static oxr_status start(oxr_arena *scratch, const oxr_decoding *decoding,
                        const oxr_data_paths *files, oxr_decoder *self) {
  oxr_text request = {.arena = scratch}, paths = {.arena = scratch};
  oxr_options options = *self->job->options;
  const char *first = NULL;
  bool has_sound = false;
  add_path(&paths, decoding->program->flat->model->path);
  add_path(&paths, decoding->other ? decoding->other->flat->model->path : NULL);
  OXR_EACH (file, *files) {
    if (!oxr_needs_decoder(file->kind)) continue;
    add_path(&paths, file->path);
    has_sound |= file->kind == OXR_SOUND_FILE && !file->is_stray;
    if (!first) first = file->path;
  }
  OXR_TRY(paths.status);
  paths.size--;
  const char *const line[] = {self->python, "-c", BOOTSTRAP, NULL};
  oxr_os_error failure = oxr_os_start_child(&self->process, line, -1);
  if (failure)
    return OXR_FAIL(self->job->error, OXR_UNAVAILABLE,
                    "%s: decoding it needs Python, and %s does not start: %s", first, self->python,
                    strerror(failure));
  if (has_sound && !decoding->of_outputs)
    OXR_TRY(oxr_fix_sound_window(scratch, self->job, decoding->program, &options));
  OXR_TRY(write_request(&request, decoding, &options));
  return send_text(self, &request) && send_text(self, &paths) ? OXR_OK : explain_loss(self, first);
}

oxr_status oxr_start_decoder(oxr_arena *arena, const oxr_decoding *decoding,
                             const oxr_data_paths *files, oxr_decoder **decoder) {
  OXR_NEW(arena, *decoder, 1);
  (*decoder)->job = decoding->job;
  OXR_TRY(oxr_find_python(arena, decoding->job->options, &(*decoder)->python));
  OXR_TRY(oxr_defer(arena, stop, *decoder));
  oxr_arena scratch = {0};
  oxr_status status = start(&scratch, decoding, files, *decoder);
  oxr_arena_free(&scratch);
  return status;
}

static oxr_status refuse_answer(oxr_decoder *self, const char *path) {
  stop(self);
  return OXR_FAIL(self->job->error, OXR_INVALID, "%s: its decoder's answer is damaged", path);
}

static oxr_status receive(oxr_decoder *self, oxr_arena *arena, const char *path,
                          oxr_storage **message) {
  oxr_os_handle channel = self->process.channel;
  oxr_watch watch = oxr_start_watch(self->job->options, NULL, 1);
  while (!oxr_os_wait_to_receive(channel, OXR_HEARTBEAT_MILLISECONDS))
    OXR_TRY(oxr_heartbeat(&watch, self->job->error));
  oxr_status status = oxr_receive_frame(arena, channel, OXR_LONGEST_FRAME, message);
  if (status == OXR_INVALID) return refuse_answer(self, path);
  return status == OXR_IO ? explain_loss(self, path) : status;
}

static const char *text_of(const oxr_json *object, const char *key) {
  const oxr_json *member = oxr_json_member(object, key);
  return member && member->kind != OXR_JSON_NULL ? member->text : NULL;
}

static oxr_status receive_tensor(oxr_decoder *self, const oxr_json *header,
                                 oxr_data_sample *sample) {
  const oxr_json *sizes = oxr_json_member(header, "dims");
  const char *name = text_of(header, "name");
  oxr_error *error = self->job->error;
  int64_t dtype, dims[OXR_MAX_RANK];
  oxr_storage *bytes;
  oxr_tensor *tensor;
  bool valid = name && sizes && sizes->children.count <= OXR_MAX_RANK &&
               oxr_json_count(oxr_json_member(header, "dtype"), &dtype) && dtype < OXR_DTYPE_COUNT;
  for (size_t i = 0; valid && i < sizes->children.count; i++)
    valid = oxr_json_count(&sizes->children.items[i], &dims[i]);
  if (!valid) return refuse_answer(self, sample->path);
  OXR_TRY(receive(self, &sample->arena, sample->path, &bytes));
  OXR_TRY(oxr_blame(oxr_tensor_view((oxr_dtype)dtype, (oxr_shape){sizes->children.count, dims},
                                    oxr_storage_span(bytes), bytes, &tensor, error),
                    error, sample->path));
  OXR_TRY(oxr_tensor_keep(&sample->arena, tensor));
  return oxr_blame(oxr_tensor_set_add(sample->tensors, name, tensor, error), error, sample->path);
}

oxr_status oxr_decode_sample(oxr_decoder *self, const char *name, const char *path,
                             oxr_data_sample *sample, oxr_names *notes, bool *found) {
  oxr_arena *arena = &sample->arena;
  oxr_error *error = self->job->error;
  oxr_storage *message;
  oxr_json answer;
  int64_t decimals;
  OXR_TRY(receive(self, arena, path, &message));
  OXR_TRY(oxr_blame(oxr_json_read(arena, oxr_storage_span(message), &answer, error), error, path));
  const char *refusal = text_of(&answer, "refusal"), *problem = text_of(&answer, "problem"),
             *place = text_of(&answer, "place");
  if (refusal) return OXR_FAIL(error, OXR_INVALID, "%s", refusal);
  *found = !text_of(&answer, "end");
  OXR_TRY(oxr_name_sample(sample, name, path, place ? place : ""));
  if (problem) OXR_NEED(sample->problem = oxr_format(arena, "%s: %s", sample->path, problem));
  sample->caption = text_of(&answer, "caption");
  sample->continues = oxr_equal(text_of(&answer, "continues"), "true");
  if (oxr_json_count(oxr_json_member(&answer, "decimals"), &decimals))
    sample->decimals = (int)OXR_MIN(decimals, 100);
  const oxr_json *lines = oxr_json_member(&answer, "notes"),
                 *tensors = oxr_json_member(&answer, "tensors");
  for (size_t i = 0; lines && i < lines->children.count; i++)
    if (lines->children.items[i].text) OXR_PUSH(arena, *notes, lines->children.items[i].text);
  for (size_t i = 0; tensors && i < tensors->children.count; i++)
    OXR_TRY(receive_tensor(self, &tensors->children.items[i], sample));
  return OXR_OK;
}
