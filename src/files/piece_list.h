/* The pieces of one download, and the gaps between them. The caller does the locking. */
#pragma once

#include "piece.h"

struct piece_list {
    ARRAY_MEMBERS(struct piece *); /* Sorted by their start. */
};

/* Whether more bytes may arrive for it. */
bool piece_is_live(const struct piece *piece);

void piece_list_insert(struct piece_list *list, struct piece *piece);
/* A piece that has the byte at `offset`, or NULL. */
struct piece *piece_list_find(const struct piece_list *list, uint64_t offset);
/* Whether a piece has the byte at `offset`, or will receive it next. */
bool piece_list_covers(const struct piece_list *list, uint64_t offset);
/*
 * The connection that began at `start` has reached `offset`. Cancels the pieces that it has
 * overtaken. Returns false if another piece has the next byte, so that the connection should stop.
 */
bool piece_list_advance(const struct piece_list *list, uint64_t start, uint64_t offset);

struct gap {
    uint64_t start;
    uint64_t length;
};

struct survey {
    uint64_t missing;
    struct gap unattended; /* The first gap that no connection is filling. */
    struct gap largest;
    unsigned open;      /* Connections, including the main one. */
    unsigned live;      /* Those of them that are not cancelled. */
    bool all_receiving; /* No live piece is still waiting for its first byte. */
    struct piece *last_live;
};

/* The partial download has `length` of the file's `size` bytes. */
struct survey piece_list_survey(const struct piece_list *list, uint64_t length, uint64_t size,
                                bool main_is_open);
