// examples/pi under MPI: one all-reduce between start and exit.
#include <mpi.h>
#include <stdio.h>

enum { STRIPS = 100000 };

int main(int argc, char **argv) {
  int rank, size;
  double area = 0;
  MPI_Init(&argc, &argv);
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  MPI_Comm_size(MPI_COMM_WORLD, &size);
  for (int strip = rank; strip < STRIPS; strip += size) {
    double x = (strip + 0.5) / STRIPS;
    area += 4 / (1 + x * x) / STRIPS;
  }
  MPI_Allreduce(MPI_IN_PLACE, &area, 1, MPI_DOUBLE, MPI_SUM, MPI_COMM_WORLD);
  if (rank == 0) printf("pi is %.9f\n", area);
  return MPI_Finalize();
}
