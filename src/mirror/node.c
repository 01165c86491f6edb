#include "depmirror/mirror/node.h"

#include "depmirror/base/digest.h"
#include "depmirror/base/fs.h"
#include "depmirror/config/config.h"

#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#define CHAIN_LIMIT 8

struct node_name node_name_make(const struct store *store, int port)
{
    char host[65] = "";
    gethostname(host, sizeof(host) - 1);
    host[strspn(host, CONFIG_TOKEN_CHARACTERS)] = '\0';

    /* Machines that were cloned from one image may differ only in their boot id. */
    SCOPED_BUFFER struct buffer facts = {0};
    struct statx root = {0};
    fs_read("/proc/sys/kernel/random/boot_id", 64, &facts, IGNORE_ERROR);
    statx(AT_FDCWD, store->root, 0, STATX_INO | STATX_BTIME, &root);
    buffer_format(&facts, "%s %u %u %llu %lld %u", facts.length ? "" : host, root.stx_dev_major,
                  root.stx_dev_minor, root.stx_ino, root.stx_btime.tv_sec, root.stx_btime.tv_nsec);

    struct node_name name;
    SCOPED char *suffix = port ? text_format(":%d", port) : text_copy("");
    snprintf(name.text, sizeof(name.text), "%s%.6s %.16s", *host ? host : "unnamed", suffix,
             digest_of(facts.data, facts.length).hex);
    return name;
}

bool node_is_in(const struct node_name *name, const char *chain)
{
    const char *id = strchr(name->text, ' ');
    return id && chain && strstr(chain, id);
}

size_t node_count(const char *chain)
{
    SCOPED_STRINGS struct strings names = {0};
    strings_split(&names, chain ? chain : "", ",");
    return names.count;
}

char *node_display(const char *chain)
{
    SCOPED_STRINGS struct strings names = {0};
    struct buffer text = {0};
    strings_split(&names, chain, ",");
    for (size_t i = 0; i < names.count; i++) {
        const char *name = text_trim(names.items[i]);
        buffer_format(&text, "%s%.*s", i ? " -> " : "", (int)strcspn(name, " "), name);
    }
    return buffer_take(&text);
}

bool node_check_chain(const struct node_name *name, const char *chain, struct error *error)
{
    if (!chain || (!node_is_in(name, chain) && node_count(chain) < CHAIN_LIMIT))
        return true;
    SCOPED char *whole = text_format("%s, %s", chain, name->text);
    SCOPED char *shown = node_display(whole);
    error_set(error, ERROR_FORBIDDEN, NODE_LOOP_CAUSE "%s: %s",
              node_is_in(name, chain) ? "" : ", or too long a chain", shown);
    error->reply_status = 508;
    return error_hint(
        error,
        "take upstream.mirror out of the config of the mirror that can reach upstream itself");
}
