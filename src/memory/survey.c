#include "memory/survey.h"

#include "base/clock.h"
#include "base/heap.h"
#include "base/scope.h"
#include "memory/residence.h"

#define LAST_WAIT SECOND

struct survey *survey_create(void)
{
    struct survey *survey = heap_allocate(1, sizeof *survey);
    survey->root = -1;
    return survey;
}

static uint64_t thread_time(void)
{
    struct timespec time;
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &time);
    return clock_nanoseconds(time);
}

static void work(void *context)
{
    struct survey *survey = context;
    uint64_t began = thread_time();
    VECTOR_EACH (mount, &survey->mounts.all)
        mount->is_written =
            tmpfs_search(survey->root, mount, survey->job_start, &survey->files, survey->began);
    scope_close(&survey->root);
    VECTOR_EACH (process, &survey->processes) {
        process->is_read =
            residence_read_sharing(process->directory, &process->proportional, &process->unshared);
        scope_close(&process->directory);
    }
    survey->took = thread_time() - began;
}

void survey_start(struct survey *survey, uint64_t now)
{
    survey->began = now;
    if (!errand_start(&survey->errand, work, survey))
        work(survey);
}

bool survey_finish(struct survey *survey, uint64_t deadline)
{
    return errand_finish(&survey->errand, deadline);
}

void survey_abandon(struct survey *survey)
{
    if (!survey || !survey_finish(survey, clock_now() + LAST_WAIT))
        return;
    VECTOR_DEINIT(&survey->processes);
    tmpfs_mounts_deinit(&survey->mounts);
    tmpfs_files_deinit(&survey->files);
    free(survey);
}
