#include "image.h"

enum {
    STACK_SIZE = 12 << 10,
    RED_ZONE = 128,
};

/* The index of the first chunk that ends after the address. */
static size_t search(const struct image *image, uint64_t address)
{
    size_t low = 0;
    for (size_t high = image->chunks.count; low < high;) {
        const struct chunk *middle = &image->chunks.items[(low + high) / 2];
        if (middle->address + middle->length <= address)
            low = (low + high) / 2 + 1;
        else
            high = (low + high) / 2;
    }
    return low;
}

/* The bytes lie in one page. */
static bool read_in_page(const struct image *image, uint64_t address, uint8_t *out, size_t length)
{
    const struct chunk *chunks = image->chunks.items;
    size_t first = search(image, address - address % MEMORY_PAGE);
    if (first == image->chunks.count || chunks[first].address / MEMORY_PAGE > address / MEMORY_PAGE)
        return false;
    memset(out, 0, length);
    for (size_t i = search(image, address);
         i < image->chunks.count && chunks[i].address < address + length; i++) {
        uint64_t start = MAX(address, chunks[i].address);
        uint64_t end = MIN(address + length, chunks[i].address + chunks[i].length);
        memcpy(out + (start - address), chunks[i].bytes + (start - chunks[i].address), end - start);
    }
    return true;
}

static int gather(void *image, struct memory_range *ranges, size_t count)
{
    for (struct memory_range *range = ranges; range < ranges + count; range++) {
        for (range->copied = 0; range->copied < range->length;) {
            uint64_t address = range->address + range->copied;
            size_t length = MIN(MEMORY_PAGE - address % MEMORY_PAGE, range->length - range->copied);
            if (!read_in_page(image, address, (uint8_t *)range->destination + range->copied,
                              length))
                break;
            range->copied += length;
        }
    }
    return 0;
}

void image_init(struct image *image, struct reader input)
{
    *image = (struct image){{image, gather}};
    for (uint64_t end = 0;;) {
        struct chunk chunk = {reader_u64(&input)};
        chunk.length = reader_u32(&input);
        chunk.bytes = reader_bytes(&input, chunk.length);
        if (!chunk.bytes || !chunk.length || chunk.address < end || chunk.address > INT64_MAX)
            return;
        end = chunk.address + chunk.length;
        VECTOR_PUSH(&image->chunks, chunk);
    }
}

void image_init_flat(struct image *image, struct reader input, uint64_t address)
{
    *image = (struct image){{image, gather}};
    VECTOR_PUSH(&image->chunks, (struct chunk){address, input.data, input.length});
}

void image_deinit(struct image *image)
{
    VECTOR_DEINIT(&image->chunks);
}

void image_read_maps(const struct memory *memory, struct buffer *text)
{
    const size_t piece = KIB;
    for (size_t length = 0; text->length == length && length < FACTS_END - FACT_MAPS;
         length += piece) {
        memory_string(memory, FACT_MAPS + length, buffer_extend(text, piece), piece + 1);
        buffer_truncate(text, length + strlen(text->data + length));
    }
}

void scene_init(struct scene *scene, const struct memory *memory)
{
    *scene = (struct scene){{.directory = -1, .memory = *memory, .memory_file = -1}};
    image_read_maps(memory, &scene->maps);
    files_offer("maps", scene->maps.data, scene->maps.length);
    tables_init(&scene->tables);
    scene->context = native_context_create(&scene->tables);
    native_context_skip_dwarf(scene->context);
    scene->space.process = &scene->process;

    struct native_copy *copy = &scene->copy;
    copy->is_taken = memory_read(memory, FACT_REGISTERS, &copy->registers, sizeof copy->registers);
    copy->stack_address = copy->registers.values[REGISTER_SP] - RED_ZONE;
    char *stack = buffer_extend(&copy->stack, STACK_SIZE);
    buffer_truncate(&copy->stack, memory_read_some(memory, copy->stack_address, stack, STACK_SIZE));
}

void scene_deinit(struct scene *scene)
{
    buffer_deinit(&scene->copy.stack);
    address_space_deinit(&scene->space);
    native_context_destroy(scene->context);
    tables_deinit(&scene->tables);
    files_withdraw();
    buffer_deinit(&scene->maps);
}

void print_stack(const struct tables *tables, stack_id stack)
{
    for (; stack; stack = tables->stacks.items[stack].parent) {
        const struct frame *frame = &tables->frames.items[tables->stacks.items[stack].frame];
        printf("%s:%u ", tables_string(tables, frame->name), frame->line);
    }
    putchar('\n');
}
