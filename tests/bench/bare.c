// The floor of a stop by PID file: read the PID, send SIGTERM and wait for the exit, with no checks.
#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <sys/syscall.h>
#include <unistd.h>

int main(int count, char **arguments) {
    int pid;
    FILE *file = count == 2 ? fopen(arguments[1], "r") : nullptr;
    if (!file || fscanf(file, "%d", &pid) != 1 || pid < 2) return 1;
    struct pollfd exited = {syscall(SYS_pidfd_open, pid, 0), POLLIN, 0};
    return exited.fd < 0 || kill(pid, SIGTERM) != 0 || poll(&exited, 1, -1) != 1;
}
