#include "client_user.h"

#include <stdio.h>
#include <string.h>
#include <unistd.h>

/* The kernel may skip a line if sockets close while the table is being read. */
#define ATTEMPTS 3
#define REMEMBERED_CONNECTIONS 256
#define IPV4_WORD 3

enum {
    LOCAL = 1,
    REMOTE = 2,
    UID = 7,
    INODE = 9
};

/* The tables show an address as 32-bit words in the machine's byte order. */
static char *format_endpoint(const struct address *address, int port, bool is_ipv6)
{
    uint32_t words[4];
    memcpy(words, address->bytes, sizeof(words));
    return is_ipv6 ? text_format("%08X%08X%08X%08X:%04X", words[0], words[1], words[2], words[3],
                                 (unsigned)port)
                   : text_format("%08X:%04X", words[IPV4_WORD], (unsigned)port);
}

/* Java connects to an IPv4 address from an IPv6 socket. */
static bool find_owner(const struct request *request, int own_port, bool is_ipv6, uint64_t *owner)
{
    struct address own;
    INVARIANT(address_parse(&own, "127.0.0.1"));
    SCOPED char *local = format_endpoint(&request->client, request->client_port, is_ipv6);
    SCOPED char *remote = format_endpoint(&own, own_port, is_ipv6);
    FILE *table = fopen(is_ipv6 ? "/proc/net/tcp6" : "/proc/net/tcp", "re");
    bool found = false;
    for (char line[512]; table && !found && fgets(line, sizeof(line), table);) {
        SCOPED_STRINGS struct strings fields = {0};
        if (strstr(line, local))
            strings_split(&fields, line, " \n");
        /* A socket that its process has closed has no inode, and shows root as its owner. */
        found = fields.count > INODE && text_equal(fields.items[LOCAL], local) &&
                text_equal(fields.items[REMOTE], remote) && !text_equal(fields.items[INODE], "0") &&
                text_to_number(fields.items[UID], owner);
    }
    if (table)
        fclose(table);
    return found;
}

bool client_is_own_user(const struct request *request, int own_port)
{
    static _Atomic uint64_t own_connections[REMEMBERED_CONNECTIONS];
    _Atomic uint64_t *slot = &own_connections[request->connection % REMEMBERED_CONNECTIONS];
    if (*slot == request->connection)
        return true;
    uint64_t owner = 0;
    bool found = false;
    for (int i = 0; !found && i < ATTEMPTS; i++)
        found = find_owner(request, own_port, false, &owner) ||
                find_owner(request, own_port, true, &owner);
    if (!found || (owner != geteuid() && owner != 0))
        return false;
    *slot = request->connection;
    return true;
}
