#include "base/process.h"

#include <ctype.h>
#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <spawn.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

enum { KEPT_OUTPUT = 64 << 10 };

void fr_add_words(fr_arena *arena, fr_strings *words, const char *line) {
    for (;;) {
        while (isspace((unsigned char)*line)) line++;
        if (!*line) return;
        fr_text word = fr_text_in(arena);
        for (char quote = 0; *line && (quote || !isspace((unsigned char)*line)); line++) {
            if (*line == quote)
                quote = 0;
            else if (!quote && strchr("'\"", *line))
                quote = *line;
            else
                fr_put_bytes(&word, line, 1);
        }
        FR_PUSH(arena, *words, word.data);
    }
}

static bool is_program(const char *path) {
    struct stat info;
    return stat(path, &info) == 0 && S_ISREG(info.st_mode) && access(path, X_OK) == 0;
}

const char *fr_find_program(fr_arena *arena, const char *name) {
    if (strchr(name, '/')) return is_program(name) ? name : NULL;
    const char *folders = getenv("PATH");
    for (const char *at = folders ? folders : "/usr/bin:/bin"; *at; at += *at == ':') {
        int length = (int)strcspn(at, ":");
        const char *path = fr_format(arena, "%.*s/%s", length, at, name);
        if (length > 0 && is_program(path)) return path;
        at += length;
    }
    return NULL;
}

bool fr_has_ended(int id, int options, int *status) {
    *status = 0;
    pid_t ended;
    do ended = waitpid(id, status, options);
    while (ended < 0 && errno == EINTR);
    return ended != 0;
}

static void reap(fr_process *p, int options) {
    int status;
    if (!fr_has_ended(p->id, options, &status)) return;
    p->id = 0;
    p->exit_status = WIFEXITED(status) ? WEXITSTATUS(status) : -1;
    p->signal = WIFSIGNALED(status) ? WTERMSIG(status) : 0;
}

static void stop(void *process) {
    fr_process *p = process;
    if (p->pipe >= 0) close(p->pipe);
    if (!p->id) return;
    kill(-p->id, SIGTERM); /* which lets a compiler remove its temporary files */
    reap(p, 0);
}

/* The child leads a process group, so that `stop` reaches whatever it starts. */
static int spawn(char *const *argv, int output, pid_t *id) {
    posix_spawn_file_actions_t actions;
    posix_spawnattr_t attributes;
    sigset_t none, all;
    sigemptyset(&none);
    sigfillset(&all);
    int fault = posix_spawn_file_actions_init(&actions);
    if (fault) return fault;
    posix_spawnattr_init(&attributes);
    posix_spawnattr_setsigmask(&attributes, &none);
    posix_spawnattr_setsigdefault(&attributes, &all);
    posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETPGROUP | POSIX_SPAWN_SETSIGMASK |
                                              POSIX_SPAWN_SETSIGDEF);
    fault = posix_spawn_file_actions_adddup2(&actions, output, STDOUT_FILENO);
    if (!fault) fault = posix_spawn_file_actions_adddup2(&actions, output, STDERR_FILENO);
    if (!fault)
        fault = posix_spawn_file_actions_addopen(&actions, STDIN_FILENO, "/dev/null", O_RDONLY, 0);
    if (!fault) fault = posix_spawn(id, argv[0], &actions, &attributes, argv, environ);
    posix_spawnattr_destroy(&attributes);
    posix_spawn_file_actions_destroy(&actions);
    return fault;
}

int fr_process_start(fr_arena *arena, fr_strings words, fr_process **process) {
    char **argv = FR_NEW(arena, char *, words.count + 1);
    for (int i = 0; i < words.count; i++) argv[i] = (char *)words.at[i];
    fr_process *p = *process = FR_NEW(arena, fr_process, 1);
    *p = (fr_process){.pipe = -1, .output = fr_text_in(arena)};
    fr_arena_defer(arena, stop, p);
    int ends[2];
    if (pipe2(ends, O_CLOEXEC) != 0) return errno;
    p->pipe = ends[0];
    pid_t id = 0;
    int fault = spawn(argv, ends[1], &id);
    close(ends[1]);
    if (!fault) p->id = id;
    return fault;
}

bool fr_process_wait(fr_process *process, int milliseconds) {
    while (process->id) {
        /* A fork in another thread may hold the pipe open after the child has gone. */
        if (poll(&(struct pollfd){process->pipe, POLLIN}, 1, milliseconds) <= 0) {
            reap(process, WNOHANG);
            break;
        }
        char bytes[4096];
        ssize_t count = read(process->pipe, bytes, sizeof bytes);
        if (count <= 0)
            reap(process, 0);
        else if (process->output.length < KEPT_OUTPUT)
            fr_put_bytes(&process->output, bytes, (size_t)count);
    }
    return !process->id;
}
