/* Goes in and out of calls that a stop would cut short, and fails if one is. */
#include "common.h"
#include <fcntl.h>
#include <sys/epoll.h>
#include <sys/random.h>
#include <sys/sendfile.h>
#include <sys/socket.h>
#include <sys/uio.h>

enum { BYTES = 1 << 20, ROUNDS = 150, SOCKET_CALLS = 5 };

static unsigned char sent[BYTES], scratch[BYTES];
static int sockets[2], pipes[2];

static void on_continue(int signal) { _exit(signal); }

static void *receive(void *unused) {
  static unsigned char received[BYTES];
  for (int round = 0; round < (1 + SOCKET_CALLS) * ROUNDS; round++) {
    if (round % (1 + SOCKET_CALLS)) CHECK(recv(sockets[0], received, BYTES, MSG_WAITALL) == BYTES);
    else
      for (ssize_t length = 0; length < BYTES;) length += read(pipes[0], received + length, BYTES - length);
    CHECK(!memcmp(sent, received, BYTES));
  }
  return unused;
}

int main(void) {
  pthread_t thread;
  int zeros = open("/dev/zero", O_RDONLY), poller = epoll_create1(0);
  signal(SIGCONT, on_continue);
  CHECK(getrandom(sent, BYTES, 0) == BYTES && !socketpair(AF_UNIX, SOCK_STREAM, 0, sockets) && !pipe(pipes));
  int file = syscall(SYS_memfd_create, "sent", 0);
  CHECK(write(file, sent, BYTES) == BYTES);
  CHECK(!pthread_create(&thread, NULL, receive, NULL));
  struct iovec pieces[] = {{sent, 1000}, {sent + 1000, BYTES / 2}, {sent + 1000 + BYTES / 2, BYTES / 2 - 1000}};
  for (int round = 0; round < ROUNDS; round++) {
    CHECK(write(pipes[1], sent, BYTES) == BYTES);
    CHECK(writev(sockets[1], pieces, 3) == BYTES);
    CHECK(sendmsg(sockets[1], &(struct msghdr){.msg_iov = pieces, .msg_iovlen = 3}, MSG_NOSIGNAL) == BYTES);
    struct mmsghdr message = {.msg_hdr = {.msg_iov = pieces, .msg_iovlen = 3}};
    CHECK(sendmmsg(sockets[1], &message, 1, 0) == 1 && message.msg_len == BYTES);
    CHECK(syscall(SYS_pwritev2, sockets[1], pieces, 3, -1L, -1L, 0) == BYTES);
    CHECK(sendfile(sockets[1], file, &(off_t){0}, BYTES) == BYTES);
    CHECK(pread(zeros, scratch, BYTES, 0) == BYTES && readv(zeros, &(struct iovec){scratch, BYTES}, 1) == BYTES);
    CHECK(read(zeros, scratch, BYTES) == BYTES && getrandom(scratch, BYTES, 0) == BYTES);
    for (volatile int count = 0; count < 100000; count++) continue;
    CHECK(epoll_wait(poller, &(struct epoll_event){0}, 1, 1) == 0);
    CHECK(sigtimedwait(&(sigset_t){0}, NULL, &(struct timespec){0, 1000}) < 0 && errno == EAGAIN);
  }
  return pthread_join(thread, NULL) || puts("whole") < 0;
}
