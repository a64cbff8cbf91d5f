/* Prints each rank's place in the world. The first argument makes the last rank misbehave. */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <mpi.h>
#include <signal.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

int main(int argc, char **argv) {
	const char *fault = argc > 1 ? argv[1] : "";
	int rank, size, sum, neighbours, *app, found, *shared;
	MPI_Comm host, spawned;
	MPI_Win window;

	MPI_Init(&argc, &argv);
	MPI_Comm_rank(MPI_COMM_WORLD, &rank);
	MPI_Comm_size(MPI_COMM_WORLD, &size);
	MPI_Comm_get_attr(MPI_COMM_WORLD, MPI_APPNUM, &app, &found);
	MPI_Comm_split_type(MPI_COMM_WORLD, MPI_COMM_TYPE_SHARED, 0, MPI_INFO_NULL, &host);
	MPI_Comm_size(host, &neighbours);
	MPI_Win_allocate_shared(sizeof(int), sizeof(int), MPI_INFO_NULL, host, &shared, &window);
	MPI_Barrier(MPI_COMM_WORLD);
	if (rank == size - 1 && !strcmp(getenv("TORCHELASTIC_RESTART_COUNT"), "0")) {
		if (*fault) printf("last words\n");
		if (!strcmp(fault, "abort")) MPI_Abort(MPI_COMM_WORLD, 7);
		if (!strcmp(fault, "abort256")) MPI_Abort(MPI_COMM_WORLD, 256);
		if (!strcmp(fault, "leave")) _exit(0);
		if (!strcmp(fault, "die")) raise(SIGKILL);
		if (!strcmp(fault, "spawn")) MPI_Comm_spawn("true", MPI_ARGV_NULL, 1, MPI_INFO_NULL, 0, MPI_COMM_SELF, &spawned, MPI_ERRCODES_IGNORE);
	}
	if (!strcmp(fault, "yield")) {
		bool *yields = dlsym(RTLD_DEFAULT, "ompi_mpi_yield_when_idle");
		puts(!yields ? "not Open MPI" : *yields ? "yields" : "spins");
	}
	MPI_Allreduce(&rank, &sum, 1, MPI_INT, MPI_SUM, MPI_COMM_WORLD);
	printf("%d/%d sum %d, %d here, app %d\n", rank, size, sum, neighbours, found ? *app : -1);
	MPI_Win_free(&window);
	return MPI_Finalize();
}
