/* What we add to jansson. */
#pragma once

#include <jansson.h>

/* Never fails: bytes that are not UTF-8 become question marks. */
json_t *json_text(const char *text);
