#include "depmirror/base/json.h"

#include "depmirror/base/text.h"

json_t *json_text(const char *text)
{
    json_t *string = json_string(text);
    if (string)
        return string;
    SCOPED char *plain = text_copy(text);
    for (char *at = plain; *at; at++)
        if ((unsigned char)*at > '~')
            *at = '?';
    return json_string(plain);
}
