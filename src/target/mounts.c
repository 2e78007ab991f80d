#include "target/mounts.h"

#include <sys/sysmacros.h>

#include "base/text.h"

/* The kernel writes spaces, tabs, newlines and backslashes as three octal digits. */
static const char *unescape(char *path)
{
    char *out = path;
    for (const char *in = path; *in; in++) {
        if (*in == '\\' && strspn(in + 1, "01234567") >= 3) {
            *out++ = (char)((in[1] - '0') << 6 | (in[2] - '0') << 3 | (in[3] - '0'));
            in += 3;
        } else {
            *out++ = *in;
        }
    }
    *out = '\0';
    return path;
}

/* ID PARENT DEVICE ROOT POINT OPTIONS [TAG]... - TYPE SOURCE OPTIONS */
bool mounts_next(char **text, struct mount *mount)
{
    for (char *line; (line = strsep(text, "\n"));) {
        char *rest = strstr(line, " - ");
        if (!rest)
            continue;
        *rest = '\0';
        rest += strlen(" - ");
        for (int passed = 0; passed < 2; passed++)
            strsep(&line, " ");
        const char *major = strsep(&line, ":");
        const char *minor = strsep(&line, " ");
        char *root = strsep(&line, " ");
        char *point = strsep(&line, " ");
        const char *type = strsep(&rest, " ");
        strsep(&rest, " ");
        if (root && point && rest) {
            *mount = (struct mount){
                unescape(root), unescape(point), type, rest,
                makedev((unsigned)strtoul(major, NULL, 10), (unsigned)strtoul(minor, NULL, 10))};
            return true;
        }
    }
    return false;
}

const char *mount_option(const struct mount *mount, const char *name)
{
    for (const char *at = mount->options; *at; at += strcspn(at, ","), at += *at == ',') {
        if (!text_starts_with(at, name))
            continue;
        const char *after = at + strlen(name);
        if (*after == '=')
            return after + 1;
        if (!*after || *after == ',')
            return "";
    }
    return NULL;
}
