/* The reason phrases of HTTP status codes. llhttp has only names such as NOT_FOUND. */
#pragma once

/* Returns "Unknown" for a code that has none. */
const char *status_reason(int status);
