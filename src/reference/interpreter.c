#include "reference/interpreter.h"

#include "base/machine.h"
#include "base/parallel.h"
#include "engine/watch.h"
#include "reference/call.h"

#include <stdlib.h>

/* One run of a segment, with the subgraphs that it enters. */
typedef struct shared_state {
  const oxr_interpreter *interpreter;
  oxr_arena arena;
  int64_t threads, opset;
  oxr_watch watch;
  OXR_VECTOR(const oxr_program *) * bodies; /* for each node, once a subgraph is entered */
  oxr_attempt *attempt;
  oxr_error *error;
  oxr_status job_failure; /* as opposed to a node's, which is the attempt's outcome */
} shared_state;

typedef struct oxr_slot {
  const oxr_array *array;  /* what the value's consumers read */
  const oxr_array *result; /* of a wanted value */
  int uses;
  bool is_fed, is_wanted;
  bool is_flipped; /* `array` is the transpose of the value */
} slot;

typedef struct oxr_frame {
  shared_state *run;
  const oxr_program *program;
  const oxr_segment *segment; /* NULL in a subgraph, which runs whole */
  slot *slots;
  const oxr_array **operands; /* room for any step's inputs and outputs */
  size_t kept_bytes;
  const struct oxr_frame *outer;
  oxr_body body;
} frame;

static void clear_slot(frame *self, int64_t value) {
  if (value < 0) return;
  oxr_array_release(self->slots[value].array);
  oxr_array_release(self->slots[value].result);
  self->slots[value] = (slot){0};
}

/* Clears the frame's values. For a segment it clears only its own, since running each node of a
 * model in turn would otherwise be quadratic. */
static void clear_slots(frame *self) {
  const oxr_segment *segment = self->segment;
  if (!segment) {
    OXR_FOR (i, self->program->values.count) clear_slot(self, i);
    return;
  }
  OXR_EACH (given, segment->feeds) clear_slot(self, given->value);
  OXR_EACH (value, segment->wanted) clear_slot(self, *value);
  OXR_EACH (index, segment->steps) {
    const oxr_step *step = &self->program->steps.items[*index];
    OXR_EACH (input, step->inputs) clear_slot(self, *input);
    OXR_EACH (output, step->outputs) clear_slot(self, *output);
  }
}

static void close_frame(void *context) {
  frame *self = context;
  clear_slots(self);
  OXR_FOR (i, self->body.output_count) oxr_array_release(self->body.outputs[i]);
}

static oxr_status open_frame(shared_state *self, oxr_arena *arena, const oxr_program *program,
                             slot *slots, frame **result) {
  OXR_NEW(arena, *result, 1);
  **result = (frame){.run = self, .program = program, .slots = slots};
  return oxr_defer(arena, close_frame, *result);
}

static const oxr_step *step_at(const frame *self, const oxr_ids *steps, int64_t index) {
  return &self->program->steps.items[steps ? steps->items[index] : index];
}

static oxr_status load(frame *self, int value) {
  if (self->slots[value].array) return OXR_OK;
  const oxr_value *own = oxr_value_at(self->program, value);
  oxr_error *cause = &self->run->attempt->cause;
  if (!own->constant) return OXR_FAIL(cause, OXR_INVALID, "'%s' has no value", own->name);
  return oxr_array_from(own->constant, &self->slots[value].array, cause);
}

static oxr_status fail_job(shared_state *self, oxr_status status) {
  return self->job_failure = status;
}

static oxr_status heartbeat(shared_state *self) {
  oxr_status status = oxr_heartbeat(&self->watch, self->error);
  return status ? fail_job(self, status) : OXR_OK;
}

static oxr_status substitute_in(frame *self, oxr_arena *arena, const oxr_step *step,
                                const char *lack, const oxr_array **outputs) {
  shared_state *run = self->run;
  oxr_segment segment = {.program = self->program};
  OXR_PUSH(arena, segment.steps, (int)(step - self->program->steps.items));
  oxr_ids fed = {0};
  OXR_EACH (input, step->inputs) {
    if (*input < 0 || oxr_ids_find(&fed, *input) >= 0 ||
        (oxr_value_at(self->program, *input)->constant && !self->slots[*input].is_fed))
      continue;
    oxr_tensor *tensor = oxr_array_to(self->slots[*input].array, false);
    OXR_TRY(oxr_tensor_keep(arena, tensor));
    const oxr_tensor_type *declared =
        oxr_declared_tensor(oxr_value_at(self->program, *input)->declared);
    if (tensor->dtype == OXR_FLOAT64 && declared &&
        oxr_can_stay_precise((oxr_dtype)declared->dtype))
      OXR_TRY(
          oxr_tensor_keep(arena, tensor = oxr_tensor_convert(tensor, (oxr_dtype)declared->dtype)));
    OXR_PUSH(arena, fed, *input);
    OXR_PUSH(arena, segment.feeds, (oxr_feed){*input, tensor});
  }
  OXR_EACH (output, step->outputs)
    if (*output >= 0) OXR_PUSH(arena, segment.wanted, *output);
  oxr_attempt attempt = {0};
  oxr_status status = run->interpreter->substitute(run->interpreter->context, arena, &segment, lack,
                                                   &attempt, run->error);
  run->attempt->lack = attempt.lack;
  if (status && attempt.lack) run->attempt->cause = attempt.cause;
  if (status) return fail_job(run, status);
  if (attempt.outcome) {
    run->attempt->outcome = attempt.outcome;
    return OXR_FAIL(&run->attempt->cause, OXR_INVALID, "%s", attempt.cause.message);
  }
  oxr_tensor **result = attempt.results;
  OXR_FOR (i, step->outputs.count) {
    if (step->outputs.items[i] < 0) continue;
    if ((*result)->dtype == OXR_STRING || (*result)->item_dtype == OXR_STRING)
      OXR_TRY(oxr_tensor_keep(&run->arena, oxr_tensor_retain(*result)));
    OXR_TRY(oxr_array_from(*result++, &outputs[i], &run->attempt->cause));
  }
  return OXR_OK;
}

static void release_outputs(const oxr_call *call) {
  OXR_FOR (i, call->output_count) {
    oxr_array_release(call->outputs[i]);
    call->outputs[i] = NULL;
  }
}

static oxr_status substitute(frame *self, const oxr_step *step, const char *lack, oxr_call *call) {
  oxr_arena arena = {0};
  release_outputs(call);
  oxr_status status = substitute_in(self, &arena, step, lack, call->outputs);
  if (status) release_outputs(call);
  oxr_arena_free(&arena);
  return status;
}

/* Whether a Transpose can be left to the products that read it. Tied embeddings are exported as a
 * Transpose of a model's largest weight, which would take longer than the product itself. */
static bool can_stay_flipped(const frame *self, const oxr_step *step) {
  const oxr_program *program = self->program;
  const oxr_tensor *weight = oxr_constant_operand(program, step, 0);
  if (!weight || weight->rank != 2 || !oxr_node_is(step->node, "Transpose") ||
      *step->node->domain || step->outputs.count != 1 || step->outputs.items[0] < 0 ||
      self->run->interpreter->is_replaced)
    return false;
  int value = step->outputs.items[0];
  const oxr_attribute *order = oxr_find_attribute(&step->node->attributes, "perm");
  bool can =
      !self->slots[value].is_wanted && !self->slots[value].is_fed &&
      !self->slots[step->inputs.items[0]].is_fed &&
      (!order || (order->ints.count == 2 && order->ints.items[0] == 1 && !order->ints.items[1]));
  OXR_EACH (index, oxr_value_at(program, value)->consumers) {
    const oxr_step *consumer = &program->steps.items[*index];
    can &= oxr_node_is(consumer->node, "MatMul") && !*consumer->node->domain &&
           consumer->inputs.count == 2 && consumer->inputs.items[0] != value;
  }
  return can;
}

static oxr_status compute(frame *self, const oxr_step *step, oxr_call *call) {
  shared_state *run = self->run;
  const oxr_interpreter *interpreter = run->interpreter;
  const oxr_node *node = step->node;
  if (interpreter->is_replaced && interpreter->is_replaced(interpreter->context, node))
    return substitute(self, step, NULL, call);
  if (can_stay_flipped(self, step)) {
    self->slots[step->outputs.items[0]].is_flipped = true;
    call->outputs[0] = oxr_array_retain(call->inputs[0]);
    return OXR_OK;
  }
  call->is_second_flipped = oxr_optional(call, 1) && self->slots[step->inputs.items[1]].is_flipped;
  call->op = oxr_find_operator(node->domain, node->op_type);
  if (!call->op) return substitute(self, step, "this operator", call);
  call->opset =
      *node->domain ? oxr_opset_version(&self->program->flat->opsets, node->domain) : run->opset;
  if (!call->opset && !call->op->attributes)
    return OXR_FAIL(call->error, OXR_INVALID, "the model imports no opset for its domain");
  oxr_status status = oxr_invoke(call);
  if (status == OXR_UNAVAILABLE && !run->job_failure) {
    oxr_error lack = *call->error;
    return substitute(self, step, lack.message, call);
  }
  bool again = false;
  if (status || !call->is_random) return status;
  status = interpreter->drew(interpreter->context, node, &again);
  if (status) release_outputs(call);
  return again && !status ? substitute(self, step, "", call) : status;
}

static void place(frame *self, int value, const oxr_array *array) {
  slot *own = &self->slots[value];
  if (own->is_wanted) {
    own->result = oxr_array_retain(array);
    self->kept_bytes += (size_t)(array->count * array->width);
  }
  if (own->uses && !own->is_fed)
    own->array = array;
  else
    oxr_array_release(array);
}

static oxr_status run_step(frame *self, const oxr_step *step, oxr_call *call) {
  call->node = step->node;
  call->input_count = (int64_t)step->node->inputs.count;
  call->output_count = (int64_t)step->outputs.count;
  call->inputs = self->operands;
  call->outputs = self->operands + step->inputs.count;
  OXR_TRY(heartbeat(self->run));
  OXR_FOR (i, step->inputs.count) {
    int value = step->inputs.items[i];
    if (value >= 0) OXR_TRY(load(self, value));
    call->inputs[i] = value < 0 ? NULL : self->slots[value].array;
  }
  OXR_FOR (i, call->output_count) call->outputs[i] = NULL;
  OXR_TRY(compute(self, step, call));
  OXR_FOR (i, call->output_count)
    if (call->outputs[i]) place(self, step->outputs.items[i], call->outputs[i]);
  OXR_EACH (input, step->inputs) {
    slot *own = *input < 0 ? NULL : &self->slots[*input];
    if (!own || --own->uses || own->is_wanted) continue;
    oxr_array_release(own->array);
    own->array = NULL;
  }
  return OXR_OK;
}

/* Runs `steps`, or all for NULL. The frame's feeds are in place. */
static oxr_status run_steps(frame *self, oxr_arena *arena, const oxr_ids *steps,
                            const oxr_ids *wanted, size_t memory_limit) {
  shared_state *run = self->run;
  size_t count = steps ? steps->count : self->program->steps.count, widest = 0;
  OXR_EACH (value, *wanted) self->slots[*value].is_wanted = true;
  OXR_FOR (i, count) {
    const oxr_step *step = step_at(self, steps, i);
    widest = OXR_MAX(widest, step->inputs.count + step->outputs.count);
    OXR_EACH (input, step->inputs)
      if (*input >= 0) self->slots[*input].uses++;
  }
  if (!self->operands) OXR_NEW(arena, self->operands, widest);
  oxr_call call = {.threads = run->threads,
                   .precise = run->interpreter->precise,
                   .tilt = run->interpreter->tilt,
                   .lasting = &run->arena,
                   .model = self->program->flat->model,
                   .frame = self,
                   .error = &run->attempt->cause};
  OXR_FOR (i, count) {
    oxr_status status = run_step(self, step_at(self, steps, i), &call);
    if (status && !run->attempt->node) run->attempt->node = call.node;
    OXR_TRY(status);
    if (!memory_limit || self->kept_bytes <= memory_limit) continue;
    run->attempt->outcome = OXR_OVER_BUDGET;
    return OXR_FAIL(call.error, OXR_INVALID, "its results pass the memory budget");
  }
  return OXR_OK;
}

/* Returns what a step has computed for a wanted value, or else its feed or constant. */
static oxr_status result_of(frame *self, int value, const oxr_array **array) {
  if (!self->slots[value].result) OXR_TRY(load(self, value));
  *array = self->slots[value].result ? self->slots[value].result : self->slots[value].array;
  return OXR_OK;
}

static oxr_status body_program(const frame *outer, const oxr_node *node, const oxr_graph *graph,
                               const oxr_program **program) {
  shared_state *run = outer->run;
  if (!run->bodies) OXR_NEW(&run->arena, run->bodies, (size_t)outer->program->flat->node_count);
  OXR_EACH (known, run->bodies[node->origin->index])
    if ((*known)->graph == graph) {
      *program = *known;
      return OXR_OK;
    }
  oxr_program *made;
  OXR_TRY(oxr_program_of_body(&run->arena, outer->program, graph, &made, &run->attempt->cause));
  OXR_PUSH(&run->arena, run->bodies[node->origin->index], *program = made);
  return OXR_OK;
}

oxr_body *oxr_open_body(oxr_call *call, const char *attribute, int64_t input_count) {
  const oxr_attribute *holder = oxr_attribute_of(call, attribute);
  OXR_REQUIRE(call, holder && holder->g, "the subgraph %s is missing", attribute);
  const oxr_program *program = NULL;
  frame *inner = NULL;
  oxr_insist(call, body_program(call->frame, call->node, holder->g, &program));
  int64_t declared = (int64_t)program->inputs.count, outputs = (int64_t)program->outputs.count;
  /* Old files list their initializers among the inputs. */
  while (declared > OXR_MAX(input_count, 0) &&
         oxr_value_at(program, program->inputs.items[declared - 1])->constant)
    declared--;
  OXR_REQUIRE(call, declared == input_count, "its %s has %" PRId64 " inputs, but gets %" PRId64,
              attribute, declared, input_count);
  oxr_insist(call, open_frame(call->frame->run, &call->scratch, program,
                              OXR_ROOM(call, slot, program->values.count), &inner));
  inner->outer = call->frame;
  inner->body = (oxr_body){input_count, outputs, OXR_ROOM(call, const oxr_array *, input_count),
                           OXR_ROOM(call, const oxr_array *, outputs), inner};
  return &inner->body;
}

static void feed(frame *self, int value, const oxr_array *array) {
  oxr_array_release(self->slots[value].array);
  self->slots[value] = (slot){oxr_array_retain(array), .is_fed = true};
}

void oxr_run_body(oxr_call *call, oxr_body *body) {
  frame *self = body->frame;
  const oxr_program *program = self->program;
  oxr_insist(call, heartbeat(self->run));
  OXR_FOR (i, body->input_count) feed(self, program->inputs.items[i], body->inputs[i]);
  /* An outer constant may have been fed another value, so look up each name that the node captures,
   * not only those that the program lists. */
  OXR_EACH (name, call->node->origin->captures) {
    int inside = oxr_map_get(&program->by_name, *name),
        outside = oxr_map_get(&self->outer->program->by_name, *name);
    if (inside >= 0 && outside >= 0) feed(self, inside, self->outer->slots[outside].array);
  }
  oxr_insist(call, run_steps(self, &call->scratch, NULL, &program->outputs, 0));
  OXR_FOR (i, body->output_count) {
    const oxr_array *result = NULL;
    oxr_insist(call, result_of(self, program->outputs.items[i], &result));
    oxr_array_retain(result);
    oxr_array_release(body->outputs[i]);
    body->outputs[i] = result;
  }
  clear_slots(self);
}

oxr_dtype oxr_body_type(const oxr_body *body, int64_t output, oxr_dims *dims) {
  const oxr_program *program = body->frame->program;
  const oxr_tensor_type *type =
      oxr_declared_tensor(oxr_value_at(program, program->outputs.items[output])->declared);
  if (dims) dims->rank = 0;
  OXR_FOR (i, dims && type && type->shape ? OXR_MIN(type->shape->dims.count, OXR_MAX_RANK) : 0) {
    const oxr_dim *dim = &type->shape->dims.items[i];
    dims->at[dims->rank++] = oxr_dim_is_fixed(dim) ? dim->size : 0;
  }
  return type && oxr_dtype_of(type->dtype)->family ? (oxr_dtype)type->dtype : OXR_FLOAT32;
}

static oxr_status run_segment(shared_state *self, oxr_arena *arena, const oxr_segment *segment,
                              size_t memory_limit, slot *slots) {
  oxr_attempt *attempt = self->attempt;
  frame *top;
  OXR_TRY(open_frame(self, &self->arena, segment->program, slots, &top));
  top->segment = segment;
  OXR_EACH (given, segment->feeds) {
    /* An invalid graph may declare one input twice. */
    clear_slot(top, given->value);
    top->slots[given->value].is_fed = true;
    OXR_TRY(oxr_array_from(given->tensor, &top->slots[given->value].array, &attempt->cause));
  }
  OXR_TRY(run_steps(top, &self->arena, &segment->steps, &segment->wanted, memory_limit));
  OXR_NEW(arena, attempt->results, segment->wanted.count);
  OXR_FOR (i, segment->wanted.count) {
    const oxr_array *result;
    OXR_TRY(result_of(top, segment->wanted.items[i], &result));
    OXR_TRY(oxr_tensor_keep(arena, attempt->results[i] =
                                       oxr_array_to(result, self->interpreter->precise)));
  }
  return OXR_OK;
}

void oxr_close_interpreter(void *interpreter) {
  free(((oxr_interpreter *)interpreter)->spare_slots);
}

oxr_status oxr_interpret(oxr_interpreter *interpreter, oxr_arena *arena, const oxr_segment *segment,
                         size_t memory_limit, oxr_attempt *attempt, oxr_error *error) {
  int64_t threads = interpreter->options->threads;
  shared_state self = {.interpreter = interpreter,
                       .threads = threads ? threads : (int64_t)oxr_cores(),
                       .opset = oxr_opset_version(&segment->program->flat->opsets, ""),
                       .watch = oxr_start_watch(interpreter->options, segment, 1),
                       .attempt = attempt,
                       .error = error};
  /* The spare slots are taken away, since a caller's kernel may run this interpreter again. */
  size_t count = OXR_MAX(segment->program->values.count + 1, interpreter->spare_count);
  slot *slots = interpreter->spare_slots;
  if (count > interpreter->spare_count) {
    OXR_NEED(slots = calloc(count, sizeof *slots));
    free(interpreter->spare_slots);
  }
  interpreter->spare_slots = NULL;
  interpreter->spare_count = 0;
  oxr_status status = run_segment(&self, arena, segment, memory_limit, slots);
  oxr_arena_free(&self.arena);
  free(interpreter->spare_slots);
  interpreter->spare_slots = slots;
  interpreter->spare_count = count;
  if (self.job_failure || status == OXR_NO_MEMORY || !status) return status;
  if (!attempt->outcome) attempt->outcome = OXR_FAILED;
  return OXR_OK;
}
