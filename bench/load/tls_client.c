/* Usage: tls_client PORT CA HOST PATH EXPECTED CONNECTIONS SECONDS
 *
 * Load for a proxy on loopback that intercepts TLS, since wrk cannot send CONNECT. Each connection
 * has a thread, and asks for https://HOST/PATH again and again. Every answer must be a 200 with the
 * bytes of the file EXPECTED. Prints the bytes of the bodies, and the seconds that they took. */

#include <arpa/inet.h>
#include <fcntl.h>
#include <netinet/tcp.h>
#include <openssl/err.h>
#include <openssl/ssl.h>
#include <pthread.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>

#define PIECE (16 * 1024)
#define READ_AHEAD (256 * 1024)
#define PATIENCE_SECONDS 60

struct load {
    uint16_t port;
    const char *host;
    char *request;
    const char *expected;
    size_t size;
    double seconds;
    SSL_CTX *context;
    pthread_barrier_t connected;
};

struct client {
    struct load *load;
    pthread_t thread;
    size_t received;
};

static void require(bool condition, const char *problem)
{
    if (condition)
        return;
    fprintf(stderr, "error: %s\n", problem);
    ERR_print_errors_fp(stderr);
    _exit(1);
}

static double now(void)
{
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return (double)time.tv_sec + (double)time.tv_nsec / 1e9;
}

static bool is_success(const char *head)
{
    return strncmp(head, "HTTP/1.1 200 ", strlen("HTTP/1.1 200 ")) == 0;
}

static int open_tunnel(const struct load *load)
{
    struct sockaddr_in address = {.sin_family = AF_INET, .sin_port = htons(load->port)};
    address.sin_addr.s_addr = htonl(INADDR_LOOPBACK);
    int fd = socket(AF_INET, SOCK_STREAM, 0);
    require(connect(fd, (struct sockaddr *)&address, sizeof(address)) == 0, "cannot connect");
    setsockopt(fd, IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int));
    struct timeval patience = {.tv_sec = PATIENCE_SECONDS};
    setsockopt(fd, SOL_SOCKET, SO_RCVTIMEO, &patience, sizeof(patience));

    dprintf(fd, "CONNECT %s:443 HTTP/1.1\r\nHost: %s:443\r\n\r\n", load->host, load->host);
    char head[PIECE] = "";
    for (size_t length = 0; !strstr(head, "\r\n\r\n"); length++)
        require(length < sizeof(head) - 1 && read(fd, head + length, 1) == 1, "CONNECT failed");
    require(is_success(head), head);
    return fd;
}

static SSL *start_tls(const struct load *load, int fd)
{
    SSL *tls = SSL_new(load->context);
    require(tls && SSL_set_fd(tls, fd) && SSL_set_tlsext_host_name(tls, load->host) &&
                SSL_set1_host(tls, load->host) && SSL_connect(tls) == 1,
            "the handshake failed");
    return tls;
}

static size_t receive(SSL *tls, char *buffer, size_t capacity)
{
    size_t length = 0;
    require(SSL_read_ex(tls, buffer, capacity, &length), "an answer was cut short");
    return length;
}

/* Returns how much of the body came before the deadline. */
static size_t download(const struct load *load, SSL *tls, double deadline)
{
    require(SSL_write(tls, load->request, (int)strlen(load->request)) > 0, "cannot send");
    char buffer[PIECE + 1];
    char *piece = NULL;
    size_t length = 0;
    while (!piece) {
        length += receive(tls, buffer + length, PIECE - length);
        piece = memmem(buffer, length, "\r\n\r\n", 4);
    }
    *piece = '\0';
    piece += 4;
    length -= (size_t)(piece - buffer);
    const char *declared = strcasestr(buffer, "\r\nContent-Length:");
    require(is_success(buffer) && declared, buffer);
    require(strtoull(strchr(declared, ':') + 1, NULL, 10) == load->size, buffer);

    for (size_t done = 0;; piece = buffer, length = receive(tls, buffer, PIECE)) {
        require(length <= load->size - done && memcmp(piece, load->expected + done, length) == 0,
                "an answer has the wrong bytes");
        done += length;
        if (done == load->size || now() > deadline)
            return done;
    }
}

static void *converse(void *argument)
{
    struct client *client = argument;
    struct load *load = client->load;
    int fd = open_tunnel(load);
    SSL *tls = start_tls(load, fd);
    pthread_barrier_wait(&load->connected);
    for (double deadline = now() + load->seconds; now() < deadline;)
        client->received += download(load, tls, deadline);
    SSL_free(tls);
    close(fd);
    return NULL;
}

static SSL_CTX *new_context(const char *ca)
{
    /* With one cipher on offer, every proxy does the same work. */
    SSL_CTX *context = SSL_CTX_new(TLS_client_method());
    require(context && SSL_CTX_load_verify_locations(context, ca, NULL) &&
                SSL_CTX_set_min_proto_version(context, TLS1_3_VERSION) &&
                SSL_CTX_set_ciphersuites(context, "TLS_AES_128_GCM_SHA256"),
            "cannot set up TLS");
    SSL_CTX_set_verify(context, SSL_VERIFY_PEER, NULL);
    SSL_CTX_set_read_ahead(context, 1);
    SSL_CTX_set_default_read_buffer_len(context, READ_AHEAD);
    return context;
}

static void map_expected(struct load *load, const char *path)
{
    struct stat status;
    int fd = open(path, O_RDONLY);
    require(fd >= 0 && fstat(fd, &status) == 0, "cannot open the expected file");
    load->size = (size_t)status.st_size;
    load->expected = mmap(NULL, load->size, PROT_READ, MAP_SHARED | MAP_POPULATE, fd, 0);
    require(load->expected != MAP_FAILED, "cannot map the expected file");
    close(fd);
}

int main(int argc, char **argv)
{
    require(argc == 8, "usage: tls_client PORT CA HOST PATH EXPECTED CONNECTIONS SECONDS");
    struct load load = {.port = (uint16_t)strtoul(argv[1], NULL, 10),
                        .context = new_context(argv[2]),
                        .host = argv[3],
                        .seconds = strtod(argv[7], NULL)};
    map_expected(&load, argv[5]);
    unsigned count = (unsigned)strtoul(argv[6], NULL, 10);
    struct client *clients = calloc(count, sizeof(*clients));
    require(clients && asprintf(&load.request, "GET %s HTTP/1.1\r\nHost: %s\r\n\r\n", argv[4],
                                load.host) > 0,
            "out of memory");

    pthread_barrier_init(&load.connected, NULL, count + 1);
    for (struct client *client = clients; client < clients + count; client++) {
        client->load = &load;
        require(pthread_create(&client->thread, NULL, converse, client) == 0, "no more threads");
    }
    pthread_barrier_wait(&load.connected);
    double start = now();
    size_t received = 0;
    for (struct client *client = clients; client < clients + count; client++) {
        pthread_join(client->thread, NULL);
        received += client->received;
    }
    printf("%zu %f\n", received, now() - start);
    free(clients);
    return 0;
}
