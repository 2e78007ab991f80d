/*
 * Runs a target without libFuzzer.
 *
 *     replay --target=NAME FILE...
 *     replay --target=NAME --capture PID TID FILE    saves what the target reads of a live process
 */
#include <fcntl.h>

#include "base/file.h"
#include "base/heap.h"
#include "base/scope.h"
#include "fuzz.h"
#include "image.h"

int main(int count, char **arguments)
{
    const struct fuzz_target *target = fuzz_choose(count, arguments);
    if (count == 6 && target->walk && strcmp(arguments[2], "--capture") == 0) {
        capture_image(target, (pid_t)strtol(arguments[3], NULL, 10),
                      (pid_t)strtol(arguments[4], NULL, 10), arguments[5]);
        return 0;
    }
    for (int i = 2; i < count; i++) {
        SCOPED(buffer_deinit) struct buffer input = {0};
        REQUIRE(file_load(AT_FDCWD, arguments[i], SIZE_MAX, &input));
        /* With no room to spare, a read past the end is noticed. */
        SCOPED_FREE uint8_t *exact = heap_allocate(input.length, 1);
        memcpy(exact, buffer_string(&input), input.length);
        fprintf(stderr, "== %s\n", arguments[i]);
        fuzz_run(target, exact, input.length);
    }
    return 0;
}
