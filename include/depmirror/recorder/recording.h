/* Loads the lock before a recorded build, and saves the build's pins to it afterwards. */
#pragma once

#include "depmirror/recorder/journal.h"

struct recording {
    const char *path;
    bool update_all;
    struct strings update_subjects;
    struct journal journal;
    struct version_changes changes; /* What recording_save() changed in the marks. */
    struct draft absences;          /* These never replace a pin. */
};

/* Fills `lock` with the pins that are not being updated. Free both even on failure. */
bool recording_open(struct recording *recording, const char *path, bool update,
                    const struct strings *update_urls, struct lock *lock, struct error *error);
/* Adds the journal's pins and marks to the file. Under --update, a new pin replaces the old pin of
 * the same ref or file. A repository loses its other pins only if a build that `succeeded` cloned
 * it. */
bool recording_save(struct recording *recording, bool succeeded, bool create_empty, bool *changed,
                    struct error *error);
/*
 * Chooses the absences that recording_save() will pin. Call it after excuses_find(). If the run has
 * not `passed`, an absence that may be the cause is left out, so that the next run asks again.
 */
void recording_pin_absences(struct recording *recording, bool passed);
void recording_free(struct recording *recording);
