#include "runtime/kernel/kernel_frames.h"

#include "base/heap.h"
#include "base/scope.h"
#include "base/text.h"
#include "runtime/kernel/symbol_list.h"

enum {
    LISTED_DEPTH_LIMIT = 128
};

struct kernel_frames {
    struct tables *tables;
    kernel_namer *name;
    void *context;
    struct symbol_list *list; /* Where no namer was given. */
    struct map named;
};

struct kernel_frames *kernel_frames_create(struct tables *tables, kernel_namer *name, void *context)
{
    struct kernel_frames *frames = heap_allocate(1, sizeof *frames);
    struct symbol_list *list = name ? NULL : symbol_list_create();
    *frames =
        (struct kernel_frames){tables, name ? name : symbol_list_name, name ? context : list, list};
    return frames;
}

void kernel_frames_destroy(struct kernel_frames *frames)
{
    if (!frames)
        return;
    symbol_list_destroy(frames->list);
    map_deinit(&frames->named);
    free(frames);
}

void kernel_frames_forget_names(struct kernel_frames *frames)
{
    map_clear(&frames->named);
}

/* Up to the end of the line. The kernel writes an address that it cannot name as a number. */
static frame_id add_frame(struct tables *tables, const char *text)
{
    if (!*text || text_starts_with(text, "0x"))
        text = KERNEL_UNNAMED;
    const char *module = memchr(text, '[', strcspn(text, "\n"));
    module = module ? module : "[kernel]";
    return tables_add_frame(
        tables, (struct frame){.name = tables_add_bytes(tables, text, strcspn(text, "+\n")),
                               .module = tables_add_bytes(tables, module, strcspn(module, "\n")),
                               .kind = FRAME_KERNEL});
}

stack_id kernel_frames_add(struct kernel_frames *frames, stack_id node, const uint64_t *addresses,
                           size_t count)
{
    struct tables *tables = frames->tables;
    for (size_t i = count; i-- > 0;) {
        /* A caller's is that of the instruction after its call, which may be another function's. */
        uint64_t address = addresses[i] - (i > 0);
        frame_id frame = map_get(&frames->named, address);
        if (!frame) {
            SCOPED(buffer_deinit) struct buffer text = {0};
            frames->name(frames->context, address, &text);
            frame = add_frame(tables, buffer_string(&text));
            map_set(&frames->named, address, frame);
        }
        bool repeats_unnamed =
            tables->stacks.items[node].frame == frame &&
            strcmp(tables_string(tables, tables->frames.items[frame].name), KERNEL_UNNAMED) == 0;
        if (!repeats_unnamed)
            node = tables_add_stack(tables, node, frame);
    }
    return node;
}

bool kernel_frames_are_hidden(const struct kernel_frames *frames)
{
    return frames->list && symbol_list_is_hidden(frames->list);
}

/* Each line is "[<0>] " and a name, leaf first. */
stack_id kernel_frames_add_listed(struct tables *tables, stack_id node, const char *text)
{
    frame_id found[LISTED_DEPTH_LIMIT];
    size_t count = 0;
    while (count < LISTED_DEPTH_LIMIT && (text = strstr(text, ">] "))) {
        text += strlen(">] ");
        found[count++] = add_frame(tables, text);
    }
    while (count)
        node = tables_add_stack(tables, node, found[--count]);
    return node;
}
