#include "cli/doctor/findings.h"

#include <errno.h>

#include "base/heap.h"
#include "base/scope.h"
#include "discovery/runtime_probe.h"
#include "recorder/family.h"
#include "target/command_line.h"

const struct means_words doctor_means[MEANS_COUNT] = {
    [MEANS_MEMORY] = {"memory", "Python and Java frames, thread names and variables"},
    [MEANS_PTRACE] = {"ptrace", "the native frames of running threads, without perf"},
    [MEANS_PERF] = {"perf", "events, with -e and `stat`"},
    [MEANS_PERF_KERNEL] = {"perf_kernel", "native and kernel frames, with no stop"},
    [MEANS_KERNEL_SYMBOLS] = {"kernel_symbols", "the names of kernel frames, without bpf"},
    [MEANS_BPF] = {"bpf", "all kinds of frame in one instant, at the least cost"},
    [MEANS_CGROUP] = {"cgroup", "the job's memory use and limit"},
};

void findings_deinit(struct findings *findings)
{
    VECTOR_EACH (patient, &findings->patients) {
        free(patient->command);
        free(patient->runtime);
        free(patient->problem);
        for (enum means means = 0; means < MEANS_COUNT; means++)
            verdict_deinit(&patient->verdicts[means]);
    }
    VECTOR_DEINIT(&findings->patients);
    diagnosis_deinit(&findings->sight);
    free(findings->unseen);
}

static void try_all_means(struct patient *patient, struct process *process)
{
    struct error error;
    patient->examined = true;
    for (enum means means = 0; means < MEANS_COUNT && patient->examined; means++)
        patient->examined = probe_means(process, means, &patient->verdicts[means], &error);
    if (!patient->examined)
        patient->problem = heap_copy_string(error.message);
    else if (!patient->verdicts[MEANS_MEMORY].permitted)
        patient->problem = heap_copy_string("we may not read its memory");
}

/* Just as the other commands do, so that our answer is theirs. */
static void attach(struct patient *patient, uint64_t start_time)
{
    SCOPED(tables_deinit) struct tables tables;
    tables_init(&tables);
    SCOPED(family_deinit) struct family family;
    family_init(&family, &tables);
    struct error error;
    if (!family_add(&family, patient->pid, start_time, &error) ||
        !family_attach(&family, true, &error))
        patient->problem = heap_copy_string(error.message);
    VECTOR_EACH (subject, &family.subjects)
        if (!patient->problem && (*subject)->state == SUBJECT_JAVA && !(*subject)->jvm)
            patient->problem = heap_copy_string((*subject)->problem.message);
}

bool findings_examine(struct findings *findings, pid_t pid, uint64_t start_time,
                      struct error *error)
{
    SCOPED(process_deinit) struct process process;
    if (!process_init(&process, pid, error))
        return false;
    struct patient patient = {.pid = process.pid, .command = command_line_of(&process, true)};
    try_all_means(&patient, &process);

    SCOPED(map_deinit) struct map plain_executables = {0};
    SCOPED(runtime_probe_deinit) struct runtime_probe runtime = {0};
    if (runtime_probe(&runtime, &process, true, &plain_executables))
        patient.runtime = heap_copy_string(runtime.name);
    patient.is_java = runtime.kind == RUNTIME_JAVA;
    if (!patient.problem)
        attach(&patient, start_time);
    VECTOR_PUSH(&findings->patients, patient);
    return true;
}

void findings_examine_stand_in(struct findings *findings)
{
    SCOPED(stand_in_stop) pid_t child = stand_in_start();
    struct patient patient = {.pid = child, .is_stand_in = true};
    struct error error;
    if (child < 0) {
        error_set_errno(&error, errno, "cannot start a child");
        patient.problem = heap_copy_string(error.message);
    } else {
        SCOPED(process_deinit) struct process process;
        if (process_init(&process, child, &error))
            try_all_means(&patient, &process);
        else
            patient.problem = heap_copy_string(error.message);
    }
    VECTOR_PUSH(&findings->patients, patient);
}
