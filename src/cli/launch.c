#include "launch.h"

#include "depmirror/base/child.h"
#include "depmirror/base/fs.h"
#include "depmirror/server/client_setup.h"

#include "transfer_display.h"
#include <errno.h>
#include <net/if.h>
#include <netinet/in.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

/* The setup script sets it to a wrapper, for a program that is named by its path. */
#define PROGRAM_VARIABLE "DEPMIRROR_PROGRAM"

enum {
    STATUS_CANNOT_EXECUTE = 126,
    STATUS_NOT_FOUND = 127,
};

/* The script ends each "NAME=VALUE", and each name to unset, with a NUL. */
bool launch_set_environment(const struct server *server, const char *scratch, const char *program,
                            struct error *error)
{
    /* CMake writes the CA's path into a build tree, so it has to outlast this run. */
    const struct store *store = &server->mirror->store;
    /* Without a directory, the script uses the user's cache. */
    SCOPED char *ca_directory = store->read_only ? text_copy("") : store_path(store, "ca/clients");
    SCOPED char *script = client_setup_script(&(struct contact){.url = server->listener->url},
                                              authority_pem(server->authority), CLIENT_SETUP_RUN);

    const char *recording = server->mirror->config->lock.frozen ? "" : "recording";
    const char *arguments[] = {"/bin/sh", "-c",    script,    "sh", ca_directory,
                               scratch,   program, recording, NULL};
    SCOPED_BUFFER struct buffer settings = {0};
    SCOPED_BUFFER struct buffer notes = {0};
    if (child_run(&(struct command){.arguments = arguments}, &settings, &notes, error) != 0)
        return error_what(error, "cannot set up the command's environment");
    fputs(buffer_text(&notes), stderr);
    for (size_t at = 0; at < settings.length;) {
        char *value = settings.data + at;
        at += strlen(value) + 1;
        const char *name = strsep(&value, "=");
        if (value)
            setenv(name, value, 1);
        else
            unsetenv(name);
    }
    return true;
}

static void watched_signals(sigset_t *signals)
{
    static const int numbers[] = {SIGCHLD, SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGUSR1, SIGUSR2};
    sigemptyset(signals);
    for (size_t i = 0; i < COUNT_OF(numbers); i++)
        sigaddset(signals, numbers[i]);
}

/* While the command runs, we also have to restore the terminal before Ctrl-Z stops us. */
static void waited_signals(sigset_t *signals)
{
    watched_signals(signals);
    sigaddset(signals, SIGTSTP);
}

void launch_hold_signals(sigset_t *before)
{
    sigset_t signals;
    watched_signals(&signals);
    sigprocmask(SIG_BLOCK, &signals, before);
}

int launch_release_signals(const sigset_t *before)
{
    sigset_t signals;
    watched_signals(&signals);
    for (int number; (number = sigtimedwait(&signals, NULL, &(struct timespec){0})) > 0;) {
        struct sigaction action; /* it may be ignored, as under nohup */
        if (number != SIGCHLD && sigaction(number, NULL, &action) == 0 &&
            action.sa_handler != SIG_IGN)
            return number;
    }
    sigprocmask(SIG_SETMASK, before, NULL);
    return 0;
}

/* Without CAP_SYS_ADMIN, uses a user namespace that maps our own ids. */
static bool enter_own_network(struct error *error)
{
    SCOPED char *users = text_format("%u %u 1\n", geteuid(), geteuid());
    SCOPED char *groups = text_format("%u %u 1\n", getegid(), getegid());
    if (unshare(CLONE_NEWNET) == 0)
        return true;
    if (unshare(CLONE_NEWUSER | CLONE_NEWNET) != 0)
        return error_errno(error, "cannot make a network namespace");
    return fs_write("/proc/self/setgroups", "deny", error) &&
           fs_write("/proc/self/uid_map", users, error) &&
           fs_write("/proc/self/gid_map", groups, error);
}

static int listen_in_own_network(int port, struct error *error)
{
    if (!enter_own_network(error))
        return -1;
    int fd = socket(AF_INET, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    struct ifreq loopback = {.ifr_name = "lo", .ifr_flags = IFF_UP | IFF_LOOPBACK | IFF_RUNNING};
    struct sockaddr_in address = {AF_INET, htons((uint16_t)port),
                                  .sin_addr = {htonl(INADDR_LOOPBACK)}};
    if (fd < 0 || ioctl(fd, SIOCSIFFLAGS, &loopback) != 0 ||
        bind(fd, (struct sockaddr *)&address, sizeof(address)) != 0 || listen(fd, SOMAXCONN) != 0) {
        error_errno(error, "cannot listen in the new network namespace");
        fs_close(&fd);
    }
    return fd;
}

/* The child sends this before exec, with the listening socket. It sends one on failure too. */
struct report {
    struct error error;
    int status;
};

union descriptor_space {
    struct cmsghdr header;
    char bytes[CMSG_SPACE(sizeof(int))];
};

static void send_report(int channel, struct report *report, int fd)
{
    union descriptor_space control = {{CMSG_LEN(sizeof(int)), SOL_SOCKET, SCM_RIGHTS}};
    struct msghdr message = {.msg_iov = &(struct iovec){report, sizeof(*report)}, .msg_iovlen = 1};
    if (fd >= 0) {
        memcpy(CMSG_DATA(&control.header), &fd, sizeof(fd));
        message.msg_control = &control;
        message.msg_controllen = sizeof(control);
    }
    sendmsg(channel, &message, MSG_NOSIGNAL);
}

static bool receive_report(int channel, struct report *report, struct listener *listener)
{
    union descriptor_space control = {0};
    struct msghdr message = {.msg_iov = &(struct iovec){report, sizeof(*report)},
                             .msg_iovlen = 1,
                             .msg_control = &control,
                             .msg_controllen = sizeof(control)};
    if (recvmsg(channel, &message, MSG_CMSG_CLOEXEC) <= 0)
        return false;
    if (message.msg_controllen) {
        close(listener->fd);
        memcpy(&listener->fd, CMSG_DATA(&control.header), sizeof(int));
    }
    return true;
}

static _Noreturn void exec_command(const struct strings *command, int port, int channel,
                                   const sigset_t *mask)
{
    struct report report = {0};
    int fd = port ? listen_in_own_network(port, &report.error) : -1;
    if (port && fd < 0) {
        error_hint(&report.error,
                   "--isolate needs root or user namespaces; in Docker, add --cap-add SYS_ADMIN");
        error_what(&report.error, "cannot --isolate");
        report.status = 1;
    } else {
        send_report(channel, &report, fd);
        prctl(PR_SET_PDEATHSIG, SIGTERM);
        signal(SIGPIPE, SIG_DFL);
        signal(SIGXFSZ, SIG_DFL);
        sigprocmask(SIG_SETMASK, mask, NULL);
        char *wrapper = text_copy(getenv(PROGRAM_VARIABLE));
        unsetenv(PROGRAM_VARIABLE);
        execvp(wrapper ? wrapper : command->items[0], command->items);
        free(wrapper);
        report.status = errno == ENOENT ? STATUS_NOT_FOUND : STATUS_CANNOT_EXECUTE;
        error_errno(&report.error, "cannot run %s", command->items[0]);
    }
    send_report(channel, &report, -1);
    _exit(report.status);
}

pid_t launch_start(const struct strings *command, struct listener *listener, bool isolate,
                   int *status, struct error *error)
{
    sigset_t before;
    sigset_t signals;
    waited_signals(&signals);
    sigprocmask(SIG_BLOCK, &signals, &before);
    int ends[2];
    *status = 1;
    if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends) != 0) {
        error_errno(error, "cannot start the command");
        return -1;
    }
    SCOPED_FD int channel = ends[0];
    pid_t child = fork();
    if (child == 0)
        exec_command(command, isolate ? listener->port : 0, ends[1], &before);
    if (child < 0)
        error_errno(error, "cannot start the command");
    close(ends[1]);

    for (struct report report; child > 0 && receive_report(channel, &report, listener);) {
        if (!report.status)
            continue;
        waitpid(child, NULL, 0);
        *error = report.error;
        *status = report.status;
        return -1;
    }
    return child;
}

/* Takes the action of a SIGTSTP that was blocked. Returns when the process continues. */
static void suspend(void)
{
    sigset_t stop;
    sigemptyset(&stop);
    sigaddset(&stop, SIGTSTP);
    raise(SIGTSTP);
    pthread_sigmask(SIG_UNBLOCK, &stop, NULL);
    pthread_sigmask(SIG_BLOCK, &stop, NULL);
}

int launch_wait(pid_t child)
{
    const struct timespec interval = {.tv_nsec = TRANSFER_DISPLAY_INTERVAL_MS * 1000000L};
    CLEANUP(transfer_display_clear) struct transfer_display display = {0};
    sigset_t signals;
    waited_signals(&signals);
    int status;
    while (waitpid(child, &status, WNOHANG) != child) {
        siginfo_t received;
        int number = sigtimedwait(&signals, &received, &interval);
        if (number == SIGTSTP) {
            transfer_display_clear(&display);
            suspend();
        } else if (number <= 0 || number == SIGCHLD) {
            transfer_display_update(&display);
        } else if (received.si_code != SI_KERNEL || number == SIGHUP) {
            /* The terminal has already sent signals such as Ctrl-C to the command. */
            kill(child, number);
        }
    }
    return WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status);
}
