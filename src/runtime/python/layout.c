#include "runtime/python/layout.h"

#include "base/reader.h"

enum {
    FIRST_MINOR_WITH_TABLE = 13,
    TABLE_FREE_THREADED = 16, /* After the cookie and the version, in every release. */
    TABLE_SIZE = 1024,
    OFFSET_LIMIT = 1 << 20,
    LEVEL_CANDIDATE = 0xc,
};

void python_version_text(uint32_t version, char *text, size_t size)
{
    static const char *const levels[16] = {[0xa] = "a", [0xb] = "b", [LEVEL_CANDIDATE] = "rc"};
    const char *level = levels[(version >> 4) & 0xf];
    char suffix[8] = "";
    if (level)
        snprintf(suffix, sizeof suffix, "%s%u", level, version & 0xf);
    snprintf(text, size, "%u.%u.%u%s", version >> 24, (version >> 16) & 0xff, (version >> 8) & 0xff,
             suffix);
}

static bool fill_from_table(struct python_layout *layout, struct reader *table)
{
    int32_t fields[sizeof *layout / sizeof(int32_t)];
    memcpy(fields, layout, sizeof fields);
    for (size_t i = 0; i < ARRAY_LENGTH(fields); i++) {
        if (fields[i] > FROM_TABLE(0))
            continue;
        uint64_t offset = reader_field(table, (size_t)(FROM_TABLE(0) - fields[i]), 8);
        if (table->failed || offset >= OFFSET_LIMIT)
            return false;
        fields[i] = (int32_t)offset;
    }
    memcpy(layout, fields, sizeof fields);
    return true;
}

bool python_layout_load(struct python_layout *layout, const struct memory *memory, uint64_t runtime,
                        uint32_t version, struct error *error)
{
    int32_t minor = (int32_t)((version >> 16) & 0xff);
    uint8_t bytes[TABLE_SIZE];
    size_t size = minor >= FIRST_MINOR_WITH_TABLE ? sizeof bytes : 0;
    struct reader table = reader_over(bytes, memory_read_some(memory, runtime, bytes, size));
    int32_t free_threaded = size && reader_field(&table, TABLE_FREE_THREADED, 8);

    char name[32];
    python_version_text(version, name, sizeof name);
    for (size_t i = 0; i < python_layout_table_count && version >> 24 == 3; i++) {
        *layout = python_layout_tables[i];
        if (layout->minor != minor || layout->free_threaded != free_threaded)
            continue;
        /* The structures, and the table itself, still change in alphas and betas. */
        if (((version >> 4) & 0xf) < LEVEL_CANDIDATE)
            return error_set(error, "Python %s is a pre-release; use a final release", name);
        if (!fill_from_table(layout, &table))
            return error_set(
                error, "Python %s has a damaged table of offsets; use a standard build", name);
        return true;
    }
    int first = python_layout_tables[0].minor;
    int last = python_layout_tables[python_layout_table_count - 1].minor;
    error_set(error, "Python %s is not supported", name);
    if (version >> 24 == 3 && minor > last)
        return error_advise(error, "this release reads 3.%d to 3.%d, so upgrade Sidelight", first,
                            last);
    return error_advise(error, "run the job on Python 3.%d to 3.%d", first, last);
}
