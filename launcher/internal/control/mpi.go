package control

// Fence is an agent's call for an MPI rank. The launcher answers once all members have made
// it, after it has sent their values to the hosts in [Exchanged].
type Fence struct {
	Members []int // nil for all
	Values  map[string][]byte
}

// Exchanged holds the values of a fence's members.
type Exchanged struct {
	Values map[string][]byte
}

// MPIState is how far an instance has come with MPI.
type MPIState struct {
	// Open says that it has called MPI_Init, and not yet MPI_Finalize.
	Open bool
	// Aborted says that it has called MPI_Abort, with Code.
	Aborted bool
	Code    int
}

// Notice is something for the user to know about an instance.
type Notice struct {
	Text string
}
