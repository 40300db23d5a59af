#include "os/child.h"

#include "os/memory.h"
#include "os/windows/spawn.h"

#include <io.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>

unsigned oxr_os_fork_count(void) { return 0; }

/* Only a named pipe is two-way. It takes one client, so if another process is quicker than this
 * one, the start fails. */
static oxr_os_error make_pipe(HANDLE *own, HANDLE *other) {
  enum { BUFFER = 256 << 10 };
  static atomic_uint serial;
  char name[80];
  (void)snprintf(name, sizeof name, "\\\\.\\pipe\\onnxray-%lu-%u-%llu", GetCurrentProcessId(),
                 serial++, GetTickCount64());
  *own = CreateNamedPipeA(name,
                          PIPE_ACCESS_DUPLEX | FILE_FLAG_OVERLAPPED | FILE_FLAG_FIRST_PIPE_INSTANCE,
                          PIPE_TYPE_BYTE | PIPE_REJECT_REMOTE_CLIENTS, 1, BUFFER, BUFFER, 0, NULL);
  if (*own == INVALID_HANDLE_VALUE) return oxr_os_last_error();
  *other = CreateFileA(name, GENERIC_READ | GENERIC_WRITE, 0, NULL, OPEN_EXISTING, 0, NULL);
  if (*other != INVALID_HANDLE_VALUE) return 0;
  oxr_os_error failure = oxr_os_last_error();
  CloseHandle(*own);
  return failure;
}

oxr_os_error oxr_os_start_child(oxr_os_child *self, const char *const *line, oxr_os_handle memory) {
  oxr_os_launch launch = {line, .flags = oxr_os_background_flags()};
  HANDLE channel, process;
  oxr_os_error failure = make_pipe(&channel, &launch.descriptors[OXR_OS_CHILD_CHANNEL]);
  if (failure) return failure;
  if (memory != -1) launch.descriptors[OXR_OS_CHILD_MEMORY] = oxr_os_unwrap(memory);
  launch.job = oxr_os_create_job(false);
  failure = launch.job ? oxr_os_spawn(&launch, &process) : ENOMEM;
  CloseHandle(launch.descriptors[OXR_OS_CHILD_CHANNEL]);
  if (failure) {
    CloseHandle(channel);
    if (launch.job) CloseHandle(launch.job);
    return failure;
  }
  *self = (oxr_os_child){(int)GetProcessId(process), oxr_os_wrap(channel),
                         .process = oxr_os_wrap(process), .job = oxr_os_wrap(launch.job)};
  return 0;
}

/* The exit statuses of a process that did not end by its own choice. */
static const DWORD FIRST_EXCEPTION = 0x80000000;
enum { ABORTED = 0x40000015 };
static const struct {
  DWORD status;
  const char *words;
} EXCEPTIONS[] = {{ABORTED, "Aborted"},
                  {STATUS_ACCESS_VIOLATION, "Access violation"},
                  {STATUS_IN_PAGE_ERROR, "A mapped file could not be read"},
                  {STATUS_ILLEGAL_INSTRUCTION, "Illegal instruction"},
                  {STATUS_INTEGER_DIVIDE_BY_ZERO, "Integer division by zero"},
                  {STATUS_INTEGER_OVERFLOW, "Integer overflow"},
                  {STATUS_STACK_OVERFLOW, "Stack overflow"},
                  {STATUS_CONTROL_C_EXIT, "Interrupted"},
                  {0xC0000374, "Heap corruption"},
                  {STATUS_STACK_BUFFER_OVERRUN, "Aborted"},
                  {0xE06D7363, "Uncaught C++ exception"}};

static oxr_os_ending ending_of(DWORD status) {
  if (status < FIRST_EXCEPTION && status != ABORTED)
    return (oxr_os_ending){OXR_OS_EXITED, (int)status};
  oxr_os_ending ending = {OXR_OS_CRASHED};
  if (status == STATUS_NO_MEMORY) ending.kind = OXR_OS_KILLED;
  if (status == STATUS_CONTROL_C_EXIT) ending.kind = OXR_OS_STOPPED;
  const char *words = "Crash";
  for (size_t i = 0; i < sizeof EXCEPTIONS / sizeof *EXCEPTIONS; i++)
    if (EXCEPTIONS[i].status == status) words = EXCEPTIONS[i].words;
  (void)snprintf(ending.description, sizeof ending.description, "%s, exception 0x%08lX", words,
                 status);
  return ending;
}

oxr_os_ending oxr_os_stop_child(oxr_os_child *self, bool already_ending) {
  if (!self->id) return (oxr_os_ending){OXR_OS_EXITED};
  /* The whole job, since the Python of a virtual environment runs as its launcher's child. */
  if (!already_ending) TerminateJobObject(oxr_os_unwrap(self->job), STATUS_CONTROL_C_EXIT);
  oxr_os_close(self->channel);
  DWORD status = oxr_os_reap(oxr_os_unwrap(self->process));
  oxr_os_close(self->job);
  self->id = 0;
  return ending_of(status);
}

/* The child's side. */

static int status_without_memory;

/* Code often crashes after a failed allocation, which sets errno. abort calls its handler as a
 * plain function, which may therefore call anything. */
/* NOLINTBEGIN(bugprone-signal-handler,cert-sig30-c) */
static void end_crashed(DWORD status) {
  enum { ROOM_TO_SPARE = 16 << 20 };
  bool lacks_memory = errno == ENOMEM || !oxr_os_can_map(ROOM_TO_SPARE);
  TerminateProcess(GetCurrentProcess(), lacks_memory ? (DWORD)status_without_memory : status);
}
/* NOLINTEND(bugprone-signal-handler,cert-sig30-c) */

/* Ending here also keeps Windows from opening a dialog and from reporting the crash. */
static LONG WINAPI on_exception(EXCEPTION_POINTERS *facts) {
  end_crashed(facts->ExceptionRecord->ExceptionCode);
  return EXCEPTION_EXECUTE_HANDLER;
}

static void on_abort(int number) {
  (void)number;
  end_crashed(ABORTED);
}

static void on_exit_call(void) {
  if (errno == ENOMEM) _exit(status_without_memory);
}

/* The C library would otherwise end the process when asked about a descriptor that is not open. */
static void ignore_parameter(const wchar_t *expression, const wchar_t *function,
                             const wchar_t *file, unsigned line, uintptr_t reserved) {
  (void)expression, (void)function, (void)file, (void)line, (void)reserved;
}

static oxr_os_handle channel, memory;

bool oxr_os_become_child(int out_of_memory_status) {
  _invalid_parameter_handler usual = _set_invalid_parameter_handler(ignore_parameter);
  channel = (oxr_os_handle)_get_osfhandle(OXR_OS_CHILD_CHANNEL);
  memory = (oxr_os_handle)_get_osfhandle(OXR_OS_CHILD_MEMORY);
  _set_invalid_parameter_handler(usual);
  if (channel == -1 || GetFileType(oxr_os_unwrap(channel)) != FILE_TYPE_PIPE) return false;
  status_without_memory = out_of_memory_status;
  SetErrorMode(SEM_FAILCRITICALERRORS | SEM_NOGPFAULTERRORBOX | SEM_NOOPENFILEERRORBOX);
  SetUnhandledExceptionFilter(on_exception);
  (void)signal(SIGABRT, on_abort);
  (void)atexit(on_exit_call);
  /* The libraries that an engine needs are not to be looked for in the current folder. */
  SetDllDirectoryW(L"");
  return true;
}

void oxr_os_forget_failures(void) { errno = 0; }

oxr_os_handle oxr_os_parent_channel(void) { return channel; }

oxr_os_handle oxr_os_parent_memory(void) { return memory; }
