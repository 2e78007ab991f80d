/* The words of an allocation ring, through its reader and the ledger into a recording. */
#include <fcntl.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/file.h"
#include "base/heap.h"
#include "base/scope.h"
#include "image.h"
#include "profile/slr_reader.h"
#include "profile/slr_writer.h"
#include "recorder/allocations_program.h"

enum {
    CAPACITY = 1 << 13,
    DRAINS = 8,
};

enum option {
    OPTION_INTERVAL,
    OPTION_FLUSHES, /* These two have a bit for each drain. */
    OPTION_SEGMENTS,
    OPTION_START, /* Where in the ring the words begin. */
    OPTION_FLAGS,
};

static struct alloc_program *create_program(const struct alloc_setting *setting)
{
    SCOPED_FREE char *path =
        heap_format("%s/ring-XXXXXX", getenv("TMPDIR") ? getenv("TMPDIR") : "/tmp");
    SCOPED_CLOSE int file = mkstemp(path);
    struct alloc_header header = {ALLOC_MAGIC, getpid(), .command_length = 3, "job"};
    REQUIRE(file_write(file, &header, sizeof header) &&
            ftruncate(file, ALLOC_HEADER_SIZE + CAPACITY * sizeof(uint64_t)) == 0);
    return alloc_program_create(setting, AT_FDCWD, path, CAPACITY);
}

static void feed(struct alloc_program *program, struct slr_writer *writer, struct scene *scene,
                 const uint8_t *options, struct reader words)
{
    struct ledger *ledger = program->setting->ledger;
    struct alloc_header *shared = program->ring.shared;
    uint64_t *slots = (uint64_t *)((char *)shared + ALLOC_HEADER_SIZE);
    shared->written = program->ring.read = (uint64_t)options[OPTION_START] * CAPACITY / 256;
    size_t portion = reader_remaining(&words) / sizeof *slots / DRAINS + 1;
    uint64_t now = 0;
    for (int drain = 0; drain < DRAINS; drain++) {
        for (size_t i = 0; i < portion && reader_remaining(&words); i++)
            slots[shared->written++ % CAPACITY] = reader_u64(&words);
        now += SECOND;
        /* The job seldom ends a drain within a record, but here that is the rule. */
        uint64_t read = program->ring.read;
        if (!alloc_program_drain(program, now, false) && drain + 1 < DRAINS) {
            program->ring.is_damaged = false;
            program->ring.read = read;
        }
        ledger_tick(ledger, now);
        ledger_find_holdings(ledger, program->pid, &(struct ledger_holdings){0});
        if (options[OPTION_FLUSHES] >> drain & 1)
            ledger_flush(ledger, now);
        if (!(options[OPTION_SEGMENTS] >> drain & 1))
            continue;
        ledger_end_segment(ledger, now);
        alloc_program_forget_names(program);
        native_context_forget_names(scene->context);
        slr_writer_end_segment(writer);
        tables_deinit(&scene->tables);
        tables_init(&scene->tables);
    }
    program->ring.header.executing = options[OPTION_FLAGS] & 1;
    alloc_program_end(program, now);
    ledger_flush(ledger, now);
}

static void print_sample(void *tables, const struct sample *sample)
{
    if (sample->metric == METRIC_ALLOCATED)
        print_stack(tables, sample->stack);
}

void fuzz_ring(struct reader input)
{
    const uint8_t *options = reader_bytes(&input, OPTION_BYTES);
    if (!options)
        return;
    SCOPED(image_deinit) struct image nothing;
    image_init(&nothing, reader_over(NULL, 0));
    SCOPED(scene_deinit) struct scene scene;
    scene_init(&scene, &nothing.memory);
    struct error error;
    SCOPED_CLOSE int file = file_holding("", 0);
    struct slr_writer *writer = slr_writer_create(file, "it", &scene.tables, &error);
    struct journal journal = {&scene.tables, slr_writer_sink(writer)};
    static uint64_t batch[ALLOC_BATCH_WORDS];
    uint64_t interval = options[OPTION_INTERVAL] ? 1U << options[OPTION_INTERVAL] % 31 : 0;
    struct alloc_setting setting = {ledger_create(&scene.tables, journal.sink), &journal, interval,
                                    false, batch};
    struct subject subject = {.setting = &(struct subject_setting){.native = scene.context},
                              .process.pid = getpid(),
                              .space.process = &scene.process};
    struct alloc_program *program = create_program(&setting);
    program->subject = options[OPTION_FLAGS] & 2 ? &subject : NULL;
    feed(program, writer, &scene, options, input);
    alloc_program_destroy(program);
    ledger_destroy(setting.ledger);
    address_space_deinit(&subject.space);

    /* No job can make its own recording unreadable. */
    REQUIRE(slr_writer_flush(writer, &error));
    slr_writer_destroy(writer);
    lseek(file, 0, SEEK_SET);
    REQUIRE(slr_read(file, "it", &scene.tables, (struct sink){&scene.tables, print_sample},
                     &(struct slr_progress){0}, &error));
}
