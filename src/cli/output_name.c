#include "cli/output_name.h"

#include <errno.h>
#include <limits.h>
#include <time.h>
#include <unistd.h>

#include "base/heap.h"
#include "base/scope.h"
#include "base/text.h"
#include "cli/output.h"
#include "target/secrets.h"

enum {
    JOB_NAME_LIMIT = 64
};

char *output_name_of_job(const struct sampling *sampling)
{
    char **word = sampling->targets.program;
    if (!word)
        return heap_format("%d", sampling->targets.found.items[0].pid);
    const char *name = *word;
    struct secret_scan scan = {0};
    for (word++; *word; word++) {
        SCOPED(buffer_deinit) struct buffer masked = {0};
        secrets_add_masked(&scan, *word, &masked);
        if (strcmp(buffer_string(&masked), *word) == 0 &&
            (text_ends_with(*word, ".py") || strcmp(word[-1], "-m") == 0)) {
            name = *word;
            break;
        }
    }
    name = text_base_name(name);
    int length = (int)strlen(name) - (text_ends_with(name, ".py") ? 3 : 0);
    char *safe = heap_format("%.*s", MIN(length, JOB_NAME_LIMIT), name);
    for (char *at = safe; *at; at++)
        if (!strchr("._", *at) && !(*at >= '0' && *at <= '9') &&
            !((*at | 0x20) >= 'a' && (*at | 0x20) <= 'z'))
            *at = at == safe ? '_' : '-';
    return safe;
}

/* The user's label, else the job's own. */
static const char *identity(const struct sampling *sampling, enum identity_key key)
{
    const char *value = sampling_label(sampling, identity_label(key));
    return value && *value ? value : sampling->identity.values[key];
}

static char *expand_letter(char letter, const struct sampling *sampling)
{
    char text[HOST_NAME_MAX + 1] = "";
    const char *known = NULL;
    time_t now = time(NULL);
    switch (letter) {
    case 'h':
        gethostname(text, sizeof text - 1);
        return heap_copy_string(text);
    case 'p':
        return heap_format("%d", sampling->targets.program ? getpid()
                                                           : sampling->targets.found.items[0].pid);
    case 'j':
        known = identity(sampling, IDENTITY_JOB);
        known = known ? known : identity(sampling, IDENTITY_FLYTE_EXECUTION);
        return known ? heap_copy_string(known) : output_name_of_job(sampling);
    case 'r':
        known = identity(sampling, IDENTITY_RANK);
        return heap_copy_string(known ? known : "0");
    case 't':
        strftime(text, sizeof text, "%Y%m%d-%H%M%S", localtime_r(&now, &(struct tm){0}));
        return heap_copy_string(text);
    case '%':
        return heap_copy_string("%");
    default:
        return NULL;
    }
}

char *output_name_expand(const char *pattern, const struct sampling *sampling)
{
    SCOPED(buffer_deinit) struct buffer name = {0};
    for (const char *at = pattern; *at; at++) {
        SCOPED_FREE char *value = *at == '%' ? expand_letter(at[1], sampling) : NULL;
        if (!value) {
            buffer_add_byte(&name, (uint8_t)*at);
            continue;
        }
        /* The job chooses its own labels, and must not lead us to another folder with them. */
        for (const char *next = value; *next; next++)
            buffer_add_byte(&name,
                            *next == '/' || (*next == '.' && next == value) ? '_' : (uint8_t)*next);
        at++;
    }
    return heap_copy_string(buffer_string(&name));
}

bool output_name_check_folder(const char *pattern, struct error *error)
{
    const char *name = text_base_name(pattern);
    SCOPED_FREE char *folder = heap_format("%.*s.", (int)(name - pattern), pattern);
    return strcmp(pattern, "-") == 0 || strchr(folder, '%') || access(pattern, W_OK) == 0 ||
           access(folder, W_OK) == 0 || output_error(error, errno, pattern);
}
