#include "recorder/source_reader.h"

#include <fcntl.h>
#include <pthread.h>
#include <xxhash.h>

#include "base/clock.h"
#include "base/heap.h"
#include "base/scope.h"
#include "recorder/source_excerpt.h"
#include "target/file_rights.h"
#include "target/root_files.h"

/* For each segment. Libraries stop at half, so that imports leave room for the job's own code. */
#define TEXT_LIMIT (512 * KIB)

enum {
    QUEUE_LIMIT = 64 /* Each request holds a descriptor. */
};

struct wanted_frame {
    struct frame frame;
    char *name, *file, *path;
};

struct request {
    int root;
    pid_t pid;
    struct file_rights rights;
    VECTOR(struct wanted_frame) frames;
    bool forgets;
};

struct source_reader {
    pthread_t thread;
    pthread_mutex_t lock;
    pthread_cond_t changed;
    struct request queue[QUEUE_LIMIT];
    size_t asked, answered;
    source_piece_list pieces;
    bool closing, abandoned;

    bool forgets; /* The asker's alone. */

    /* The thread's alone. */
    struct map given; /* By file and line. */
    size_t given_bytes;
};

static void request_deinit(struct request *request)
{
    scope_close(&request->root);
    file_rights_deinit(&request->rights);
    VECTOR_EACH (wanted, &request->frames) {
        free(wanted->name);
        free(wanted->file);
        free(wanted->path);
    }
    VECTOR_DEINIT(&request->frames);
}

static void release(struct source_reader *reader)
{
    for (; reader->answered < reader->asked; reader->answered++)
        request_deinit(&reader->queue[reader->answered % QUEUE_LIMIT]);
    VECTOR_EACH (piece, &reader->pieces) {
        free(piece->file);
        free(piece->text);
    }
    VECTOR_DEINIT(&reader->pieces);
    map_deinit(&reader->given);
    free(reader);
}

static uint64_t line_key(const char *file, uint32_t line)
{
    return XXH3_64bits_withSeed(file, strlen(file), line);
}

static void add_piece(struct source_reader *reader, struct source_piece piece)
{
    pthread_mutex_lock(&reader->lock);
    VECTOR_PUSH(&reader->pieces, piece);
    pthread_mutex_unlock(&reader->lock);
}

/* Each run of lines that have not been given makes a piece. */
static void give(struct source_reader *reader, const struct source_text *text, const char *file,
                 struct line_range range)
{
    for (uint32_t line = range.first; line && line <= range.last; line++) {
        struct buffer lines = {0};
        uint32_t first = line;
        for (; line <= range.last && !map_get(&reader->given, line_key(file, line)); line++) {
            map_set(&reader->given, line_key(file, line), 1);
            buffer_add_string(&lines, line == first ? "" : "\n");
            source_text_add_line(&lines, text, line);
        }
        if (line == first)
            continue;
        reader->given_bytes += lines.length + sizeof(struct source_piece);
        add_piece(reader, (struct source_piece){heap_copy_string(file), first,
                                                heap_copy_string(buffer_string(&lines))});
        buffer_deinit(&lines);
    }
}

static void answer(struct source_reader *reader, const struct request *request)
{
    if (request->forgets) {
        map_clear(&reader->given);
        reader->given_bytes = 0;
    }
    if (!file_rights_assume(&request->rights))
        return;
    SCOPED(source_text_deinit) struct source_text text = {0};
    const char *loaded = "";
    VECTOR_EACH (wanted, &request->frames) {
        const struct frame *frame = &wanted->frame;
        bool is_own = frame->kind == FRAME_PYTHON && !(frame->flags & FRAME_LIBRARY);
        if (reader->given_bytes >= (is_own ? TEXT_LIMIT : TEXT_LIMIT / 2) ||
            map_get(&reader->given, line_key(wanted->file, frame->line)))
            continue;
        if (strcmp(loaded, wanted->path) != 0) {
            SCOPED_CLOSE int file = root_open_below(request->root, wanted->path);
            source_text_load(&text, file);
            loaded = wanted->path;
            /* A library's build folder is gone for good, while Python's files come and go. */
            if (file < 0 && frame->kind != FRAME_PYTHON)
                add_piece(reader, (struct source_piece){heap_copy_string(wanted->file),
                                                        .pid = request->pid});
        }
        give(reader, &text, wanted->file, source_excerpt(&text, frame, wanted->name));
    }
}

static void *serve(void *argument)
{
    struct source_reader *reader = argument;
    pthread_mutex_lock(&reader->lock);
    while (!reader->closing) {
        if (reader->answered == reader->asked) {
            pthread_cond_wait(&reader->changed, &reader->lock);
            continue;
        }
        struct request *request = &reader->queue[reader->answered % QUEUE_LIMIT];
        pthread_mutex_unlock(&reader->lock);
        answer(reader, request);
        request_deinit(request);
        pthread_mutex_lock(&reader->lock);
        reader->answered++;
        pthread_cond_broadcast(&reader->changed);
    }
    bool abandoned = reader->abandoned;
    pthread_mutex_unlock(&reader->lock);
    if (abandoned)
        release(reader);
    return NULL;
}

struct source_reader *source_reader_create(void)
{
    struct source_reader *reader = heap_allocate(1, sizeof *reader);
    pthread_mutex_init(&reader->lock, NULL);
    pthread_cond_init(&reader->changed, NULL);
    if (pthread_create(&reader->thread, NULL, serve, reader) == 0)
        return reader;
    free(reader);
    return NULL;
}

void source_reader_destroy(struct source_reader *reader)
{
    if (!reader)
        return;
    pthread_t thread = reader->thread;
    pthread_mutex_lock(&reader->lock);
    bool busy = reader->answered != reader->asked;
    reader->closing = true;
    reader->abandoned = busy;
    pthread_cond_broadcast(&reader->changed);
    pthread_mutex_unlock(&reader->lock);
    if (busy) {
        pthread_detach(thread);
        return;
    }
    pthread_join(thread, NULL);
    release(reader);
}

bool source_reader_ask(struct source_reader *reader, struct process *process,
                       const struct tables *tables, const frame_id *frames, size_t count)
{
    pthread_mutex_lock(&reader->lock);
    bool is_full = reader->asked - reader->answered == QUEUE_LIMIT;
    pthread_mutex_unlock(&reader->lock);
    if (is_full)
        return false;

    /* With these in hand, the process may end before its files are read. */
    struct request request = {process_open(process, "root", O_PATH), process->pid,
                              .forgets = reader->forgets};
    if (request.root < 0 || !file_rights_read(&request.rights, process)) {
        request_deinit(&request);
        return process_check(process) == PROCESS_UNCHANGED;
    }
    for (size_t i = 0; i < count; i++) {
        const struct frame *frame = &tables->frames.items[frames[i]];
        const char *file = tables_string(tables, frame->file);
        VECTOR_PUSH(&request.frames,
                    (struct wanted_frame){*frame,
                                          heap_copy_string(tables_string(tables, frame->name)),
                                          heap_copy_string(file), root_absolute(process, file)});
    }
    reader->forgets = false;
    pthread_mutex_lock(&reader->lock);
    reader->queue[reader->asked++ % QUEUE_LIMIT] = request;
    pthread_mutex_unlock(&reader->lock);
    pthread_cond_broadcast(&reader->changed);
    return true;
}

void source_reader_forget(struct source_reader *reader)
{
    reader->forgets = true;
}

source_piece_list source_reader_take(struct source_reader *reader, uint64_t deadline)
{
    struct timespec time = clock_timespec(deadline);
    pthread_mutex_lock(&reader->lock);
    while (deadline && reader->answered != reader->asked &&
           pthread_cond_clockwait(&reader->changed, &reader->lock, CLOCK_MONOTONIC, &time) == 0)
        continue;
    source_piece_list pieces = reader->pieces;
    reader->pieces = (source_piece_list){0};
    pthread_mutex_unlock(&reader->lock);
    return pieces;
}
