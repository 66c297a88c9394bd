/* Child processes. No shell is involved. */
#ifndef FR_BASE_PROCESS_H
#define FR_BASE_PROCESS_H

#include "base/string_list.h"
#include "base/text.h"

/* A process that is still running when its arena is freed is terminated, with its children. */
typedef struct fr_process {
    int id; /* 0 once it has ended */
    int pipe;
    fr_text output; /* the start of what it wrote to standard output and error */
    int exit_status, signal;
} fr_process;

/* Splits at white space outside single or double quotes. */
void fr_add_words(fr_arena *arena, fr_strings *words, const char *line);

/* Looks a command up in PATH. NULL if there is no such executable. */
const char *fr_find_program(fr_arena *arena, const char *name);

/* Returns 0, or an errno. The first word is the program's path. */
int fr_process_start(fr_arena *arena, fr_strings words, fr_process **process);

/* Waits for up to about `milliseconds`, and returns whether the process has ended. */
bool fr_process_wait(fr_process *process, int milliseconds);

/* waitpid, retried on EINTR. If the program ignores SIGCHLD, the status is lost and set to 0. */
bool fr_has_ended(int id, int options, int *status);

#endif
