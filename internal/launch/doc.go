// Package launch is what the polaunch command and package launcher share: a [Spec],
// which has a field for each launch flag, and the placing of its instances.
// It lies here so that none of it is exported to other modules.
//
// Nothing in it starts a process or touches the network:
//
//	hosts    reads host lists, Slurm's variables and rank tables
//	plan     decides where instances and replicas go
//	status   holds the files through which polaunch status sees a running job
package launch
