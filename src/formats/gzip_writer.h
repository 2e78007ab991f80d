/* Compresses bytes onto a stream as they come. A failure to write shows in ferror(). */
#pragma once

#include "base/common.h"

struct gzip_writer;

struct gzip_writer *gzip_writer_create(FILE *stream);
void gzip_writer_add(struct gzip_writer *writer, const void *data, size_t length);

/* Writes what is left, and destroys the writer. The stream stays open. */
void gzip_writer_finish(struct gzip_writer *writer);
