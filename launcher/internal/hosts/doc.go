// Package hosts reads the ways in which people name a job's machines: a list
// on the command line, a hostfile, a Slurm allocation and an Ascend rank table.
//
// Every reader returns the same thing, a list of distinct hosts in the order of
// their first mention, and none of them touches the network. A name is checked
// before it is returned, so that it is safe to hand to ssh or srun.
package hosts
