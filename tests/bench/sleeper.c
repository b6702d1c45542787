// Fills the process table. It maps a few pages where `sleep` maps hundreds: a kernel that samples
// memory use (DAMON) walks every mapping of a page, and 20,000 of libc's keep a core busy.
#include <sys/syscall.h>
#include <unistd.h>

void _start(void) {
    for (;;) syscall(SYS_ppoll, 0, 0, 0, 0, 0);
}
