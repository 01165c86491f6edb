#include "depmirror/base/address.h"

#include "depmirror/base/url.h"

#include <arpa/inet.h>
#include <ifaddrs.h>
#include <string.h>

#define IPV4_OFFSET 12

static const struct address ipv4_prefix = {{[10] = 0xff, [11] = 0xff}};

static struct address from_ipv4(const struct in_addr *ipv4)
{
    struct address address = ipv4_prefix;
    memcpy(address.bytes + IPV4_OFFSET, ipv4, sizeof(*ipv4));
    return address;
}

static bool is_ipv4(const struct address *address)
{
    return memcmp(address->bytes, ipv4_prefix.bytes, IPV4_OFFSET) == 0;
}

bool address_parse(struct address *address, const char *text)
{
    struct in_addr ipv4;
    if (strchr(text, ':'))
        return inet_pton(AF_INET6, text, address->bytes) == 1;
    if (strpbrk(text, " \t") || !inet_aton(text, &ipv4))
        return false;
    *address = from_ipv4(&ipv4);
    return true;
}

bool address_from_socket(struct address *address, int *port, const struct sockaddr *socket)
{
    if (socket && socket->sa_family == AF_INET) {
        struct sockaddr_in ipv4;
        memcpy(&ipv4, socket, sizeof(ipv4));
        *address = from_ipv4(&ipv4.sin_addr);
        *port = ntohs(ipv4.sin_port);
        return true;
    }
    if (socket && socket->sa_family == AF_INET6) {
        struct sockaddr_in6 ipv6;
        memcpy(&ipv6, socket, sizeof(ipv6));
        memcpy(address->bytes, &ipv6.sin6_addr, sizeof(address->bytes));
        *port = ntohs(ipv6.sin6_port);
        return true;
    }
    return false;
}

struct address_text address_text(const struct address *address)
{
    struct address_text result;
    if (is_ipv4(address))
        inet_ntop(AF_INET, address->bytes + IPV4_OFFSET, result.text, sizeof(result.text));
    else
        inet_ntop(AF_INET6, address->bytes, result.text, sizeof(result.text));
    return result;
}

static bool parse_network(const char *pattern, struct address *network, unsigned *bits)
{
    const char *slash = strchrnul(pattern, '/');
    SCOPED char *start = text_slice(pattern, (size_t)(slash - pattern));
    bool ipv6 = strchr(start, ':') != NULL;
    uint64_t width = ipv6 ? 128 : 32;
    uint64_t length = width;
    /* Rules take no shorthand: "172.17" would stand for 172.0.0.17. */
    if (inet_pton(ipv6 ? AF_INET6 : AF_INET, start, network->bytes) != 1)
        return false;
    if (*slash && (!text_to_number(slash + 1, &length) || length > width))
        return false;
    *bits = (unsigned)(128 - width + length);
    return address_parse(network, start);
}

static bool in_network(const struct address *address, const char *pattern)
{
    struct address network;
    unsigned bits;
    if (!parse_network(pattern, &network, &bits))
        return false;
    for (unsigned bit = 0; bit < bits; bit++)
        if ((address->bytes[bit / 8] ^ network.bytes[bit / 8]) & (0x80 >> bit % 8))
            return false;
    return true;
}

bool address_is_loopback(const struct address *address)
{
    if (is_ipv4(address))
        return address->bytes[IPV4_OFFSET] == 127;
    return memcmp(address->bytes, &in6addr_loopback, sizeof(address->bytes)) == 0;
}

bool address_is_link_local(const struct address *address)
{
    return in_network(address, "169.254.0.0/16") || in_network(address, "fe80::/10");
}

bool address_is_this_machine(const struct address *address)
{
    if (address_is_loopback(address) || in_network(address, "0.0.0.0/8") ||
        in_network(address, "::"))
        return true;
    struct ifaddrs *interfaces;
    if (getifaddrs(&interfaces) != 0)
        return false;
    bool found = false;
    for (const struct ifaddrs *each = interfaces; each && !found; each = each->ifa_next) {
        struct address own;
        int port;
        found = address_from_socket(&own, &port, each->ifa_addr) &&
                memcmp(own.bytes, address->bytes, sizeof(own.bytes)) == 0;
    }
    freeifaddrs(interfaces);
    return found;
}

bool address_of_host(struct address *address, const char *host)
{
    bool localhost = text_equal(host, "localhost") || text_ends_with(host, ".localhost");
    return address_parse(address, localhost ? "127.0.0.1" : host);
}

bool address_pattern_check(const char *pattern, bool names_allowed, struct error *error)
{
    struct address network;
    unsigned bits;
    if (parse_network(pattern, &network, &bits))
        return true;
    if (!names_allowed)
        return error_set(error, ERROR_INPUT, "'%s' is not an address, or a network such as %s",
                         pattern, "172.17.0.0/16");

    const char *name = text_after(pattern, "*.") ? pattern + 2 : pattern;
    SCOPED char *host = NULL;
    int port = -1;
    if (!url_parse_authority(name, &host, &port, error) || port >= 0)
        return error_set(error, ERROR_INPUT,
                         "'%s' is not a host name, *.suffix, address or network", pattern);
    return true;
}

bool address_matches(const struct strings *patterns, const struct address *address)
{
    for (size_t i = 0; i < patterns->count; i++)
        if (in_network(address, patterns->items[i]))
            return true;
    return false;
}

bool host_matches(const struct strings *patterns, const char *host)
{
    for (size_t i = 0; i < patterns->count; i++) {
        const char *pattern = patterns->items[i];
        if (pattern[0] == '*' ? text_ends_with(host, pattern + 1) : text_equal(host, pattern))
            return true;
    }
    struct address address;
    return address_parse(&address, host) && address_matches(patterns, &address);
}
