/* A request holds one profile, since a batch that fails may have been stored in part. */
#include "net/push_api.h"

#include <event2/util.h>

#include "base/heap.h"
#include "base/scope.h"
#include "formats/json_writer.h"
#include "net/secret.h"
#include "push.pb-c.h"

#define NAME_KEY "__name__"

static void add_uuid(struct buffer *out)
{
    uint8_t bytes[16];
    evutil_secure_rng_get_bytes(bytes, sizeof bytes);
    bytes[6] = (bytes[6] & 0x0f) | 0x40; /* Version 4. */
    bytes[8] = (bytes[8] & 0x3f) | 0x80;
    for (size_t i = 0; i < sizeof bytes; i++)
        buffer_format(out, "%s%02x", i >= 4 && i <= 10 && i % 2 == 0 ? "-" : "", bytes[i]);
}

/* The Connect protocol: a plain POST of a protocol buffer. */
static void write_for_pyroscope(const struct push_profile *profile, FILE *stream)
{
    size_t count = profile->labels->all.count + 1;
    SCOPED_FREE Push__Label *labels = heap_allocate(count, sizeof *labels);
    SCOPED_FREE Push__Label **pointers = heap_allocate(count, sizeof(Push__Label *));
    for (size_t i = 0; i < count; i++) {
        const struct label_node *node = i ? &profile->labels->all.items[i - 1] : NULL;
        push__label__init(pointers[i] = &labels[i]);
        labels[i].name = node ? profile->tables->strings.items[node->key] : NAME_KEY;
        labels[i].value =
            node ? profile->tables->strings.items[node->value] : (char *)profile->name;
    }
    SCOPED(buffer_deinit) struct buffer id = {0};
    add_uuid(&id);
    Push__Profile sample = PUSH__PROFILE__INIT;
    sample.pprof = (ProtobufCBinaryData){profile->length, (uint8_t *)profile->pprof};
    sample.id = id.data;
    Push__Series series = PUSH__SERIES__INIT;
    series.n_labels = count;
    series.labels = pointers;
    series.n_profiles = 1;
    series.profiles = (Push__Profile *[]){&sample};
    Push__Request request = PUSH__REQUEST__INIT;
    request.n_series = 1;
    request.series = (Push__Series *[]){&series};

    SCOPED_FREE uint8_t *packed = heap_allocate(push__request__get_packed_size(&request), 1);
    fwrite(packed, 1, push__request__pack(&request, packed), stream);
}

static void write_label(struct json_writer *json, const char *name, const char *value)
{
    json_begin_object(json);
    json_string(json_key(json, "name"), name);
    json_string(json_key(json, "value"), value);
    json_end_object(json);
}

/* WriteRaw by the HTTP gateway in front of Parca's gRPC, which takes only JSON. */
static void write_for_parca(const struct push_profile *profile, FILE *stream)
{
    SCOPED(buffer_deinit) struct buffer pprof = {0};
    buffer_add_byte(&pprof, '"');
    secret_add_base64(&pprof, profile->pprof, profile->length);
    buffer_add_byte(&pprof, '"');

    struct json_writer json = {.stream = stream};
    json_begin_object(&json);
    json_begin_array(json_key(&json, "series"));
    json_begin_object(&json);
    json_begin_object(json_key(&json, "labels"));
    json_begin_array(json_key(&json, "labels"));
    write_label(&json, NAME_KEY, profile->name);
    VECTOR_EACH (node, &profile->labels->all)
        write_label(&json, tables_string(profile->tables, node->key),
                    tables_string(profile->tables, node->value));
    json_end_array(&json);
    json_end_object(&json);
    json_begin_array(json_key(&json, "samples"));
    json_begin_object(&json);
    json_verbatim(json_key(&json, "rawProfile"), pprof.data, pprof.length);
    json_end_object(&json);
    json_end_array(&json);
    json_end_object(&json);
    json_end_array(&json);
    json_boolean(json_key(&json, "normalized"), true);
    json_end_object(&json);
}

const struct push_api *push_api_at(size_t index)
{
    static const struct push_api apis[] = {
        {"pyroscope", "/push.v1.PusherService/Push",
         "Content-Type: application/proto\r\nConnect-Protocol-Version: 1\r\n", write_for_pyroscope},
        {"parca", "/api/profiles/writeraw", "Content-Type: application/json\r\n", write_for_parca},
    };
    return index < ARRAY_LENGTH(apis) ? &apis[index] : NULL;
}
