// Package mpi gives MPI libraries what they need of a launcher: each rank's place, an exchange
// of keys and values, and a fence. The libraries bring their own transport.
//
// An agent offers both protocols to every program: PMI-1 for MPICH and its kin, and PMIx for
// Open MPI. Both are adapters over one [World], whose fences are barriers at the launcher.
package mpi
