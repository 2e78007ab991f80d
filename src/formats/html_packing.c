#include "formats/html_packing.h"

#include "base/heap.h"
#include "base/scope.h"
#include "formats/gzip_writer.h"

struct packing {
    FILE *page;
    FILE *encoder;
    struct gzip_writer *gzip;
    uint32_t bits, held; /* Up to three bytes that wait to be encoded. */
};

static void encode_held(struct packing *packing)
{
    static const char digits[] = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/";
    for (uint32_t i = 0; packing->held && i < 4; i++)
        putc_unlocked(i <= packing->held ? digits[packing->bits >> (18 - 6 * i) & 0x3f] : '=',
                      packing->page);
    packing->bits = packing->held = 0;
}

static ssize_t encode(void *cookie, const char *data, size_t length)
{
    struct packing *packing = cookie;
    for (size_t i = 0; i < length; i++) {
        packing->bits |= (uint32_t)(uint8_t)data[i] << (16 - 8 * packing->held);
        if (++packing->held == 3)
            encode_held(packing);
    }
    return (ssize_t)length;
}

static ssize_t compress(void *cookie, const char *data, size_t length)
{
    const struct packing *packing = cookie;
    gzip_writer_add(packing->gzip, data, length);
    return (ssize_t)length;
}

static int finish(void *cookie)
{
    struct packing *packing = cookie;
    gzip_writer_finish(packing->gzip);
    fclose(packing->encoder);
    encode_held(packing);
    fputs("</script>\n", packing->page);
    free(packing);
    return 0;
}

static FILE *open_stream(struct packing *packing, cookie_io_functions_t functions)
{
    FILE *stream = fopencookie(packing, "w", functions);
    if (!stream)
        abort();
    return stream;
}

FILE *html_packing_open(FILE *page, const char *id)
{
    fprintf(page, "<script id=\"%s\" type=\"text/plain\">", id);
    struct packing *packing = heap_allocate(1, sizeof *packing);
    packing->page = page;
    packing->encoder = open_stream(packing, (cookie_io_functions_t){.write = encode});
    packing->gzip = gzip_writer_create(packing->encoder);
    return open_stream(packing, (cookie_io_functions_t){.write = compress, .close = finish});
}

void html_pack(FILE *packed, uint64_t value)
{
    for (; value >= 0x80; value >>= 7)
        putc_unlocked((int)(value & 0x7f) | 0x80, packed);
    putc_unlocked((int)value, packed);
}

void html_pack_signed(FILE *packed, int64_t value)
{
    html_pack(packed, (uint64_t)value << 1 ^ (value < 0 ? UINT64_MAX : 0));
}

void html_write_labels(const struct tables *tables, labels_id labels, struct json_writer *json)
{
    SCOPED(label_list_deinit) struct label_list list = {0};
    tables_list_labels(tables, labels, &list);
    json_begin_array(json_key(json, "labels"));
    VECTOR_EACH (label, &list.all) {
        json_begin_array(json);
        json_string(json, tables_string(tables, label->key));
        json_string(json, tables_string(tables, label->value));
        json_end_array(json);
    }
    json_end_array(json);
}
