#include "piece_list.h"

bool piece_is_live(const struct piece *piece)
{
    return piece->is_running && !piece->progress.cancelled;
}

struct piece *piece_list_find(const struct piece_list *list, uint64_t offset)
{
    for (size_t i = 0; i < list->count; i++)
        if (list->items[i]->start <= offset && offset < list->items[i]->end)
            return list->items[i];
    return NULL;
}

bool piece_list_covers(const struct piece_list *list, uint64_t offset)
{
    for (size_t i = 0; i < list->count; i++)
        if (list->items[i]->end == offset && piece_is_live(list->items[i]))
            return true;
    return piece_list_find(list, offset) != NULL;
}

bool piece_list_advance(const struct piece_list *list, uint64_t start, uint64_t offset)
{
    for (size_t i = 0; i < list->count; i++) {
        struct piece *other = list->items[i];
        if (other->start > start && other->end <= offset && piece_is_live(other))
            progress_cancel(&other->progress); /* It has been overtaken. */
    }
    return !piece_list_find(list, offset);
}

static void note_gap(struct survey *survey, uint64_t start, uint64_t end, bool is_attended)
{
    struct gap gap = {start, end - MIN(start, end)};
    survey->missing += gap.length;
    if (!is_attended && !survey->unattended.length)
        survey->unattended = gap;
    if (gap.length > survey->largest.length)
        survey->largest = gap;
}

struct survey piece_list_survey(const struct piece_list *list, uint64_t length, uint64_t size,
                                bool main_is_open)
{
    struct survey survey = {.live = main_is_open, .open = main_is_open, .all_receiving = true};
    uint64_t reach = length;
    bool is_attended = main_is_open;
    for (size_t i = 0; i < list->count; i++) {
        struct piece *piece = list->items[i];
        survey.open += piece->is_running;
        if (piece_is_live(piece)) {
            survey.live++;
            survey.all_receiving &= piece->end > piece->start;
            survey.last_live = piece;
        }
        if (piece->end < reach || (piece->end == piece->start && !piece_is_live(piece)))
            continue;
        note_gap(&survey, reach, piece->start, is_attended);
        is_attended = piece_is_live(piece) || (is_attended && piece->end == reach);
        reach = piece->end;
    }
    note_gap(&survey, reach, size, is_attended);
    return survey;
}

void piece_list_insert(struct piece_list *list, struct piece *piece)
{
    ARRAY_PUSH(list, piece);
    struct piece **items = list->items;
    for (size_t i = list->count - 1; i > 0 && items[i - 1]->start > piece->start; i--) {
        items[i] = items[i - 1];
        items[i - 1] = piece;
    }
}
