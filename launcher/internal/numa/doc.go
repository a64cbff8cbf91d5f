// Package numa binds each instance to a share of its host's CPUs, and to the
// memory beside them.
//
// [Inherited] reads the part of the machine that this process may use, so a
// binding never leaves the set that taskset, a container or Slurm gave the job.
// [Topology.Spread] divides it, and is pure. Only Linux can bind; elsewhere the
// machine is one node and [Binding.Do] fails.
package numa
