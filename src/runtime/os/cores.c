#include "runtime/os/cores.h"

#include <dirent.h>
#include <dlfcn.h>
#include <limits.h>
#include <link.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "runtime/os/forks.h"

static int min_int(int a, long b) { return a < b ? a : (int)b; }

/* Reads the first line of a small file. If that fails, the line is empty. */
static bool read_line(const char *path, char *line, int size) {
    FILE *file = fopen(path, "re");
    if (!file || !fgets(line, size, file)) line[0] = '\0';
    if (file) (void)fclose(file);
    return line[0] != '\0';
}

/* ---- Affinity. */

static void add_thread(cpu_set_t *cpus, pid_t thread) {
    cpu_set_t own;
    if (sched_getaffinity(thread, sizeof own, &own) == 0) CPU_OR(cpus, cpus, &own);
}

static void add_all_threads(cpu_set_t *cpus) {
    DIR *threads = opendir("/proc/self/task");
    if (!threads) return;
    for (const struct dirent *entry; (entry = readdir(threads));)
        add_thread(cpus, (pid_t)strtol(entry->d_name, NULL, 10));
    closedir(threads);
}

/* Wheels carry the library under names of their own, such as libgomp-a34b3233.so.1. */
static int find_libgomp(struct dl_phdr_info *library, size_t size, void *path) {
    if (!strstr(library->dlpi_name, "/libgomp")) return 0;
    return snprintf(path, PATH_MAX, "%s", library->dlpi_name);
}

static void add_places(cpu_set_t *cpus, void *openmp) {
    int (*count_places)(void), (*count_cpus)(int place);
    void (*list_cpus)(int place, int *ids);
    *(void **)&count_places = dlsym(openmp, "omp_get_num_places");
    *(void **)&count_cpus = dlsym(openmp, "omp_get_place_num_procs");
    *(void **)&list_cpus = dlsym(openmp, "omp_get_place_proc_ids");
    if (!count_places || !count_cpus || !list_cpus) return;
    for (int place = 0; place < count_places(); place++) {
        int ids[CPU_SETSIZE], count = count_cpus(place);
        if (count > CPU_SETSIZE) continue;
        list_cpus(place, ids);
        for (int i = 0; i < count; i++) CPU_SET((size_t)ids[i], cpus);
    }
}

/* GNU's OpenMP pins the main thread as soon as it is loaded, before it has any other. Only its list
 * of places then tells which CPUs the process started with. */
static void add_libgomp_places(cpu_set_t *cpus) {
    char path[PATH_MAX];
    fr_hold_forks();
    void *openmp =
        dl_iterate_phdr(find_libgomp, path) ? dlopen(path, RTLD_LAZY | RTLD_NOLOAD) : NULL;
    if (openmp) {
        add_places(cpus, openmp);
        dlclose(openmp);
    }
    fr_allow_forks();
}

static bool openmp_pins_threads(void) {
    const char *binding = getenv("OMP_PROC_BIND");
    if (binding) return strcasecmp(binding, "false") != 0;
    return getenv("OMP_PLACES") || getenv("GOMP_CPU_AFFINITY") || getenv("KMP_AFFINITY");
}

/* Other threads count only under OpenMP. A program that pins its own main thread means to stay
 * there, whatever threads its libraries have started before. */
void fr_process_affinity(cpu_set_t *cpus) {
    CPU_ZERO(cpus);
    add_thread(cpus, 0);
    add_thread(cpus, getpid());
    if (openmp_pins_threads()) {
        add_all_threads(cpus);
        add_libgomp_places(cpus);
    }
    if (CPU_COUNT(cpus) > 0) return;
    for (long cpu = sysconf(_SC_NPROCESSORS_ONLN); cpu-- > 0;) CPU_SET((size_t)cpu, cpus);
}

/* ---- Quotas. */

/* The number in a field of a group's file; 0 for "max", or if there is no such file. */
static long read_setting(const char *folder, const char *name, int field) {
    char path[PATH_MAX + 32], line[64];
    (void)snprintf(path, sizeof path, "%s/%s", folder, name);
    read_line(path, line, sizeof line);
    return strtol(field == 0 ? line : strchrnul(line, ' '), NULL, 10);
}

static int quota_of_group(const char *folder, bool is_v2) {
    long quota = read_setting(folder, is_v2 ? "cpu.max" : "cpu.cfs_quota_us", 0);
    if (quota <= 0) return INT_MAX;
    long period = read_setting(folder, is_v2 ? "cpu.max" : "cpu.cfs_period_us", is_v2);
    return period > 0 ? min_int(INT_MAX, (quota - 1) / period + 1) : INT_MAX;
}

/* Each group from the process's own up to the mount's root may set a quota. A container may have
 * only its own subtree mounted, so leading parts of `group` are dropped until the rest exists. */
static int quota_in_hierarchy(const char *root, const char *mount, const char *group, bool is_v2) {
    char folder[PATH_MAX];
    int length = snprintf(folder, sizeof folder, "%s/sys/fs/cgroup%s", root, mount);
    if (length >= (int)sizeof folder) return INT_MAX;
    for (;; group = strchrnul(group + 1, '/')) {
        (void)snprintf(folder + length, sizeof folder - (size_t)length, "%s", group);
        if (!*group || access(folder, F_OK) == 0) break;
    }
    int quota = quota_of_group(folder, is_v2);
    for (char *slash; (slash = strrchr(folder + length, '/'));) {
        *slash = '\0';
        quota = min_int(quota, quota_of_group(folder, is_v2));
    }
    return quota;
}

/* A line of /proc/self/cgroup is ID:CONTROLLERS:GROUP. Version 2 lists no controllers. A hierarchy
 * of version 1 is mounted under their names, as in "cpu,cpuacct", or under "cpu" alone. */
static int quota_of_line(const char *root, char *line) {
    strsep(&line, ":");
    char *controllers = strsep(&line, ":"), *group = strsep(&line, "\n"), mount[128];
    if (!group) return INT_MAX;
    if (!*controllers) return quota_in_hierarchy(root, "", group, true);
    (void)snprintf(mount, sizeof mount, "/%s", controllers);
    for (const char *name; (name = strsep(&controllers, ","));)
        if (strcmp(name, "cpu") == 0)
            return min_int(quota_in_hierarchy(root, mount, group, false),
                           quota_in_hierarchy(root, "/cpu", group, false));
    return INT_MAX;
}

int fr_cgroup_quota(const char *root) {
    char line[PATH_MAX];
    (void)snprintf(line, sizeof line, "%s/proc/self/cgroup", root);
    FILE *groups = fopen(line, "re");
    int quota = INT_MAX;
    if (!groups) return quota;
    while (fgets(line, sizeof line, groups)) quota = min_int(quota, quota_of_line(root, line));
    (void)fclose(groups);
    return quota;
}

/* ---- Counts. */

/* A core is known by the first of its CPUs. A CPU whose topology is hidden counts as a core. */
int fr_cores_among(const char *root, const cpu_set_t *cpus) {
    cpu_set_t cores;
    CPU_ZERO(&cores);
    for (size_t cpu = 0; cpu < CPU_SETSIZE; cpu++) {
        if (!CPU_ISSET(cpu, cpus)) continue;
        char path[PATH_MAX], line[64];
        (void)snprintf(path, sizeof path,
                       "%s/sys/devices/system/cpu/cpu%zu/topology/thread_siblings_list", root, cpu);
        size_t core = read_line(path, line, sizeof line) ? strtoul(line, NULL, 10) : cpu;
        CPU_SET(core, &cores);
    }
    return CPU_COUNT(&cores);
}

static int within_quota(int count) { return count < 1 ? 1 : min_int(count, fr_cgroup_quota("")); }

int fr_cpu_count(void) {
    cpu_set_t cpus;
    fr_process_affinity(&cpus);
    return within_quota(CPU_COUNT(&cpus));
}

int fr_core_count(void) {
    cpu_set_t cpus;
    fr_process_affinity(&cpus);
    return within_quota(fr_cores_among("", &cpus));
}
