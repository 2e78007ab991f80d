/* Compressed data inside a page: gzip, then base64. viewer/src/unpack.ts undoes it. */
#pragma once

#include "formats/json_writer.h"
#include "profile/tables.h"

/* What is written to the result goes into a script element of that id, which closing it ends. */
FILE *html_packing_open(FILE *page, const char *id) __attribute__((returns_nonnull));

/* LEB128; the signed form is zigzag-coded first. */
void html_pack(FILE *packed, uint64_t value);
void html_pack_signed(FILE *packed, int64_t value);

/* The member `labels`, as pairs, since a key such as __proto__ is not safe in an object. */
void html_write_labels(const struct tables *tables, labels_id labels, struct json_writer *json);
