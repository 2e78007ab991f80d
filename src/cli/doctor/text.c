/* doctor's screen: a verdict, a table of the means, and then each refusal once. */
#include <ctype.h>
#include <sys/ioctl.h>
#include <sys/utsname.h>
#include <unistd.h>

#include "base/heap.h"
#include "base/scope.h"
#include "base/text.h"
#include "cli/doctor/findings.h"
#include "cli/terminal.h"
#include "target/permission/seccomp.h"
#include "target/permission/situation.h"
#include "target/sight.h"

#define GREEN "\x1b[32m"
#define RED "\x1b[31m"

enum {
    NARROWEST = 40,
    WIDEST = 100,
    LABEL_WIDTH = 9,
    PURPOSE_COLUMN = 29,
    CAPABILITIES_NAMED = 4
};

struct page {
    struct buffer text;
    size_t columns;
    bool colour;
};

static void page_deinit(struct page *page)
{
    buffer_deinit(&page->text);
}

static void add_styled(struct page *page, const char *style, const char *text)
{
    if (page->colour && *style)
        buffer_format(&page->text, "%s%s" TERMINAL_PLAIN, style, text);
    else
        buffer_add_string(&page->text, text);
}

/* Ends a line that holds `indent` columns already, and wraps below them. */
static void add_wrapped(struct page *page, size_t indent, const char *style, const char *text)
{
    SCOPED(buffer_deinit) struct buffer printable = {0};
    SCOPED(buffer_deinit) struct buffer lines = {0};
    text_add_printable(&printable, text);
    size_t used = indent;
    for (char *rest = printable.data, *word; (word = strsep(&rest, " "));) {
        if (used > indent && used + 1 + strlen(word) > page->columns) {
            buffer_format(&lines, "\n%*s", (int)indent, "");
            used = indent;
        }
        buffer_format(&lines, "%s%s", used > indent ? " " : "", word);
        used += (used > indent) + strlen(word);
    }
    add_styled(page, style, buffer_string(&lines));
    buffer_add_byte(&page->text, '\n');
}

static void add_sentence(struct page *page, const char *style, const char *text)
{
    SCOPED_FREE char *sentence = heap_format("%c%s.", toupper((unsigned char)*text), text + 1);
    add_wrapped(page, 0, style, sentence);
}

static void add_item(struct page *page, const char *label, const char *text)
{
    buffer_format(&page->text, "  %-*s", LABEL_WIDTH - 2, label);
    add_wrapped(page, LABEL_WIDTH, "", text);
}

/* These are for copying, so they are never wrapped. */
static void add_snippet(struct page *page, const char *label, const char *text)
{
    for (; text && *text; label = "") {
        int length = (int)strcspn(text, "\n");
        buffer_format(&page->text, "%*s%-9s%.*s\n", LABEL_WIDTH + 2, "", label, length, text);
        text += length + (text[length] == '\n');
    }
}

static bool has_cause(const struct diagnosis *diagnosis, const struct cause *cause)
{
    for (size_t i = 0; diagnosis && i < diagnosis->causes.count; i++)
        if (strcmp(diagnosis->causes.items[i].text, cause->text) == 0)
            return true;
    return false;
}

/* After that of `memory`, a diagnosis is brief: it repeats no cause, and has one fix in full. */
static void add_diagnosis(struct page *page, const struct diagnosis *diagnosis,
                          const struct diagnosis *memory)
{
    size_t repeated = 0;
    VECTOR_EACH (cause, &diagnosis->causes)
        repeated += has_cause(memory, cause);
    bool brief = repeated > 1 && repeated + 1 >= memory->causes.count;
    const char *label = brief ? "" : "Cause";
    if (brief)
        add_item(page, "Cause", "as for memory");
    VECTOR_EACH (cause, &diagnosis->causes) {
        if (brief && has_cause(memory, cause))
            continue;
        add_item(page, label, cause->text);
        label = "";
    }
    VECTOR_EACH (fix, &diagnosis->fixes) {
        bool first = fix == diagnosis->fixes.items;
        add_item(page, first ? "Fix" : "Or", fix->text);
        if (!first && memory)
            continue;
        add_snippet(page, "pod:", fix->pod);
        add_snippet(page, "docker:", fix->docker);
        add_snippet(page, "shell:", fix->shell);
        add_snippet(page, "machine:", fix->sysctl);
    }
}

static bool say_the_same(const struct diagnosis *one, const struct diagnosis *other)
{
    bool same = one->causes.count == other->causes.count && one->fixes.count == other->fixes.count;
    for (size_t i = 0; same && i < one->causes.count; i++)
        same = strcmp(one->causes.items[i].text, other->causes.items[i].text) == 0;
    for (size_t i = 0; same && i < one->fixes.count; i++)
        same = strcmp(one->fixes.items[i].text, other->fixes.items[i].text) == 0;
    return same;
}

static void add_refusals(struct page *page, const struct verdict verdicts[static MEANS_COUNT])
{
    bool told[MEANS_COUNT] = {false};
    for (enum means means = 0; means < MEANS_COUNT; means++) {
        if (verdicts[means].permitted || told[means])
            continue;
        SCOPED(buffer_deinit) struct buffer heading = {0};
        for (enum means like = means; like < MEANS_COUNT; like++) {
            if (!say_the_same(&verdicts[means].diagnosis, &verdicts[like].diagnosis))
                continue;
            told[like] = true;
            buffer_format(&heading, "%s%s", like == means ? "" : ", ", doctor_means[like].name);
        }
        buffer_add_byte(&page->text, '\n');
        add_wrapped(page, 0, TERMINAL_BOLD, buffer_string(&heading));
        add_diagnosis(page, &verdicts[means].diagnosis,
                      means == MEANS_MEMORY ? NULL : &verdicts[MEANS_MEMORY].diagnosis);
    }
}

static void add_table(struct page *page, const struct verdict verdicts[static MEANS_COUNT])
{
    buffer_add_byte(&page->text, '\n');
    for (enum means means = 0; means < MEANS_COUNT; means++) {
        const struct means_words *words = &doctor_means[means];
        bool permitted = verdicts[means].permitted;
        buffer_format(&page->text, "  %-16s", words->name);
        add_styled(page, permitted ? GREEN : RED, permitted ? "permitted" : "refused  ");
        buffer_format(&page->text, "  for %s\n", words->purpose);
        if (!verdicts[means].detail)
            continue;
        buffer_format(&page->text, "%*s", PURPOSE_COLUMN, "");
        add_wrapped(page, PURPOSE_COLUMN, "", verdicts[means].detail);
    }
}

/* The words that follow "frames will be recorded". */
static const char *terms_of(const struct patient *patient)
{
    const struct verdict *verdicts = patient->verdicts;
    bool may_stop = verdicts[MEANS_PTRACE].permitted;
    if (patient->is_stand_in)
        return " if the job is started with `sidelight run --`";
    if (verdicts[MEANS_PERF_KERNEL].permitted)
        return ", and native and kernel ones with --kernel";
    if (patient->is_java && !verdicts[MEANS_PERF].permitted)
        return may_stop ? " by stopping running threads, and native ones with --native"
                        : " only for threads that sleep";
    return may_stop ? ", and native ones with --native" : "";
}

static void add_findings(struct page *page, const struct patient *patient)
{
    const char *language = patient->is_java ? "Java" : "Python";
    SCOPED_FREE char *outlook =
        patient->problem ? heap_format("nothing will be recorded: %s", patient->problem)
                         : heap_format("%s frames will be recorded%s", language, terms_of(patient));
    add_sentence(page, patient->problem ? RED : GREEN, outlook);
    if (!patient->examined)
        return;
    add_table(page, patient->verdicts);
    add_refusals(page, patient->verdicts);

    /* By now the one fix that matters may have left the screen. */
    const struct diagnosis *memory = &patient->verdicts[MEANS_MEMORY].diagnosis;
    if (memory->fixes.count) {
        SCOPED_FREE char *text =
            heap_format("to record %s frames, %s", language, memory->fixes.items[0].text);
        buffer_add_byte(&page->text, '\n');
        add_sentence(page, TERMINAL_BOLD, text);
    }
}

static void add_heading(struct page *page, const struct patient *patient)
{
    SCOPED(buffer_deinit) struct buffer line = {0};
    if (patient->is_stand_in) {
        buffer_add_string(&line, "Tried on a child of our own instead");
    } else {
        buffer_format(&line, "Process %d", patient->pid);
        if (patient->runtime)
            buffer_format(&line, " (%s)", patient->runtime);
        buffer_add_string(&line, ": ");
        text_add_fitted(&line, patient->command, page->columns - MIN(line.length, NARROWEST - 1));
    }
    add_styled(page, TERMINAL_BOLD, line.data);
    buffer_add_byte(&page->text, '\n');
}

/* The ranks of a job mostly fare alike, and then share what follows their headings. */
static void add_patients(struct page *page, const struct findings *findings)
{
    SCOPED(page_deinit) struct page pending = {0};
    VECTOR_EACH (patient, &findings->patients) {
        struct page next = {.columns = page->columns, .colour = page->colour};
        add_findings(&next, patient);
        if (strcmp(buffer_string(&next.text), buffer_string(&pending.text)) != 0)
            buffer_format(&page->text, "%s\n", buffer_string(&pending.text));
        add_heading(page, patient);
        page_deinit(&pending);
        pending = next;
    }
    buffer_add_string(&page->text, buffer_string(&pending.text));
}

static void add_ourselves(struct page *page)
{
    const struct standing *us = standing_get();
    struct utsname names = {0};
    uname(&names);
    SCOPED(buffer_deinit) struct buffer line = {0};
    buffer_format(&line, "we run on Linux %s%s as uid %u and gid %u, with ", names.release,
                  sight_get()->in_container ? ", in a container," : "", us->uid, us->gid);
    int count = __builtin_popcountll(us->effective);
    if (!count)
        buffer_add_string(&line, "no capabilities");
    else if (count <= CAPABILITIES_NAMED)
        capabilities_add_phrase(&line, us->effective);
    else
        buffer_format(&line, "%d capabilities", count);
    buffer_add_string(&line, seccomp_is_on() ? " and a seccomp filter" : "");
    add_sentence(page, "", line.data);
}

void doctor_write_text(const struct findings *findings, FILE *stream)
{
    struct winsize size = {0};
    ioctl(fileno(stream), TIOCGWINSZ, &size);
    SCOPED(page_deinit)
    struct page page = {.columns = size.ws_col ? MAX(MIN(size.ws_col, WIDEST), NARROWEST) : WIDEST,
                        .colour = terminal_takes_colour()};
    add_ourselves(&page);
    if (findings->unseen) {
        buffer_add_byte(&page.text, '\n');
        add_sentence(&page, TERMINAL_BOLD, findings->unseen);
        add_diagnosis(&page, &findings->sight, NULL);
    }
    add_patients(&page, findings);
    fputs(buffer_string(&page.text), stream);
}
