#include "cli/launch/bystander.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/file.h"
#include "base/scope.h"
#include "target/proc.h"

#define SCORE_PATH "/proc/self/oom_score_adj"

enum {
    SCORE_DISCOUNT = 500, /* Thousandths of the limit. */
    LOWEST_SCORE = -999, /* One less cannot be killed at all, and could wait for memory for ever. */
    HIGHEST_SCORE = 1000,
};

static int original_score;
static bool is_lowered;

static bool set_score(int score)
{
    char text[16];
    int length = snprintf(text, sizeof text, "%d", score);
    SCOPED_CLOSE int descriptor = open(SCORE_PATH, O_WRONLY | O_CLOEXEC);
    return descriptor >= 0 && file_write(descriptor, text, (size_t)length);
}

void bystander_avoid_oom_killer(void)
{
    SCOPED(buffer_deinit) struct buffer text = {0};
    if (is_lowered || !file_load(AT_FDCWD, SCORE_PATH, 16, &text))
        return;
    original_score = (int)strtol(buffer_string(&text), NULL, 10);
    /* Without privilege, a score may go down as far as the last privileged one, which is often 0.
     */
    is_lowered = original_score > LOWEST_SCORE &&
                 (set_score(MAX(original_score - SCORE_DISCOUNT, LOWEST_SCORE)) ||
                  (original_score > 0 && set_score(0)));
}

void bystander_face_oom_killer(void)
{
    is_lowered = is_lowered && !set_score(original_score);
}

void bystander_invite_oom_killer(void)
{
    set_score(HIGHEST_SCORE);
}

static void release(int descriptor)
{
    struct stat status;
    /* All of our own are closed on exec. */
    if (descriptor == STDERR_FILENO || fcntl(descriptor, F_GETFD) != 0 ||
        fstat(descriptor, &status) != 0 || !(S_ISFIFO(status.st_mode) || S_ISSOCK(status.st_mode)))
        return;
    /* No file of ours may take the place of a standard stream. */
    SCOPED_CLOSE int nothing = descriptor < STDERR_FILENO ? open("/", O_PATH | O_CLOEXEC) : -1;
    if (descriptor < STDERR_FILENO)
        dup2(nothing, descriptor);
    else
        close(descriptor);
}

void bystander_release_streams(void)
{
    pid_list descriptors = {0};
    proc_list(AT_FDCWD, "/proc/self/fd", &descriptors);
    release(STDIN_FILENO);
    VECTOR_EACH (descriptor, &descriptors)
        release(*descriptor);
    VECTOR_DEINIT(&descriptors);
}
