/* Text in HTML and XML, and the viewer's files, which the build bundles from viewer/. */
#pragma once

#include "base/common.h"

extern const char viewer_report_js[], viewer_report_css[];
extern const char viewer_flamegraph_js[], viewer_flamegraph_css[];
extern const char viewer_table_js[], viewer_table_css[];

/* Writes trusted text, such as a script, with &, <, > and quotes as entities. */
void markup_write_escaped(FILE *stream, const char *text);

/* Writes any text as an element's content or an attribute's value, on one line of `columns`. */
void markup_write_fitted(FILE *stream, const char *text, size_t columns);
void markup_write_text(FILE *stream, const char *text);
