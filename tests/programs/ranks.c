/* usage: ranks RANK MICROSECONDS WAITING_NAME
 * Steps of 10 ms and a barrier. That rank takes that long instead. */
#include "common.h"
#include <mpi.h>

int main(int count, char **arguments) {
  int rank;
  MPI_Init(&count, &arguments);
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  MPI_Barrier(MPI_COMM_WORLD);
  for (int step = 0; step < 20; step++) {
    nvtxRangePushA("step");
    nvtxRangePushA("compute");
    usleep(rank == atoi(arguments[1]) ? atoi(arguments[2]) : 10000);
    nvtxRangePop();
    nvtxRangePushA(arguments[3]);
    /* Sleeping, so that four ranks fit on fewer cores. */
    MPI_Request barrier;
    MPI_Ibarrier(MPI_COMM_WORLD, &barrier);
    for (int is_done = 0; MPI_Test(&barrier, &is_done, MPI_STATUS_IGNORE), !is_done;) usleep(100);
    nvtxRangePop();
    nvtxRangePop();
  }
  return MPI_Finalize();
}
