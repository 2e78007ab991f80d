#include "base/error.h"

#include <ctype.h>
#include <stdarg.h>

static void append(struct error *error, const char *separator, const char *text)
{
    size_t used = strlen(error->message);
    snprintf(error->message + used, sizeof error->message - used, "%s%s", separator, text);
}

bool error_set(struct error *error, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(error->message, sizeof error->message, format, arguments);
    va_end(arguments);
    error->number = 0;
    return false;
}

bool error_set_errno(struct error *error, int number, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(error->message, sizeof error->message, format, arguments);
    va_end(arguments);

    char cause[128];
    snprintf(cause, sizeof cause, "%s", strerror(number));
    cause[0] = (char)tolower((unsigned char)cause[0]);
    append(error, ": ", cause);
    error->number = number;
    return false;
}

bool error_advise(struct error *error, const char *format, ...)
{
    char remedy[sizeof error->message];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(remedy, sizeof remedy, format, arguments);
    va_end(arguments);
    append(error, "; ", remedy);
    return false;
}

bool error_wrap(struct error *error, const char *format, ...)
{
    struct error inner = *error;
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(error->message, sizeof error->message, format, arguments);
    va_end(arguments);
    append(error, ": ", inner.message);
    return false;
}
