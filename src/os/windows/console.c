#include "os/console.h"

#include "os/library.h"
#include "os/path.h"
#include "os/windows/spawn.h"

#include <fcntl.h>
#include <io.h>
#include <shellapi.h>
#include <stdatomic.h>
#include <stdlib.h>

/* The console outlives the command, so its code page is put back however the command ends. */
static UINT code_page;

static void restore_console(void) {
  (void)fflush(stdout);
  if (code_page) SetConsoleOutputCP(code_page);
}

static atomic_bool defers, interrupted, waits_for_program;

static BOOL WINAPI on_interrupt(DWORD event) {
  (void)event;
  if (waits_for_program || (defers && !atomic_exchange(&interrupted, true))) return TRUE;
  if (code_page) SetConsoleOutputCP(code_page);
  ExitProcess(STATUS_CONTROL_C_EXIT);
}

static char *narrow(const wchar_t *word) {
  int size = WideCharToMultiByte(CP_UTF8, 0, word, -1, NULL, 0, NULL, NULL);
  char *text = malloc((size_t)size);
  if (text) WideCharToMultiByte(CP_UTF8, 0, word, -1, text, size, NULL, NULL);
  return text;
}

const char *const *oxr_os_start_command(int count, char **arguments) {
  static char **words;
  (void)arguments;
  for (int stream = 0; stream < 3; stream++) (void)_setmode(stream, _O_BINARY);
  code_page = GetConsoleOutputCP();
  SetConsoleOutputCP(CP_UTF8);
  (void)atexit(restore_console);
  SetConsoleCtrlHandler(on_interrupt, TRUE);
  wchar_t **wide = CommandLineToArgvW(GetCommandLineW(), &count);
  if (!wide) return NULL;
  bool whole = (words = calloc((size_t)count + 1, sizeof *words));
  for (int i = 0; whole && i < count; i++) whole = (words[i] = narrow(wide[i]));
  LocalFree(wide);
  return whole ? (const char *const *)words + (count > 0) : NULL;
}

bool oxr_os_reader_has_left(void) { return errno == EPIPE || _doserrno == ERROR_NO_DATA; }

bool oxr_os_is_terminal(FILE *stream) {
  HANDLE console = oxr_os_unwrap((oxr_os_handle)_get_osfhandle(_fileno(stream)));
  DWORD mode;
  return GetConsoleMode(console, &mode) &&
         SetConsoleMode(console, mode | ENABLE_VIRTUAL_TERMINAL_PROCESSING);
}

static HANDLE timer;
static void (*ticking)(void);

static void CALLBACK on_timer(void *unused, BOOLEAN expired) {
  (void)unused, (void)expired;
  ticking();
}

bool oxr_os_start_ticking(void (*tick)(void)) {
  enum { SECOND = 1000 };
  ticking = tick;
  return CreateTimerQueueTimer(&timer, NULL, on_timer, NULL, SECOND, SECOND, WT_EXECUTEDEFAULT);
}

void oxr_os_stop_ticking(void) { DeleteTimerQueueTimer(NULL, timer, INVALID_HANDLE_VALUE); }

void oxr_os_defer_interrupts(void) { defers = true; }

bool oxr_os_is_interrupted(void) { return interrupted; }

void oxr_os_obey_interrupt(void) {
  if (!interrupted) return;
  restore_console();
  ExitProcess(STATUS_CONTROL_C_EXIT);
}

bool oxr_os_can_create(const char *path) {
  char folder[OXR_OS_PATH_SIZE];
  (void)snprintf(folder, sizeof folder, "%.*s.", (int)oxr_os_folder_length(path), path);
  if (oxr_os_path_kind(folder) != OXR_OS_FOLDER) return false;
  HANDLE opened = oxr_os_open(folder, FILE_ADD_FILE, OPEN_EXISTING, 0);
  return opened ? CloseHandle(opened) : GetLastError() != ERROR_ACCESS_DENIED;
}

/* Runs a program on this console, which gives Ctrl-C to that program too. The guards of its
 * temporary folders leave its job, since their work begins when it is dead. */
static bool run(const char *const *words, DWORD *status) {
  oxr_os_launch launch = {words,
                          {GetStdHandle(STD_INPUT_HANDLE), GetStdHandle(STD_OUTPUT_HANDLE),
                           GetStdHandle(STD_ERROR_HANDLE)},
                          .job = oxr_os_create_job(true)};
  HANDLE process;
  waits_for_program = true;
  bool started = !oxr_os_spawn(&launch, &process);
  if (started) *status = oxr_os_reap(process);
  waits_for_program = false;
  if (launch.job) CloseHandle(launch.job);
  return started;
}

oxr_os_program_outcome oxr_os_run_program(const char *const *words) {
  DWORD status;
  if (!run(words, &status)) return OXR_OS_PROGRAM_NOT_FOUND;
  return status ? OXR_OS_PROGRAM_FAILED : OXR_OS_PROGRAM_SUCCEEDED;
}

/* Windows cannot replace a process, so this one waits and passes the exit status on. */
void oxr_os_become_program(const char **words) {
  /* Outside a virtual environment, Python is above the folder of its scripts. */
  static const char *const PLACES[] = {"", "../"};
  const char *name = words[0], *folder = oxr_os_own_folder();
  char nearby[2 * OXR_OS_PATH_SIZE];
  for (size_t i = 0; folder && words[0] == name && i < sizeof PLACES / sizeof *PLACES; i++) {
    (void)snprintf(nearby, sizeof nearby, "%s/%s%s.exe", folder, PLACES[i], name);
    if (oxr_os_exists(nearby)) words[0] = nearby;
  }
  DWORD status;
  if (run(words, &status)) exit((int)status);
  words[0] = name;
}
