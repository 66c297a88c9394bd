#include "base/child.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/process.h"

enum { TICK_MILLISECONDS = 100 };

typedef struct mailbox {
    bool filled;
    fr_status status;
    fr_error err;
    char result[];
} mailbox;

typedef struct offspring {
    pid_t id;        /* 0 once it has ended */
    int lifeline[2]; /* a pipe that closes when it ends */
    int signal;
    mailbox *mail; /* shared with it */
    size_t mail_size;
} offspring;

/* The program's handlers are not for the child. Ctrl-C reaches both, and is the parent's to act on.
 */
static void leave_home(pid_t parent) {
    sigset_t none;
    sigemptyset(&none);
    for (int number = 1; number < SIGRTMIN; number++) {
        bool ignored = number == SIGINT || number == SIGTERM || number == SIGHUP;
        (void)signal(number, ignored ? SIG_IGN : SIG_DFL);
    }
    sigprocmask(SIG_SETMASK, &none, NULL);
    setrlimit(RLIMIT_CORE, &(struct rlimit){0});
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    if (getppid() != parent) _exit(1);
}

static _Noreturn void live(const fr_child *child, mailbox *mail, pid_t parent) {
    leave_home(parent);
    mail->status = fr_with_arena(child->body, child->context, &mail->err);
    if (child->result_size) memcpy(mail->result, child->result, child->result_size);
    mail->filled = true;
    _exit(0);
}

static void reap(offspring *o, int options) {
    int status;
    if (!fr_has_ended(o->id, options, &status)) return;
    o->id = 0;
    o->signal = WIFSIGNALED(status) ? WTERMSIG(status) : 0;
}

static void clean_up(void *resource) {
    offspring *o = resource;
    if (o->id > 0) {
        kill(o->id, SIGKILL);
        reap(o, 0);
    }
    for (int end = 0; end < 2; end++)
        if (o->lifeline[end] >= 0) close(o->lifeline[end]);
    if (o->mail != MAP_FAILED) munmap(o->mail, o->mail_size);
}

static fr_status start(offspring *o, const fr_child *child, fr_error *err) {
    pid_t parent = getpid();
    o->mail = mmap(NULL, o->mail_size, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    o->id = o->mail != MAP_FAILED && pipe2(o->lifeline, O_CLOEXEC) == 0 ? fork() : -1;
    if (o->id < 0) return fr_fail(err, FR_E_IO, "cannot start a process: %s", strerror(errno));
    if (o->id == 0) live(child, o->mail, parent);
    close(o->lifeline[1]);
    o->lifeline[1] = -1;
    return FR_OK;
}

/* Ticks are counted, not the clock, so that time spent suspended is not held against the child. */
static fr_status await(fr_arena *arena, offspring *o, double seconds, fr_error *err) {
    for (int64_t waited = 0; o->id; waited += TICK_MILLISECONDS) {
        FR_TRY(fr_arena_poll(arena, err));
        if (seconds > 0 && (double)waited > 1e3 * seconds)
            return fr_fail(err, FR_E_LIMIT, "it did not end within %.0f s", seconds);
        /* A fork in another thread may hold the pipe open after the child has gone. */
        bool closed = poll(&(struct pollfd){o->lifeline[0], POLLIN}, 1, TICK_MILLISECONDS) > 0;
        reap(o, closed ? 0 : WNOHANG);
    }
    return FR_OK;
}

static fr_status collect(const offspring *o, const fr_child *child, fr_error *err) {
    const mailbox *mail = o->mail;
    if (!mail->filled)
        return fr_fail(err, FR_E_INTERNAL, "it crashed: %s",
                       o->signal ? strsignal(o->signal) : "it ended its process");
    if (mail->status != FR_OK) return fr_fail(err, mail->status, "%s", mail->err.message);
    if (child->result_size) memcpy(child->result, mail->result, child->result_size);
    return FR_OK;
}

fr_status fr_run_child(fr_arena *arena, const fr_child *child, fr_error *err) {
    fr_arena *scratch = fr_arena_child(arena);
    offspring *o = FR_NEW(scratch, offspring, 1);
    *o = (offspring){.lifeline = {-1, -1},
                     .mail = MAP_FAILED,
                     .mail_size = sizeof(mailbox) + child->result_size};
    fr_arena_defer(scratch, clean_up, o);
    fr_status status = start(o, child, err);
    if (status == FR_OK) status = await(arena, o, child->seconds, err);
    if (status == FR_OK) status = collect(o, child, err);
    fr_arena_release(scratch);
    return status;
}
