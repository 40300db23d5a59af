#include "engine/shortage.h"

#include "base/paths.h"
#include "engine/engine.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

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

/* These come from the kernel's limits or from another process, never from a faulty kernel. */
static bool is_sent_from_outside(int number) {
  return number == SIGKILL || number == SIGTERM || number == SIGHUP || number == SIGQUIT ||
         number == SIGXCPU;
}

oxr_status oxr_explain_ending(oxr_arena *arena, int ending, const oxr_segment *segment,
                              oxr_response *response, oxr_error *error) {
  int number = WIFSIGNALED(ending) ? WTERMSIG(ending) : 0;
  oxr_limit limit = oxr_physical_memory();
  *response = (oxr_response){.outcome = OXR_CRASHED};
  if (is_sent_from_outside(number)) {
    if (number == SIGKILL)
      oxr_error_set(error,
                    "ONNX Runtime's process was killed, probably for lack of memory; %s allows "
                    "%s",
                    limit.source, oxr_spell_size(limit.bytes).text);
    else
      oxr_error_set(error, "ONNX Runtime's process was stopped from outside (%s)",
                    strsignal(number));
    return name_work(segment, error);
  }
  if (number) {
    response->text = oxr_format(arena, "%s, signal %d", strsignal(number), number);
  } else if (WEXITSTATUS(ending) == OXR_WORKER_OUT_OF_MEMORY) {
    *response = (oxr_response){.outcome = OXR_SHORT_OF_RESOURCES, .text = "an allocation failed"};
  } else {
    response->text = oxr_format(arena, "it exited with status %d", WEXITSTATUS(ending));
  }
  return response->text ? OXR_OK : OXR_NO_MEMORY;
}

oxr_status oxr_check_shortage(const oxr_response *response, const oxr_pool *pool,
                              const oxr_segment *segment, oxr_error *error) {
  /* StringNormalizer needs one, by default en_US.UTF-8. */
  if (response->outcome && response->text && strstr(response->text, "Failed to construct locale")) {
    oxr_error_set(error, "this machine lacks a locale that ONNX Runtime needs: %s", response->text);
    return name_work(segment, error);
  }
  if (response->outcome != OXR_SHORT_OF_RESOURCES) return OXR_OK;
  if (response->refused_bytes)
    oxr_error_set(error, "out of memory: ONNX Runtime needs %s more, and %s allows its tensors %s",
                  oxr_spell_size((double)response->refused_bytes).text, pool->limit.source,
                  oxr_spell_size(pool->limit.bytes).text);
  else
    oxr_error_set(error, "ONNX Runtime is short of memory, threads or disk (%s); %s",
                  response->text, oxr_describe_limits().text);
  return name_work(segment, error);
}

static bool has_file_at_limit(const char *path) {
  struct rlimit limit;
  struct stat facts;
  DIR *folder = getrlimit(RLIMIT_FSIZE, &limit) ? NULL : opendir(path);
  bool found = false;
  for (const struct dirent *entry; folder && !found && (entry = readdir(folder));)
    found = fstatat(dirfd(folder), entry->d_name, &facts, 0) == 0 && S_ISREG(facts.st_mode) &&
            (rlim_t)facts.st_size >= limit.rlim_cur;
  if (folder) closedir(folder);
  return found;
}

/* The errno of writing one more small file, or 0. */
static int try_writing(const char *path) {
  static const char BYTES[4096];
  int file = open(path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
  if (file < 0) return errno;
  int cause = write(file, BYTES, sizeof BYTES) < 0 ? errno : 0;
  if (close(file) && !cause) cause = errno;
  unlink(path);
  return cause;
}

/* The runtime does not check all of its writes, but one that failed has left the disk full or a
 * file at the limit. */
oxr_status oxr_check_scratch_folder(oxr_arena *arena, const char *folder, oxr_error *error) {
  const char *probe = oxr_format(arena, "%s/probe", folder);
  OXR_NEED(probe);
  int cause = has_file_at_limit(folder) ? EFBIG : try_writing(probe);
  if (!cause) return OXR_OK;
  return OXR_FAIL(error, OXR_NO_RESOURCES, "%.*s: cannot write temporary files: %s; %s",
                  (int)(oxr_file_name(folder) - folder - 1), folder, strerror(cause),
                  cause == EFBIG ? "raise ulimit -f" : "free some room, or set TMPDIR");
}
