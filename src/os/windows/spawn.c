#include "os/windows/spawn.h"

#include "os/path.h"

#include <stdlib.h>

enum { DESCRIPTORS = OXR_OS_CHILD_MEMORY + 1, STANDARD_STREAMS = 3 };

/* Quotes a word so that the C library reads it back. Backslashes count double only before a quote.
 */
static char *add_word(char *end, const char *word) {
  *end++ = '"';
  for (size_t slashes = 0;; word++) {
    if (*word == '"' || !*word)
      for (slashes += *word == '"'; slashes; slashes--) *end++ = '\\';
    if (!*word) break;
    slashes = *word == '\\' ? slashes + 1 : 0;
    *end++ = *word;
  }
  *end++ = '"';
  return end;
}

static wchar_t *join(const char *const *line) {
  size_t size = 1;
  for (const char *const *word = line; *word; word++) size += 2 * strlen(*word) + 3;
  char *text = malloc(size), *end = text;
  if (!text) return NULL;
  for (const char *const *word = line; *word; word++) {
    if (word != line) *end++ = ' ';
    end = add_word(end, *word);
  }
  *end = '\0';
  wchar_t *wide = oxr_os_widen(text);
  free(text);
  return wide;
}

/* The table from which a new process's C library takes its descriptors. */
typedef struct __attribute__((packed)) descriptor_table {
  int count;
  unsigned char flags[DESCRIPTORS];
  HANDLE handles[DESCRIPTORS];
} descriptor_table;

typedef struct inheritance {
  descriptor_table table;
  HANDLE copies[DESCRIPTORS];
  size_t count;
} inheritance;

static bool bequeath(inheritance *self, int descriptor, HANDLE source) {
  enum { IS_OPEN = 0x01, IS_PIPE = 0x08, IS_DEVICE = 0x40 };
  HANDLE me = GetCurrentProcess(), copy;
  if (!DuplicateHandle(me, source, me, &copy, 0, TRUE, DUPLICATE_SAME_ACCESS)) return false;
  /* The C library keeps a handle that is no file, as shared memory is, only if it is called a pipe.
   */
  DWORD type = GetFileType(copy);
  self->table.flags[descriptor] = IS_OPEN | (type == FILE_TYPE_CHAR   ? IS_DEVICE
                                             : type == FILE_TYPE_DISK ? 0
                                                                      : IS_PIPE);
  self->table.handles[descriptor] = self->copies[self->count++] = copy;
  return true;
}

static oxr_os_error bequeath_all(const oxr_os_launch *launch, inheritance *self) {
  HANDLE nothing = oxr_os_open("NUL", GENERIC_READ | GENERIC_WRITE, OPEN_EXISTING, 0);
  oxr_os_error failure = nothing ? 0 : oxr_os_last_error();
  for (int i = 0; i < DESCRIPTORS && !failure; i++) {
    HANDLE source =
        launch->descriptors[i] || i >= STANDARD_STREAMS ? launch->descriptors[i] : nothing;
    self->table.handles[i] = INVALID_HANDLE_VALUE;
    if (source && !bequeath(self, i, source)) failure = oxr_os_last_error();
  }
  if (nothing) CloseHandle(nothing);
  return failure;
}

static oxr_os_error create(const oxr_os_launch *launch, const wchar_t *program, wchar_t *command,
                           inheritance *given, HANDLE *process) {
  void *room[32];
  SIZE_T size = sizeof room;
  HANDLE job = launch->job;
  STARTUPINFOEXW start = {{.cb = sizeof start,
                           .dwFlags = STARTF_USESTDHANDLES,
                           .cbReserved2 = sizeof given->table,
                           .lpReserved2 = (BYTE *)&given->table,
                           .hStdInput = given->copies[0],
                           .hStdOutput = given->copies[1],
                           .hStdError = given->copies[2]},
                          (LPPROC_THREAD_ATTRIBUTE_LIST)room};
  if (!InitializeProcThreadAttributeList(start.lpAttributeList, 2, 0, &size))
    return oxr_os_last_error();
  PROCESS_INFORMATION made;
  /* The child is in its job from the start, so at no moment could it outlive this process. */
  bool started =
      UpdateProcThreadAttribute(start.lpAttributeList, 0, PROC_THREAD_ATTRIBUTE_HANDLE_LIST,
                                given->copies, given->count * sizeof(HANDLE), NULL, NULL) &&
      (!job || UpdateProcThreadAttribute(start.lpAttributeList, 0, PROC_THREAD_ATTRIBUTE_JOB_LIST,
                                         &job, sizeof job, NULL, NULL)) &&
      CreateProcessW(program, command, NULL, NULL, TRUE,
                     launch->flags | EXTENDED_STARTUPINFO_PRESENT, NULL, launch->folder,
                     &start.StartupInfo, &made);
  oxr_os_error failure = started ? 0 : oxr_os_last_error();
  DeleteProcThreadAttributeList(start.lpAttributeList);
  if (!started) return failure;
  CloseHandle(made.hThread);
  *process = made.hProcess;
  return 0;
}

oxr_os_error oxr_os_spawn(const oxr_os_launch *launch, HANDLE *process) {
  const char *name = launch->line[0];
  oxr_os_wide_path program;
  if (!(oxr_os_folder_length(name) ? oxr_os_widen_path(name, &program)
                                   : oxr_os_search_path(name, L".exe", &program)))
    return oxr_os_last_error();
  wchar_t *command = launch->command ? oxr_os_widen(launch->command) : join(launch->line);
  inheritance given = {.table.count = DESCRIPTORS};
  oxr_os_error failure = command ? bequeath_all(launch, &given) : ENOMEM;
  if (!failure) failure = create(launch, program.text, command, &given, process);
  while (given.count) CloseHandle(given.copies[--given.count]);
  free(command);
  return failure;
}

HANDLE oxr_os_create_job(bool may_be_left) {
  JOBOBJECT_EXTENDED_LIMIT_INFORMATION limits = {
      .BasicLimitInformation.LimitFlags =
          JOB_OBJECT_LIMIT_KILL_ON_JOB_CLOSE | (may_be_left ? JOB_OBJECT_LIMIT_BREAKAWAY_OK : 0)};
  HANDLE job = CreateJobObjectW(NULL, NULL);
  if (!job ||
      SetInformationJobObject(job, JobObjectExtendedLimitInformation, &limits, sizeof limits))
    return job;
  CloseHandle(job);
  return NULL;
}

DWORD oxr_os_background_flags(void) {
  bool has_console = GetConsoleCP() != 0;
  return CREATE_NEW_PROCESS_GROUP | (has_console ? 0 : CREATE_NO_WINDOW);
}

DWORD oxr_os_reap(HANDLE process) {
  DWORD status = 0;
  WaitForSingleObject(process, INFINITE);
  GetExitCodeProcess(process, &status);
  CloseHandle(process);
  return status;
}
