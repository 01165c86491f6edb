/* Text messages between two of our own processes, over a Unix socket. Everything here blocks. */
#pragma once

#include "depmirror/base/error.h"

/* The socket is a file in `directory`, whose path may be of any length. Both give -1 on failure. */
int channel_listen(const char *directory, struct error *error);
int channel_connect(const char *directory);

/* The two ends must take turns. */
bool channel_send(int channel, const char *text);
/* NULL once the other end has closed, or at shutdown. */
char *channel_receive(int channel);
