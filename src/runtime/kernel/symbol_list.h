/* The kernel's functions, from /proc/kallsyms. */
#pragma once

#include "base/buffer.h"

struct symbol_list;

/* The kernel is slow to list them, so that begins now, on another thread. */
struct symbol_list *symbol_list_create(void);
void symbol_list_destroy(struct symbol_list *list);

/* A kernel_namer. The first call waits for the list. */
bool symbol_list_name(void *list, uint64_t address, struct buffer *text);

/* Whether a name has been asked for, and the kernel shows us no addresses. */
bool symbol_list_is_hidden(const struct symbol_list *list);
