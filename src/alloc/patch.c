/*
 * Rewrites the slots through which each loaded image calls other libraries.
 *
 * A hook of dlopen would change whose search path applies, since the loader goes by the caller's
 * address. So new libraries are patched at the next dlsym, without which they are of little use.
 */
#include <dlfcn.h>
#include <errno.h>
#include <sys/mman.h>

#include "alloc/hooks.h"
#include "alloc/images.h"

#if defined(__x86_64__)
#define CALL_SLOT R_X86_64_JUMP_SLOT
#define ADDRESS_SLOT R_X86_64_GLOB_DAT
#else
#define CALL_SLOT R_AARCH64_JUMP_SLOT
#define ADDRESS_SLOT R_AARCH64_GLOB_DAT
#endif

enum {
    TRY_LIMIT = 8
};

static atomic_bool is_applied;
static _Atomic uint64_t patched_edition;
static void *(*real_dlsym)(void *handle, const char *name);

static void patch_all(void);

/* It must end in a jump, so that the loader still sees who is calling. */
static void *hook_dlsym(void *handle, const char *name)
{
    if (is_applied)
        patch_all();
    return real_dlsym(handle, name);
}

static const struct hook *find_hook(const char *name)
{
    static const struct hook loader_hook = HOOK(dlsym);
    if (strcmp(name, loader_hook.name) == 0)
        return &loader_hook;
    const struct hook *const lists[] = {new_hooks, heap_hooks, exec_hooks};
    size_t count = hooks_are_interposed ? 1 : ARRAY_LENGTH(lists);
    for (size_t i = 0; i < count; i++)
        for (const struct hook *hook = lists[i]; hook->name; hook++)
            if (*hook->real && *hook->name == *name && strcmp(hook->name, name) == 0)
                return hook;
    return NULL;
}

struct target {
    struct image image;
    uint64_t bias;
    struct image sealed; /* The pages that the loader has made read-only. */
    bool is_unsealed;
    const Elf64_Sym *symbols;
    const char *names;
};

static bool protect(const struct image *pages, int protection)
{
    return mprotect((void *)pages->start, pages->end - pages->start, protection) == 0;
}

static void patch_slot(struct target *target, const Elf64_Rela *relocation)
{
    uint64_t type = ELF64_R_TYPE(relocation->r_info);
    if (type != CALL_SLOT && type != ADDRESS_SLOT)
        return;
    const Elf64_Sym *symbol = &target->symbols[ELF64_R_SYM(relocation->r_info)];
    const struct hook *hook = find_hook(target->names + symbol->st_name);
    void *_Atomic *slot = (void *)(target->bias + relocation->r_offset);
    if (!hook)
        return;
    /* A slot that leads to some other allocator stays. One that is not bound yet leads home. */
    bool is_unbound =
        type == CALL_SLOT && symbol->st_shndx == SHN_UNDEF && image_has(&target->image, *slot);
    if (is_applied ? *slot != *hook->real && !is_unbound : *slot != hook->function)
        return;
    if (image_has(&target->sealed, (void *)slot) && !target->is_unsealed &&
        !(target->is_unsealed = protect(&target->sealed, PROT_READ | PROT_WRITE)))
        return;
    *slot = is_applied ? hook->function : *hook->real;
}

static void patch_image(struct target *target, const Elf64_Dyn *dynamic)
{
    uint64_t values[DT_JMPREL + 1] = {0};
    for (; dynamic->d_tag != DT_NULL; dynamic++)
        if (dynamic->d_tag > 0 && dynamic->d_tag <= DT_JMPREL)
            values[dynamic->d_tag] = dynamic->d_un.d_val;
    /* glibc's loader relocates these in place, and musl's does not. */
    uint64_t bias = values[DT_SYMTAB] < target->image.start ? target->bias : 0;
    target->symbols = (const Elf64_Sym *)(values[DT_SYMTAB] + bias);
    target->names = (const char *)(values[DT_STRTAB] + bias);
    static const int tables[][2] = {{DT_RELA, DT_RELASZ}, {DT_JMPREL, DT_PLTRELSZ}};
    for (size_t t = 0; t < ARRAY_LENGTH(tables); t++)
        for (size_t i = 0; i < values[tables[t][1]] / sizeof(Elf64_Rela); i++)
            patch_slot(target, (const Elf64_Rela *)(values[tables[t][0]] + bias) + i);
    if (target->is_unsealed)
        protect(&target->sealed, PROT_READ);
}

static uint64_t edition_of(const struct dl_phdr_info *info)
{
    return info->dlpi_adds + 1;
}

static int read_edition(struct dl_phdr_info *info, size_t size, void *edition)
{
    (void)size;
    *(uint64_t *)edition = edition_of(info);
    return 1;
}

/* The loader's lock is held meanwhile, so no image goes away and no two threads patch at once. */
static int visit_image(struct dl_phdr_info *info, size_t size, void *edition)
{
    (void)size;
    if (edition_of(info) != *(const uint64_t *)edition)
        return 1;
    struct target target = {image_of(info), info->dlpi_addr};
    if (image_has(&target.image, visit_image) ||
        hooks_in_other_allocator((void *)target.image.start))
        return 0;
    const Elf64_Dyn *dynamic = NULL;
    uint64_t page_mask = ~((uint64_t)getpagesize() - 1);
    for (size_t i = 0; i < info->dlpi_phnum; i++) {
        const Elf64_Phdr *header = &info->dlpi_phdr[i];
        uint64_t start = info->dlpi_addr + header->p_vaddr;
        if (header->p_type == PT_DYNAMIC)
            dynamic = (const Elf64_Dyn *)start;
        else if (header->p_type == PT_GNU_RELRO)
            target.sealed =
                (struct image){start & page_mask, (start + header->p_memsz) & page_mask};
    }
    if (dynamic)
        patch_image(&target, dynamic);
    return 0;
}

static __attribute__((noinline)) void patch_all(void)
{
    int number = errno;
    for (int tries = 0; tries < TRY_LIMIT; tries++) {
        uint64_t edition = 0;
        dl_iterate_phdr(read_edition, &edition);
        if (edition == patched_edition)
            break;
        /* An image is listed before it is relocated. This waits for a dlopen that is under way. */
        dladdr(patch_all, &(Dl_info){0});
        if (!dl_iterate_phdr(visit_image, &edition))
            patched_edition = edition;
    }
    errno = number;
}

void patch_apply(void)
{
    real_dlsym = dlsym;
    is_applied = true;
    patched_edition = 0;
    patch_all();
}

void patch_revert(void)
{
    if (!atomic_exchange(&is_applied, false))
        return;
    patched_edition = 0;
    patch_all();
}
