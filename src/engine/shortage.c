#include "engine/shortage.h"

#include "base/paths.h"
#include "engine/engine.h"
#include "os/folder.h"
#include "os/machine.h"
#include "os/writing.h"

/* Puts the model, and the node if there is just one, before the message. */
static oxr_status name_work(const oxr_segment *segment, oxr_error *error) {
  if (!segment) return OXR_NO_RESOURCES;
  const oxr_program *program = segment->program;
  if (segment->steps.count == 1) {
    const oxr_node *node = program->steps.items[segment->steps.items[0]].node;
    oxr_error_set(error, "at node '%s' (%s), %s", oxr_node_label(node), node->op_type,
                  error->message);
  }
  return oxr_blame(OXR_NO_RESOURCES, error, program->flat->model->label);
}

oxr_status oxr_start_worker(oxr_os_child *worker, const char *program, const oxr_pool *pool,
                            oxr_error *error) {
  oxr_os_error failure =
      oxr_os_start_child(worker, (const char *[]){program, NULL}, pool->memory.handle);
  if (!failure) return OXR_OK;
  bool is_shortage = failure == EAGAIN || oxr_os_is_shortage(failure);
  return OXR_FAIL(error, is_shortage ? OXR_NO_RESOURCES : OXR_UNAVAILABLE, "%s: cannot start: %s",
                  program, strerror(failure));
}

oxr_status oxr_explain_ending(oxr_arena *arena, oxr_os_ending ending, const oxr_segment *segment,
                              oxr_response *response, oxr_error *error) {
  *response = (oxr_response){.outcome = OXR_CRASHED};
  if (ending.kind == OXR_OS_KILLED) {
    oxr_limit limit = oxr_physical_memory();
    oxr_error_set(error,
                  "the runtime's process was killed, probably for lack of memory; %s allows %s",
                  limit.source, oxr_spell_size(limit.bytes).text);
    return name_work(segment, error);
  }
  if (ending.kind == OXR_OS_STOPPED) {
    oxr_error_set(error, "the runtime's process was stopped from outside (%s)", ending.description);
    return name_work(segment, error);
  }
  if (ending.kind == OXR_OS_CRASHED) {
    response->text = oxr_format(arena, "%s", ending.description);
  } else if (ending.code == OXR_WORKER_OUT_OF_MEMORY) {
    *response = (oxr_response){.outcome = OXR_SHORT_OF_RESOURCES, .text = "an allocation failed"};
  } else {
    response->text = oxr_format(arena, "it exited with status %d", ending.code);
  }
  return response->text ? OXR_OK : OXR_NO_MEMORY;
}

oxr_status oxr_check_shortage(const oxr_response *response, const oxr_pool *pool,
                              const oxr_segment *segment, oxr_error *error) {
  if (response->machine_lacks) {
    oxr_error_set(error, "this machine lacks %s that the runtime needs: %s",
                  response->machine_lacks, response->text);
    return name_work(segment, error);
  }
  if (response->outcome != OXR_SHORT_OF_RESOURCES) return OXR_OK;
  if (response->refused_bytes)
    oxr_error_set(error, "out of memory: the runtime needs %s more, and %s allows its tensors %s",
                  oxr_spell_size((double)response->refused_bytes).text, pool->limit.source,
                  oxr_spell_size(pool->limit.bytes).text);
  else
    oxr_error_set(error, "the runtime is short of memory, threads or disk (%s); %s", response->text,
                  oxr_describe_limits().text);
  return name_work(segment, error);
}

/* Finds whether a file in the folder is as large as `ulimit -f` allows. */
static oxr_status find_file_at_limit(oxr_arena *arena, const char *path, bool *found) {
  double limit = oxr_os_process_limit(OXR_OS_FILE_SIZE);
  oxr_os_folder *folder;
  *found = false;
  if (oxr_os_open_folder(path, &folder)) return OXR_OK;
  oxr_status status = OXR_OK;
  for (const char *name; !status && !*found && (name = oxr_os_next_name(folder));) {
    const char *file = oxr_format(arena, "%s/%s", path, name);
    oxr_os_file_info info;
    if (!file)
      status = OXR_NO_MEMORY;
    else if (!oxr_os_path_info(file, &info))
      *found = info.kind == OXR_OS_PLAIN_FILE && (double)info.size >= limit;
  }
  oxr_os_close_folder(folder);
  return status;
}

/* Writes and removes a small file, to see whether the disk has room. */
static oxr_os_error try_writing(const char *path) {
  static const char BYTES[4096];
  FILE *file;
  oxr_os_error cause = oxr_os_create(path, &file);
  if (cause) return cause;
  if (fwrite(BYTES, 1, sizeof BYTES, file) != sizeof BYTES) cause = errno;
  if (fclose(file) && !cause) cause = errno;
  oxr_os_remove_file(path);
  return cause;
}

/* The runtime does not check all of its writes. So this looks for what a failed write leaves
 * behind: a file at the size limit, or a full disk. */
oxr_status oxr_check_scratch_folder(oxr_arena *arena, const char *folder, oxr_error *error) {
  const char *probe = oxr_format(arena, "%s/probe", folder);
  OXR_NEED(probe);
  bool at_limit;
  OXR_TRY(find_file_at_limit(arena, folder, &at_limit));
  oxr_os_error cause = at_limit ? EFBIG : try_writing(probe);
  if (!cause) return OXR_OK;
  return OXR_FAIL(error, OXR_NO_RESOURCES, "%.*s: cannot write temporary files: %s; %s",
                  (int)(oxr_file_name(folder) - folder - 1), folder, strerror(cause),
                  cause == EFBIG ? "raise ulimit -f" : "free some room, or set TMPDIR");
}
