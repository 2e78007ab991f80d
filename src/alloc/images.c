#include "alloc/images.h"

#include "alloc/pages.h"
#include "runtime/native/loaded_image.h"

struct image image_of(const struct dl_phdr_info *info)
{
    struct image image = {UINT64_MAX, 0, info->dlpi_name ? info->dlpi_name : ""};
    for (size_t i = 0; i < info->dlpi_phnum; i++) {
        const Elf64_Phdr *header = &info->dlpi_phdr[i];
        if (header->p_type != PT_LOAD)
            continue;
        image.start = MIN(image.start, info->dlpi_addr + header->p_vaddr);
        image.end = MAX(image.end, info->dlpi_addr + header->p_vaddr + header->p_memsz);
    }
    return image;
}

struct search {
    const void *sought;
    struct image image;
    uint64_t symbol;
};

static int has_address(struct dl_phdr_info *info, size_t size, void *context)
{
    (void)size;
    struct search *search = context;
    search->image = image_of(info);
    return image_has(&search->image, search->sought);
}

struct image images_around(const void *address)
{
    struct search search = {address};
    return dl_iterate_phdr(has_address, &search) ? search.image : (struct image){0};
}

static int has_either(struct dl_phdr_info *info, size_t size, void *context)
{
    (void)size;
    const void *const *pair = context;
    struct image image = image_of(info);
    return image_has(&image, pair[0]) - image_has(&image, pair[1]);
}

bool images_comes_before(const void *one, const void *other)
{
    return dl_iterate_phdr(has_either, (const void *[]){one, other}) > 0;
}

static int has_symbol(struct dl_phdr_info *info, size_t size, void *context)
{
    (void)size;
    struct search *search = context;
    struct loaded_image loaded;
    if (loaded_image_init(&loaded, &pages_memory, image_of(info).start))
        search->symbol = loaded_image_symbol(&loaded, search->sought);
    return search->symbol != 0;
}

/* dlsym would leave an error for the job to find, and gives an executable's stub for a function. */
void *images_find(const char *name)
{
    struct search search = {name};
    dl_iterate_phdr(has_symbol, &search);
    return (void *)search.symbol;
}
