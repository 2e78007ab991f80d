#include "runtime/native/demangling.h"

#include <libiberty/demangle.h>
#include <setjmp.h>
#include <stdatomic.h>

#include "base/clock.h"
#include "base/text.h"
#include "runtime/native/fault_guard.h"

enum {
    SYMBOL_LENGTH_LIMIT = 4096,
    NAME_LENGTH_LIMIT = 1024,
    OVERRUN_LIMIT = 8, /* Then we have less patience. */
};

/* Where the suffixes of a compiler's copies and fragments begin. Go's names have dots of their own.
 */
static size_t length_without_suffixes(const char *symbol)
{
    static const char *const words[] = {
        "cold",  "isra",   "part",   "constprop", "lto_priv",    "localalias", "llvm",
        "clone", "__uniq", "__part", "warm",      "specialized", "argprom",    "_omp_fn",
    };
    for (const char *dot = symbol; *dot && (dot = strchr(dot + 1, '.'));) {
        if (dot[-1] == '.') /* Rust's older scheme writes "::" as "..". */
            continue;
        if (dot[1] && !dot[1 + strspn(dot + 1, "0123456789")])
            return (size_t)(dot - symbol);
        size_t length = strcspn(dot + 1, ".");
        for (size_t i = 0; i < ARRAY_LENGTH(words); i++)
            if (strlen(words[i]) == length && memcmp(dot + 1, words[i], length) == 0)
                return (size_t)(dot - symbol);
    }
    return strlen(symbol);
}

typedef int demangler(const char *symbol, int options, demangle_callbackref take, void *context);

struct attempt {
    demangler *run;
    const char *symbol;
    char text[NAME_LENGTH_LIMIT];
    size_t length;
    bool is_whole, is_cut;
    jmp_buf full;
};

/* Back references let a short symbol stand for gigabytes, and only a jump stops the demanglers. */
static void take_piece(const char *piece, size_t length, void *context)
{
    struct attempt *attempt = context;
    size_t taken = MIN(length, sizeof attempt->text - attempt->length);
    if (taken)
        memcpy(attempt->text + attempt->length, piece, taken);
    attempt->length += taken;
    attempt->is_cut = taken < length;
    if (attempt->is_cut)
        longjmp(attempt->full, 1);
}

static void run_attempt(void *context)
{
    struct attempt *attempt = context;
    if (!setjmp(attempt->full))
        attempt->is_whole = attempt->run(attempt->symbol, DMGL_NO_OPTS, take_piece, attempt);
}

/* They can also work for ever without a word: on C++'s packs, and on Rust's bound lifetimes. */
static bool try_demangler(demangler *run, const char *symbol, struct buffer *name)
{
    static atomic_uint overruns;
    struct attempt attempt = {run, symbol};
    uint64_t limit = overruns < OVERRUN_LIMIT ? 200 * MILLISECOND : 2 * MILLISECOND;
    if (!fault_guard_run_within(limit, run_attempt, &attempt)) {
        overruns++;
        return false;
    }
    buffer_truncate(name, 0);
    buffer_add(name, attempt.text, attempt.length);
    buffer_add_string(name, attempt.is_cut ? "..." : "");
    return attempt.is_cut || (attempt.is_whole && attempt.length);
}

/* As in `name[abi:cxx11]`. */
static void drop_abi_tags(struct buffer *name)
{
    for (char *tag, *end; (tag = strstr(name->data, "[abi:")) && (end = strchr(tag, ']'));) {
        memmove(tag, end + 1, strlen(end + 1) + 1);
        buffer_truncate(name, strlen(name->data));
    }
}

void demangle(const char *symbol, struct buffer *name)
{
    char bare[SYMBOL_LENGTH_LIMIT];
    size_t length = strnlen(symbol, sizeof bare - 1);
    memcpy(bare, symbol, length);
    bare[length] = '\0';
    if (*bare)
        bare[1 + strcspn(bare + 1, "@")] = '\0';
    bare[length_without_suffixes(bare)] = '\0';

    /* Rust's older scheme is also valid C++, so it goes first. */
    if ((text_starts_with(bare, "_R") || text_starts_with(bare, "_ZN")) &&
        try_demangler(rust_demangle_callback, bare, name))
        return;
    if (text_starts_with(bare, "_Z") && try_demangler(cplus_demangle_v3_callback, bare, name)) {
        drop_abi_tags(name);
        return;
    }
    buffer_truncate(name, 0);
    buffer_add(name, bare, MIN(strlen(bare), NAME_LENGTH_LIMIT));
}
