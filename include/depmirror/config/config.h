/*
 * Reads the settings from the config file and from --set options. docs/configuration.md describes
 * each key. A loaded config never changes.
 */
#pragma once

#include "depmirror/base/log.h"
#include "depmirror/base/text.h"
#include "depmirror/config/values.h"

/* The lock name with which a client selects `lock.file`, or no lock if that is unset. */
#define CONFIG_AUTO (-1) /* The value of a quantity that is set to "auto". */
#define CONFIG_DEFAULT_LOCK "default"

enum submodule_scope {
    SUBMODULES_OFF,
    SUBMODULES_HEAD,
    SUBMODULES_ALL,
};

/* The commits whose LFS objects `sync` fetches. Each value includes the one before it. */
enum lfs_scope {
    LFS_OFF,
    LFS_PINS,
    LFS_HEAD,
};

/* The git protocol versions for which `sync` builds fetch responses in advance. */
enum prepare_scope {
    PREPARE_OFF,
    PREPARE_V2,
    PREPARE_ALL,
};

/* Durations are in milliseconds, and paths are absolute. */
struct config {
    struct {
        char *data;
        int64_t quota;   /* 0 for no quota. */
        int64_t floor;   /* 0 for no minimum of free space. */
        int64_t reserve; /* May be CONFIG_AUTO. */
    } store;
    struct {
        char *listen;
        struct strings allow;
        bool docker;
        bool loopback;
        struct strings token;
        struct strings names;
        struct strings balancer;
        struct strings tunnel;
        struct strings tunnel_ports;
        char *certificate;
        char *key;
        int64_t threads;
        int64_t connections;
        int64_t timeout;
        int64_t drain;
        int64_t replay;
    } serve;
    struct {
        char *certificate;
        char *key;
        struct strings hosts;
    } ca;
    struct {
        enum log_format format;
    } log;
    struct {
        int64_t after;
        int64_t wait;
        int64_t limit;
        int64_t crawl;
    } refresh;
    struct {
        bool backfill;
        int64_t cache;
        int64_t builds;
        bool bitmaps;
        struct strings public_hosts;
    } git;
    struct {
        bool mirror;
        int64_t remember;
        bool relay;
    } private;
    struct {
        char *file;
        bool frozen;
        struct strings named; /* "NAME PATH" */
        bool ask_name;
    } lock;
    struct {
        bool offline;
        char *parent_proxy;
        char *mirror;
        char *ca;
        struct strings allow;
        struct strings only;
        struct strings deny;
        struct strings ignore_headers;
        int64_t stall;
        bool stall_is_set; /* The user has set it, so it also limits the wait for a first byte. */
        int64_t attempts;
        int64_t backoff;
        int64_t transfers;
        int64_t host_transfers;
        int64_t connections;
        int64_t queue;
    } upstream;
    struct {
        char *misses;
        char *secret;
    } fleet;
    struct {
        char *url;
        char *region;
        char *key;
        char *secret;
        char *proxy;
        bool save;
    } bucket;
    struct {
        struct strings source;
        int64_t crawl;
        int64_t window;
    } fallback;
    struct {
        struct strings git;
        struct strings file;
        int64_t jobs;
        enum submodule_scope submodules;
        enum lfs_scope lfs;
        enum prepare_scope prepare;
    } sync;
};

/*
 * Applies the defaults, then `file`, then `overrides`. If `file` is NULL, the default locations are
 * searched. Each override is "SECTION.KEY=VALUE". Free the config even on failure.
 */
bool config_load(struct config *config, const char *file, const struct strings *overrides,
                 struct error *error);
/* Applies the defaults and the content of a file, whose absolute path is `name`. */
bool config_parse(struct config *config, const char *name, const char *data, size_t length,
                  struct error *error);
void config_copy(struct config *copy, const struct config *config);
void config_free(struct config *config);

/*
 * Returns a shorter stall timeout, for when the client could be served from another source. It is
 * at most `refresh.wait`, or one second if that is longer.
 */
int64_t config_short_stall(const struct config *config, int64_t stall);

/* Returns $XDG_CACHE_HOME/depmirror, or NULL if the user has no home. */
char *config_cache_directory(void);
