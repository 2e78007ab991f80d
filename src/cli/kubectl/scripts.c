#include "cli/kubectl/scripts.h"

#include <fnmatch.h>

#include "base/heap.h"
#include "base/scope.h"
#include "base/text.h"

/* All are the ephemeral container's own. /dev/shm is the job's too, and is mounted noexec. */
#define FOLDERS "/tmp /var/tmp /dev /run \"$HOME\""

/* Running the empty file shows a noexec mount. With no folder, the file is one in memory. */
const char kubectl_script_start[] =
    "keep=$1; shift\n"
    "for folder in " FOLDERS "; do\n"
    "  file=$folder/sidelight\n"
    "  { true >\"$file\" && chmod 700 \"$file\" && \"$file\"; } 2>/dev/null &&\n"
    "    exec sh -c \"$keep\" sidelight \"$@\" 9<\"$file\"\n"
    "done\n"
    "for python in python3 python; do\n"
    "  command -v $python >/dev/null && exec $python -Sc 'import os, sys\n"
    "try:\n"
    "    if hasattr(os, \"memfd_create\"): file = os.memfd_create(\"sidelight\", 0)\n"
    "    else: file = __import__(\"ctypes\").CDLL(None).memfd_create(b\"sidelight\", 0)\n"
    "    os.dup2(file, 9)\n"
    "finally: os.execvp(\"sh\", sys.argv[1:])' sh -c \"$keep\" sidelight \"$@\"\n"
    "done\n"
    "exec sh -c \"$keep\" sidelight \"$@\"\n";

/* It never leaves a child behind, which the job's pid 1 would inherit. */
const char kubectl_script_keep[] = "left=$1\n"
                                   "trap 'left=$1' USR1\n"
                                   "trap 'left=$2' USR2\n"
                                   "printf keeper-$$ >/proc/$$/comm\n"
                                   "while sleep 1; do\n"
                                   "  left=$((left - 1))\n"
                                   "  for process in /proc/[0-9]*; do\n"
                                   "    [ $process/exe -ef /proc/$$/fd/9 ] && left=$(($2 + 1))\n"
                                   "  done\n"
                                   "  [ $left -gt 0 ] || exit 0\n"
                                   "done\n";

/*
 * The PID namespace is the job's, and may hold the keepers of other containers. Ours may be about
 * to start, or to end: a `sleep` that the container's end killed would stay as a zombie.
 */
#define FIND_KEEPER                                                                                \
    "find_keeper() {\n"                                                                            \
    "  for keeper in /proc/[0-9]*; do\n"                                                           \
    "    [ $keeper/ns/mnt -ef /proc/$$/ns/mnt ] && read -r name <$keeper/comm &&\n"                \
    "      [ \"$name\" = keeper-${keeper#/proc/} ] && return\n"                                    \
    "  done 2>/dev/null\n"                                                                         \
    "  return 1\n"                                                                                 \
    "}\n"                                                                                          \
    "until find_keeper; do\n"                                                                      \
    "  IFS=. read -r now rest </proc/uptime || exit\n"                                             \
    "  [ $now -lt ${late:=$((now + 20))} ] || { echo its first process is gone >&2; exit 1; }\n"   \
    "done\n"

/* A container that was kept has the executable already, and may be running it. */
const char kubectl_script_upload[] =
    FIND_KEEPER "kill -USR1 ${keeper#/proc/}\n"
                "file=$keeper/fd/9\n"
                "[ -e $file ] || { cat >/dev/null; exit 3; }\n"
                "is_whole() { [ $(wc -c <$file) -eq $1 ]; }\n"
                "if is_whole $1; then cat >/dev/null; else cat >$file; fi || exit\n"
                "is_whole $1 || { echo the executable arrived incomplete >&2; exit 1; }\n"
                "for folder in " FOLDERS "; do\n"
                "  [ \"$folder/sidelight\" -ef $file ] && echo \"$folder/sidelight\" && exit\n"
                "done\n"
                "echo $file\n";

const char kubectl_script_release[] = FIND_KEEPER "kill -USR2 ${keeper#/proc/}\n";

/* dash reads a byte at a time, and a numeric sysctl ends after one read. So `read` fails there. */
const char kubectl_script_probe[] =
    "exec 2>/dev/null\n"
    "read -r machine </proc/sys/kernel/arch\n"
    "echo machine $(uname -m || echo $machine)\n"
    "scope=0; read -r scope </proc/sys/kernel/yama/ptrace_scope; echo yama $scope\n"
    "cgroups() { all=; while read -r line; do all=$all$line; done <$1/cgroup; }\n"
    "cgroups /proc/$$; own=$all\n"
    "for process in /proc/[0-9]*; do\n"
    "  cgroups $process\n"
    "  if [ \"$1\" ]; then [ \"${all#*\"$1\"}\" != \"$all\" ]; else [ \"$all\" = \"$own\" ]; fi "
    "&&\n"
    "  [ $process != /proc/$$ ] &&\n"
    "  while read -r key value rest; do\n"
    "    case $key$value in Name:*) name=$value ;; State:Z) break ;; Uid:*) uid=$value ;;\n"
    "      Gid:*) echo process $uid $value \"$name\"; break ;; esac\n"
    "  done <$process/status\n"
    "done\n"
    "echo done\n";

/* These often stay root above a job that is not, or come and go beside it. */
static bool is_bystander(const char *name)
{
    static const char *const patterns[] = {
        "sh",   "bash", "dash",    "ash",   "tini*", "dumb-init", "catatonit", "docker-init",
        "s6-*", "su",   "runuser", "sleep", "sudo",  "runc:*",    "*.sh",      "tail",
    };
    for (size_t i = 0; i < ARRAY_LENGTH(patterns); i++)
        if (fnmatch(patterns[i], name, 0) == 0)
            return true;
    return false;
}

static void add_user(struct kubectl_probe *probe, int64_t uid, int64_t gid)
{
    probe->has_other_users |= probe->has_user && (probe->uid != uid || probe->gid != gid);
    if (!probe->has_user || (!probe->uid && uid)) {
        probe->uid = uid;
        probe->gid = gid;
    }
    probe->has_user = true;
}

void kubectl_probe_parse(struct kubectl_probe *probe, const char *output)
{
    struct kubectl_probe bystanders = {0};
    *probe = (struct kubectl_probe){0};
    SCOPED_FREE char *copy = heap_copy_string(output);
    for (char *rest = copy, *line; (line = strsep(&rest, "\n"));) {
        const char *words[4] = {0};
        for (size_t i = 0; i < ARRAY_LENGTH(words); i++)
            words[i] = line ? strsep(&line, " ") : "";
        int64_t first = 0;
        int64_t second = 0;
        if (strcmp(words[0], "done") == 0)
            probe->is_done = true;
        else if (strcmp(words[0], "machine") == 0)
            snprintf(probe->machine, sizeof probe->machine, "%s", words[1]);
        else if (strcmp(words[0], "yama") == 0 && text_to_integer(words[1], &first))
            probe->yama = first;
        else if (strcmp(words[0], "process") == 0 && text_to_integer(words[1], &first) &&
                 text_to_integer(words[2], &second))
            add_user(is_bystander(words[3]) ? &bystanders : probe, first, second);
    }
    if (!probe->has_user && bystanders.has_user)
        add_user(probe, bystanders.uid, bystanders.gid);
}
