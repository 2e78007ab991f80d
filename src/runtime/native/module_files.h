/*
 * Finding a module's file and its separate debug files. None is trusted for its name alone. Call
 * these under fault_guard_run. Each leaves `file` empty if it finds none.
 */
#pragma once

#include "runtime/native/elf_file.h"
#include "runtime/native/module.h"
#include "target/process.h"

struct module_search {
    const struct process *process;
    const struct native_module *module;
};

/* The very file that is mapped, or one with its build id. */
bool module_find_file(const struct module_search *search, struct elf_file *file);

/* By build id, or by the debug link in `own`, which may be empty. */
bool module_find_debug_file(const struct module_search *search, const struct elf_file *own,
                            struct elf_file *file);

/* The file into which dwz has moved what `debug` shares with others. */
bool module_find_shared_debug_file(const struct module_search *search, const struct elf_file *debug,
                                   struct elf_file *file);
