#include "driver/toolchain.h"

#include <elf.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

#include "base/outfile.h"
#include "runtime/cpu.h"

static const char code_flags[] =
    "-std=c11 -pipe -fPIC " FR_ARITHMETIC_FLAGS " -fno-stack-protector -fvisibility=hidden";

enum { POLL_MILLISECONDS = 100 };

struct fr_cc_job {
    fr_arena *arena;
    const fr_toolchain *toolchain;
    const char *folder, *library;
    FR_LIST(fr_process *) processes;
    fr_words objects; /* none if one call does everything */
};

static bool is_foreign(const fr_target *target, const char *architecture) {
    return *target->architecture && strcmp(target->architecture, architecture) != 0;
}

static const char *compiler_setting(fr_arena *arena, const fr_target *target) {
    static const char *const variables[] = {"FERRULE_CC", "CC"};
    for (int i = 0; i < FR_COUNT(variables); i++) {
        const char *value = getenv(variables[i]);
        if (value && value[strspn(value, " \t\n\v\f\r")]) return fr_format(arena, "%s", value);
    }
    if (!is_foreign(target, fr_cpu_architecture())) return "cc";
    return fr_format(arena, "%s-linux-gnu-gcc", target->architecture);
}

/* Asking for its version would cost more than the rest of opening a small cached model. */
static const char *identify(fr_arena *arena, const fr_toolchain *toolchain) {
    fr_text identity = fr_text_in(arena);
    fr_put(&identity, toolchain->setting);
    FR_EACH (word, toolchain->command) {
        const char *path = fr_find_program(arena, *word);
        struct stat info;
        if (path && stat(path, &info) == 0)
            fr_printf(&identity, " %lld:%lld.%ld", (long long)info.st_size,
                      (long long)info.st_mtim.tv_sec, info.st_mtim.tv_nsec);
    }
    return identity.data;
}

fr_status fr_find_toolchain(fr_arena *arena, const fr_target *target, fr_toolchain *toolchain,
                            fr_error *err) {
    *toolchain = (fr_toolchain){target, compiler_setting(arena, target)};
    fr_words words = {0};
    fr_add_words(arena, &words, toolchain->setting);
    const char *path = fr_find_program(arena, words.at[0]);
    if (!path)
        return fr_fail(err, FR_E_COMPILER,
                       "cannot find the C compiler \"%s\": install gcc or clang, or name one in "
                       "FERRULE_CC",
                       words.at[0]);
    FR_PUSH(arena, toolchain->command, path);
    int i = 1;
    for (; i < words.count && words.at[i][0] != '-'; i++)
        FR_PUSH(arena, toolchain->command, words.at[i]);
    for (; i < words.count; i++) FR_PUSH(arena, toolchain->user_flags, words.at[i]);
    toolchain->identity = identify(arena, toolchain);
    return FR_OK;
}

/* Makes `output` of `inputs`: the library, or else an object. The user's flags have the last word.
 */
static fr_status start_compiler(fr_cc_job *job, const char *level, fr_words inputs,
                                const char *output, fr_error *err) {
    fr_arena *arena = job->arena;
    const fr_toolchain *toolchain = job->toolchain;
    bool links = output == job->library;
    fr_words words = {0};
    FR_EACH (word, toolchain->command) FR_PUSH(arena, words, *word);
    FR_PUSH(arena, words, level);
    fr_add_words(arena, &words, code_flags);
    fr_add_words(arena, &words, toolchain->target->flags);
    FR_EACH (input, inputs) FR_PUSH(arena, words, *input);
    fr_add_words(arena, &words, links ? "-shared -nostdlib -lgcc -o" : "-c -o");
    FR_PUSH(arena, words, output);
    FR_EACH (word, toolchain->user_flags) FR_PUSH(arena, words, *word);

    fr_process *process;
    int fault = fr_process_start(arena, words, &process);
    if (fault)
        return fr_fail(err, FR_E_COMPILER, "cannot run the C compiler \"%s\": %s",
                       toolchain->setting, strerror(fault));
    FR_PUSH(arena, job->processes, process);
    return FR_OK;
}

fr_status fr_cc_start(fr_arena *arena, const fr_toolchain *toolchain, fr_units units,
                      fr_cc_job **job, fr_error *err) {
    fr_cc_job *j = *job = FR_NEW(arena, fr_cc_job, 1);
    *j = (fr_cc_job){arena, toolchain};
    FR_TRY(fr_temporary_folder(arena, &j->folder, err));
    j->library = fr_format(arena, "%s/model.so", j->folder);
    FR_EACH (unit, units) {
        const char *source = fr_format(arena, "%s/%s.c", j->folder, unit->name);
        const char *output = j->library;
        if (units.count > 1) {
            output = fr_format(arena, "%s/%s.o", j->folder, unit->name);
            if (unit->object) output = unit->object;
            FR_PUSH(arena, j->objects, output);
        }
        if (unit->text.length == 0) continue;
        FR_TRY(fr_write_file(arena, source, unit->text.data, unit->text.length, err));
        FR_TRY(start_compiler(j, unit->level, (fr_words){&source, 1, 1}, output, err));
    }
    return FR_OK;
}

/* Warnings can come first, and would fill the message. */
static const char *from_first_error(const char *output) {
    const char *error = strstr(output, "error");
    if (!error) return output;
    while (error > output && error[-1] != '\n') error--;
    return error;
}

static fr_status check_exit(const fr_cc_job *job, const fr_process *process, fr_error *err) {
    if (process->exit_status == 0) return FR_OK;
    const char *output = from_first_error(process->output.data);
    int length = (int)strlen(output);
    while (length > 0 && output[length - 1] == '\n') length--;
    return fr_fail(err, FR_E_COMPILER, "the C compiler \"%s\" %s %d%s%.*s", job->toolchain->setting,
                   process->signal ? "was killed by signal" : "failed with status",
                   process->signal ? process->signal : process->exit_status, length ? ":\n" : "",
                   length, output);
}

static fr_status await_compilers(fr_cc_job *job, const char *stage, const fr_options *options,
                                 fr_error *err) {
    for (int i = 0; i < job->processes.count; i++) {
        do FR_TRY(fr_report_progress(options, stage, i, job->processes.count, err));
        while (!fr_process_wait(job->processes.at[i], POLL_MILLISECONDS));
        FR_TRY(check_exit(job, job->processes.at[i], err));
    }
    job->processes.count = 0;
    return FR_OK;
}

/* NULL if the bytes are no shared object. */
static const char *architecture_of(fr_bytes library) {
    Elf64_Ehdr header;
    if (library.size < sizeof header || memcmp(library.data, ELFMAG, SELFMAG) != 0) return NULL;
    memcpy(&header, library.data, sizeof header);
    if (header.e_machine == EM_X86_64) return "x86_64";
    return header.e_machine == EM_AARCH64 ? "aarch64" : "";
}

/* Compilers sign what they build. */
static const char *signature_in(fr_arena *arena, fr_bytes library, const char *otherwise) {
    static const char *const marks[] = {"clang version ", "GCC: ("};
    const char *start = (const char *)library.data;
    for (int i = 0; i < FR_COUNT(marks); i++) {
        const char *at = memmem(start, library.size, marks[i], strlen(marks[i]));
        if (at) return fr_copy_string(arena, at, strnlen(at, library.size - (size_t)(at - start)));
    }
    return otherwise;
}

fr_status fr_cc_finish(fr_cc_job *job, const fr_options *options, fr_code *code, fr_error *err) {
    const fr_toolchain *toolchain = job->toolchain;
    FR_TRY(await_compilers(job, "compiling", options, err));
    if (job->objects.count > 0) {
        FR_TRY(start_compiler(job, "-O2", job->objects, job->library, err));
        FR_TRY(await_compilers(job, "linking", options, err));
    }
    *code = (fr_code){0};
    fr_status status = fr_map_file(job->arena, job->library, &code->bytes, err);
    if (status == FR_E_MEMORY) return status;
    if (status == FR_OK) code->architecture = architecture_of(code->bytes);
    if (!code->architecture)
        return fr_fail(err, FR_E_COMPILER, "the C compiler \"%s\" made no shared object",
                       toolchain->setting);
    if (is_foreign(toolchain->target, code->architecture))
        return fr_fail(err, FR_E_COMPILER,
                       "the C compiler \"%s\" does not build for %s: name one that does in "
                       "FERRULE_CC",
                       toolchain->setting, toolchain->target->architecture);
    code->compiler = signature_in(job->arena, code->bytes, toolchain->setting);
    return FR_OK;
}
