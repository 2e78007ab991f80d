/* What the agent's peers send. The input is a head, whose bytes come a few at a time, and a body.
 */
#include <inttypes.h>

#include "base/scope.h"
#include "fuzz.h"
#include "net/program_name.h"
#include "net/push_verdict.h"

static enum http_progress read_in_steps(struct http_head *head, const struct buffer *text,
                                        size_t step)
{
    struct evbuffer *input = evbuffer_new();
    enum http_progress progress = HTTP_PARTIAL;
    for (size_t at = 0; progress == HTTP_PARTIAL && at < text->length; at += step) {
        evbuffer_add(input, text->data + at, MIN(step, text->length - at));
        progress = http_head_read(head, input);
    }
    evbuffer_free(input);
    REQUIRE(head->lines.length <= HTTP_HEAD_LIMIT + 1);
    return progress;
}

static void explain(struct http_response *response)
{
    const int statuses[] = {200, 307, 409, 500};
    for (size_t i = 0; i < ARRAY_LENGTH(statuses); i++) {
        response->status = statuses[i];
        struct error error;
        push_explain(response, (const char *[]){"hunter2", ""}, &error);
        REQUIRE(!strstr(error.message, "hunter2"));
        printf("%d, wait %" PRIu64 ", %s\n", push_verdict_of(response), push_retry_after(response),
               error.message);
    }
}

void fuzz_network(struct reader input)
{
    SCOPED(buffer_deinit) struct buffer text = {0};
    while (reader_remaining(&input))
        buffer_add_byte(&text, reader_u8(&input));
    struct http_response response = {0};
    if (read_in_steps(&response.head, &text, 7) == HTTP_WHOLE) {
        const char *body = strstr(buffer_string(&text), "\n\n");
        buffer_add_string(&response.body, body ? body + 2 : "");
        explain(&response);
    }

    const char *given = http_head_value(&response.head, "Location");
    SCOPED(url_deinit) struct url url = {0};
    if (given && url_parse(&url, given, &response.error))
        printf("host %s\n", url.host);
    SCOPED(buffer_deinit) struct buffer name = {0};
    program_name_add(&name, buffer_string(&response.body));
    printf("program %s\n", buffer_string(&name));
    http_head_deinit(&response.head);
    buffer_deinit(&response.body);
}
