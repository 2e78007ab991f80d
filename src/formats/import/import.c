#include "formats/import/import.h"

bool import_read(int descriptor, const char *name, struct tables *tables, struct sink sink,
                 struct slr_progress *progress, struct buffer *warnings, struct error *error)
{
    (void)warnings;
    return slr_read(descriptor, name, tables, sink, progress, error);
}
