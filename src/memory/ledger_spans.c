/* Ranges of addresses that can be freed in part. */
#include "memory/ledger_parts.h"

size_t spans_find(const span_list *spans, uint64_t address)
{
    size_t low = 0;
    for (size_t high = spans->count; low < high;) {
        size_t middle = (low + high) / 2;
        if (spans->items[middle].end > address)
            high = middle;
        else
            low = middle + 1;
    }
    return low;
}

void spans_insert(span_list *spans, struct span span)
{
    size_t index = spans_find(spans, span.block.address);
    VECTOR_PUSH(spans, span);
    memmove(&spans->items[index + 1], &spans->items[index],
            (spans->count - 1 - index) * sizeof span);
    spans->items[index] = span;
}

static uint64_t take_share(uint64_t *amount, uint64_t part, uint64_t whole)
{
    uint64_t share = (uint64_t)((__uint128_t)*amount * part / whole);
    *amount -= share;
    return share;
}

/* Takes one end off `span`. The count stays, and where the untouched pages lie is not known. */
static struct span split(struct span *span, uint64_t start, uint64_t end)
{
    uint64_t length = span->end - span->block.address;
    struct span piece = *span;
    piece.block.address = start;
    piece.end = end;
    piece.block.count = 0;
    piece.block.bytes = take_share(&span->block.bytes, end - start, length);
    piece.untouched = take_share(&span->untouched, end - start, length);
    piece.written = take_share(&span->written, end - start, length);
    if (start == span->block.address)
        span->block.address = end;
    else
        span->end = start;
    span->wait = 0;
    return piece;
}

void spans_cut(span_list *spans, uint64_t start, uint64_t end,
               void (*take)(void *context, const struct span *piece), void *context)
{
    size_t first = spans_find(spans, start);
    if (first < spans->count && spans->items[first].block.address < start) {
        struct span rest = split(&spans->items[first], start, spans->items[first].end);
        rest.wait = 0;
        spans_insert(spans, rest);
        first++;
    }
    size_t last = first;
    for (; last < spans->count && spans->items[last].end <= end; last++)
        take(context, &spans->items[last]);
    if (last < spans->count && spans->items[last].block.address < end) {
        struct span piece = split(&spans->items[last], spans->items[last].block.address, end);
        take(context, &piece);
    }
    if (last > first)
        memmove(&spans->items[first], &spans->items[last],
                (spans->count - last) * sizeof *spans->items);
    spans->count -= last - first;
}
