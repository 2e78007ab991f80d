#include "target/secrets.h"

#include <ctype.h>

#include "base/text.h"

#define MASK "***"
#define QUOTES "\"'"
#define BLANKS " \t\r\n"

enum {
    NAME_LIMIT = 96,
    SHORTEST_TOKEN = 16 /* A longer user name in a URL, with no password, is taken for one. */
};

static size_t name_length(const char *text)
{
    size_t length = 0;
    while (isalnum((unsigned char)text[length]) || (text[length] && strchr("-_.", text[length])))
        length++;
    return length;
}

/* The end of the name, in lower case, with '-' before each word: "-Ddb.apiKey" ends "-api-key". */
static void normalise(const char *name, size_t length, char out[static 2 * NAME_LIMIT + 2])
{
    /* One of several is numbered: TOKEN_2. */
    if (length && isdigit((unsigned char)name[length - 1]))
        while (length && !isalpha((unsigned char)name[length - 1]))
            length--;
    *out++ = '-';
    for (size_t i = length - MIN(length, NAME_LIMIT); i < length; i++) {
        unsigned char letter = (unsigned char)name[i];
        if (i && isupper(letter) && islower((unsigned char)name[i - 1]))
            *out++ = '-';
        *out++ = (char)(isalnum(letter) ? tolower(letter) : '-');
    }
    *out = '\0';
}

static bool is_secret(const char *name, size_t length)
{
    static const char *const harmless_ends[] = {"-file", "-path", "-dir", "-name", "-stdin"};
    static const char *const ends[] = {
        "token",     "-key",   "apikey",      "authkey",           "accesskey",
        "-pass",     "-pwd",   "-pw",         "accountkey",        "privatekey",
        "-auth",     "-sig",   "-dsn",        "authorization",     "signature",
        "-jwt",      "cookie", "-key-id",     "connection-string", "api-keys",
        "masterkey", "dbpass", "requirepass", "storepass",         "keypass"};
    static const char *const parts[] = {"password", "passwd", "passphrase", "secret", "credential"};
    char words[2 * NAME_LIMIT + 2];
    normalise(name, length, words);
    for (size_t i = 0; i < ARRAY_LENGTH(harmless_ends); i++)
        if (text_ends_with(words, harmless_ends[i]))
            return false;
    for (size_t i = 0; i < ARRAY_LENGTH(ends); i++)
        if (text_ends_with(words, ends[i]))
            return true;
    for (size_t i = 0; i < ARRAY_LENGTH(parts); i++)
        if (strstr(words, parts[i]))
            return true;
    return false;
}

/* Past one word of a script, in which quotes and backslashes hide the `ends`. */
static const char *skip_word(const char *at, const char *ends)
{
    for (char quote = 0; *at && (quote || !strchr(ends, *at)); at++) {
        if (*at == '\\' && at[1])
            at++;
        else if (*at == quote)
            quote = 0;
        else if (!quote && (*at == '"' || *at == '\''))
            quote = *at;
    }
    return at;
}

/* `at` follows "://". Returns where to go on. */
static const char *mask_login(const char *at, struct buffer *out)
{
    size_t user = strcspn(at, BLANKS QUOTES ":/?");
    const char *after = at + user + (at[user] == ':');
    size_t digits = strspn(after, "0123456789");
    bool has_port = digits && strchr(BLANKS QUOTES "/?", after[digits]);
    /* A password may hold anything that nobody escaped, and a user's name an at sign. */
    const char *end =
        at[user] != ':'
            ? NULL
            : memrchr(after, '@', strcspn(after, has_port ? BLANKS QUOTES "?" : BLANKS QUOTES));
    if (end && strcspn(at, ":@") < SHORTEST_TOKEN)
        buffer_add(out, at, user + 1);
    if (!end) {
        end = memrchr(at, '@', user);
        if (!end || end - at < SHORTEST_TOKEN)
            return at;
    }
    buffer_add_string(out, MASK);
    return end;
}

/* A script's line may go on in the next. */
static const char *skip_blanks(const char *at)
{
    for (at += strspn(at, BLANKS); text_starts_with(at, "\\\n"); at += strspn(at, BLANKS))
        at++;
    return at;
}

/* What ends the value in NAME=VALUE. It may have blanks, unless they part the text's words. */
static const char *assignment_ends(const char *argument, const char *name, bool is_script)
{
    char before = name > argument ? name[-1] : ' ';
    if (strchr("?&", before))
        return BLANKS "&";
    const char *after = name + name_length(name);
    if (strchr(QUOTES, before) && after[0] == '=' && after[1] != before)
        return before == '"' ? "\"" : "'";
    return is_script || argument + strcspn(argument, BLANKS) < name ? BLANKS : "";
}

/* `at` follows a secret's name, which stands inside a longer text. Returns where to go on. */
static const char *mask_value(const char *argument, bool is_script, const char *name,
                              const char *at, struct buffer *out)
{
    const char *value = at + (text_starts_with(at, "\\\n") ? 0 : strspn(at, "\\]" QUOTES));
    value = skip_blanks(value);
    const char *ends = BLANKS;
    if (*value == '=') {
        ends = assignment_ends(argument, name, is_script);
        value += 1 + (value > at ? strspn(value + 1, BLANKS) : 0);
    } else if (*value == ',' && *name == '-' && value > at) {
        /* A list of arguments. */
        ends = ",]";
        value = skip_blanks(value + 1);
    } else if (*value == ':') {
        /* A field of JSON, or else a header, such as "Authorization: Bearer 123". */
        ends = strchr("\\\"'", *at) ? ",}" : "\n";
        value += 1 + strspn(value + 1, BLANKS);
    } else if (*name != '-' || value == at || *value == '-') {
        return at;
    }
    if (!*value || strchr(ends, *value))
        return at;
    buffer_add(out, at, (size_t)(value - at));
    buffer_add_string(out, MASK);
    return skip_word(value, ends);
}

void secrets_add_masked(struct secret_scan *scan, const char *argument, struct buffer *out)
{
    struct secret_scan before = *scan;
    size_t length = name_length(argument);
    bool secret = is_secret(argument, length);
    bool flag = argument[0] == '-';
    scan->value_is_next = secret && flag && !argument[length];
    scan->script_is_next = flag && argument[1] != '-' && text_ends_with(argument, "c");
    if (before.value_is_next && !text_starts_with(argument, "--")) {
        buffer_add_string(out, MASK);
        return;
    }
    if (secret && argument[length] == '=' && !before.script_is_next) {
        buffer_add(out, argument, length + 1);
        buffer_add_string(out, MASK);
        return;
    }

    for (const char *at = argument; *at;) {
        const char *name = at;
        bool login = text_starts_with(at, "://");
        length = name_length(at);
        at += login ? 3 : MAX(length, 1);
        buffer_add(out, name, (size_t)(at - name));
        if (login)
            at = mask_login(at, out);
        else if (length && is_secret(name, length))
            at = mask_value(argument, before.script_is_next, name, at, out);
    }
}
